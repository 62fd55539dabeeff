//! Detects what is wrong with a cluster, and why, as typed data. The `present` crate turns it into sentences.

mod absence;
mod blocked;
mod failing;
mod gaps;
mod origin;
mod usage;

use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Algorithm, Alloc, Job, Node, NodeEventKind};
use plimsoll_cluster::scheduler_config;
use plimsoll_shared::domain::{Setting, Standing, State};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

pub use self::absence::{Absence, AbsenceKind, Records};
pub use self::blocked::{Blocked, Fragments, Lack, Moves, Waiting};
pub use self::failing::{Failure, ShortService, short_services};
pub use self::gaps::{Claim, GapSet, failed_sysbatch};
use self::origin::Past;
pub use self::origin::{Departure, Origin};
pub use self::usage::{Suspect, rota, suspects};
use crate::plan::{
    Drifted, Fragile, Limits, OffSpread, OneDatacenter, OneValue, Outlier, Stack, Symptoms, Uneven, symptoms,
};
use crate::state::Situation;

/// A problem that has been detected but not yet put into words. Every list is non-empty and sorted worst first.
pub enum Finding<'a> {
    ShortServices(Vec<ShortService<'a>>),
    Gaps(GapSet<'a>),
    /// The nodes on which the newest launch of a sysbatch job has failed, or has no capacity.
    FailedSysbatch(GapSet<'a>),
    /// System jobs whose datacenters, pool or constraints exclude every node.
    Nowhere(Vec<&'a Job>),
    Preemption(Vec<Claim<'a>>),
    /// Stacked groups. The second field says why the other nodes were absent when the first group was placed, if all were.
    Stacking(Vec<Stack>, Option<AbsenceKind>),
    /// A set of unevenly loaded nodes, and the outliers that explain it, each with its cause.
    Imbalance(Uneven, Vec<(Outlier, Origin)>),
    InOneDatacenter(Vec<OneDatacenter>),
    OnOneValue(Vec<OneValue>),
    Drifted(Vec<Drifted>),
    OffAffinity(Vec<Drifted>),
    OffSpread(Vec<OffSpread>),
    Blocked(Vec<Blocked<'a>>),
    Headroom(Fragile),
    /// Ineligible nodes that run only system jobs, each with the time it became ineligible, if its events have that.
    Idle(Vec<(&'a Node, Option<Timestamp>)>),
    Paused,
    Overrides(Vec<(&'a str, Algorithm)>),
    TooOld(Vec<(Setting, String)>),
    Suspects(Vec<Suspect<'a>>),
}

/// The findings that are cheap enough to compute after every change. `is_visible` selects the jobs that may be named.
/// If the cluster state is incomplete, findings that depend on free capacity are left out.
pub fn glance<'a>(
    situation: &'a Situation,
    analysis: &'a Analysis,
    sees: &dyn Fn(&JobKey) -> bool,
) -> Vec<Finding<'a>> {
    let (cluster, gaps) = (analysis.cluster(), gaps::by_cause(situation, analysis, sees));
    let claims = if cluster.is_whole() { gaps::claims(analysis, &gaps) } else { Vec::new() };
    let nowhere = analysis.system_jobs().filter(|(job, coverage)| {
        sees(&job.key) && coverage.count(State::Excluded) == cluster.nodes.len() && !cluster.nodes.is_empty()
    });
    let lists = [
        cluster.is_paused().then_some(Finding::Paused),
        any(nowhere.map(|(job, _)| job).collect(), Finding::Nowhere),
        failed_sysbatch(situation, analysis, sees).map(Finding::FailedSysbatch),
        any(claims, Finding::Preemption),
        any(idle(analysis), Finding::Idle),
        any(cluster.facts.overriding_pools().collect(), Finding::Overrides),
        any(lacking_settings(analysis), Finding::TooOld),
        any(suspects(analysis, &situation.readings, sees), Finding::Suspects),
    ];
    gaps.into_iter().map(Finding::Gaps).chain(lists.into_iter().flatten()).collect()
}

/// The findings that require a pass over every allocation.
pub fn weigh<'a>(
    situation: &'a Situation,
    analysis: &'a Analysis,
    sees: &dyn Fn(&JobKey) -> bool,
    limits: &Limits,
) -> Vec<Finding<'a>> {
    let cluster = analysis.cluster();
    let past = Past { cluster, records: Records::of(&situation.runs.values().map(|run| &**run).collect_vec()) };
    let Symptoms {
        mut stacks,
        mut in_one_datacenter,
        mut on_one_value,
        mut drifted,
        mut off_affinity,
        mut off_spread,
        uneven,
        fragile,
    } = if cluster.is_whole() { symptoms(analysis, limits) } else { Symptoms::default() };
    stacks.retain(|stack| sees(&stack.newest.key));
    in_one_datacenter.retain(|it| sees(&it.job));
    on_one_value.retain(|it| sees(&it.job));
    drifted.retain(|it| sees(&it.alloc.key));
    off_affinity.retain(|it| sees(&it.alloc.key));
    off_spread.retain(|missed| sees(&missed.job));

    let lists = [
        any(short_services(cluster, situation.now, sees), Finding::ShortServices),
        any(blocked::all(analysis, limits, sees), Finding::Blocked),
        stacks.first().map(|worst| past.of_stack(worst)).map(|why| Finding::Stacking(stacks, why)),
        any(in_one_datacenter, Finding::InOneDatacenter),
        any(on_one_value, Finding::OnOneValue),
        any(drifted, Finding::Drifted),
        any(off_affinity, Finding::OffAffinity),
        any(off_spread, Finding::OffSpread),
    ];
    let imbalances = uneven.into_iter().map(|uneven| {
        let origins = past.of_imbalance(&uneven);
        Finding::Imbalance(uneven, origins)
    });
    lists.into_iter().flatten().chain(imbalances).chain(fragile.into_iter().map(Finding::Headroom)).collect()
}

fn any<'a, T>(cases: Vec<T>, finding: fn(Vec<T>) -> Finding<'a>) -> Option<Finding<'a>> {
    (!cases.is_empty()).then(|| finding(cases))
}

/// The ineligible nodes that run only system jobs. The one that has been ineligible longest comes first.
fn idle(analysis: &Analysis) -> Vec<(&Node, Option<Timestamp>)> {
    let cluster = analysis.cluster();
    let is_work = |alloc: &Arc<Alloc>| cluster.is_work(alloc);
    let closed =
        cluster.nodes.values().filter(|node| cluster.is_whole() && cluster.standing(node) == Standing::Ineligible);
    let idle = closed.filter(|node| !analysis.load(&node.id).allocs().any(is_work)).map(|node| {
        let closing = node.events.iter().rfind(|event| event.kind != NodeEventKind::Other);
        (&**node, closing.filter(|event| event.kind != NodeEventKind::Eligible).map(|event| event.at))
    });
    idle.sorted_by_key(|(node, since)| (*since, &node.name)).collect()
}

/// The settings that some server is too old for. The algorithm is always checked, since an old server ignores it
/// silently. Other settings are checked only if they are on.
fn lacking_settings(analysis: &Analysis) -> Vec<(Setting, String)> {
    let facts = &analysis.cluster().facts;
    let is_on = |setting: &Setting| facts.scheduler.is_some_and(|it| it.value(*setting) == Setting::switch(true));
    let wanted = Setting::all().filter(|setting| *setting == Setting::Algorithm || is_on(setting));
    wanted.filter_map(|setting| Some((setting, scheduler_config::too_old(facts, setting)?))).collect()
}
