//! What surrounds every page: the region, the connection status, and notices.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, FenceWrite, MAX_AUTO_LIFT_AGE, Visibility, fence_age};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_engine::history::reader::HistoryProblem;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::AuthStatus;
use plimsoll_shared::api::pages::{Chrome, Notice};
use plimsoll_shared::domain::{CoverageState, Status, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use crate::Audience;
use crate::access::signed_out::{SIGNED_OUT_DETAIL, SIGNED_OUT_TITLE};
use crate::wording::advice::shell_quote;

pub fn chrome(state: &RegionState, audience: &Audience) -> Chrome {
    let cluster = state.analysis.as_ref().map(|analysis| analysis.cluster());
    let leftover_fence = state.analysis.as_ref().filter(|_| state.fence_overdue && audience.reads.nodes);
    let leftover_fence = leftover_fence.and_then(|analysis| leftover_fence_notice(analysis, audience, state.now));
    let notices = cluster
        .into_iter()
        .flat_map(|cluster| [partial_visibility_notice(cluster), unreadable_objects_notice(cluster, audience)]);
    // These notices ask for an action, which the past does not offer.
    let is_present = !matches!(state.sync_status, SyncStatus::Past { .. });
    let running = state.runs.values().rfind(|run| !run.is_over()).filter(|_| is_present);
    Chrome {
        region: cluster.map_or(&state.region, |cluster| &cluster.region_info.region).clone(),
        regions: state.regions.clone(),
        sync_status: state.sync_status.clone(),
        role: audience.role,
        auth_status: audience.auth_status,
        reads: audience.reads,
        has_history: state.history.is_some() && !state.is_history_failing(),
        stalled: leftover_fence.is_some() || running.is_some_and(|run| state.has_abandoned_pins(run)),
        notices: notices
            .chain([
                failed_tasks_notice(state),
                leftover_fence,
                leftover_pins_notice(state, audience).filter(|_| is_present),
                state.history_problem.map(history_notice),
                failing_webhooks_notice(state),
                possibly_fenced_notice(state, audience),
                signed_out_notice(audience),
                limited_token_notice(audience),
            ])
            .flatten()
            .collect(),
        running: running.map(|run| run.id.clone()),
        paused: running.is_some_and(|run| run.is_paused()),
        node_domain: cluster.filter(|_| audience.reads.nodes).and_then(shared_domain),
        nomad_ui: state.nomad_ui.clone(),
    }
}

/// A name such as `10.0.0.7` or `web.1` has no domain.
fn shared_domain(cluster: &Cluster) -> Option<String> {
    let mut domains = cluster.nodes.values().map(|node| Some(&node.name[node.name.find('.').filter(|at| *at > 0)?..]));
    let domain = domains.all_equal_value().ok()??;
    domain.ends_with(char::is_alphabetic).then(|| domain.to_owned())
}

fn notice(id: &str, status: Status, title: String, text: String) -> Notice {
    Notice { id: id.to_owned(), tone: status, title, text, commands: Vec::new() }
}

fn failed_tasks_notice(RegionState { failed_tasks, .. }: &RegionState) -> Option<Notice> {
    let names = text::list(failed_tasks.iter().map(|task| task.name()), usize::MAX);
    let title = format!("Plimsoll had an internal error while {names}.");
    let text = "It is trying again. Its log has the cause; please report this bug.".to_owned();
    (!failed_tasks.is_empty()).then(|| notice("failed_tasks", Status::Bad, title, text))
}

fn failing_webhooks_notice(state: &RegionState) -> Option<Notice> {
    let failing = state.webhooks.iter().filter(|(_, status)| status.is_failing);
    let names = text::list(failing.map(|(number, _)| format!("webhook {number}")), usize::MAX);
    let title = format!("The last notification to {names} has failed.");
    let text = "Whoever is on call may not hear of a problem. Plimsoll's log has the cause.".to_owned();
    (!names.is_empty()).then(|| notice("webhooks", Status::Warning, title, text))
}

fn history_notice(problem: HistoryProblem) -> Notice {
    let not_saved = "The history is not being saved.";
    let (title, cause) = match problem {
        HistoryProblem::DiskFull => (not_saved, "Its disk is full. Free some space, or lower --max-history-size."),
        HistoryProblem::NotWritable => {
            (not_saved, "Plimsoll cannot write to its data directory. Its log says why; --data-dir chooses another.")
        }
        HistoryProblem::LimitTooLow => (not_saved, "--max-history-size is too low for this cluster. Raise it."),
        HistoryProblem::NewerFormat => {
            (not_saved, "A newer release wrote it. Upgrade Plimsoll, or choose another --data-dir.")
        }
        HistoryProblem::ClockBehind => (not_saved, "Its last entry is in the future. Check the server's clock."),
        HistoryProblem::SetAside => {
            ("The history was damaged, and has begun again.", "The damaged file was kept, and Plimsoll's log names it.")
        }
    };
    notice("history", Status::Warning, title.to_owned(), format!("{cause} Live data is not affected."))
}

/// Warns that an ineligible node may be fenced, when the journals cannot be read. It matters because a system job is
/// expected on a fenced node, but not on an ineligible one.
fn possibly_fenced_notice(state: &RegionState, audience: &Audience) -> Option<Notice> {
    let cause = state.journal_read_error.as_ref().filter(|_| audience.reads.nodes)?;
    let analysis = state.analysis.as_ref()?;
    let cluster = analysis.cluster();
    let jobs = analysis.system_jobs().filter(|(job, _)| audience.sees(&job.key));
    let nodes = jobs
        .flat_map(|(_, coverage)| coverage.nodes(CoverageState::Unavailable).keys())
        .filter_map(|id| cluster.nodes.get(id));
    let names = nodes
        .filter(|node| FenceWrite::from_node_events(node).is_some())
        .map(|node| &node.name)
        .collect::<BTreeSet<_>>();
    let title = format!("A rebalance run may have fenced {} (made briefly ineligible).", text::list(&names, 5));
    let text = format!("If so, a system job is missing there. The run journals would show it, but {cause}.");
    (!names.is_empty()).then(|| notice("possibly_fenced", Status::Unknown, title, text))
}

fn signed_out_notice(audience: &Audience) -> Option<Notice> {
    (audience.auth_status == AuthStatus::Invalid)
        .then(|| notice("lapsed", Status::Warning, format!("{SIGNED_OUT_TITLE}."), SIGNED_OUT_DETAIL.to_owned()))
}

fn limited_token_notice(audience: &Audience) -> Option<Notice> {
    if !audience.reads.nodes {
        let within = audience
            .namespaces
            .as_ref()
            .map(|namespaces_read| {
                format!(
                    " in the {} {},",
                    text::singular_or_plural(namespaces_read.len(), "namespace", "namespaces"),
                    text::list(namespaces_read, 4)
                )
            })
            .unwrap_or_default();
        let text = format!("You see the jobs{within} and their allocations. Capacity, coverage and plans are hidden.");
        let notice = notice("narrowed", Status::Neutral, "Your token cannot read nodes.".to_owned(), text);
        // If the token reads no jobs either, the page itself explains that.
        return Some(notice).filter(|_| !audience.reads_no_jobs());
    }
    let namespaces = audience.namespaces.as_ref()?;
    let title = match namespaces.len() {
        0 => "Your token cannot read any jobs in this region.".to_owned(),
        _ => format!("Your token can read only the jobs in {}.", text::list(namespaces, 4)),
    };
    let text = format!("Jobs in other namespaces appear as “{}”, and their coverage is not checked.", JobKey::hidden());
    Some(notice("narrowed", Status::Neutral, title, text))
}

fn partial_visibility_notice(cluster: &Cluster) -> Option<Notice> {
    let text = "Nodes may be fuller than they look, some system jobs may not be listed, and no plan is offered. \
                Give NOMAD_TOKEN list-jobs and read-job in every namespace.";
    (cluster.region_info.visibility == Visibility::Partial).then(|| {
        notice("partial", Status::Unknown, "Plimsoll's token can read only part of the cluster.".into(), text.into())
    })
}

fn unreadable_objects_notice(cluster: &Cluster, audience: &Audience) -> Option<Notice> {
    let all = &cluster.region_info.unreadable;
    let named = all.iter().map(|(object, why)| format!("{object} ({why})"));
    let which = if audience.sees_all() && audience.reads.nodes {
        format!("Skipped: {}. ", text::list(named, 3))
    } else {
        String::new()
    };
    let title = format!("{} from Nomad could not be read.", text::count(all.len(), "object"));
    let text = format!("{which}Figures may be too low, and no plan is offered.");
    (!all.is_empty()).then(|| notice("unreadable", Status::Unknown, title, text))
}

fn leftover_pins_notice(state: &RegionState, audience: &Audience) -> Option<Notice> {
    const MAX_COMMANDS: usize = 5;
    let cluster = state.analysis.as_ref()?.cluster();
    let jobs = state.leftover_pins.iter().filter(|key| audience.sees(key)).filter_map(|key| cluster.jobs.get(key));
    let pinned = jobs.filter_map(|job| Some((job, job.pin_marker()?))).collect::<Vec<_>>();
    let names = text::list(pinned.iter().map(|(job, _)| &job.key), MAX_COMMANDS);
    let title =
        format!("{names} {} still pinned by a start-first move.", text::singular_or_plural(pinned.len(), "is", "are"));
    // A revert would also undo whatever was done to the job after the pin.
    let revertible = pinned.iter().filter(|(job, marker)| job.version == marker.pin_version()).take(MAX_COMMANDS);
    let region = shell_quote(&cluster.region_info.region);
    let commands: Vec<_> = revertible
        .map(|(job, marker)| {
            format!(
                "nomad job revert -region={region} -namespace={} -- {} {}",
                shell_quote(&job.key.namespace),
                shell_quote(&job.key.job),
                marker.version
            )
        })
        .collect();
    let remedies =
        if commands.is_empty() { "or run the job's file again." } else { "run the job's file again, or revert it:" };
    let text = format!(
        "A pinned job has a temporary version that ties it to a few nodes, so it cannot grow or leave a failed node. \
         Run plimsoll recover, {remedies}"
    );
    (!pinned.is_empty()).then(|| Notice { commands, ..notice("pinned", Status::Bad, title, text) })
}

fn leftover_fence_notice(analysis: &Analysis, audience: &Audience, now: Timestamp) -> Option<Notice> {
    let cluster = analysis.cluster();
    let nodes: Vec<_> = cluster.fenced_nodes().collect();
    let names = text::list(nodes.iter().map(|node| &node.name), 5);
    let title = format!("{names} {} still fenced by a run.", text::singular_or_plural(nodes.len(), "is", "are"));
    if let Some(effect) = nodes.iter().find_map(|node| SideEffect::of_node(analysis, node)) {
        let why = match audience.sees(&effect.job) {
            true => format!("{} {}", text::capitalised_sentence(&effect.to_string()), effect.advice()),
            false => "Nomad would stop or restart a job in another namespace.".to_owned(),
        };
        let text = format!("Do not lift the fence (make the nodes eligible) yet. {why} Then run plimsoll recover.");
        return Some(notice("stranded", Status::Bad, title, text));
    }
    let text = match nodes.iter().any(|node| fence_age(node, now) >= MAX_AUTO_LIFT_AGE) {
        true => format!(
            "A fenced node is ineligible, so Nomad places nothing on it. The fence is over {} old, so Plimsoll does \
             not lift it automatically: someone may now want the node to stay ineligible. Run plimsoll recover to \
             decide, or lift the fence manually:",
            text::format_duration(MAX_AUTO_LIFT_AGE)
        ),
        false => "A fenced node is ineligible, so Nomad places nothing on it. Run plimsoll recover, or lift the fence \
                  manually:"
            .to_owned(),
    };
    let region = shell_quote(&cluster.region_info.region);
    let commands = nodes
        .iter()
        .map(|node| format!("nomad node eligibility -region={region} -enable {}", shell_quote(node.id.as_str())));
    (!nodes.is_empty()).then(|| Notice { commands: commands.collect(), ..notice("stranded", Status::Bad, title, text) })
}
