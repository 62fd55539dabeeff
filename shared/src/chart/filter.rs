//! Which nodes are shown. The server and the browser both apply it, to the same cells.

use std::cmp::Ordering;

use super::{Field, Metric};
use crate::api::Cell;

const SIGNS: [char; 3] = ['=', '<', '>'];

/// Terms with spaces between, all of which must hold:
///
/// - `web`: part of the name, the pool, the datacenter or the class, or the start of the ID;
/// - `pool=gpu,edge` or `meta.rack!=r1`: a [`Field`] has one of some values, or none of them;
/// - `lacks=agent`: the node lacks that system job;
/// - `memory>90` or `allocs<=2`: a [`Metric`] lies beyond a bound.
///
/// Double quotes keep spaces within a value, or make all of a term text. A leading `-` turns it round.
#[derive(Debug, Default)]
pub struct Filter(Vec<Term>);

#[derive(Debug)]
struct Term {
    test: Test,
    wanted: bool,
    /// As it was typed, if it has a sign and yet is taken as text.
    mistaken: Option<String>,
}

#[derive(Debug)]
enum Test {
    /// In lower case.
    Text(String),
    Is(Field, String),
    Lacks(String),
    /// On that side of a bound, or with `true`, also on it.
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

    /// What is wrong with the first term that looks like a comparison and is none.
    pub fn mistake(&self) -> Option<String> {
        let text = self.0.iter().find_map(|term| term.mistaken.as_deref())?;
        Some(match text.split_once('=').filter(|(name, _)| !name.contains(['<', '>'])) {
            Some((name, _)) => {
                format!("There is no field {}. For a meta key, write meta.{text}.", name.trim_end_matches('!'))
            }
            None => format!("{text} is no bound. Write a figure such as memory or allocs, and a number: memory>90."),
        })
    }

    /// What to try when no node passes.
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
    /// With false for `!=`.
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
        // A figure that is only worked out for the nodes that are shown cannot say which those are.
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

/// `text` is in lower case, and not empty. Most names need no copy to be compared so.
fn mentions(name: &str, text: &str) -> bool {
    match name.is_ascii() {
        true => name.as_bytes().windows(text.len()).any(|part| part.eq_ignore_ascii_case(text.as_bytes())),
        false => name.to_lowercase().contains(text),
    }
}
