//! What surrounds every page: the region, the connection status, and notices.

use std::collections::BTreeSet;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Mark, OLD_FENCE, Sight, fence_age};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::Admission;
use plimsoll_shared::api::pages::{Frame, Notice};
use plimsoll_shared::domain::{State, Tone};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

use crate::Audience;
use crate::access::door::LAPSE;
use crate::wording::advice::quoted;

pub fn frame(situation: &Situation, audience: &Audience) -> Frame {
    let cluster = situation.analysis.as_ref().map(|analysis| analysis.cluster());
    let stranded = situation.analysis.as_ref().filter(|_| situation.fence_overdue && audience.reads.nodes);
    let stranded = stranded.and_then(|analysis| self::stranded(analysis, audience, situation.now));
    let notices = cluster.into_iter().flat_map(|cluster| [partial(cluster), unreadable(cluster, audience)]);
    let running = situation.runs.values().rfind(|run| !run.is_over());
    Frame {
        region: cluster.map_or(&situation.region, |cluster| &cluster.facts.region).clone(),
        regions: situation.regions.clone(),
        feed: situation.feed.clone(),
        role: audience.role,
        admission: audience.admission,
        reads: audience.reads,
        stalled: stranded.is_some(),
        notices: notices
            .chain([
                failed_tasks(situation),
                stranded,
                possibly_fenced(situation, audience),
                lapse(audience),
                narrowed(audience),
            ])
            .flatten()
            .collect(),
        running: running.map(|run| run.id.clone()),
        paused: running.is_some_and(|run| run.is_paused()),
        nomad_ui: situation.nomad_ui.clone(),
    }
}

fn notice(id: &str, tone: Tone, title: String, text: String) -> Notice {
    Notice { id: id.to_owned(), tone, title, text, commands: Vec::new() }
}

fn failed_tasks(Situation { failed_tasks, .. }: &Situation) -> Option<Notice> {
    let names = text::list(failed_tasks.iter().map(|task| task.name()), usize::MAX);
    let title = format!("Plimsoll had an internal error while {names}.");
    let text = "It is trying again. Its log has the cause; please report this bug.".to_owned();
    (!failed_tasks.is_empty()).then(|| notice("failed_tasks", Tone::Bad, title, text))
}

/// Warns that an ineligible node may be fenced, when the journals cannot be read. It matters because a system job is
/// expected on a fenced node, but not on an ineligible one.
fn possibly_fenced(situation: &Situation, audience: &Audience) -> Option<Notice> {
    let cause = situation.unread_journals.as_ref().filter(|_| audience.reads.nodes)?;
    let (analysis, cluster) = situation.analysis.as_ref().map(|analysis| (analysis, analysis.cluster()))?;
    let jobs = analysis.system_jobs().filter(|(job, _)| audience.sees(&job.key));
    let nodes =
        jobs.flat_map(|(_, coverage)| coverage.nodes(State::Unavailable).keys()).filter_map(|id| cluster.nodes.get(id));
    let names = nodes.filter(|node| Mark::if_fenced(node).is_some()).map(|node| &node.name).collect::<BTreeSet<_>>();
    let title = format!("A rebalance run may have fenced {} (made briefly ineligible).", text::list(&names, 5));
    let text = format!("If so, a system job is missing there. The run journals would show it, but {cause}.");
    (!names.is_empty()).then(|| notice("possibly_fenced", Tone::Unknown, title, text))
}

fn lapse(audience: &Audience) -> Option<Notice> {
    (audience.admission == Admission::Lapsed)
        .then(|| notice("lapsed", Tone::Warning, format!("{}.", LAPSE.0), LAPSE.1.to_owned()))
}

fn narrowed(audience: &Audience) -> Option<Notice> {
    if !audience.reads.nodes {
        let within = audience
            .namespaces
            .as_ref()
            .map(|own| format!(" in the {} {},", text::agree(own.len(), "namespace", "namespaces"), text::list(own, 4)))
            .unwrap_or_default();
        let text = format!("You see the jobs{within} and their allocations. Capacity, coverage and plans are hidden.");
        let notice = notice("narrowed", Tone::Neutral, "Your token cannot read nodes.".to_owned(), text);
        // If the token reads no jobs either, the page itself explains that.
        return Some(notice).filter(|_| !audience.reads_no_jobs());
    }
    let namespaces = audience.namespaces.as_ref()?;
    let title = match namespaces.len() {
        0 => "Your token cannot read any jobs in this region.".to_owned(),
        _ => format!("Your token can read only the jobs in {}.", text::list(namespaces, 4)),
    };
    let text = format!("Jobs in other namespaces appear as “{}”, and their coverage is not checked.", JobKey::unseen());
    Some(notice("narrowed", Tone::Neutral, title, text))
}

fn partial(cluster: &Cluster) -> Option<Notice> {
    let text = "Nodes may be fuller than they look, some system jobs may not be listed, and no plan is offered. \
                Give NOMAD_TOKEN list-jobs and read-job in every namespace.";
    (cluster.facts.sight == Sight::Partial).then(|| {
        notice("partial", Tone::Unknown, "Plimsoll's token can read only part of the cluster.".into(), text.into())
    })
}

fn unreadable(cluster: &Cluster, audience: &Audience) -> Option<Notice> {
    let all = &cluster.facts.unreadable;
    let named = all.iter().map(|(object, why)| format!("{object} ({why})"));
    let which = if audience.sees_all() && audience.reads.nodes {
        format!("Skipped: {}. ", text::list(named, 3))
    } else {
        String::new()
    };
    let title = format!("{} from Nomad could not be read.", text::count(all.len(), "object"));
    let text = format!("{which}Figures may be too low, and no plan is offered.");
    (!all.is_empty()).then(|| notice("unreadable", Tone::Unknown, title, text))
}

fn stranded(analysis: &Analysis, audience: &Audience, now: Timestamp) -> Option<Notice> {
    let cluster = analysis.cluster();
    let nodes: Vec<_> = cluster.fenced_nodes().collect();
    let names = text::list(nodes.iter().map(|node| &node.name), 5);
    let title = format!("{names} {} still fenced by a run.", text::agree(nodes.len(), "is", "are"));
    if let Some(effect) = nodes.iter().find_map(|node| SideEffect::of_node(analysis, node)) {
        let why = match audience.sees(&effect.job) {
            true => format!("{} {}", text::statement(&effect.to_string()), effect.advice()),
            false => "Nomad would stop or restart a job in another namespace.".to_owned(),
        };
        let text = format!("Do not lift the fence (make the nodes eligible) yet. {why} Then run plimsoll recover.");
        return Some(notice("stranded", Tone::Bad, title, text));
    }
    let text = match nodes.iter().any(|node| fence_age(node, now) >= OLD_FENCE) {
        true => format!(
            "A fenced node is ineligible, so Nomad places nothing on it. The fence is over {} old, so Plimsoll does not \
             lift it automatically: someone may now want the node to stay ineligible. Run plimsoll recover to decide, \
             or lift the fence manually:",
            text::span(OLD_FENCE)
        ),
        false => "A fenced node is ineligible, so Nomad places nothing on it. Run plimsoll recover, or lift the fence \
                  manually:"
            .to_owned(),
    };
    let region = quoted(&cluster.facts.region);
    let commands = nodes
        .iter()
        .map(|node| format!("nomad node eligibility -region={region} -enable {}", quoted(node.id.as_str())));
    (!nodes.is_empty()).then(|| Notice { commands: commands.collect(), ..notice("stranded", Tone::Bad, title, text) })
}
