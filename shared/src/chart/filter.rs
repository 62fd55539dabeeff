//! The heatmap's filter language. The server and the browser both apply it, to the same cells.

use std::cmp::Ordering;

use super::{Field, Metric};
use crate::api::Cell;

const SIGNS: [char; 3] = ['=', '<', '>'];

/// A list of space-separated terms. A node is shown if it matches all of them:
///
/// - `web`: part of the name, the pool, the datacenter or the class, or the start of the ID;
/// - `pool=gpu,edge` or `meta.rack!=r1`: a [`NodeField`] has one of these values, or none of them;
/// - `lacks=agent`: the node is missing that system job;
/// - `memory>90` or `allocs<=2`: a [`Metric`] is above or below a number.
///
/// Double quotes allow spaces in a value, or make an entire term plain text. A leading `-` negates a term.
#[derive(Debug, Default)]
pub struct Filter(Vec<Term>);

#[derive(Debug)]
struct Term {
    test: Test,
    wanted: bool,
    /// The term's text, if it has an operator but is not a valid comparison. Such a term is matched as plain text.
    mistaken: Option<String>,
}

#[derive(Debug)]
enum Test {
    /// Text to search for, in lower case.
    Text(String),
    Is(Field, String),
    Lacks(String),
    /// A metric is greater or less than a number. The flag is true if an equal value also matches.
    Beyond(Metric, Ordering, f64, bool),
}

impl Filter {
    pub fn parse(text: &str) -> Self {
        let mut quoted = false;
        let ends_a_term = |letter: char| {
            quoted ^= letter == '"';
            letter.is_whitespace() && !quoted
        };
        Self(text.split(ends_a_term).filter_map(Term::parse).collect())
    }

    pub fn admits(&self, cell: &Cell) -> bool {
        self.0.iter().all(|term| term.test.holds(cell) == term.wanted)
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.0.iter().filter_map(|term| match &term.test {
            Test::Is(field, _) => Some(field),
            _ => None,
        })
    }

    /// The error message for the first term that looks like a comparison but is not a valid one.
    pub fn mistake(&self) -> Option<String> {
        let text = self.0.iter().find_map(|term| term.mistaken.as_deref())?;
        Some(match text.split_once('=').filter(|(name, _)| !name.contains(['<', '>'])) {
            Some((name, _)) => {
                format!("There is no field {}. For a meta key, write meta.{text}.", name.trim_end_matches('!'))
            }
            None => format!("{text} is not a valid comparison. Use a metric and a number, such as memory>90."),
        })
    }

    /// What to suggest when no node matches.
    pub fn advice(&self) -> String {
        let usual = || "Try part of a name, or a term such as pool=default, meta.rack=r1 or memory>90.".to_owned();
        self.mistake().unwrap_or_else(usual)
    }
}

impl Term {
    fn parse(typed: &str) -> Option<Self> {
        let (bare, wanted) = typed.strip_prefix('-').map_or((typed, true), |rest| (rest, false));
        let text = Some(bare.replace('"', "")).filter(|text| !text.is_empty())?;
        let compares = !bare.starts_with('"') && text.contains(SIGNS);
        Some(match Test::comparison(&text).filter(|_| compares) {
            Some((test, agrees)) => Self { test, wanted: wanted == agrees, mistaken: None },
            None => Self { test: Test::Text(text.to_lowercase()), wanted, mistaken: compares.then_some(text) },
        })
    }
}

impl Test {
    /// Parses a comparison. The flag is false if the operator is `!=`.
    fn comparison(text: &str) -> Option<(Self, bool)> {
        let (left, rest) = text.split_at(text.find(SIGNS)?);
        let (sign, right) = rest.split_at(1);
        if sign == "=" {
            let (name, agrees) = left.strip_suffix('!').map_or((left, true), |name| (name, false));
            let right = right.to_owned();
            return Some((
                if name == "lacks" { Self::Lacks(right) } else { Self::Is(Field::parse(name)?, right) },
                agrees,
            ));
        }
        // On-request metrics are computed only for the nodes that match the filter, so the filter cannot use them.
        let metric = Metric::parse(left).filter(|metric| !metric.is_on_request())?;
        let (right, inclusive) = right.strip_prefix('=').map_or((right, false), |rest| (rest, true));
        let bound = right.trim_end_matches('%').parse::<f64>().ok().filter(|bound| bound.is_finite())?;
        let bound = if metric.is_count() { bound } else { bound / 100.0 };
        Some((
            Self::Beyond(metric, if sign == ">" { Ordering::Greater } else { Ordering::Less }, bound, inclusive),
            true,
        ))
    }

    fn holds(&self, cell: &Cell) -> bool {
        let is_among = |value: &str, values: &str| value == values || values.split(',').any(|one| one == value);
        match self {
            Self::Text(text) => {
                let names = [&cell.name, &cell.pool, &cell.datacenter, &cell.class];
                names.iter().any(|name| mentions(name, text)) || (text.len() >= 8 && cell.id.as_str().starts_with(text))
            }
            Self::Is(field, values) => is_among(field.of(cell), values),
            Self::Lacks(jobs) => {
                cell.lacks.iter().any(|job| is_among(job, jobs) || is_among(&format!("default/{job}"), jobs))
            }
            Self::Beyond(metric, side, bound, inclusive) => {
                let order = metric.of(cell).and_then(|value| value.partial_cmp(bound));
                order.is_some_and(|order| order == *side || (*inclusive && order.is_eq()))
            }
        }
    }
}

/// `text` must be in lower case and not empty. ASCII names, the usual case, are compared without allocating.
fn mentions(name: &str, text: &str) -> bool {
    match name.is_ascii() {
        true => name.as_bytes().windows(text.len()).any(|part| part.eq_ignore_ascii_case(text.as_bytes())),
        false => name.to_lowercase().contains(text),
    }
}
