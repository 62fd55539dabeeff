//! Constraints, with the meaning that Go gives their operators.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::pattern::{self, Compiled};
use super::version::{self, Flavour};
use crate::model::{MASK, Node};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub left: String,
    pub operand: String,
    pub right: String,
    #[serde(skip)]
    compiled: Compiled,
}

/// One side of a constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    Literal(&'a str),
    Attribute(&'a str),
    Meta(&'a str),
    /// Any other `${…}`, whole.
    Node(&'a str),
}

impl<'a> Target<'a> {
    pub fn parse(text: &'a str) -> Self {
        let key = |prefix| text.strip_prefix(prefix).map(|rest: &'a str| rest.strip_suffix('}').unwrap_or(rest));
        match (key("${attr."), key("${meta.")) {
            (Some(key), _) => Self::Attribute(key),
            (_, Some(key)) => Self::Meta(key),
            _ if text.starts_with("${") => Self::Node(text),
            _ => Self::Literal(text),
        }
    }

    pub fn on(self, node: &'a Node) -> Option<&'a str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Attribute(key) => node.attributes.get(key).map(String::as_str),
            Self::Meta(key) => node.meta.get(key).map(String::as_str),
            Self::Node("${node.unique.id}") => Some(node.id.as_str()),
            Self::Node("${node.unique.name}") => Some(&node.name),
            Self::Node("${node.datacenter}") => Some(&node.datacenter),
            Self::Node("${node.class}") => Some(&node.class),
            Self::Node("${node.pool}") => Some(&node.pool),
            Self::Node(_) => None,
        }
    }
}

impl Constraint {
    pub fn new(left: &str, operand: &str, right: &str) -> Self {
        Self { left: left.into(), operand: operand.into(), right: right.into(), compiled: Compiled::default() }
    }

    /// `None` where it cannot be judged. The `distinct_*` operators are judged elsewhere, and pass.
    pub fn holds(&self, node: &Node) -> Option<bool> {
        let right_target = Target::parse(&self.right);
        let (left, right) = (Target::parse(&self.left).on(node), right_target.on(node));
        let both = |test: &dyn Fn(&str, &str) -> Option<bool>| left.zip(right).map_or(Some(false), |(l, r)| test(l, r));
        let ordered = |accept: fn(Ordering) -> bool| both(&|l, r| Some(compare(l, r)?.is_some_and(accept)));
        match self.operand.as_str() {
            "distinct_hosts" | "distinct_property" => Some(true),
            "is_set" => Some(left.is_some()),
            "is_not_set" => Some(left.is_none()),
            _ if left == Some(MASK) || right == Some(MASK) => None,
            "=" | "==" | "is" => both(&|l, r| Some(l == r)),
            "!=" | "not" => Some(left.unwrap_or_default() != right.unwrap_or_default()),
            "<" => ordered(Ordering::is_lt),
            "<=" => ordered(Ordering::is_le),
            ">" => ordered(Ordering::is_gt),
            ">=" => ordered(Ordering::is_ge),
            "set_contains" | "set_contains_all" => both(&|l, r| Some(items(r).is_subset(&items(l)))),
            "set_contains_any" => both(&|l, r| Some(!items(r).is_disjoint(&items(l)))),
            "version" => both(&|l, r| Some(version::satisfies(l, r, Flavour::Version))),
            "semver" => both(&|l, r| Some(version::satisfies(l, r, Flavour::Semver))),
            "regexp" if matches!(right_target, Target::Literal(_)) => both(&|l, r| self.compiled.is_match(r, l)),
            "regexp" => both(&|l, r| pattern::Compiled::default().is_match(r, l)),
            _ => None,
        }
    }
}

/// As integers, else as floats, else bytewise. The inner `None` is a comparison with NaN; the outer
/// one a hexadecimal float, which Go reads and Rust does not.
fn compare(left: &str, right: &str) -> Option<Option<Ordering>> {
    if let (Ok(left), Ok(right)) = (left.parse::<i64>(), right.parse::<i64>()) {
        return Some(Some(left.cmp(&right)));
    }
    let hexadecimal = |text: &str| text.trim_start_matches(['+', '-']).to_ascii_lowercase().starts_with("0x");
    if [left, right].into_iter().any(|text| hexadecimal(text) && text.contains(['p', 'P'])) {
        return None;
    }
    Some(match (go_float(left), go_float(right)) {
        (Some(left), Some(right)) => left.partial_cmp(&right),
        _ => Some(left.cmp(right)),
    })
}

fn go_float(text: &str) -> Option<f64> {
    let value: f64 = text.parse().ok()?;
    let overflowed = value.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    let signed_nan = value.is_nan() && text.starts_with(['+', '-']);
    (!overflowed && !signed_nan).then_some(value)
}

pub(super) fn go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn items(list: &str) -> BTreeSet<&str> {
    list.split(',').map(str::trim).collect()
}
