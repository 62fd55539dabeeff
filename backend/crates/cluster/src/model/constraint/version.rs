//! The `version` and `semver` operators. Neither follows the `semver` crate: a kernel's
//! `6.8.0-45-generic` is a pre-release here, and a version may have any number of parts.

use std::cmp::Ordering;

use itertools::{EitherOrBoth, Itertools};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    /// Has `~>`, and keeps pre-releases out of ranges that name none.
    Version,
    Semver,
}

/// False if either side does not parse.
pub fn satisfies(version: &str, clauses: &str, flavour: Flavour) -> bool {
    Version::parse(version).is_some_and(|version| {
        clauses.split(',').all(|clause| meets(&version, clause.trim(), flavour).unwrap_or(false))
    })
}

fn meets(version: &Version, clause: &str, flavour: Flavour) -> Option<bool> {
    let (operator, bound) = clause.split_at(clause.find(|c| !"<>=!~".contains(c))?);
    let bound = Version::parse(bound.trim_start())?;
    if flavour == Flavour::Semver && bound.undashed {
        return None;
    }
    let order = version.order(&bound);
    let same_numbers = version.has_numbers_of(&bound);
    let in_range = flavour == Flavour::Semver || version.pre.is_empty() || (!bound.pre.is_empty() && same_numbers);
    match operator {
        "" | "=" => Some(order.is_eq()),
        "!=" => Some(order.is_ne()),
        ">" => Some(in_range && order.is_gt()),
        "<" => Some(in_range && order.is_lt()),
        ">=" => Some(in_range && order.is_ge()),
        "<=" => Some(in_range && order.is_le()),
        "~>" if flavour == Flavour::Version => {
            let fixed = (0..bound.numbers.len() - 1).all(|place| version.number(place) == bound.number(place));
            Some(
                in_range
                    && order.is_ge()
                    && fixed
                    && version.places() >= bound.places()
                    && version.pre.is_empty() == bound.pre.is_empty(),
            )
        }
        _ => None,
    }
}

struct Version<'a> {
    /// As written, and never empty.
    numbers: Vec<i64>,
    pre: Vec<&'a str>,
    /// The pre-release follows the numbers directly, as in `1.2rc1`.
    undashed: bool,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = text.split_once('+').map_or((text, None), |(text, build)| (text, Some(build)));
        let (numbers, tail) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        // A dash with no part after it is itself a part.
        let dashed = tail.strip_prefix('-').filter(|rest| !rest.is_empty() && !rest.starts_with('.'));
        let pre = (!tail.is_empty()).then(|| dashed.unwrap_or(tail));
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '~';
        let mut parts = pre.into_iter().chain(build).flat_map(|label| label.split('.'));
        parts.all(|part| !part.is_empty() && part.chars().all(allowed)).then_some(Self {
            numbers: numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?,
            pre: pre.into_iter().flat_map(|label| label.split('.')).collect(),
            undashed: !tail.is_empty() && dashed.is_none(),
        })
    }

    fn number(&self, place: usize) -> i64 {
        self.numbers.get(place).copied().unwrap_or(0)
    }

    fn places(&self) -> usize {
        self.numbers.len().max(3)
    }

    fn numbers_order(&self, other: &Self) -> Ordering {
        let places = 0..self.places().max(other.places());
        places.clone().map(|place| self.number(place)).cmp(places.map(|place| other.number(place)))
    }

    /// `1.2.3.0` equals `1.2.3` in order, but does not have its numbers.
    fn has_numbers_of(&self, other: &Self) -> bool {
        self.places() == other.places() && self.numbers_order(other).is_eq()
    }

    fn order(&self, other: &Self) -> Ordering {
        if !self.has_numbers_of(other) {
            return self.numbers_order(other);
        }
        self.pre.is_empty().cmp(&other.pre.is_empty()).then_with(|| {
            let mut parts = self.pre.iter().zip_longest(&other.pre).map(|pair| match pair {
                EitherOrBoth::Both(ours, theirs) if ours == theirs => Ordering::Equal,
                // Of `01` and `1`, whichever stands on the left is the lower.
                EitherOrBoth::Both(ours, theirs) => rank(ours).cmp(&rank(theirs)).then(Ordering::Less),
                EitherOrBoth::Left(ours) => longer(ours),
                EitherOrBoth::Right(theirs) => longer(theirs).reverse(),
            });
            parts.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        })
    }
}

/// Numbers by value, and below all text.
fn rank(part: &str) -> Result<i64, &str> {
    part.parse().map_err(|_| part)
}

/// How a pre-release compares with one that ends where it goes on with `part`.
fn longer(part: &str) -> Ordering {
    if rank(part).is_ok() { Ordering::Greater } else { Ordering::Less }
}
