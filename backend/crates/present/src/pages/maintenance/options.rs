//! Reads a maintenance's options from a URL's parameters.

use std::time::Duration;

use plimsoll_shared::api::Headline;
use plimsoll_shared::domain::{Consent, MaintenanceKind, MaintenanceOptions, Status};
use plimsoll_shared::text;
use plimsoll_shared::url::MaintenanceQuery;

pub fn from_query(query: &MaintenanceQuery) -> Result<MaintenanceOptions, Headline> {
    let defaults = MaintenanceOptions::default();
    let seconds = |input, default| {
        let parse =
            |text: &str| humantime::parse_duration(text).map_err(|_| "give a time such as 20m or 2h".to_owned());
        Ok(read(input, "a time", parse)?.as_ref().map_or(default, Duration::as_secs))
    };
    let kind = |word: &str| {
        let kinds = [MaintenanceKind::Drain, MaintenanceKind::Rolling];
        kinds
            .into_iter()
            .find(|kind| kind.into_str().eq_ignore_ascii_case(word))
            .ok_or("give drain or rolling".to_owned())
    };
    let parallel = |text: &str| text.parse().map_err(|_| "give a whole number".to_owned());
    let boolean = |text: &str| text::parse_bool(text).ok_or("give true or false".to_owned());
    let risks = query.accept.iter().flat_map(|list| list.split(',')).filter(|word| !word.trim().is_empty());
    let risks =
        risks.map(|word| Consent::parse_plan_wide(word).map_err(|advice| mistake(word, "a risk to accept", &advice)));
    Ok(MaintenanceOptions {
        kind: read(&query.kind, "a kind of maintenance", kind)?.unwrap_or(defaults.kind),
        reason: query.reason.as_deref().unwrap_or_default().trim().to_owned(),
        method: read(&query.method, "a method", str::parse)?.unwrap_or(defaults.method),
        accept: risks.collect::<Result<_, _>>()?,
        allow: query.allow.clone(),
        deadline_seconds: seconds(&query.deadline, defaults.deadline_seconds)?,
        min_ready_seconds: seconds(&query.min_ready_time, defaults.min_ready_seconds)?,
        return_timeout_seconds: seconds(&query.return_timeout, defaults.return_timeout_seconds)?,
        parallel: read(&query.parallel, "a number of nodes", parallel)?.unwrap_or(defaults.parallel),
        rebalance: !read(&query.no_rebalance, "a value of no_rebalance", boolean)?.unwrap_or(false),
    })
}

fn read<T>(
    input: &Option<String>,
    expected: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, Headline> {
    input.as_ref().map(|text| parse(text.trim()).map_err(|advice| mistake(text, expected, &advice))).transpose()
}

fn mistake(value: &str, expected: &str, advice: &str) -> Headline {
    Headline::new(Status::Unknown, format!("“{value}” is not {expected}"), text::capitalised_sentence(advice))
}
