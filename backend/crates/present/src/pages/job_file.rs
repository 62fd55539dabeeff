//! The what-if for a job file: whether the job would fit, or would cover every node.

use itertools::Itertools;
use plimsoll_cluster::fit::{PlacementRequest, add_implied_constraints};
use plimsoll_cluster::model::{Group, GroupFeature, Job};
use plimsoll_engine::capacity::{MAX_PLACED_ALLOCS, PlacedJob, place_job};
use plimsoll_shared::api::{FitReport, FitStatus, GroupFit, Headline, JobFileReport, NodeFit};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, count, number};
use plimsoll_shared::url::DrainQuery;

use super::fit::describe_fit;
use crate::{Presenter, ReasonDetail, inactive_job_headline};

const MAX_GROUPS: usize = 100;

impl Presenter<'_> {
    /// `nodes` says which nodes are drained or added first.
    pub fn job_file_report(
        &self,
        mut job: Job,
        nodes: &DrainQuery,
        detail: ReasonDetail,
    ) -> Result<JobFileReport, Headline> {
        let allocs = job.active_groups().map(|group| group.count).fold(0, usize::saturating_add);
        if allocs == 0 {
            return Err(inactive_job_headline(&job));
        } else if allocs > MAX_PLACED_ALLOCS || job.groups.len() > MAX_GROUPS {
            let detail =
                format!("Give at most {MAX_GROUPS} groups and {} allocations.", number(MAX_PLACED_ALLOCS as i64));
            return Err(Headline::new(Status::Unknown, format!("{} is too large to check", job.key), detail));
        } else if !self.audience.sees(&job.key) {
            let headline = format!("Your token cannot read the namespace {}", job.key.namespace);
            return Err(Headline::new(Status::Unknown, headline, "Sign in with a token that has read-job there."));
        }
        add_implied_constraints(&mut job, self.cluster().region_info.oldest_release());
        job.version = self.cluster().jobs.get(&job.key).map_or(0, |running| running.version.saturating_add(1));
        let changed = (*nodes != DrainQuery::default()).then(|| self.simulate(nodes)).transpose()?;
        let placed = place_job(changed.as_ref().map_or(self.analysis, |(_, after)| after), &job);
        let groups = job.active_groups().map(|group| self.group_result(&job, group, &placed, detail));
        let mut groups = groups.sorted_by_key(|group| group.unplaced == 0).collect_vec();

        let has_unknown = |group: &GroupFit| group.nodes_with(FitStatus::Unknown).next().is_some();
        let is_unknown = !self.is_complete()
            || groups.iter().any(|group| {
                has_unknown(group) && (group.unplaced > 0 || group.nodes_with(FitStatus::Fits).next().is_none())
            });
        let (fits, headline, detail) = if job.kind.is_per_node() {
            describe_coverage(&job, &groups)
        } else {
            describe_placement(&job, &groups, allocs)
        };
        let answer = match fits {
            _ if is_unknown => {
                Headline::new(Status::Unknown, format!("Plimsoll cannot tell whether {} would fit", job.key), detail)
            }
            true => Headline::new(Status::Good, headline, detail),
            false => Headline::new(Status::Bad, headline, detail),
        };
        // Advice on repairing a node is noise if the job fits without it, and wrong if its drain is only imagined.
        let drained = changed.as_ref().map_or(&[][..], |(report, _)| &report.nodes);
        let is_placed = fits && !is_unknown && !job.kind.is_per_node();
        for group in &mut groups {
            group
                .nodes
                .retain(|node| !(drained.contains(&node.name) || (is_placed && node.outlook != FitStatus::Fits)));
        }
        let mut warnings = self.job_file_warnings(&job, &placed, fits);
        warnings.extend(changed.map(|(report, _)| format!("This is after the change of nodes: {}", report.answer)));
        let fit =
            FitReport { key: Some(job.key.clone()), groups, ..FitReport::without_groups(answer, self.is_complete()) };
        Ok(JobFileReport { fits: (!is_unknown).then_some(fits), fit, warnings })
    }

    /// The nodes that get an allocation of the group, and why each other node would get no more.
    fn group_result(&self, job: &Job, group: &Group, placed: &PlacedJob, detail: ReasonDetail) -> GroupFit {
        let after = placed.after.cluster();
        let per_node = after.allocs_of_group(&job.key, &group.name).counts_by(|alloc| &alloc.node);
        let unplaced = after.unplaced_count(job, group);
        // If a service fits, what matters is where it can run. Otherwise it is why the rest cannot.
        let analysis = if job.kind.is_per_node() || unplaced > 0 { &placed.after } else { &placed.before };
        let mut fit = self
            .with_analysis(analysis)
            .fit_for_request(&PlacementRequest::new(analysis.cluster(), job, group), detail);
        if !job.kind.is_per_node() {
            return GroupFit { unplaced, ..fit };
        }
        let covered = per_node.keys().sorted_by_key(|id| after.node_name(id)).map(|id| NodeFit {
            name: after.node_name(id).to_owned(),
            id: (*id).clone(),
            outlook: FitStatus::Fits,
            fits_if_available: false,
            allocs_that_fit: None,
            reasons: Vec::new(),
            preemption: None,
        });
        let unplaced = fit.nodes.iter().filter(|node| is_missing(node)).count();
        fit.nodes.splice(0..0, covered);
        GroupFit { unplaced, ..fit }
    }

    fn job_file_warnings(&self, job: &Job, placed: &PlacedJob, fits: bool) -> Vec<String> {
        let uses = |feature| job.groups.iter().any(|group| group.has(feature));
        let has_canaries = job.groups.iter().any(|group| group.update.is_some_and(|update| update.canary > 0));
        let unchecked = [
            (GroupFeature::Signals, "the signals that its tasks use"),
            (GroupFeature::Secrets, "its secrets providers"),
            (GroupFeature::ConsulPartition, "its Consul partition"),
        ];
        let unchecked =
            text::list(unchecked.iter().filter(|(feature, _)| uses(*feature)).map(|(_, what)| what), usize::MAX);
        let may_preempt = !fits && !self.cluster().region_info.forbids_preemption(job.kind);
        let warnings = [
            (placed.replaces > 0).then(|| {
                let canaries =
                    if has_canaries { " Its canaries need capacity beside them, which is not counted." } else { "" };
                format!("It replaces the {} that {} has now.{canaries}", count(placed.replaces, "allocation"), job.key)
            }),
            may_preempt.then(|| {
                "Preemption is not counted. Nomad may stop jobs of a lower priority to place more.".to_owned()
            }),
            (!unchecked.is_empty()).then(|| format!("Nomad also checks each node for {unchecked}. Plimsoll has not.")),
        ];
        warnings.into_iter().flatten().collect()
    }
}

fn is_missing(node: &NodeFit) -> bool {
    matches!(node.outlook, FitStatus::Unknown | FitStatus::Exhausted | FitStatus::Filtered)
}

/// Whether a system job would run on every node where it should, with a headline and its detail.
fn describe_coverage(job: &Job, groups: &[GroupFit]) -> (bool, String, String) {
    let nodes = || groups.iter().flat_map(|group| &group.nodes);
    let missing = nodes().filter(|node| is_missing(node)).unique_by(|node| &node.id).collect_vec();
    let expected = nodes().filter(|node| node.outlook < FitStatus::Unavailable).unique_by(|node| &node.id).count();
    let headline = format!("{} would cover {} of {}", job.key, expected - missing.len(), count(expected, "node"));
    let detail = match missing.first() {
        Some(first) => {
            let reasons = first.reasons.iter().map(|reason| &reason.message).join(" ");
            format!("It would be missing from {}. {reasons}", text::list(missing.iter().map(|node| &node.name), 3))
        }
        None if expected == 0 => "Its datacenters, pool or constraints exclude every available node.".to_owned(),
        None => "That is every node where it should run.".to_owned(),
    };
    (missing.is_empty() && expected > 0, headline, detail)
}

fn describe_placement(job: &Job, groups: &[GroupFit], allocs: usize) -> (bool, String, String) {
    let unplaced: usize = groups.iter().map(|group| group.unplaced).sum();
    let all = count(allocs, "allocation");
    match groups.first().filter(|_| unplaced > 0) {
        Some(worst) => (
            false,
            format!("{} would not fit: {} of {all} would be blocked", job.key, number(unplaced as i64)),
            describe_fit(worst, &format!("the rest of the group {}", worst.group)),
        ),
        None => (true, format!("{} would fit", job.key), format!("There is capacity for its {all}.")),
    }
}
