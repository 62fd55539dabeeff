//! Numbers, lists and spans of time, as a sentence holds them.

use std::fmt::{self, Display};
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// `4096` as `4,096`.
pub fn number(value: i64) -> String {
    let digits = value.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    if value < 0 { format!("-{groups}") } else { groups }
}

/// `1 node`, `2 nodes`.
pub fn count(amount: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(amount as i64), agree(amount, "", "s"))
}

/// The word that agrees with `amount`.
pub fn agree<'a>(amount: usize, one: &'a str, many: &'a str) -> &'a str {
    if amount == 1 { one } else { many }
}

/// `a, b and c`; well past `most` items, `a, b and 7 more`.
pub fn list(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(most.saturating_add(1)).map(|item| item.to_string()).collect();
    joined::<String>(first, items.count(), most).concat()
}

/// The pieces of such a list. `untold` more follow `items`.
pub fn joined<T: From<String>>(mut items: Vec<T>, untold: usize, most: usize) -> Vec<T> {
    let others = (items.len() + untold).saturating_sub(most);
    if others > 1 {
        items.truncate(most);
        items.push(format!("{} more", number(others as i64)).into());
    }
    let last = items.len().saturating_sub(1);
    let joint = |place| (place > 0).then(|| if place == last { " and " } else { ", " }.to_owned().into());
    items.into_iter().enumerate().flat_map(|(place, item)| joint(place).into_iter().chain([item])).collect()
}

/// A span in the largest unit that leaves it a useful figure.
pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// The same, in tenths where it is only a few seconds.
pub fn brief_span(millis: u64) -> String {
    match millis {
        ..9_950 => format!("{:.1} s", millis.max(100) as f64 / 1e3),
        _ => span(Duration::from_millis(millis.saturating_add(500))),
    }
}

/// A clause as a sentence.
pub fn sentence(clause: &str) -> String {
    format!("{}.", clause.trim_end_matches('.'))
}

/// The same, for a clause that opens with a word of ours, not with a name from the cluster.
pub fn statement(clause: &str) -> String {
    sentence(&capitalised(clause))
}

/// A share as a whole percentage that reads 100% only when it is, and 0% only when it is.
pub fn percent(share: f64) -> String {
    format!("{}%", points(share))
}

/// The same, as a number.
pub fn points(share: f64) -> f64 {
    let rounded = (share * 100.0).round();
    if share > 0.0 && share < 1.0 { rounded.clamp(1.0, 99.0) } else { rounded }
}

/// `1 copy`, `2 copies`.
pub fn copies(amount: usize) -> String {
    format!("{} {}", number(amount as i64), agree(amount, "copy", "copies"))
}

/// A clause, fit to open a sentence.
pub fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Text from the cluster, without the characters that steer a terminal or break XML.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c| steers(c) || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// As a string in a job file or a policy. `${` would start an interpolation, and `%{` a directive.
pub fn hcl_string(text: &str) -> String {
    let escaped = printable(text).replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace("${", "$${").replace("%{", "%%{"))
}

const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Makes any text safe as one path segment or query value.
pub fn encode(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, SEGMENT)
}

/// A yes or a no, in any of the ways that people write them.
pub fn switch(typed: &str) -> Option<bool> {
    match typed.trim().to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" => Some(true),
        "false" | "0" | "off" | "no" => Some(false),
        _ => None,
    }
}

pub(crate) fn parameter(query: &str, name: &str) -> Option<String> {
    parameters(query, name).next()
}

/// A name may be spelt like its flag, with hyphens.
pub(crate) fn parameters(query: &str, name: &str) -> impl Iterator<Item = String> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    pairs.filter(move |(key, value)| key.replace('-', "_") == name && !value.is_empty()).map(|(_, value)| value.into())
}

pub(crate) fn is_on(query: &str, name: &str) -> bool {
    parameter(query, name).is_some_and(|value| switch(&value) != Some(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped() {
        assert_eq!([0, 999, 4096, -1_234_567].map(number), ["0", "999", "4,096", "-1,234,567"]);
    }

    #[test]
    fn long_lists_are_cut() {
        assert_eq!(list(["a"], 3), "a");
        assert_eq!(list(["a", "b", "c"], 3), "a, b and c");
        assert_eq!(list(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }

    #[test]
    fn nearly_full_is_not_full() {
        assert_eq!([0.0, 0.001, 0.975, 0.999, 1.0, 1.2].map(percent), ["0%", "1%", "98%", "99%", "100%", "120%"]);
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("a\u{1b}[2J\nü"), "a\u{fffd}[2J\u{fffd}ü");
    }
}
