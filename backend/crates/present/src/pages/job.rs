//! The page of a service or batch job: where its allocations run, and whether they meet its `spread` blocks.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Ask, targeting};
use plimsoll_cluster::model::{Group, Job, JobKind, MASK, Node, Spread, Target};
use plimsoll_cluster::spread::Share;
use plimsoll_shared::api::pages::JobPage;
use plimsoll_shared::api::{Answer, Cell, FitReport, Host, SpreadReport, SpreadShare};
use plimsoll_shared::domain::Tone;
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;

use super::cells::block;
use crate::{Detail, Presenter};

/// Where one group's allocations run, and where they could run.
struct Team<'a> {
    group: &'a Group,
    /// The node of each live allocation. A node appears once for each allocation on it.
    homes: Vec<&'a Node>,
    suitable: Vec<&'a Node>,
}

impl<'a> Presenter<'a> {
    pub(crate) fn job_page(&self, key: &JobKey) -> Result<JobPage, Answer> {
        let (job, fit, copies) = (self.job(key)?, self.job_fit(key, Detail::Decisive)?, self.copies_by_node(key));
        let nodes =
            self.nodes_by_name().filter(|node| copies.contains_key(&node.id) || targeting(job, node).is_empty());
        let cell =
            |node: &Node| Cell { copies: copies.get(&node.id).copied().unwrap_or(0), ..self.cell(self.analysis, node) };
        let live = self.cluster().allocs_of(key).filter(|alloc| alloc.is_live());
        let hosts = live.sorted_by_key(|alloc| (&alloc.group, alloc.index())).into_group_map_by(|alloc| &alloc.node);
        let hosts = hosts.into_iter().map(|(id, copies)| Host {
            id: id.clone(),
            name: self.cluster().node_name(id).to_owned(),
            copies: copies.into_iter().map(|alloc| block(alloc)).collect(),
        });
        let hosts =
            hosts.sorted_by_cached_key(|it| (Reverse(it.copies.len()), it.name.clone(), it.id.clone())).collect_vec();

        let teams = job.wanted_groups().map(|group| self.team(job, group)).collect_vec();
        let spreads = teams.iter().flat_map(|team| team.group.spreads.iter().map(|it| self.spread_report(team, it)));
        let spreads = spreads.collect_vec();
        let faults = faults(&teams, &spreads);
        Ok(JobPage {
            answer: self.job_answer(key, &fit, &hosts, &faults),
            uneven: job.kind == JobKind::Service && !faults.is_empty(),
            key: key.clone(),
            cells: Arc::new(nodes.map(cell).collect()),
            hosts,
            spreads,
            fit,
            activity: self.activity(Some(key), |_, _| true),
        })
    }

    fn team(&self, job: &'a Job, group: &'a Group) -> Team<'a> {
        let (cluster, ask) = (self.cluster(), Ask::new(self.cluster(), job, group));
        let copies = cluster.allocs_of(&job.key).filter(|alloc| alloc.is_live() && alloc.group == group.name);
        let suits = |node: &&Node| cluster.standing(node).is_open() && ask.filters(node).is_empty();
        Team {
            group,
            homes: copies.filter_map(|alloc| cluster.nodes.get(&alloc.node)).map(|node| &**node).collect(),
            suitable: cluster.nodes.values().map(|node| &**node).filter(suits).collect(),
        }
    }

    /// The page's headline. Missing or failing allocations take precedence over stacking and spread.
    fn job_answer(&self, key: &JobKey, fit: &FitReport, hosts: &[Host], faults: &str) -> Answer {
        if matches!(fit.answer.tone, Tone::Bad | Tone::Warning)
            || hosts.is_empty()
            || fit.groups.iter().any(|group| group.unplaced > 0)
        {
            return fit.answer.clone();
        }
        let copies = hosts.iter().map(|host| host.copies.len()).sum();
        let headline = format!("{key} has {} on {}", text::copies(copies), text::count(hosts.len(), "node"));
        let (tone, detail) =
            if faults.is_empty() { (Tone::Neutral, &*fit.answer.detail) } else { (Tone::Warning, faults) };
        Answer::new(self.temper(tone), headline, detail)
    }

    fn spread_report(&self, team: &Team<'a>, spread: &Spread) -> SpreadReport {
        let target = Target::parse(&spread.attribute);
        let value =
            |node: &&'a Node| target.on(node).map(|value| self.audience.redaction.value(target, value).to_owned());
        let values = |nodes: &[&'a Node]| nodes.iter().map(value).collect_vec();
        let report = |tone, verdict: &str, shares| SpreadReport {
            group: team.group.name.clone(),
            attribute: spread.attribute.clone(),
            tone: self.temper(tone),
            verdict: verdict.to_owned(),
            shares,
        };
        let (homes, suitable) = (values(&team.homes), values(&team.suitable));
        if self.audience.redaction.value(target, "") == MASK || homes.iter().flatten().any(|value| value == MASK) {
            return report(
                Tone::Unknown,
                "The attribute's values are redacted, so this spread is not shown.",
                Vec::new(),
            );
        }
        let rows = shares(spread, &homes, &suitable);
        let [over, under] = Share::misfit(rows.iter().map(|(.., share)| *share));
        let (tone, verdict) = match over.max(under) as usize {
            0 => (Tone::Good, "The spread is met.".to_owned()),
            off => (Tone::Warning, format!("{} would have to move to meet the spread.", text::copies(off))),
        };
        let row = |(value, percent, Share { least, most, has })| SpreadShare { value, percent, has, least, most };
        report(tone, &verdict, rows.into_iter().map(row).collect())
    }
}

/// Sentences on the worst stacking and on the first spread that is not met.
fn faults(teams: &[Team], spreads: &[SpreadReport]) -> String {
    let stack = teams.iter().filter_map(Team::stack).max_by_key(|(copies, _)| *copies).map(|(_, told)| told);
    let missed = spreads.iter().find(|spread| spread.tone == Tone::Warning);
    stack
        .into_iter()
        .chain(missed.map(|spread| format!("The job does not meet its spread over {}.", spread.attribute)))
        .join(" ")
}

impl Team<'_> {
    /// The largest number of allocations on one node, with a sentence on it, if that is more than an even share.
    fn stack(&self) -> Option<(usize, String)> {
        let counts = self.homes.iter().counts_by(|node| (&node.name, &node.id));
        let ((name, _), most) = counts.into_iter().max_by_key(|(node, copies)| (*copies, Reverse(*node)))?;
        let even = Share::of(self.homes.len() as i64, self.suitable.len() as i64).holding(most as i64);
        let (all, group, others) = (self.homes.len(), &self.group.name, text::count(self.suitable.len(), "node"));
        let part = if most == all { "all".to_owned() } else { format!("{most} of the") };
        let told = format!("{name} runs {part} {all} allocations of {group}, although {others} could run them.");
        (most > 1 && even.over() > 0).then_some((most, told))
    }
}

/// The target and actual share for each value of the spread's attribute, computed as the planner does.
/// `homes` has the value for each allocation, and `suitable` the value for each feasible node.
fn shares(spread: &Spread, homes: &[Option<String>], suitable: &[Option<String>]) -> Vec<(String, Option<i64>, Share)> {
    let (copies, mut held) = (homes.len() as i64, BTreeMap::<&str, i64>::new());
    homes.iter().flatten().for_each(|value| *held.entry(value).or_default() += 1);
    let mut take = |value: &str, percent, share: Share| {
        (value.to_owned(), percent, share.holding(held.remove(value).unwrap_or(0)))
    };
    let mut rows = if spread.targets.is_empty() {
        let values = suitable.iter().flatten().sorted().dedup().collect_vec();
        values.iter().map(|value| take(value, None, Share::of(copies, values.len() as i64))).collect_vec()
    } else {
        spread.named().map(|(value, percent)| take(value, Some(percent), Share::percent(copies, percent))).collect()
    };
    if spread.targets.is_empty() {
        rows.extend(held.into_iter().map(|(value, has)| (value.to_owned(), None, Share::default().holding(has))));
    } else if spread.remainder() > 0 || !held.is_empty() {
        let share = Share::percent(copies, spread.remainder()).holding(held.values().sum());
        rows.push(("any other".to_owned(), Some(spread.remainder()), share));
    }
    let unset = homes.iter().filter(|value| value.is_none()).count() as i64;
    rows.extend((unset > 0).then(|| ("not set".to_owned(), None, Share::default().holding(unset))));
    rows
}
