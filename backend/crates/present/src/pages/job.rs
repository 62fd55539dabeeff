//! The page of a service or batch job: where its allocations run, and whether they meet its `spread` blocks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fair_share::FairShare;
use plimsoll_cluster::fit::{PlacementRequest, targeting_reasons};
use plimsoll_cluster::model::{
    Alloc, AllocStatus, Cluster, DeploymentStatus, Group, Job, JobKind, Node, REDACTED, Spread, Target,
};
use plimsoll_shared::api::pages::JobPage;
use plimsoll_shared::api::{AllocBlock, FitReport, Headline, JobNode, NodeCell, SpreadReport, SpreadShare};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;

use super::cells::{alloc_block, status_in_job};
use crate::{Presenter, ReasonDetail};

/// Where one group's allocations run, and where they could run.
struct GroupPlacement<'a> {
    group: &'a Group,
    /// The node of each live allocation. A node appears once for each allocation on it.
    alloc_nodes: Vec<&'a Node>,
    feasible_nodes: Vec<&'a Node>,
}

impl<'a> Presenter<'a> {
    pub(crate) fn job_page(&self, key: &JobKey) -> Result<JobPage, Headline> {
        let job = self.job(key)?;
        let fit = self.job_fit(key, ReasonDetail::Decisive)?;
        let allocs = self.alloc_counts_by_node(key);
        let nodes = self
            .nodes_by_name()
            .filter(|node| allocs.contains_key(&node.id) || targeting_reasons(job, node).is_empty());
        let cell = |node: &Node| NodeCell {
            highlighted_allocs: allocs.get(&node.id).copied().unwrap_or(0),
            ..self.cell(self.analysis, node)
        };
        let live = self.cluster().allocs_of(key).filter(|alloc| alloc.is_live());
        let hosts = live.sorted_by_key(|alloc| (&alloc.group, alloc.index())).into_group_map_by(|alloc| &alloc.node);
        let block = |alloc: &Alloc| AllocBlock { status: status_in_job(alloc).to_owned(), ..alloc_block(alloc) };
        let hosts = hosts.into_iter().map(|(id, allocs)| JobNode {
            id: id.clone(),
            name: self.cluster().node_name(id).to_owned(),
            allocs: allocs.into_iter().map(|alloc| block(alloc)).collect(),
        });
        let hosts = hosts
            .sorted_by_cached_key(|host| (Reverse(host.allocs.len()), host.name.clone(), host.id.clone()))
            .collect_vec();

        let placements = job.active_groups().map(|group| self.group_placement(job, group)).collect_vec();
        let spreads = placements
            .iter()
            .flat_map(|placement| placement.group.spreads.iter().map(|spread| self.spread_report(placement, spread)));
        let spreads = spreads.collect_vec();
        let problems = describe_placement_problems(&placements, &spreads);
        Ok(JobPage {
            answer: self.job_headline(job, &fit, &hosts, &problems),
            uneven: job.kind == JobKind::Service && !self.is_past() && !problems.is_empty(),
            key: key.clone(),
            cells: Arc::new(nodes.map(cell).collect()),
            hosts,
            spreads,
            fit,
            activity: self.activity(Some(key), |_, _| true),
        })
    }

    fn group_placement(&self, job: &'a Job, group: &'a Group) -> GroupPlacement<'a> {
        let cluster = self.cluster();
        let request = PlacementRequest::new(self.cluster(), job, group);
        let allocs = cluster.allocs_of_group(&job.key, &group.name).filter(|alloc| alloc.is_live());
        let is_feasible =
            |node: &&Node| cluster.scheduling_status(node).is_schedulable() && request.filter_reasons(node).is_empty();
        GroupPlacement {
            group,
            alloc_nodes: allocs.filter_map(|alloc| cluster.nodes.get(&alloc.node)).map(|node| &**node).collect(),
            feasible_nodes: cluster.nodes.values().map(|node| &**node).filter(is_feasible).collect(),
        }
    }

    /// The page's headline. Missing or failing allocations take precedence over stacking and spread.
    fn job_headline(&self, job: &Job, fit: &FitReport, hosts: &[JobNode], problems: &str) -> Headline {
        if matches!(fit.answer.tone, Status::Bad | Status::Warning)
            || hosts.is_empty()
            || fit.groups.iter().any(|group| group.unplaced > 0)
        {
            return fit.answer.clone();
        }
        let key = &job.key;
        let allocs = text::alloc_count(hosts.iter().map(|host| host.allocs.len()).sum());
        let pending =
            self.cluster().allocs_of(key).filter(|alloc| alloc.is_live() && alloc.status == AllocStatus::Pending);
        let pending = pending.count();
        let and_pending = match pending {
            0 => String::new(),
            count => format!(", and {count} {} pending", text::singular_or_plural(count, "is", "are")),
        };
        let headline = format!("{key} has {allocs} on {}{and_pending}", text::count(hosts.len(), "node"));
        let deployment = describe_active_deployment(self.cluster(), job);
        let (status, detail) = match problems {
            "" if deployment.is_some() || pending > 0 => (Status::Busy, &*fit.answer.detail),
            "" => (Status::Neutral, &*fit.answer.detail),
            _ => (Status::Warning, problems),
        };
        Headline::new(
            self.downgrade_if_incomplete(status),
            headline,
            deployment.as_deref().into_iter().chain([detail]).join(" "),
        )
    }

    fn spread_report(&self, placement: &GroupPlacement<'a>, spread: &Spread) -> SpreadReport {
        let target = Target::parse(&spread.attribute);
        let value =
            |node: &&'a Node| target.resolve(node).map(|value| self.audience.redaction.value(target, value).to_owned());
        let values = |nodes: &[&'a Node]| nodes.iter().map(value).collect_vec();
        let report = |status, verdict: &str, shares| SpreadReport {
            group: placement.group.name.clone(),
            attribute: spread.attribute.clone(),
            tone: self.downgrade_if_incomplete(status),
            verdict: verdict.to_owned(),
            shares,
        };
        let alloc_values = values(&placement.alloc_nodes);
        let node_values = values(&placement.feasible_nodes);
        if self.audience.redaction.value(target, "") == REDACTED
            || alloc_values.iter().flatten().any(|value| value == REDACTED)
        {
            return report(
                Status::Unknown,
                "The attribute's values are redacted, so this spread is not shown.",
                Vec::new(),
            );
        }
        let rows = spread_shares(spread, &alloc_values, &node_values);
        let [over, under] = FairShare::total_excess_and_deficit(rows.iter().map(|(.., share)| *share));
        let (status, verdict) = match over.max(under) as usize {
            0 => (Status::Good, "The spread is met.".to_owned()),
            misplaced => {
                (Status::Warning, format!("{} would have to move to meet the spread.", text::alloc_count(misplaced)))
            }
        };
        let row = |(value, percent, FairShare { min, max, actual })| SpreadShare {
            value,
            percent,
            has: actual,
            least: min,
            most: max,
        };
        report(status, &verdict, rows.into_iter().map(row).collect())
    }
}

/// Sentences on what the job's deployment is doing, unless it has ended.
fn describe_active_deployment(cluster: &Cluster, job: &Job) -> Option<String> {
    let deployment = cluster.unfinished_deployment(job).filter(|it| it.status == DeploymentStatus::Active)?;
    let version = job.version;
    let new = cluster.allocs_of(&job.key).filter(|alloc| alloc.is_live() && alloc.job_version == Some(version));
    let new = new.collect_vec();
    let healthy = new.iter().filter(|alloc| alloc.healthy == Some(true)).count();
    let state = if deployment.paused {
        "is paused"
    } else if !deployment.unpromoted.is_empty() && healthy > 0 && healthy == new.len() {
        "is waiting for promotion"
    } else {
        "is running"
    };
    let placed = text::count(new.len(), "new allocation");
    Some(format!("The deployment of version {version} {state}, with {healthy} of {placed} healthy."))
}

/// Sentences on the worst stacking and on the first spread that is not met.
fn describe_placement_problems(placements: &[GroupPlacement], spreads: &[SpreadReport]) -> String {
    let stack = placements
        .iter()
        .filter_map(GroupPlacement::worst_stacking)
        .max_by_key(|(allocs, _)| *allocs)
        .map(|(_, sentence)| sentence);
    let missed = spreads.iter().find(|spread| spread.tone == Status::Warning);
    stack
        .into_iter()
        .chain(missed.map(|spread| format!("The job does not meet its spread over {}.", spread.attribute)))
        .join(" ")
}

impl GroupPlacement<'_> {
    /// The largest number of allocations on one node, with a sentence on it, if that is more than an even share.
    fn worst_stacking(&self) -> Option<(usize, String)> {
        let counts = self.alloc_nodes.iter().counts_by(|node| (&node.name, &node.id));
        let ((name, _), most) = counts.into_iter().max_by_key(|(node, allocs)| (*allocs, Reverse(*node)))?;
        let even =
            FairShare::of(self.alloc_nodes.len() as i64, self.feasible_nodes.len() as i64).with_actual(most as i64);
        let all = self.alloc_nodes.len();
        let group = &self.group.name;
        let feasible = text::count(self.feasible_nodes.len(), "node");
        let part = if most == all { "all".to_owned() } else { format!("{most} of the") };
        let sentence = format!("{name} runs {part} {all} allocations of {group}, although {feasible} could run them.");
        (most > 1 && even.excess() > 0).then_some((most, sentence))
    }
}

/// The target and actual share for each value of the spread's attribute, computed as the planner does.
/// `alloc_values` has the value for each allocation, and `node_values` the value for each feasible node.
fn spread_shares(
    spread: &Spread,
    alloc_values: &[Option<String>],
    node_values: &[Option<String>],
) -> Vec<(String, Option<i64>, FairShare)> {
    let allocs = alloc_values.len() as i64;
    let mut actual_counts = BTreeMap::<&str, i64>::new();
    for value in alloc_values.iter().flatten() {
        *actual_counts.entry(value).or_default() += 1;
    }
    let mut take = |value: &str, percent, share: FairShare| {
        (value.to_owned(), percent, share.with_actual(actual_counts.remove(value).unwrap_or(0)))
    };
    let mut rows = if spread.targets.is_empty() {
        let values = node_values.iter().flatten().sorted().dedup().collect_vec();
        values.iter().map(|value| take(value, None, FairShare::of(allocs, values.len() as i64))).collect_vec()
    } else {
        spread
            .named_targets()
            .map(|(value, percent)| take(value, Some(percent), FairShare::percent(allocs, percent)))
            .collect()
    };
    if spread.targets.is_empty() {
        rows.extend(
            actual_counts
                .into_iter()
                .map(|(value, actual)| (value.to_owned(), None, FairShare::default().with_actual(actual))),
        );
    } else if spread.remaining_percent() > 0 || !actual_counts.is_empty() {
        let share = FairShare::percent(allocs, spread.remaining_percent()).with_actual(actual_counts.values().sum());
        rows.push(("any other".to_owned(), Some(spread.remaining_percent()), share));
    }
    let unset = alloc_values.iter().filter(|value| value.is_none()).count() as i64;
    if unset > 0 {
        rows.push(("not set".to_owned(), None, FairShare::default().with_actual(unset)));
    }
    rows
}
