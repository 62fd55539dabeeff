//! Which nodes are shown. The server and the browser both apply it, to the same cells.

use super::{Field, Metric};
use crate::view::Cell;

/// Terms with spaces between, all of which must hold:
///
/// - `web`: part of the name, the pool, the datacenter or the class, or the start of the ID;
/// - `pool=gpu,edge` or `meta.rack!=r1`: a [`Field`] has one of some values, or none of them;
/// - `lacks=agent`: the node lacks that system job;
/// - `memory>90` or `allocs<2`: a [`Metric`] lies beyond a bound.
///
/// Double quotes keep spaces within a term, and a leading `-` turns it round.
#[derive(Debug, Default)]
pub struct Filter(Vec<Term>);

#[derive(Debug)]
struct Term {
    test: Test,
    wanted: bool,
}

#[derive(Debug)]
enum Test {
    /// In lower case.
    Text(String),
    Is(Field, String),
    Lacks(String),
    Above(Metric, f64),
    Below(Metric, f64),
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

    /// What to try when no node passes.
    pub fn advice(&self) -> String {
        let mistaken = self.0.iter().find_map(|term| match &term.test {
            Test::Text(text) => Some((text, text.find(['=', '<', '>'])?)),
            _ => None,
        });
        match mistaken {
            Some((text, sign)) if text[sign..].starts_with('=') => {
                format!("There is no field {0}. For a meta key, write meta.{text}.", text[..sign].trim_end_matches('!'))
            }
            Some(_) => "A bound takes a number and a figure such as memory, cpu, disk or allocs: memory>90.".to_owned(),
            None => "Try part of a name, or a term such as pool=default, meta.rack=r1 or memory>90.".to_owned(),
        }
    }
}

impl Term {
    fn parse(typed: &str) -> Option<Self> {
        let (text, wanted) = typed.strip_prefix('-').map_or((typed, true), |rest| (rest, false));
        let text = Some(text.replace('"', "")).filter(|text| !text.is_empty())?;
        let (test, agrees) = Test::comparison(&text).unwrap_or_else(|| (Test::Text(text.to_lowercase()), true));
        Some(Self { test, wanted: wanted == agrees })
    }
}

impl Test {
    /// With false for `!=`.
    fn comparison(text: &str) -> Option<(Self, bool)> {
        let (left, rest) = text.split_at(text.find(['=', '<', '>'])?);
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
        let bound = right.trim_end_matches('%').parse::<f64>().ok().filter(|bound| bound.is_finite())?;
        let bound = if metric.is_count() { bound } else { bound / 100.0 };
        Some((if sign == ">" { Self::Above(metric, bound) } else { Self::Below(metric, bound) }, true))
    }

    fn holds(&self, cell: &Cell) -> bool {
        let is_among = |value: &str, values: &str| value == values || values.split(',').any(|one| one == value);
        match self {
            Self::Text(text) => {
                let names = [&cell.name, &cell.pool, &cell.datacenter, &cell.class];
                names.iter().any(|name| name.to_lowercase().contains(text))
                    || (text.len() >= 8 && cell.id.as_str().starts_with(text))
            }
            Self::Is(field, values) => is_among(field.of(cell), values),
            Self::Lacks(jobs) => cell.lacks.iter().any(|job| is_among(job, jobs)),
            Self::Above(metric, bound) => metric.of(cell).is_some_and(|value| value > *bound),
            Self::Below(metric, bound) => metric.of(cell).is_some_and(|value| value < *bound),
        }
    }
}
