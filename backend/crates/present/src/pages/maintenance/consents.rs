//! Lists the consent that a previewed drain needs: each risk that can be accepted for all, and each job that must be
//! named.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_engine::maintenance::Preview;
use plimsoll_engine::plan::{DrainedAlloc, Fallback, StartFirstObstacle};
use plimsoll_shared::api::{ConsentNeed, ConsentSubject};
use plimsoll_shared::domain::{Consent, DrainEffect, MaintenanceKind, MaintenanceOptions, Method};
use plimsoll_shared::text;

use crate::wording::maintenance::describe_risk;

const MAX_NAMES: usize = 6;

pub fn consents(preview: &Preview, options: &MaintenanceOptions) -> Vec<ConsentNeed> {
    let going_down =
        preview.allocs().filter(|drained| takes_downtime(drained, options)).unique_by(|drained| &drained.alloc.key);
    // Whoever chooses start-first wants no downtime, so the few exceptions are offered by name and cover nothing else.
    let names_downtime = options.method == Method::StartFirst
        && !options.accept.contains(&Consent::Downtime)
        && going_down.count() <= MAX_NAMES;
    let is_by_name = |drained: &&DrainedAlloc| {
        drained.needs_name()
            || (drained.is_named && !drained.risks.is_empty())
            || (names_downtime && takes_downtime(drained, options))
    };
    let named: HashSet<_> = preview.allocs().filter(is_by_name).map(|drained| &drained.alloc.key).collect();
    let (by_name, others): (Vec<_>, Vec<_>) = preview.allocs().partition(|drained| named.contains(&drained.alloc.key));
    let by_name =
        by_name.into_iter().into_group_map_by(|drained| &drained.alloc.key).into_iter().sorted_by_key(|(job, _)| *job);
    // Overlap comes first, because accepting it may remove the need to accept downtime.
    let risks = Consent::PLAN_WIDE.into_iter().sorted_by_key(|risk| *risk != Consent::Overlap);
    risks
        .filter_map(|risk| for_risk(risk, &others, options))
        .chain(by_name.map(|(_, allocs)| for_job(&allocs, options)))
        .collect()
}

/// A rolling maintenance can do without killing a batch allocation, so it does not ask for that.
fn takes_downtime(drained: &DrainedAlloc, options: &MaintenanceOptions) -> bool {
    drained.risks.contains(&Consent::Downtime) && !(drained.is_batch && options.kind == MaintenanceKind::Rolling)
}

fn for_risk(risk: Consent, allocs: &[&DrainedAlloc], options: &MaintenanceOptions) -> Option<ConsentNeed> {
    let given = options.accept.contains(&risk);
    let takes_risk = |drained: &DrainedAlloc| {
        drained.risks.contains(&risk) || (risk == Consent::Overlap && waits_for_overlap(drained))
    };
    let at_risk = allocs.iter().filter(|drained| takes_risk(drained)).collect_vec();
    let jobs = |has: &dyn Fn(&DrainedAlloc) -> bool| {
        let jobs = text::list(
            at_risk.iter().filter(|drained| has(drained)).map(|drained| &drained.alloc.key).unique(),
            MAX_NAMES,
        );
        (!jobs.is_empty()).then_some(jobs)
    };
    let with = |effect| jobs(&|drained| drained.effect == effect);
    let warning = match risk {
        Consent::Downtime => {
            let is_rolling = options.kind == MaintenanceKind::Rolling;
            let is_needed = at_risk.iter().any(|drained| takes_downtime(drained, options));
            // A rolling maintenance plans each node later, so consent that is given matters even if nothing needs it
            // now.
            if !(is_needed || (given && is_rolling)) {
                return None;
            }
            let deadline = text::format_duration(options.deadline());
            let sentences = [
                with(DrainEffect::Dip).map(|jobs| format!("Down until a replacement runs: {jobs}.")),
                with(DrainEffect::WaitsForNode).map(|jobs| format!("Down until its node returns: {jobs}.")),
                with(DrainEffect::Lost).map(|jobs| format!("Killed, unless it finishes within {deadline}: {jobs}.")),
                is_rolling.then(|| {
                    format!(
                        "Any service that arrives later may go down too, and any batch job is killed after {deadline}."
                    )
                }),
            ];
            sentences.into_iter().flatten().join(" ")
        }
        _ => risk.plan_wide_warning(&jobs(&|_| true)?),
    };
    Some(ConsentNeed { subject: ConsentSubject::Accept(risk), warning, given, grave: risk == Consent::Downtime })
}

/// Whether the allocation would start first, if overlap were accepted.
pub fn waits_for_overlap(drained: &DrainedAlloc) -> bool {
    matches!(drained.fallback, Some(Fallback::CannotStartFirst(StartFirstObstacle::OverlapNotAccepted)))
}

fn for_job(allocs: &[&DrainedAlloc], options: &MaintenanceOptions) -> ConsentNeed {
    let job = &allocs[0].alloc.key;
    let problems = allocs.iter().filter_map(|drained| drained.problem).map(|problem| problem.to_string());
    let risks = allocs.iter().flat_map(|drained| &drained.risks).sorted().dedup().collect_vec();
    let describe = |risk: Consent| match (risk, allocs[0].effect) {
        (Consent::Downtime, DrainEffect::WaitsForNode) => "would be down until its node returns".to_owned(),
        (Consent::Downtime, _) if allocs[0].is_batch => {
            format!("would be killed, unless it finishes within {}", text::format_duration(options.deadline()))
        }
        (Consent::Downtime, DrainEffect::Dip) => "would be down until its replacement runs".to_owned(),
        _ => describe_risk(risk).to_owned(),
    };
    let clauses = problems.unique().chain(risks.iter().map(|risk| describe(**risk)));
    ConsentNeed {
        subject: ConsentSubject::Allow(job.path()),
        warning: format!("{job} {}.", clauses.format("; it ")),
        given: allocs
            .iter()
            .all(|drained| drained.is_named || (!drained.needs_name() && drained.missing_consent.is_empty())),
        grave: allocs.iter().any(|drained| drained.problem.is_some()) || risks.iter().any(|risk| risk.is_grave()),
    }
}
