//! A plan as lines of text.

use itertools::Itertools;
use plimsoll_present::shell_quote;
use plimsoll_shared::domain::{Consent, HostData, Method, Move, OfferedMove, Plan, PlanOffer, TemporaryVersions};
use plimsoll_shared::text;

use super::output;

/// The most entries that are printed in one list, such as the unmet items of a goal. The JSON has all of them.
const MAX_LISTED: usize = 8;

/// Describes the moves and the warnings, with a blank line before each.
pub fn describe_moves(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for (number, planned) in (1..).zip(&plan.moves) {
        lines.push(String::new());
        lines.extend(describe_move(number, planned));
    }
    lines.extend(plan.warnings.iter().flat_map(|warning| [String::new(), format!("Warning: {warning}")]));
    lines
}

fn describe_move(number: usize, planned: &Move) -> Vec<String> {
    let alloc = format!("{} ({})", planned.label(), planned.alloc.short());
    let availability =
        planned.describe_availability().map(|availability| format!(" {availability}.")).unwrap_or_default();
    let (heading, steps) = match planned.method {
        Method::StartFirst => (
            format!("Move {alloc} from {} to {}.", planned.from, planned.to),
            vec![format!("Its replacement starts first.{availability}")],
        ),
        Method::StopFirst => {
            let destination = format!("Destination: {}.{availability}", planned.describe_destination());
            (
                format!("Stop {alloc} on {}.", planned.from),
                vec![destination, format!("Fenced (briefly ineligible): {}.", text::list(&planned.fence, 8))],
            )
        }
    };
    let consent = (!planned.consent.is_empty()).then(|| format!("Risk: {}", planned.consent_warning("it")));
    let by_owner = (!planned.accepted_by_owner.is_empty()).then(|| {
        format!("Accepted by its owner: {}", Consent::warning(&planned.accepted_by_owner, planned.data, "it"))
    });
    let details =
        [planned.why.clone()].into_iter().chain(steps).chain(planned.fallback.clone()).chain(consent).chain(by_owner);
    [format!("{number}. {heading}")].into_iter().chain(details.map(|line| format!("   {line}"))).collect()
}

/// Describes the one decision that would fix more, and the flags that make it.
pub fn describe_offer(PlanOffer { summary, costs, flags, .. }: &PlanOffer) -> Vec<String> {
    [format!("{summary}.")]
        .into_iter()
        .chain(costs.iter().map(|cost| format!("   {cost}")))
        .chain([format!("   To do that, add: {flags}")])
        .collect()
}

/// Describes the metrics, and everything that the plan does not achieve.
pub fn describe_summary(plan: &Plan) -> Vec<String> {
    let metrics =
        plan.changed_metrics().into_iter().map(|(name, before, after)| format!("{name}: {before} to {after}"));
    let mut paragraphs = vec![metrics.collect_vec()];
    paragraphs.extend(plan.describe_fence_cost().map(|cost| vec![cost]));

    let omitted = plan
        .versions
        .len()
        .checked_sub(MAX_LISTED)
        .filter(|jobs| *jobs > 0)
        .map(|jobs| format!("And so on for {jobs} more; --json lists them."));
    paragraphs.push(plan.versions.iter().take(MAX_LISTED).map(TemporaryVersions::describe).chain(omitted).collect());

    for gap in &plan.left {
        let mut lines = vec![format!("{} stays missing from {}. {}", gap.key, gap.node, gap.why)];
        lines.extend(gap.staying.iter().map(|alloc| format!("   {alloc}")));
        lines.extend(describe_consent(&gap.offer));
        paragraphs.push(lines);
    }
    for same_goal in plan.unmet.chunk_by(|a, b| a.goal == b.goal) {
        let mut lines = Vec::new();
        for unmet in same_goal.iter().take(MAX_LISTED) {
            lines.push(format!("{} {}", unmet.what, unmet.why));
            // The plan's one offer replaces consent by name.
            lines.extend(describe_consent(&unmet.offer).into_iter().filter(|_| plan.offer.is_none()));
        }
        if same_goal.len() > MAX_LISTED {
            lines.push(format!("And {} more like these.", same_goal.len() - MAX_LISTED));
        }
        paragraphs.push(lines);
    }
    if !plan.pinned.is_empty() {
        let mut lines = vec!["Not moved:".to_owned()];
        for (reason, groups) in plan.pinned_by_reason() {
            let jobs = text::list(groups.iter().map(|group| &group.key).unique(), MAX_LISTED);
            lines.push(format!("   {jobs}: each {reason}."));
        }
        let has_host_path = |offer: &OfferedMove| offer.data.is_some_and(|data| data != HostData::DockerVolume);
        if plan.pinned.iter().flat_map(|group| &group.offer).any(has_host_path) {
            lines.push(
                "   If a host path is the same on every node, as on NFS, declare it with --shared-path.".to_owned(),
            );
        }
        paragraphs.push(lines);
    }
    paragraphs.push(plan.notes.clone());
    paragraphs.extend(plan.offer.as_ref().map(describe_offer));
    output::paragraphs(paragraphs)
}

/// The lines with the `--allow` flags that would give consent to these moves.
fn describe_consent(moves: &[OfferedMove]) -> Vec<String> {
    // A move that would leave data behind gets a line of its own, so that it is never accepted along with others.
    let (with_data, others): (Vec<_>, Vec<_>) =
        moves.iter().take(MAX_LISTED).partition(|offer| offer.consent.contains(&Consent::LocalMounts));
    let line = |offers: &[&OfferedMove]| {
        let flags = offers.iter().map(|offer| format!("--allow {}", shell_quote(&offer.allow))).join(" ");
        let risks = text::list(
            offers.iter().flat_map(|offer| &offer.consent).sorted().dedup().map(|risk| risk.label()),
            usize::MAX,
        );
        format!("   To accept that ({risks}): {flags}")
    };
    [&others[..]].into_iter().chain(with_data.chunks(1)).filter(|offers| !offers.is_empty()).map(line).collect()
}
