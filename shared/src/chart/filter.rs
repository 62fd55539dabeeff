//! The heatmap's filter language. The server and the browser both apply it, to the same cells.

use std::cmp::Ordering;

use itertools::Itertools;

use super::{Metric, NodeField};
use crate::api::NodeCell;
use crate::ids::JobKey;
use crate::text;

const OPERATORS: [char; 3] = ['=', '<', '>'];

/// A list of space-separated terms. A node is shown if it matches all of them:
///
/// - `web`: part of the name, the pool, the datacenter or the class, or the start of the ID;
/// - `name=web-1`, `pool=gpu,edge` or `meta.rack!=r1`: a field has one of these values, or none of them;
/// - `job=shop/cart` or `namespace=shop`: the node runs such an allocation;
/// - `lacks=agent`: the node is missing that system job;
/// - `memory>90`, `allocs<=2` or `cpu=100`: a [`Metric`] compares so with a number.
///
/// Double quotes allow spaces in a value, or make an entire term plain text. A leading `-` negates a term.
#[derive(Debug, Default)]
pub struct NodeFilter(Vec<Term>);

#[derive(Debug)]
struct Term {
    /// The term as it was typed, without spaces around its operator.
    source: String,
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
    NameIn(Values),
    FieldIn(NodeField, Values),
    RunsJob(Values),
    RunsNamespace(Values),
    MissingJob(Values),
    /// A metric is greater than, less than or equal to `limit`, as `ordering` says. A share is in percent.
    Bound {
        metric: Metric,
        ordering: Ordering,
        limit: f64,
        or_equal: bool,
    },
}

/// The right side of `=`: one value, or several separated by commas. Case is ignored.
#[derive(Debug)]
struct Values(String);

impl NodeFilter {
    pub fn parse(text: &str) -> Self {
        Self(split_into_terms(text).into_iter().filter_map(Term::parse).collect())
    }

    pub fn matches(&self, cell: &NodeCell) -> bool {
        self.0.iter().all(|term| term.matches(cell))
    }

    pub fn fields(&self) -> impl Iterator<Item = &NodeField> {
        self.0.iter().filter_map(|term| match &term.condition {
            Condition::FieldIn(field, _) => Some(field),
            _ => None,
        })
    }

    pub fn has_job_terms(&self) -> bool {
        self.job_terms().next().is_some()
    }

    /// The value of [`NodeCell::matching_jobs`] for a node that runs `jobs`.
    pub fn matching_jobs<'a>(&self, jobs: impl Iterator<Item = &'a JobKey> + Clone) -> Vec<JobKey> {
        let first_match = |term: &Term| jobs.clone().find(|job| term.condition.names_job(job)).cloned();
        self.job_terms().filter_map(first_match).collect()
    }

    /// Whether the job is one that the filter asks for. If the filter asks for none, every job is.
    pub fn asks_for_job(&self, job: Option<&JobKey>) -> bool {
        let mut wanted = self.job_terms().filter(|term| term.expected).peekable();
        wanted.peek().is_none() || job.is_some_and(|job| wanted.any(|term| term.condition.names_job(job)))
    }

    fn job_terms(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().filter(|term| matches!(term.condition, Condition::RunsJob(_) | Condition::RunsNamespace(_)))
    }

    /// The error message for the first term that looks like a comparison but is not a valid one.
    pub fn syntax_error(&self) -> Option<String> {
        let text = self.0.iter().find_map(|term| term.invalid_comparison.as_deref())?;
        let name = text.split(OPERATORS).next()?.trim_end_matches('!');
        let is_field = text[name.len()..].trim_start_matches('!').starts_with('=');
        Some(match Metric::parse(&name.to_lowercase()) {
            Some(metric) if metric.is_on_request() => {
                format!("The filter cannot use {name}. Colour the map by it, and sort by the highest first.")
            }
            None if is_field && !name.is_empty() => {
                format!("There is no field {name}. For a meta key, write meta.{text}.")
            }
            _ => format!("{text} is not a valid comparison. Use a metric and a number, such as memory>90."),
        })
    }

    /// Points out a term that is probably mistyped: one that is not valid, or a negated one that excludes nothing.
    pub fn warning(&self, cells: &[NodeCell]) -> Option<String> {
        let names_a_value = |term: &&Term| !matches!(term.condition, Condition::Text(_) | Condition::Bound { .. });
        self.syntax_error().or_else(|| {
            let mut negated = self.0.iter().filter(|term| !term.expected).filter(names_a_value);
            let idle = negated.find(|term| cells.iter().all(|cell| term.matches(cell)))?;
            Some(format!("{} excludes no node.", idle.source))
        })
    }

    /// What to suggest when no node matches.
    pub fn no_match_hint(&self) -> String {
        const HINT: &str = "Try part of a name, or a term such as pool=default, job=web, meta.rack=r1 or memory>90.";
        self.syntax_error().unwrap_or_else(|| HINT.to_owned())
    }

    /// A filter that selects the same nodes and has no syntax error: each invalid comparison is quoted.
    pub fn to_valid_text(&self) -> String {
        let quoted = |term: &Term| match &term.invalid_comparison {
            Some(text) => format!("{}\"{text}\"", if term.expected { "" } else { "-" }),
            None => term.source.clone(),
        };
        self.0.iter().map(quoted).join(" ")
    }
}

/// Splits at spaces outside quotes, but keeps `memory > 90` and `pool=a, b` together.
fn split_into_terms(text: &str) -> Vec<String> {
    let mut quoted = false;
    let ends_a_word = |character: char| {
        quoted ^= character == '"';
        character.is_whitespace() && !quoted
    };
    let mut terms = Vec::<String>::new();
    let mut awaits_value = false;
    for word in text.split(ends_a_word).filter(|word| !word.is_empty()) {
        let starts_with_operator = word.trim_start_matches('!').starts_with(OPERATORS);
        match terms.last_mut() {
            Some(term) if awaits_value || starts_with_operator => term.push_str(word),
            _ => terms.push(word.to_owned()),
        }
        // `class=` is complete: it asks for the nodes that have no class.
        awaits_value = word.trim_end_matches('=').ends_with(['<', '>'])
            || (starts_with_operator && word.ends_with('='))
            || (word.ends_with(',') && terms.last().is_some_and(|term| term.contains('=')));
    }
    terms
}

impl Term {
    fn parse(source: String) -> Option<Self> {
        let (body, expected) = source.strip_prefix('-').map_or((&*source, true), |rest| (rest, false));
        let text = body.replace('"', "");
        if text.is_empty() {
            return None;
        }
        let has_operator = !body.starts_with('"') && text.contains(OPERATORS);
        if has_operator && let Some((condition, is_positive)) = Condition::parse_comparison(&text) {
            return Some(Self { source, condition, expected: expected == is_positive, invalid_comparison: None });
        }
        let condition = Condition::Text(text.to_lowercase());
        Some(Self { source, condition, expected, invalid_comparison: has_operator.then_some(text) })
    }

    fn matches(&self, cell: &NodeCell) -> bool {
        self.condition.matches(cell) == self.expected
    }
}

impl Condition {
    /// Parses a comparison. The flag is false if the operator is `!=`.
    fn parse_comparison(text: &str) -> Option<(Self, bool)> {
        let (left, rest) = text.split_at(text.find(OPERATORS)?);
        let (operator, right) = rest.split_at(1);
        let (right, or_equal) = right.strip_prefix('=').map_or((right, false), |rest| (rest, true));
        if operator != "=" {
            let ordering = if operator == ">" { Ordering::Greater } else { Ordering::Less };
            return Some((Self::parse_bound(left, ordering, or_equal, right)?, true));
        }
        let (name, is_positive) = left.strip_suffix('!').map_or((left, true), |name| (name, false));
        let values = Values(right.to_owned());
        let condition = match name.to_lowercase().as_str() {
            "name" | "node" => Self::NameIn(values),
            "job" => Self::RunsJob(values),
            "namespace" => Self::RunsNamespace(values),
            "lacks" => Self::MissingJob(values),
            // The case of a meta key matters, and that of a built-in field does not.
            lower_case => match NodeField::parse(name).or_else(|| NodeField::parse(lower_case)) {
                Some(field) => Self::FieldIn(field, values),
                None => Self::parse_bound(name, Ordering::Equal, true, right)?,
            },
        };
        Some((condition, is_positive))
    }

    fn parse_bound(metric: &str, ordering: Ordering, or_equal: bool, limit: &str) -> Option<Self> {
        // On-request metrics are computed only for the nodes that match the filter, so the filter cannot use them.
        let metric = Metric::parse(&metric.to_lowercase()).filter(|metric| !metric.is_on_request())?;
        let limit = parse_decimal(limit.trim_end_matches('%'))?;
        Some(Self::Bound { metric, ordering, limit, or_equal })
    }

    fn matches(&self, cell: &NodeCell) -> bool {
        match self {
            Self::Text(text) => {
                let names = [&cell.name, &cell.pool, &cell.datacenter, &cell.class];
                names.iter().any(|name| contains_ignore_case(name, text))
                    || (text.len() >= 8 && cell.id.as_str().starts_with(text))
            }
            Self::NameIn(names) => {
                names.contain(&cell.name) || cell.name.split_once('.').is_some_and(|(host, _)| names.contain(host))
            }
            Self::FieldIn(field, values) => values.contain(field.value_of(cell)),
            Self::RunsJob(_) | Self::RunsNamespace(_) => cell.matching_jobs.iter().any(|job| self.names_job(job)),
            Self::MissingJob(jobs) => {
                let is_named = |job: &String| {
                    jobs.contain(job)
                        || jobs.contain(&format!("default/{job}"))
                        || job.split_once('/').is_some_and(|(_, id)| jobs.contain(id))
                };
                cell.missing_jobs.iter().any(is_named)
            }
            Self::Bound { metric, ordering, limit, or_equal } => metric.value_of(cell).is_some_and(|value| {
                let (shown, exact_limit) =
                    if metric.is_count() { (value, *limit) } else { (text::rounded_percent(value), limit / 100.0) };
                // A value equals the number that its cell shows.
                (*or_equal && shown == *limit) || value.partial_cmp(&exact_limit) == Some(*ordering)
            }),
        }
    }

    fn names_job(&self, job: &JobKey) -> bool {
        match self {
            Self::RunsJob(jobs) => jobs.contain(&job.job) || jobs.contain(&job.path()),
            Self::RunsNamespace(namespaces) => namespaces.contain(&job.namespace),
            _ => false,
        }
    }
}

impl Values {
    fn contain(&self, value: &str) -> bool {
        self.0.eq_ignore_ascii_case(value) || self.0.split(',').any(|one| one.eq_ignore_ascii_case(value))
    }
}

/// `text` must be in lower case and not empty. ASCII names, the usual case, are compared without allocating.
fn contains_ignore_case(name: &str, text: &str) -> bool {
    match name.is_ascii() {
        true => name.as_bytes().windows(text.len()).any(|part| part.eq_ignore_ascii_case(text.as_bytes())),
        false => name.to_lowercase().contains(text),
    }
}

/// Rust's own parser for floats has a table that would add 11 kB to the first load of the map.
fn parse_decimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits: i64 = format!("{whole}{fraction}").parse().ok()?;
    let exponent: i16 = exponent.parse().ok()?;
    Some(digits as f64 / 10_f64.powi(fraction.len() as i32) * 10_f64.powi(exponent.into()))
}

#[cfg(test)]
mod tests {
    use super::parse_decimal;

    #[test]
    fn a_decimal_has_the_value_that_rust_gives_it() {
        let valid = ["90", "90.5", "0.1", "33.33", ".5", "5.", "007", "+2", "-0.25", "1e2", "2.5E1", "5e-1"];
        for text in valid.into_iter().chain(["", ".", "1.2.3", "9 0", "x", ".-5", ".+5", "1e", "e2"]) {
            assert_eq!(parse_decimal(text), text.parse().ok(), "{text}");
        }
    }
}
