//! The heatmap's filter language. The server and the browser both apply it, to the same cells.

use std::cmp::Ordering;

use super::{Metric, NodeField};
use crate::api::NodeCell;

const OPERATORS: [char; 3] = ['=', '<', '>'];

/// A list of space-separated terms. A node is shown if it matches all of them:
///
/// - `web`: part of the name, the pool, the datacenter or the class, or the start of the ID;
/// - `pool=gpu,edge` or `meta.rack!=r1`: a [`NodeField`] has one of these values, or none of them;
/// - `lacks=agent`: the node is missing that system job;
/// - `memory>90` or `allocs<=2`: a [`Metric`] is above or below a number.
///
/// Double quotes allow spaces in a value, or make an entire term plain text. A leading `-` negates a term.
#[derive(Debug, Default)]
pub struct NodeFilter(Vec<Term>);

#[derive(Debug)]
struct Term {
    condition: Condition,
    expected: bool,
    /// The term's text, if it has an operator but is not a valid comparison. Such a term is matched as plain text.
    invalid_comparison: Option<String>,
}

#[derive(Debug)]
enum Condition {
    /// Text to search for, in lower case.
    Text(String),
    FieldIn(NodeField, String),
    MissingJob(String),
    /// A metric is greater or less than a number. The flag is true if an equal value also matches.
    Bound(Metric, Ordering, f64, bool),
}

impl NodeFilter {
    pub fn parse(text: &str) -> Self {
        let mut quoted = false;
        let ends_a_term = |letter: char| {
            quoted ^= letter == '"';
            letter.is_whitespace() && !quoted
        };
        Self(text.split(ends_a_term).filter_map(Term::parse).collect())
    }

    pub fn matches(&self, cell: &NodeCell) -> bool {
        self.0.iter().all(|term| term.condition.matches(cell) == term.expected)
    }

    pub fn fields(&self) -> impl Iterator<Item = &NodeField> {
        self.0.iter().filter_map(|term| match &term.condition {
            Condition::FieldIn(field, _) => Some(field),
            _ => None,
        })
    }

    /// The error message for the first term that looks like a comparison but is not a valid one.
    pub fn syntax_error(&self) -> Option<String> {
        let text = self.0.iter().find_map(|term| term.invalid_comparison.as_deref())?;
        Some(match text.split_once('=').filter(|(name, _)| !name.contains(['<', '>'])) {
            Some((name, _)) => {
                format!("There is no field {}. For a meta key, write meta.{text}.", name.trim_end_matches('!'))
            }
            None => format!("{text} is not a valid comparison. Use a metric and a number, such as memory>90."),
        })
    }

    /// What to suggest when no node matches.
    pub fn no_match_hint(&self) -> String {
        let usual = || "Try part of a name, or a term such as pool=default, meta.rack=r1 or memory>90.".to_owned();
        self.syntax_error().unwrap_or_else(usual)
    }
}

impl Term {
    fn parse(typed: &str) -> Option<Self> {
        let (bare, expected) = typed.strip_prefix('-').map_or((typed, true), |rest| (rest, false));
        let text = Some(bare.replace('"', "")).filter(|text| !text.is_empty())?;
        let compares = !bare.starts_with('"') && text.contains(OPERATORS);
        Some(match Condition::parse_comparison(&text).filter(|_| compares) {
            Some((condition, agrees)) => Self { condition, expected: expected == agrees, invalid_comparison: None },
            None => Self {
                condition: Condition::Text(text.to_lowercase()),
                expected,
                invalid_comparison: compares.then_some(text),
            },
        })
    }
}

impl Condition {
    /// Parses a comparison. The flag is false if the operator is `!=`.
    fn parse_comparison(text: &str) -> Option<(Self, bool)> {
        let (left, rest) = text.split_at(text.find(OPERATORS)?);
        let (sign, right) = rest.split_at(1);
        if sign == "=" {
            let (name, agrees) = left.strip_suffix('!').map_or((left, true), |name| (name, false));
            let right = right.to_owned();
            return Some((
                if name == "lacks" { Self::MissingJob(right) } else { Self::FieldIn(NodeField::parse(name)?, right) },
                agrees,
            ));
        }
        // On-request metrics are computed only for the nodes that match the filter, so the filter cannot use them.
        let metric = Metric::parse(left).filter(|metric| !metric.is_on_request())?;
        let (right, inclusive) = right.strip_prefix('=').map_or((right, false), |rest| (rest, true));
        let bound = right.trim_end_matches('%').parse::<f64>().ok().filter(|bound| bound.is_finite())?;
        let bound = if metric.is_count() { bound } else { bound / 100.0 };
        Some((
            Self::Bound(metric, if sign == ">" { Ordering::Greater } else { Ordering::Less }, bound, inclusive),
            true,
        ))
    }

    fn matches(&self, cell: &NodeCell) -> bool {
        let is_among = |value: &str, values: &str| value == values || values.split(',').any(|one| one == value);
        match self {
            Self::Text(text) => {
                let names = [&cell.name, &cell.pool, &cell.datacenter, &cell.class];
                names.iter().any(|name| contains_ignore_case(name, text))
                    || (text.len() >= 8 && cell.id.as_str().starts_with(text))
            }
            Self::FieldIn(field, values) => is_among(field.value_of(cell), values),
            Self::MissingJob(jobs) => {
                cell.missing_jobs.iter().any(|job| is_among(job, jobs) || is_among(&format!("default/{job}"), jobs))
            }
            Self::Bound(metric, side, bound, inclusive) => {
                let order = metric.value_of(cell).and_then(|value| value.partial_cmp(bound));
                order.is_some_and(|order| order == *side || (*inclusive && order.is_eq()))
            }
        }
    }
}

/// `text` must be in lower case and not empty. ASCII names, the usual case, are compared without allocating.
fn contains_ignore_case(name: &str, text: &str) -> bool {
    match name.is_ascii() {
        true => name.as_bytes().windows(text.len()).any(|part| part.eq_ignore_ascii_case(text.as_bytes())),
        false => name.to_lowercase().contains(text),
    }
}
