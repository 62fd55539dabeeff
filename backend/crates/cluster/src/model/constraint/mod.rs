//! Job constraints, and how Nomad's Go code evaluates their operators.

pub(crate) mod go_strconv;
mod regexp;
mod version;

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::go_strconv::parse_bool as parse_go_bool;
use self::regexp::{PatternError, RegexCache};
use self::version::VersionSyntax;
use super::{Node, REDACTED};

/// A jobspec `constraint`: `left operand right`, such as `${attr.kernel.name} = linux`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub left: String,
    pub operand: String,
    pub right: String,
    #[serde(skip)]
    regex_cache: RegexCache,
}

/// One side of a constraint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    Literal(&'a str),
    Attribute(&'a str),
    Meta(&'a str),
    /// Any other `${…}` variable, including its braces.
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

    pub fn resolve(self, node: &'a Node) -> Option<&'a str> {
        match self {
            Self::Literal(text) => Some(text),
            Self::Attribute(key) => node.attributes.get(key),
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
        Self { left: left.into(), operand: operand.into(), right: right.into(), regex_cache: RegexCache::default() }
    }

    /// Whether the constraint asks for one node by a value that only that node has, such as its name.
    pub fn names_one_node(&self) -> bool {
        let is_unique = ["${node.unique.", "${attr.unique."].iter().any(|prefix| self.left.starts_with(prefix));
        is_unique
            && matches!((self.operator(), Target::parse(&self.right)), (Some(Operator::Equal), Target::Literal(_)))
    }

    /// Whether the node meets this constraint. Returns `None` if that cannot be checked.
    ///
    /// The `distinct_*` operators always pass here. The placement check handles them separately.
    pub fn matches(&self, node: &Node) -> Option<bool> {
        let left = Target::parse(&self.left).resolve(node);
        let right = Target::parse(&self.right).resolve(node);
        match self.operator()? {
            Operator::Distinct => Some(true),
            Operator::IsSet(wanted) => Some(left.is_some() == wanted),
            _ if left == Some(REDACTED) || right == Some(REDACTED) => None,
            Operator::Equal => Some(left.is_some() && left == right),
            Operator::Unequal => Some(left.unwrap_or_default() != right.unwrap_or_default()),
            Operator::Order(accept) => {
                Some(left.zip(right).and_then(|(left, right)| compare(left, right)).is_some_and(accept))
            }
            Operator::Text(test) => match (left, right) {
                (Some(left), Some(right)) => self.passes_text_test(test, left, right),
                _ => Some(false),
            },
        }
    }

    /// Finds a `<`, `<=`, `>` or `>=` that looks numeric but is compared as text on this node.
    ///
    /// Returns the side that does not parse as a number, if either value starts with a digit.
    pub fn non_numeric_side(&self, node: &Node) -> Option<&str> {
        let left = Target::parse(&self.left).resolve(node)?;
        let right = Target::parse(&self.right).resolve(node)?;
        let is_meant_as_a_number = [left, right].iter().any(|value| value.starts_with(|c: char| c.is_ascii_digit()));
        let (_, side) = [(right, &self.right), (left, &self.left)]
            .into_iter()
            .find(|(value, _)| go_strconv::parse_float(value).is_none())?;
        (matches!(self.operator()?, Operator::Order(_)) && is_meant_as_a_number).then_some(side)
    }

    /// Whether the operator is known and neither side is redacted.
    pub fn can_be_checked(&self) -> bool {
        self.operator().is_some() && self.left != REDACTED && self.right != REDACTED
    }

    /// Parses the operand. Returns `None` for an operator that Plimsoll does not know.
    pub(crate) fn operator(&self) -> Option<Operator> {
        Some(match self.operand.as_str() {
            "distinct_hosts" | "distinct_property" => Operator::Distinct,
            "is_set" => Operator::IsSet(true),
            "is_not_set" => Operator::IsSet(false),
            "=" | "==" | "is" => Operator::Equal,
            "!=" | "not" => Operator::Unequal,
            "<" => Operator::Order(Ordering::is_lt),
            "<=" => Operator::Order(Ordering::is_le),
            ">" => Operator::Order(Ordering::is_gt),
            ">=" => Operator::Order(Ordering::is_ge),
            "set_contains" | "set_contains_all" => Operator::Text(TextTest::ContainsAll),
            "set_contains_any" => Operator::Text(TextTest::ContainsAny),
            "version" => Operator::Text(TextTest::Version(VersionSyntax::Version)),
            "semver" => Operator::Text(TextTest::Version(VersionSyntax::Semver)),
            "regexp" => Operator::Text(TextTest::Regexp),
            _ => return None,
        })
    }

    pub(crate) fn passes_text_test(&self, test: TextTest, left: &str, right: &str) -> Option<bool> {
        match test {
            TextTest::ContainsAll => Some(split_list(right).is_subset(&split_list(left))),
            TextTest::ContainsAny => Some(!split_list(right).is_disjoint(&split_list(left))),
            TextTest::Version(syntax) => Some(version::satisfies(left, right, syntax)),
            TextTest::Regexp => match self.regex_cache.is_match(right, left) {
                // Only a pattern read from the node can be invalid. Nomad validated a literal pattern when the job was
                // registered, so rejecting one would be a bug in our parser.
                Err(PatternError::Invalid) if right != self.right => Some(false),
                matches => matches.ok(),
            },
        }
    }
}

/// Formats the constraint as Nomad's placement metrics do.
impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.left, self.operand, self.right)
    }
}

/// A constraint operator. Node and device constraints have the same operators, but compare values differently.
#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Distinct,
    IsSet(bool),
    Equal,
    Unequal,
    Order(fn(Ordering) -> bool),
    Text(TextTest),
}

#[derive(Clone, Copy)]
pub(crate) enum TextTest {
    ContainsAll,
    ContainsAny,
    Version(VersionSyntax),
    Regexp,
}

/// Compares two values as integers, else as floats, else bytewise. Returns `None` if either is NaN.
fn compare(left: &str, right: &str) -> Option<Ordering> {
    if let (Ok(left), Ok(right)) = (left.parse::<i64>(), right.parse::<i64>()) {
        return Some(left.cmp(&right));
    }
    match (go_strconv::parse_float(left), go_strconv::parse_float(right)) {
        (Some(left), Some(right)) => left.partial_cmp(&right),
        _ => Some(left.cmp(right)),
    }
}

fn split_list(list: &str) -> BTreeSet<&str> {
    list.split(',').map(str::trim).collect()
}
