//! Where one more allocation of each group of a job would fit, and why not on the other nodes.

use itertools::Itertools;
use plimsoll_cluster::coverage::CoverageCause;
use plimsoll_cluster::fit::{PlacementRequest, Reason};
use plimsoll_cluster::model::{Group, Job, Node};
use plimsoll_shared::api::{
    BlockedJob, FitReport, FitStatus, GroupFit, Headline, NodeFit, ReasonGroup, ReasonGroupOrder,
};
use plimsoll_shared::domain::{ReasonKind, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, singular_or_plural};

use crate::{Presenter, inactive_job_headline};

/// How many groups of nodes with the same reasons a sentence names, after the closest node.
const MAX_REASON_GROUPS_DESCRIBED: usize = 2;

/// Which of a node's reasons are reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReasonDetail {
    /// For an excluded or unavailable node, only the reasons that exclude it or make it unavailable.
    Decisive,
    /// Every reason, in the order in which Nomad checks them.
    Full,
}

impl Presenter<'_> {
    pub fn job_fit(&self, key: &JobKey, detail: ReasonDetail) -> Result<FitReport, Headline> {
        let job = self.job(key)?;
        let mut groups = job.active_groups().map(|group| self.group_fit(job, group, detail)).collect_vec();
        groups.sort_by_key(|group| (group.unplaced == 0, group.nodes_with(FitStatus::Fits).next().is_some()));
        let blocked = !job.kind.is_per_node() && self.cluster().is_blocked(key);
        let Some(worst) = groups.first() else {
            return Err(inactive_job_headline(job));
        };
        let unplaced: usize = groups.iter().map(|group| group.unplaced).sum();
        let waiting = format!(
            "{} {} not placed",
            text::number(unplaced as i64),
            singular_or_plural(unplaced, "allocation is", "allocations are")
        );
        let is_canary = blocked && self.cluster().awaits_promotion(job, &worst.group);
        let (status, headline) = match (blocked, unplaced) {
            (true, 0) if is_canary => (Status::Bad, format!("The canary of {key} is blocked")),
            (true, 0) => (Status::Bad, format!("{key} is blocked")),
            (true, _) => (Status::Bad, format!("{key} is blocked: {waiting}")),
            _ if job.kind.is_per_node() => (Status::Neutral, format!("{key} on the nodes that do not run it yet")),
            (false, 0) => (Status::Neutral, format!("{key} is not waiting for capacity")),
            (false, _) => (Status::Warning, format!("{key}: {waiting}")),
        };
        let what = match is_canary {
            true => format!("a canary of {} next to the old allocations", worst.group),
            false => format!("another allocation of {}", worst.group),
        };
        let fit_sentence = describe_fit(worst, &what);
        let answer = match self.degraded_service_headline(job).filter(|_| !blocked) {
            Some(degraded) => Headline::new(
                self.downgrade_if_incomplete(degraded.tone),
                degraded.headline,
                format!("{} {fit_sentence}", degraded.detail),
            ),
            None => Headline::new(self.downgrade_if_incomplete(status), headline, fit_sentence),
        };
        Ok(FitReport {
            key: Some(key.clone()),
            blocked,
            ui: Some(self.job_ui_path(key)),
            groups,
            ..FitReport::without_groups(answer, self.is_complete())
        })
    }

    pub fn blocked_jobs(&self) -> Vec<BlockedJob> {
        let jobs = self.cluster().blocked_jobs().filter(|job| self.audience.sees(&job.key));
        let row = |job: &Job| BlockedJob {
            id: job.key.path(),
            key: job.key.clone(),
            unplaced: job.active_groups().map(|group| self.cluster().unplaced_count(job, group)).sum(),
        };
        jobs.map(row).collect()
    }

    pub(crate) fn group_fit(&self, job: &Job, group: &Group, detail: ReasonDetail) -> GroupFit {
        let analysis = self.analysis.while_placing(job, group);
        let fit = self
            .with_analysis(&analysis)
            .fit_for_request(&PlacementRequest::new(analysis.cluster(), job, group), detail);
        GroupFit { unplaced: self.cluster().unplaced_count(job, group), ..fit }
    }

    pub(crate) fn fit_for_request(&self, request: &PlacementRequest, detail: ReasonDetail) -> GroupFit {
        let job = request.job;
        let group = request.group;
        let already_runs_it = |node: &Node| {
            job.kind.is_per_node()
                && self
                    .analysis
                    .load(&node.id)
                    .allocs()
                    .any(|alloc| alloc.desired_run && alloc.belongs_to(&job.key, &group.name))
        };
        let ranked = self
            .cluster()
            .nodes
            .values()
            .filter(|node| !already_runs_it(node))
            .map(|node| self.check_candidate(request, node, detail))
            .sorted_by(|(one, one_distance), (other, other_distance)| {
                let by_distance = one_distance.total_cmp(other_distance);
                one.outlook.cmp(&other.outlook).then(by_distance).then_with(|| one.name.cmp(&other.name))
            });
        let nodes = ranked.map(|(candidate, _)| candidate).collect();
        GroupFit {
            group: group.name.clone(),
            unplaced: self.cluster().unplaced_count(job, group),
            allocs_that_fit: None,
            nodes,
        }
    }

    /// Runs the placement check on one node. Also returns how far the node is from fitting, for ranking.
    fn check_candidate(&self, request: &PlacementRequest, node: &Node, detail: ReasonDetail) -> (NodeFit, f64) {
        let status = self.cluster().scheduling_status(node);
        let unavailable = (!status.is_schedulable()).then_some(Reason::Unavailable(status));
        let mut reasons = unavailable.into_iter().chain(request.fit(node, self.analysis.load(&node.id))).collect_vec();
        if reasons.is_empty() {
            reasons.extend(request.caveat().map(Reason::Unknown));
        }
        let outlook = reasons.iter().map(status_for_reason).max().unwrap_or(FitStatus::Fits);
        let distance = reasons.iter().map(distance_from_fitting).sum();
        let fits_if_available = matches!(reasons[..], [Reason::Unavailable(_)]);
        if detail == ReasonDetail::Decisive && outlook >= FitStatus::Unavailable {
            reasons.retain(|reason| status_for_reason(reason) == outlook);
        }
        let explain = |reason| {
            self.explain_cause(
                request.job,
                &CoverageCause { group: Some(request.group.name.clone()), reason },
                node,
                false,
            )
        };
        let candidate = NodeFit {
            name: node.name.clone(),
            id: node.id.clone(),
            outlook,
            fits_if_available,
            allocs_that_fit: None,
            reasons: reasons.into_iter().map(explain).collect(),
            preemption: (outlook == FitStatus::Exhausted).then(|| self.preemption_note(request, node)).flatten(),
        };
        (candidate, distance)
    }
}

/// The status that one reason gives a node. A node with several reasons gets the greatest of those statuses.
fn status_for_reason(reason: &Reason) -> FitStatus {
    match reason {
        Reason::Unknown(_) => FitStatus::Unknown,
        Reason::Unavailable(_) => FitStatus::Unavailable,
        // These constraints filter a node only because of the job's other allocations. The job is still meant for it.
        Reason::DistinctHosts => FitStatus::Filtered,
        Reason::DistinctProperty { holders, .. } if !holders.is_empty() => FitStatus::Filtered,
        _ if reason.is_exclusion() => FitStatus::Excluded,
        _ if reason.is_exhausted_resource() => FitStatus::Exhausted,
        _ => FitStatus::Filtered,
    }
}

/// The share of the request that the node is missing. A node outside the job's pool or datacenters ranks last.
fn distance_from_fitting(reason: &Reason) -> f64 {
    match (reason, reason.shortfall()) {
        _ if reason.is_untargeted() => 1e6,
        (Reason::Insufficient { needs, .. }, Some(shortfall)) => shortfall as f64 / (*needs).max(1) as f64,
        _ => 1.0,
    }
}

/// Says on which nodes `what` fits, or else which nodes come closest.
pub(crate) fn describe_fit(group: &GroupFit, what: &str) -> String {
    let names = |outlook| {
        Some(text::list(group.nodes_with(outlook).map(|node| &node.name), 3)).filter(|names| !names.is_empty())
    };
    if let Some(names) = names(FitStatus::Fits) {
        return format!("There is capacity for {what} on {names}.");
    }
    if let Some(names) = names(FitStatus::Unknown) {
        return format!("Plimsoll cannot tell whether {what} fits on {names}.");
    }
    let unavailable = group.nodes.iter().filter(|node| node.fits_if_available);
    let unavailable = ReasonGroup::group_in_order(ReasonGroupOrder::FirstSeen, unavailable, |node| &node.reasons)
        .into_iter()
        .map(|reason_group| {
            let state =
                singular_or_plural(reason_group.nodes.len(), "has the capacity, but is", "have the capacity, but are");
            format!("{} {state} {}.", node_names(&reason_group), reason_group.labels)
        });
    let rest = match unavailable.chain(describe_closest_nodes(group)).join(" ") {
        rest if rest.is_empty() => "There is no other node.".to_owned(),
        rest => rest,
    };
    format!("No node can run {what}. {rest}")
}

/// Describes the closest available node in full, and the next few reasons briefly. Nodes in other pools and
/// datacenters are mentioned only if there is nothing else to say.
fn describe_closest_nodes(group: &GroupFit) -> Option<String> {
    let is_untargeted = |node: &&NodeFit| {
        node.reasons.iter().any(|reason| matches!(reason.kind, ReasonKind::Datacenter | ReasonKind::NodePool))
    };
    let available = group.nodes.iter().filter(|node| node.outlook != FitStatus::Unavailable);
    let (untargeted, targeted): (Vec<_>, Vec<_>) = available.partition(is_untargeted);
    let has_unavailable_fit = group.nodes.iter().any(|node| node.fits_if_available);
    let nodes = if targeted.is_empty() && !has_unavailable_fit { untargeted } else { targeted };
    let (best, others) = nodes.split_first()?;
    let lead = format!("Closest: {}", best.reasons.iter().map(|reason| &reason.message).join(" "));
    let others = ReasonGroup::group_in_order(ReasonGroupOrder::FirstSeen, others.iter().copied(), |node| &node.reasons);
    let others = others
        .iter()
        .take(MAX_REASON_GROUPS_DESCRIBED)
        .map(|reason_group| format!("{}: {}.", node_names(reason_group), reason_group.labels));
    Some([lead].into_iter().chain(others).join(" "))
}

fn node_names(reason_group: &ReasonGroup<&NodeFit>) -> String {
    text::list(reason_group.nodes.iter().map(|node| &node.name), 3)
}
