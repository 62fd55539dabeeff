//! Finds the mistakes in a query that would select the wrong region or namespace.

use itertools::Itertools;

/// Each with its usual abbreviation, and the number of typos that still counts as an attempt at it.
const NAMES: [(&str, &str, usize); 2] = [("region", "reg", 1), ("namespace", "ns", 2)];

/// For addresses that must tolerate unknown parameters, which chat tools and image caches add.
/// `is_meant` says whether the address can answer for a namespace.
pub fn scope_mistake(query: &str, is_meant: impl Fn(&str) -> bool) -> Option<String> {
    let given = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()).collect_vec();
    given.iter().find_map(|(name, value)| match intended(name)? {
        intended if intended != name => Some(format!("there is no parameter {name}; did you mean {intended}?")),
        _ if given.iter().any(|(other, differing)| other == name && differing != value) => Some(repeated(name)),
        "namespace" if value != "*" && !is_meant(value) => {
            Some("the parameter namespace has no effect on this address; remove it".to_owned())
        }
        _ => None,
    })
}

pub fn repeated(name: &str) -> String {
    format!("the parameter {name} is given with different values; keep only one")
}

fn intended(typed: &str) -> Option<&'static str> {
    let typed = typed.to_lowercase();
    // An address that was escaped for HTML has `&amp;` between its parameters.
    let typed = typed.trim_start_matches("amp;").trim_start_matches('?').trim_start_matches("nomad_");
    let is_close = |(name, short, typos): &(&str, &str, usize)| {
        typed == *short || (typed.len() <= name.len() + typos && strsim::osa_distance(typed, name) <= *typos)
    };
    NAMES.into_iter().find(is_close).map(|(name, ..)| name)
}
