//! The page of a service or batch job: where its allocations run, and whether they meet its `spread` blocks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fair_share::FairShare;
use plimsoll_cluster::fit::{PlacementRequest, targeting_reasons};
use plimsoll_cluster::model::{Group, Job, JobKind, Node, REDACTED, Spread, Target};
use plimsoll_shared::api::pages::JobPage;
use plimsoll_shared::api::{FitReport, Headline, JobNode, NodeCell, SpreadReport, SpreadShare};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;

use super::cells::alloc_block;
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
        let copies = self.alloc_counts_by_node(key);
        let nodes = self
            .nodes_by_name()
            .filter(|node| copies.contains_key(&node.id) || targeting_reasons(job, node).is_empty());
        let cell = |node: &Node| NodeCell {
            highlighted_allocs: copies.get(&node.id).copied().unwrap_or(0),
            ..self.cell(self.analysis, node)
        };
        let live = self.cluster().allocs_of(key).filter(|alloc| alloc.is_live());
        let hosts = live.sorted_by_key(|alloc| (&alloc.group, alloc.index())).into_group_map_by(|alloc| &alloc.node);
        let hosts = hosts.into_iter().map(|(id, copies)| JobNode {
            id: id.clone(),
            name: self.cluster().node_name(id).to_owned(),
            allocs: copies.into_iter().map(|alloc| alloc_block(alloc)).collect(),
        });
        let hosts =
            hosts.sorted_by_cached_key(|it| (Reverse(it.allocs.len()), it.name.clone(), it.id.clone())).collect_vec();

        let teams = job.active_groups().map(|group| self.group_placement(job, group)).collect_vec();
        let spreads = teams.iter().flat_map(|team| team.group.spreads.iter().map(|it| self.spread_report(team, it)));
        let spreads = spreads.collect_vec();
        let faults = describe_placement_problems(&teams, &spreads);
        Ok(JobPage {
            answer: self.job_headline(key, &fit, &hosts, &faults),
            uneven: job.kind == JobKind::Service && !faults.is_empty(),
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
        let ask = PlacementRequest::new(self.cluster(), job, group);
        let copies = cluster.allocs_of(&job.key).filter(|alloc| alloc.is_live() && alloc.group == group.name);
        let suits =
            |node: &&Node| cluster.scheduling_status(node).is_schedulable() && ask.filter_reasons(node).is_empty();
        GroupPlacement {
            group,
            alloc_nodes: copies.filter_map(|alloc| cluster.nodes.get(&alloc.node)).map(|node| &**node).collect(),
            feasible_nodes: cluster.nodes.values().map(|node| &**node).filter(suits).collect(),
        }
    }

    /// The page's headline. Missing or failing allocations take precedence over stacking and spread.
    fn job_headline(&self, key: &JobKey, fit: &FitReport, hosts: &[JobNode], faults: &str) -> Headline {
        if matches!(fit.answer.tone, Status::Bad | Status::Warning)
            || hosts.is_empty()
            || fit.groups.iter().any(|group| group.unplaced > 0)
        {
            return fit.answer.clone();
        }
        let copies = hosts.iter().map(|host| host.allocs.len()).sum();
        let headline = format!("{key} has {} on {}", text::alloc_count(copies), text::count(hosts.len(), "node"));
        let (tone, detail) =
            if faults.is_empty() { (Status::Neutral, &*fit.answer.detail) } else { (Status::Warning, faults) };
        Headline::new(self.downgrade_if_incomplete(tone), headline, detail)
    }

    fn spread_report(&self, team: &GroupPlacement<'a>, spread: &Spread) -> SpreadReport {
        let target = Target::parse(&spread.attribute);
        let value =
            |node: &&'a Node| target.resolve(node).map(|value| self.audience.redaction.value(target, value).to_owned());
        let values = |nodes: &[&'a Node]| nodes.iter().map(value).collect_vec();
        let report = |tone, verdict: &str, shares| SpreadReport {
            group: team.group.name.clone(),
            attribute: spread.attribute.clone(),
            tone: self.downgrade_if_incomplete(tone),
            verdict: verdict.to_owned(),
            shares,
        };
        let homes = values(&team.alloc_nodes);
        let suitable = values(&team.feasible_nodes);
        if self.audience.redaction.value(target, "") == REDACTED
            || homes.iter().flatten().any(|value| value == REDACTED)
        {
            return report(
                Status::Unknown,
                "The attribute's values are redacted, so this spread is not shown.",
                Vec::new(),
            );
        }
        let rows = spread_shares(spread, &homes, &suitable);
        let [over, under] = FairShare::total_excess_and_deficit(rows.iter().map(|(.., share)| *share));
        let (tone, verdict) = match over.max(under) as usize {
            0 => (Status::Good, "The spread is met.".to_owned()),
            off => (Status::Warning, format!("{} would have to move to meet the spread.", text::alloc_count(off))),
        };
        let row = |(value, percent, FairShare { min, max, actual })| SpreadShare {
            value,
            percent,
            has: actual,
            least: min,
            most: max,
        };
        report(tone, &verdict, rows.into_iter().map(row).collect())
    }
}

/// Sentences on the worst stacking and on the first spread that is not met.
fn describe_placement_problems(teams: &[GroupPlacement], spreads: &[SpreadReport]) -> String {
    let stack =
        teams.iter().filter_map(GroupPlacement::worst_stacking).max_by_key(|(copies, _)| *copies).map(|(_, told)| told);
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
        let ((name, _), most) = counts.into_iter().max_by_key(|(node, copies)| (*copies, Reverse(*node)))?;
        let even =
            FairShare::of(self.alloc_nodes.len() as i64, self.feasible_nodes.len() as i64).with_actual(most as i64);
        let all = self.alloc_nodes.len();
        let group = &self.group.name;
        let others = text::count(self.feasible_nodes.len(), "node");
        let part = if most == all { "all".to_owned() } else { format!("{most} of the") };
        let told = format!("{name} runs {part} {all} allocations of {group}, although {others} could run them.");
        (most > 1 && even.excess() > 0).then_some((most, told))
    }
}

/// The target and actual share for each value of the spread's attribute, computed as the planner does.
/// `homes` has the value for each allocation, and `suitable` the value for each feasible node.
fn spread_shares(
    spread: &Spread,
    homes: &[Option<String>],
    suitable: &[Option<String>],
) -> Vec<(String, Option<i64>, FairShare)> {
    let copies = homes.len() as i64;
    let mut held = BTreeMap::<&str, i64>::new();
    homes.iter().flatten().for_each(|value| *held.entry(value).or_default() += 1);
    let mut take = |value: &str, percent, share: FairShare| {
        (value.to_owned(), percent, share.with_actual(held.remove(value).unwrap_or(0)))
    };
    let mut rows = if spread.targets.is_empty() {
        let values = suitable.iter().flatten().sorted().dedup().collect_vec();
        values.iter().map(|value| take(value, None, FairShare::of(copies, values.len() as i64))).collect_vec()
    } else {
        spread
            .named_targets()
            .map(|(value, percent)| take(value, Some(percent), FairShare::percent(copies, percent)))
            .collect()
    };
    if spread.targets.is_empty() {
        rows.extend(
            held.into_iter().map(|(value, has)| (value.to_owned(), None, FairShare::default().with_actual(has))),
        );
    } else if spread.remaining_percent() > 0 || !held.is_empty() {
        let share = FairShare::percent(copies, spread.remaining_percent()).with_actual(held.values().sum());
        rows.push(("any other".to_owned(), Some(spread.remaining_percent()), share));
    }
    let unset = homes.iter().filter(|value| value.is_none()).count() as i64;
    rows.extend((unset > 0).then(|| ("not set".to_owned(), None, FairShare::default().with_actual(unset))));
    rows
}
