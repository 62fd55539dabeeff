//! Detects errors in a query string that would select the wrong region or namespace.

use itertools::Itertools;

/// Each parameter's name, its usual abbreviation, and how many typos still count as a misspelling of it.
const SCOPE_PARAMETERS: [(&str, &str, usize); 2] = [("region", "reg", 1), ("namespace", "ns", 2)];

/// Returns a message if `region` or `namespace` is misspelt, has conflicting values, or would have no effect.
///
/// This is for URLs that must ignore other unknown parameters, which chat tools and image caches add.
/// `serves_namespace` says whether a given namespace is a valid value on this URL.
pub fn find_scope_error(query: &str, serves_namespace: impl Fn(&str) -> bool) -> Option<String> {
    let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()).collect_vec();
    pairs.iter().find_map(|(name, value)| match intended_parameter(name)? {
        intended if intended != name => Some(format!("there is no parameter {name}; did you mean {intended}?")),
        _ if pairs.iter().any(|(other_name, other_value)| other_name == name && other_value != value) => {
            Some(conflicting_values_error(name))
        }
        "namespace" if value != "*" && !serves_namespace(value) => {
            Some("the parameter namespace has no effect on this URL; remove it".to_owned())
        }
        _ => None,
    })
}

pub fn conflicting_values_error(name: &str) -> String {
    format!("the parameter {name} is given with different values; keep only one")
}

fn intended_parameter(given: &str) -> Option<&'static str> {
    let given = given.to_lowercase();
    // A URL that was escaped for HTML has `&amp;` between its parameters.
    let given = given.trim_start_matches("amp;").trim_start_matches('?').trim_start_matches("nomad_");
    let is_close = |(name, abbreviation, max_typos): &(&str, &str, usize)| {
        given == *abbreviation
            || (given.len() <= name.len() + max_typos && strsim::osa_distance(given, name) <= *max_typos)
    };
    SCOPE_PARAMETERS.into_iter().find(is_close).map(|(name, ..)| name)
}
