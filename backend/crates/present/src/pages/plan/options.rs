//! Turns a plan's query parameters into the planner's options.

use std::ops::RangeInclusive;
use std::str::FromStr;

use plimsoll_engine::plan::{MoveLimits, PlanOptions};
use plimsoll_shared::domain::Consent;
use plimsoll_shared::text;
use plimsoll_shared::url::PlanQuery;

/// The default options, changed by what the query sets. A query can lower the largest fence, but not raise it.
pub fn options_from_query(defaults: &PlanOptions, query: &PlanQuery) -> Result<PlanOptions, InvalidOption> {
    let goals = query.goal.as_deref().map(|input| {
        let goal = |word: &str| {
            word.parse().map_err(|advice| InvalidOption { value: word.into(), expected: "a goal", advice })
        };
        input.split(',').map(goal).collect::<Result<_, _>>()
    });
    let accept =
        query.accept.iter().flat_map(|input| input.split(',')).filter(|word| !word.trim().is_empty()).map(|word| {
            Consent::parse_plan_wide(word).map_err(|advice| InvalidOption {
                value: word.into(),
                expected: "a risk that a whole plan can accept",
                advice,
            })
        });
    let method = query
        .method
        .as_ref()
        .map(|word| word.parse().map_err(|advice| InvalidOption { value: word.clone(), expected: "a method", advice }));
    let swaps = query.swap.iter().map(|swap| {
        swap.parse().map_err(|advice: &str| InvalidOption {
            value: swap.clone(),
            expected: "a swap",
            advice: advice.to_owned(),
        })
    });
    let fence_limit = defaults.limits.max_fence;
    let tolerance = parse_number(
        &query.tolerance,
        "a tolerance",
        PlanOptions::TOLERANCE_RANGE,
        "give percentage points from 0.1 to 100",
    )?;
    let max_moves = parse_number(&query.max_moves, "a number of moves", 0..=usize::MAX, "give a whole number")?;
    let advice = format!("give a number of nodes from 1 to {fence_limit}, which is this server's --max-fence");
    let max_fence = parse_number(&query.max_fence, "a valid fence size", 1..=fence_limit, &advice)?;
    Ok(PlanOptions {
        scope: query.scope.clone(),
        goals: goals.transpose()?.or_else(|| defaults.goals.clone()),
        tolerance: tolerance.unwrap_or(defaults.tolerance),
        max_moves: max_moves.unwrap_or(defaults.max_moves).min(defaults.max_moves_limit),
        exact: parse_optional_bool(&query.exact, "a value of exact")?.unwrap_or(defaults.exact),
        no_headroom: parse_optional_bool(&query.no_headroom, "a value of no_headroom")?.unwrap_or(defaults.no_headroom),
        exclude: [&defaults.exclude[..], &query.exclude].concat(),
        allow: [&defaults.allow[..], &query.allow].concat(),
        accept: defaults.accept.iter().copied().map(Ok).chain(accept).collect::<Result<_, _>>()?,
        method: method.transpose()?.unwrap_or(defaults.method),
        swaps: swaps.collect::<Result<_, _>>()?,
        limits: MoveLimits { max_fence: max_fence.unwrap_or(fence_limit), ..defaults.limits.clone() },
        ..defaults.clone()
    })
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("“{value}” is not {expected}")]
pub struct InvalidOption {
    value: String,
    expected: &'static str,
    /// A clause that says which values are valid.
    pub advice: String,
}

fn parse_optional_bool(input: &Option<String>, expected: &'static str) -> Result<Option<bool>, InvalidOption> {
    let read = |input: &String| {
        text::parse_bool(input).ok_or_else(|| InvalidOption {
            value: input.clone(),
            expected,
            advice: "give true or false".into(),
        })
    };
    input.as_ref().map(read).transpose()
}

fn parse_number<T: FromStr + PartialOrd>(
    input: &Option<String>,
    expected: &'static str,
    range: RangeInclusive<T>,
    advice: &str,
) -> Result<Option<T>, InvalidOption> {
    let read = |input: &String| {
        let number = input.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| InvalidOption { value: input.clone(), expected, advice: advice.to_owned() })
    };
    input.as_ref().map(read).transpose()
}
