//! Text helpers: formatting numbers, lists and durations, escaping, and reading query strings.

use std::cmp::Ordering;
use std::fmt::{self, Display};
use std::time::Duration;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// A name that sorts as people expect: `node-2` before `node-10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NaturalOrder<'a>(pub &'a str);

impl Ord for NaturalOrder<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match self.0.cmp(other.0) {
            Ordering::Equal => Ordering::Equal,
            // `node-1` and `node-01` have the same number, but are different names.
            by_bytes => numeric_sort::cmp(self.0, other.0).then(by_bytes),
        }
    }
}

impl PartialOrd for NaturalOrder<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Formats a number with thousands separators: `4,096`.
pub fn number(value: i64) -> String {
    let digits = value.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    if value < 0 { format!("-{groups}") } else { groups }
}

/// Formats a count with its noun: `1 node`, `2 nodes`.
pub fn count(amount: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(amount as i64), singular_or_plural(amount, "", "s"))
}

/// Returns `one` if `amount` is 1, and `many` otherwise.
pub fn singular_or_plural<'a>(amount: usize, one: &'a str, many: &'a str) -> &'a str {
    if amount == 1 { one } else { many }
}

/// Formats a list: `a, b and c`. If it exceeds `max_items` by two or more, it is truncated: `a, b and 7 more`.
pub fn list(items: impl IntoIterator<Item = impl Display>, max_items: usize) -> String {
    let mut items = items.into_iter();
    let first = items.by_ref().take(max_items.saturating_add(1)).map(|item| item.to_string()).collect();
    list_parts::<String>(first, items.count(), max_items).concat()
}

/// The items and separators that [`list`] would join. `omitted` counts further items that are not in `items`.
pub fn list_parts<T: From<String>>(mut items: Vec<T>, omitted: usize, max_items: usize) -> Vec<T> {
    let others = (items.len() + omitted).saturating_sub(max_items);
    if others > 1 {
        items.truncate(max_items);
        items.push(format!("{} more", number(others as i64)).into());
    }
    let last = items.len().saturating_sub(1);
    let separator = |index| (index > 0).then(|| if index == last { " and " } else { ", " }.to_owned().into());
    items.into_iter().enumerate().flat_map(|(index, item)| separator(index).into_iter().chain([item])).collect()
}

/// Formats a duration in the largest unit that gives a value of at least 2: `90 s`, `5 min`, `3 h`.
pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7_200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3_600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Formats milliseconds like [`format_duration`], but with tenths of a second below 10 s.
pub fn format_millis(millis: u64) -> String {
    match millis {
        ..9_950 => format!("{:.1} s", millis.max(100) as f64 / 1e3),
        _ => format_duration(Duration::from_millis(millis.saturating_add(500))),
    }
}

/// Names a time zone by its offset in minutes: `UTC`, `UTC−5`, `UTC+5:30`.
pub fn utc_offset(minutes: i64) -> String {
    let sign = if minutes < 0 { '−' } else { '+' };
    match (minutes.abs() / 60, minutes.abs() % 60) {
        (0, 0) => "UTC".to_owned(),
        (hours, 0) => format!("UTC{sign}{hours}"),
        (hours, minutes) => format!("UTC{sign}{hours}:{minutes:02}"),
    }
}

/// Ends a clause with exactly one full stop.
pub fn sentence(clause: &str) -> String {
    format!("{}.", clause.trim_end_matches('.'))
}

/// Capitalises a clause and ends it with a full stop. Do not use it if the clause starts with a job or node name.
pub fn capitalised_sentence(clause: &str) -> String {
    sentence(&capitalised(clause))
}

/// Formats a fraction as a percentage with no decimals. It shows 0% or 100% only if the fraction is exactly 0 or 1.
pub fn percent(share: f64) -> String {
    format!("{}%", rounded_percent(share))
}

/// The number that [`percent`] shows.
pub fn rounded_percent(share: f64) -> f64 {
    let rounded = (share * 100.0).round();
    if share > 0.0 && share < 1.0 { rounded.clamp(1.0, 99.0) } else { rounded }
}

/// Formats a count of allocations: `1 allocation`, `2 allocations`.
pub fn alloc_count(amount: usize) -> String {
    count(amount, "allocation")
}

/// Converts the first letter to upper case.
pub fn capitalised(clause: &str) -> String {
    let mut characters = clause.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Drops `domain` from each node's name in the text. A text that quotes a constraint is kept, because there the exact
/// name matters.
pub fn without_domain(text: &str, domain: &str, is_node: impl Fn(&str) -> bool) -> String {
    if text.contains("${") {
        return text.to_owned();
    }
    let ends_a_name = |character: char| !character.is_alphanumeric() && !"-_.".contains(character);
    let shorten = |word: &str| {
        let name = word.trim_end_matches(|character| ends_a_name(character) || character == '.');
        match name.strip_suffix(domain) {
            Some(host) if is_node(name) => format!("{host}{}", &word[name.len()..]),
            _ => word.to_owned(),
        }
    };
    text.split_inclusive(ends_a_name).map(shorten).collect()
}

/// Replaces the characters that could control a terminal or break XML. Use it on any text from the cluster.
pub fn printable(text: &str) -> String {
    let controls_display = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c| controls_display(c) || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}

/// Quotes text as an HCL string. `${` and `%{` are escaped, because they would start an interpolation or a directive.
pub fn hcl_string(text: &str) -> String {
    let escaped = printable(text).replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace("${", "$${").replace("%{", "%%{"))
}

const ESCAPED_CHARS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Percent-encodes text for use as one path segment or query value.
pub fn url_encode(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, ESCAPED_CHARS)
}

/// Parses a boolean in any of its common spellings.
pub fn parse_bool(input: &str) -> Option<bool> {
    match input.trim().to_ascii_lowercase().as_str() {
        "true" | "1" | "on" | "yes" => Some(true),
        "false" | "0" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// The first non-empty value of a query parameter.
pub(crate) fn parameter(query: &str, name: &str) -> Option<String> {
    parameters(query, name).next()
}

/// The non-empty values of a query parameter. Its name may be spelt with hyphens, like the matching CLI flag.
pub(crate) fn parameters(query: &str, name: &str) -> impl Iterator<Item = String> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    pairs.filter(move |(key, value)| key.replace('-', "_") == name && !value.is_empty()).map(|(_, value)| value.into())
}

/// Whether a query parameter is present with any value that does not mean "false".
pub(crate) fn is_on(query: &str, name: &str) -> bool {
    parameter(query, name).is_some_and(|value| parse_bool(&value) != Some(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_get_thousands_separators() {
        assert_eq!([0, 999, 4096, -1_234_567].map(number), ["0", "999", "4,096", "-1,234,567"]);
    }

    #[test]
    fn numbers_in_names_sort_by_value() {
        let names = ["ip-10-2-9", "ip-10-2-10", "ip-10-11-1", "node-01", "node-1", "node-2", "node-10", "節-3"];
        assert_eq!(names.into_iter().rev().sorted_by_key(|name| NaturalOrder(name)).collect_vec(), names);
    }

    #[test]
    fn a_zone_is_named_by_its_offset() {
        assert_eq!([0, 60, -300, 345, -210].map(utc_offset), ["UTC", "UTC+1", "UTC−5", "UTC+5:45", "UTC−3:30"]);
    }

    #[test]
    fn only_the_name_of_a_node_loses_its_domain() {
        let shortened = |text| without_domain(text, ".example.com", |name| name == "a-1.example.com");
        assert_eq!(shortened("a-1.example.com: cannot reach ü.example.com"), "a-1: cannot reach ü.example.com");
        assert_eq!(shortened("Not on “a-1.example.com”, or a-1.example.com."), "Not on “a-1”, or a-1.");
        for kept in ["ba-1.example.com", "a-1.example.community", "${node.unique.name} = a-1: it has a-1.example.com"] {
            assert_eq!(shortened(kept), kept);
        }
    }

    #[test]
    fn long_lists_are_truncated() {
        assert_eq!(list(["a"], 3), "a");
        assert_eq!(list(["a", "b", "c"], 3), "a, b and c");
        assert_eq!(list(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }

    #[test]
    fn percent_rounds_to_0_or_100_only_when_exact() {
        assert_eq!([0.0, 0.001, 0.975, 0.999, 1.0, 1.2].map(percent), ["0%", "1%", "98%", "99%", "100%", "120%"]);
    }

    #[test]
    fn control_characters_are_replaced() {
        assert_eq!(printable("a\u{1b}[2J\nü"), "a\u{fffd}[2J\u{fffd}ü");
    }
}
