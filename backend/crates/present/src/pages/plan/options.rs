//! Turns a plan's query parameters into the planner's options.

use std::ops::RangeInclusive;
use std::str::FromStr;

use plimsoll_engine::plan::{Limits, Options};
use plimsoll_shared::text;
use plimsoll_shared::url::Request;

/// The default options, changed by what the query sets. A query can lower the largest fence, but not raise it.
pub fn options_from_query(defaults: &Options, request: &Request) -> Result<Options, BadControl> {
    let goals = request.goal.as_deref().map(|typed| {
        let goal =
            |word: &str| word.parse().map_err(|advice| BadControl { typed: word.into(), what: "a goal", advice });
        typed.split(',').map(goal).collect::<Result<_, _>>()
    });
    let widest = defaults.limits.max_fence;
    let tolerance = number(&request.tolerance, "a tolerance", Options::TOLERANCES, "give points from 0.1 to 100")?;
    let max_moves = number(&request.max_moves, "a number of moves", 0..=usize::MAX, "give a whole number")?;
    let advice = format!("give a number of nodes from 1 to {widest}, which is this server's --max-fence");
    let max_fence = number(&request.max_fence, "a valid fence size", 1..=widest, &advice)?;
    Ok(Options {
        scope: request.scope.clone(),
        goals: goals.transpose()?.or_else(|| defaults.goals.clone()),
        tolerance: tolerance.unwrap_or(defaults.tolerance),
        max_moves: max_moves.unwrap_or(defaults.max_moves),
        exact: switch(&request.exact, "a value of exact")?.unwrap_or(defaults.exact),
        no_headroom: switch(&request.no_headroom, "a value of no_headroom")?.unwrap_or(defaults.no_headroom),
        exclude: [&defaults.exclude[..], &request.exclude].concat(),
        allow: [&defaults.allow[..], &request.allow].concat(),
        limits: Limits { max_fence: max_fence.unwrap_or(widest), ..defaults.limits.clone() },
    })
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("“{typed}” is not {what}")]
pub struct BadControl {
    typed: String,
    what: &'static str,
    /// A clause that says which values are valid.
    pub advice: String,
}

fn switch(typed: &Option<String>, what: &'static str) -> Result<Option<bool>, BadControl> {
    let read = |typed: &String| {
        text::switch(typed).ok_or_else(|| BadControl {
            typed: typed.clone(),
            what,
            advice: "give true or false".into(),
        })
    };
    typed.as_ref().map(read).transpose()
}

fn number<T: FromStr + PartialOrd>(
    typed: &Option<String>,
    what: &'static str,
    range: RangeInclusive<T>,
    advice: &str,
) -> Result<Option<T>, BadControl> {
    let read = |typed: &String| {
        let number = typed.trim().parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| BadControl { typed: typed.clone(), what, advice: advice.to_owned() })
    };
    typed.as_ref().map(read).transpose()
}
