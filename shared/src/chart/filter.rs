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
    /// The result that the condition must have. It is false for a negated term.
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
    /// A metric is greater or less than `limit`, as `ordering` says.
    Bound {
        metric: Metric,
        ordering: Ordering,
        limit: f64,
        or_equal: bool,
    },
}

impl NodeFilter {
    pub fn parse(text: &str) -> Self {
        let mut quoted = false;
        let ends_a_term = |character: char| {
            quoted ^= character == '"';
            character.is_whitespace() && !quoted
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
        const HINT: &str = "Try part of a name, or a term such as pool=default, meta.rack=r1 or memory>90.";
        self.syntax_error().unwrap_or_else(|| HINT.to_owned())
    }
}

impl Term {
    fn parse(input: &str) -> Option<Self> {
        let (body, expected) = input.strip_prefix('-').map_or((input, true), |rest| (rest, false));
        let text = body.replace('"', "");
        if text.is_empty() {
            return None;
        }
        let has_operator = !body.starts_with('"') && text.contains(OPERATORS);
        if has_operator && let Some((condition, is_positive)) = Condition::parse_comparison(&text) {
            return Some(Self { condition, expected: expected == is_positive, invalid_comparison: None });
        }
        let condition = Condition::Text(text.to_lowercase());
        Some(Self { condition, expected, invalid_comparison: has_operator.then_some(text) })
    }
}

impl Condition {
    /// Parses a comparison. The flag is false if the operator is `!=`.
    fn parse_comparison(text: &str) -> Option<(Self, bool)> {
        let (left, rest) = text.split_at(text.find(OPERATORS)?);
        let (operator, right) = rest.split_at(1);
        if operator == "=" {
            let (name, is_positive) = left.strip_suffix('!').map_or((left, true), |name| (name, false));
            let condition = match name {
                "lacks" => Self::MissingJob(right.to_owned()),
                field => Self::FieldIn(NodeField::parse(field)?, right.to_owned()),
            };
            return Some((condition, is_positive));
        }
        // On-request metrics are computed only for the nodes that match the filter, so the filter cannot use them.
        let metric = Metric::parse(left).filter(|metric| !metric.is_on_request())?;
        let (right, or_equal) = right.strip_prefix('=').map_or((right, false), |rest| (rest, true));
        let number = right.trim_end_matches('%').parse::<f64>().ok().filter(|number| number.is_finite())?;
        let limit = if metric.is_count() { number } else { number / 100.0 };
        let ordering = if operator == ">" { Ordering::Greater } else { Ordering::Less };
        Some((Self::Bound { metric, ordering, limit, or_equal }, true))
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
            Self::Bound { metric, ordering, limit, or_equal } => {
                let actual = metric.value_of(cell).and_then(|value| value.partial_cmp(limit));
                actual.is_some_and(|actual| actual == *ordering || (*or_equal && actual.is_eq()))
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
