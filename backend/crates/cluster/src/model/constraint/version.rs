//! The `version` and `semver` constraint operators.
//!
//! Neither behaves like the `semver` crate: a version may have any number of segments, and a kernel version such as
//! `6.8.0-45-generic` counts as a pre-release.

use std::cmp::Ordering;

use itertools::{EitherOrBoth, Itertools};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VersionSyntax {
    /// The `version` operator. It supports `~>`, and a pre-release matches only a range that names a pre-release.
    Version,
    Semver,
}

/// Whether the version meets all comma-separated clauses. Returns false if either side does not parse.
pub fn satisfies(version: &str, clauses: &str, syntax: VersionSyntax) -> bool {
    Version::parse(version).is_some_and(|version| {
        clauses.split(',').all(|clause| satisfies_clause(&version, clause.trim(), syntax).unwrap_or(false))
    })
}

fn satisfies_clause(version: &Version, clause: &str, syntax: VersionSyntax) -> Option<bool> {
    let (operator, bound) = clause.split_at(clause.find(|c| !"<>=!~".contains(c))?);
    let bound = Version::parse(bound.trim_start())?;
    if syntax == VersionSyntax::Semver && bound.prerelease_without_dash {
        return None;
    }
    let order = version.compare(&bound);
    let same_numbers = version.has_same_numbers(&bound);
    let in_range = syntax == VersionSyntax::Semver
        || version.prerelease.is_empty()
        || (!bound.prerelease.is_empty() && same_numbers);
    match operator {
        "" | "=" => Some(order.is_eq()),
        "!=" => Some(order.is_ne()),
        ">" => Some(in_range && order.is_gt()),
        "<" => Some(in_range && order.is_lt()),
        ">=" => Some(in_range && order.is_ge()),
        "<=" => Some(in_range && order.is_le()),
        "~>" if syntax == VersionSyntax::Version => {
            let same_prefix = (0..bound.numbers.len() - 1).all(|index| version.segment(index) == bound.segment(index));
            Some(
                in_range
                    && order.is_ge()
                    && same_prefix
                    && version.segment_count() >= bound.segment_count()
                    && version.prerelease.is_empty() == bound.prerelease.is_empty(),
            )
        }
        _ => None,
    }
}

struct Version<'a> {
    /// The numeric segments as written. There is always at least one.
    numbers: Vec<i64>,
    prerelease: Vec<&'a str>,
    /// Whether the pre-release follows the numbers without a dash, as in `1.2rc1`.
    prerelease_without_dash: bool,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = text.split_once('+').map_or((text, None), |(text, build)| (text, Some(build)));
        let (numbers, tail) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        // A dash with nothing after it is not a separator, but a pre-release part itself.
        let dashed = tail.strip_prefix('-').filter(|rest| !rest.is_empty() && !rest.starts_with('.'));
        let pre = (!tail.is_empty()).then(|| dashed.unwrap_or(tail));
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '~';
        let mut parts = pre.into_iter().chain(build).flat_map(|label| label.split('.'));
        parts.all(|part| !part.is_empty() && part.chars().all(allowed)).then_some(Self {
            numbers: numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?,
            prerelease: pre.into_iter().flat_map(|label| label.split('.')).collect(),
            prerelease_without_dash: !tail.is_empty() && dashed.is_none(),
        })
    }

    fn segment(&self, index: usize) -> i64 {
        self.numbers.get(index).copied().unwrap_or(0)
    }

    fn segment_count(&self) -> usize {
        self.numbers.len().max(3)
    }

    fn compare_numbers(&self, other: &Self) -> Ordering {
        let indexes = 0..self.segment_count().max(other.segment_count());
        indexes.clone().map(|index| self.segment(index)).cmp(indexes.map(|index| other.segment(index)))
    }

    /// Whether the numbers are equal and equally many. `1.2.3.0` and `1.2.3` sort as equal, but differ here.
    fn has_same_numbers(&self, other: &Self) -> bool {
        self.segment_count() == other.segment_count() && self.compare_numbers(other).is_eq()
    }

    fn compare(&self, other: &Self) -> Ordering {
        if !self.has_same_numbers(other) {
            return self.compare_numbers(other);
        }
        self.prerelease.is_empty().cmp(&other.prerelease.is_empty()).then_with(|| {
            let mut parts = self.prerelease.iter().zip_longest(&other.prerelease).map(|pair| match pair {
                EitherOrBoth::Both(left, right) if left == right => Ordering::Equal,
                // For `01` and `1`, Go treats the left operand as lower, whichever it is.
                EitherOrBoth::Both(left, right) => {
                    prerelease_sort_key(left).cmp(&prerelease_sort_key(right)).then(Ordering::Less)
                }
                EitherOrBoth::Left(left) => compare_extra_part(left),
                EitherOrBoth::Right(right) => compare_extra_part(right).reverse(),
            });
            parts.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        })
    }
}

/// Sorts numeric parts by value, and before all text parts.
fn prerelease_sort_key(part: &str) -> Result<i64, &str> {
    part.parse().map_err(|_| part)
}

/// Compares a pre-release with a shorter one that is its prefix. `part` is the first extra part.
fn compare_extra_part(part: &str) -> Ordering {
    if prerelease_sort_key(part).is_ok() { Ordering::Greater } else { Ordering::Less }
}
