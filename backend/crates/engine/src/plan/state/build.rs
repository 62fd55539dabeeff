//! Builds a [`SearchState`] from an analysed cluster.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{DistinctKind, Load, PlacementRequest, has_collisions};
use plimsoll_cluster::model::{Alloc, Cluster, Group, Job, JobKind, Node};
use plimsoll_shared::domain::{CoverageState, Goal};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::{
    AffinityCache, AllocIx, AllocRole, AllocState, Amounts, DistinctLimit, FeasibilityCache, GroupIx, GroupState,
    LoadRanges, NodeIx, NodePartition, NodeState, SearchState, SpreadTarget,
};
use crate::plan::PlanOptions;
use crate::plan::fence_rules::FenceRules;
use crate::plan::obstacle::{MoveRules, opts_out};

/// A node with this many free dynamic ports cannot run out of them within one plan.
const MIN_FREE_DYNAMIC_PORTS: usize = 1_000;

/// Data that many groups have in common, so that it is computed only once.
#[derive(Default)]
struct BuildCache<'a> {
    nodes: HashMap<&'a NodeId, NodeIx>,
    feasibility: HashMap<String, Rc<FeasibilityCache>>,
    affinities: HashMap<String, Rc<AffinityCache>>,
    partitions: HashMap<&'a str, Rc<NodePartition>>,
    blocked_jobs: HashSet<&'a JobKey>,
}

/// The live allocations of one group, each with its node.
type GroupAllocs<'a> = Vec<(&'a Arc<Alloc>, NodeIx)>;

impl<'a> SearchState<'a> {
    pub fn new(analysis: &'a Analysis, options: &'a PlanOptions) -> Self {
        let cluster = analysis.cluster();
        let nodes = cluster.nodes.values().sorted_by_key(|node| &node.name);
        let may_preempt = |job: &Job| cluster.region_info.scheduler.is_some_and(|it| it.allows_preemption_by(job.kind));
        let mut board = Self {
            analysis,
            options,
            objective: options.objective(cluster),
            load_ranges: LoadRanges::default(),
            assume_consent: false,
            fence_rules: FenceRules::of(analysis),
            preempting_jobs: cluster.blocked_jobs().filter(|job| may_preempt(job)).collect(),
            blocked_placeholders: Vec::new(),
            nodes: nodes.map(|node| NodeState::new(analysis, options, node)).collect(),
            groups: Vec::new(),
            allocs: Vec::new(),
            undo_log: Vec::new(),
        };
        let sites = board.nodes().map(|site| (&board[site].node.id, site)).collect();
        let mut shared =
            BuildCache { nodes: sites, blocked_jobs: board.blocked_jobs_to_model(), ..BuildCache::default() };
        for job in cluster.jobs.values() {
            board.add_job(job, &mut shared);
        }
        for site in board.nodes() {
            board.reserve_for_system_placeholders(site);
        }
        board.reserve_for_blocked_placeholders();
        for team in board.groups() {
            board.find_preferred_nodes(team);
        }
        if board.has_goal(Goal::Balance) {
            board.load_ranges = LoadRanges::new(&board);
        }
        board.undo_log.clear();
        board
    }

    fn add_job(&mut self, job: &'a Job, shared: &mut BuildCache<'a>) {
        let allocs = self.analysis.cluster().allocs_of(&job.key).filter(|alloc| alloc.holds_resources());
        let mut allocs = allocs.filter_map(|alloc| Some((alloc, *shared.nodes.get(&alloc.node)?))).collect_vec();
        allocs.sort_by_cached_key(|(alloc, site)| (alloc.index(), *site));
        let groups = if job.stopped { &[][..] } else { &job.groups };
        let of_groups = groups.iter().map(|group| {
            let copies = allocs.extract_if(.., |(alloc, _)| alloc.desired_run && alloc.group == group.name).collect();
            split_by_replacement_version(self.analysis.cluster(), job, group, copies)
        });
        let of_groups = of_groups.collect_vec();
        let next = |board: &Self, teams: usize| board.groups.len() as u32..(board.groups.len() + teams) as u32;
        let family = next(self, of_groups.iter().map(Vec::len).sum());
        for of_group in of_groups {
            let versions = next(self, of_group.len());
            for (job, group, copies) in of_group {
                let team = GroupState {
                    job_groups: family.clone(),
                    versions: versions.clone(),
                    ..self.new_group_state(job, group, shared)
                };
                self.add_group(team, &copies, shared);
            }
        }
        for (alloc, site) in allocs {
            self.nodes[site.index()].untracked.push(alloc);
        }
    }

    fn new_group_state(&self, job: &'a Job, group: &'a Group, shared: &mut BuildCache<'a>) -> GroupState<'a> {
        let request = PlacementRequest::new(self.analysis.cluster(), job, group);
        let distinct_limits = request.distinct_rules().filter_map(|separation| {
            let property = match separation.kind {
                DistinctKind::Hosts => None,
                DistinctKind::Property(limit) => Some((self.partition(&separation.rule.left, shared), limit?)),
            };
            Some(DistinctLimit { job_level: separation.group.is_none(), property })
        });
        let distinct_limits = distinct_limits.collect();
        let suits = shared.feasibility.entry(FeasibilityCache::cache_key(job, group));
        let tasks = || group.tasks.iter();
        GroupState {
            size: self
                .nodes
                .first()
                .map_or(Amounts::ZERO, |site| Amounts::of(request.new_alloc(site.node, Load::EMPTY).size)),
            allocs: 0..0,
            job_groups: 0..0,
            feasibility: suits.or_insert_with(|| Rc::new(FeasibilityCache::new(self.nodes.len()))).clone(),
            versions: 0..0,
            affinities: AffinityCache::cache_key(group).map(|signature| {
                shared
                    .affinities
                    .entry(signature)
                    .or_insert_with(|| Rc::new(AffinityCache::new(self.nodes.len())))
                    .clone()
            }),
            distinct_limits,
            spread_targets: Vec::new(),
            consents: Vec::new(),
            in_scope: self.objective.scope.includes_job(&job.key),
            needs_full_fit: !group.volumes.is_empty()
                || group.network.mode == "none"
                || group.network.ports.iter().any(|port| port.number.is_some())
                || tasks().any(|task| task.cores > 0 || task.network.is_some() || !task.devices.is_empty()),
            request,
        }
    }

    fn add_group(&mut self, team: GroupState<'a>, copies: &[(&Arc<Alloc>, NodeIx)], shared: &mut BuildCache<'a>) {
        let id = GroupIx(self.groups.len() as u32);
        let first = self.allocs.len() as u32;
        let job = team.request.job;
        let group = team.request.group;
        let mobility = MoveRules::of(self.analysis.cluster(), job, group, self.options);
        self.groups.push(GroupState { consents: mobility.consents.clone(), ..team });
        let spreads = group.spreads.iter().filter(|_| job.kind == JobKind::Service);
        let quotas = spreads.map(|spread| {
            let hosts = self.nodes().filter(|site| self.may_host(id, *site));
            SpreadTarget::new(spread, self.partition(&spread.attribute, shared), copies.len(), hosts)
        });
        self.groups[id.index()].spread_targets = quotas.collect();

        let role = if job.kind.is_per_node() { AllocRole::System } else { AllocRole::ServiceOrBatch };
        for &(alloc, home) in copies {
            let obstacle = mobility.obstacle(alloc, self[home].node, &self.fence_rules);
            let size = Amounts::of(alloc.size);
            self.nodes[home.index()].used = self[home].used - size;
            self.nodes[home.index()].non_system_count -= 1;
            let tenant = self.add_alloc(alloc.clone(), id, home, role);
            self.allocs[tenant.index()].obstacle = obstacle;
            self.set_location(tenant, Some(home), size);
        }
        self.add_system_placeholders(id, shared);
        if shared.blocked_jobs.contains(&job.key) {
            self.add_blocked_placeholders(id);
        }
        self.groups[id.index()].allocs = first..self.allocs.len() as u32;
    }

    fn add_system_placeholders(&mut self, team: GroupIx, shared: &BuildCache) {
        let job = self[team].request.job;
        let group = self[team].request.group;
        let Some(coverage) = self.analysis.coverage(&job.key).filter(|_| job.kind == JobKind::System) else { return };
        let gaps = coverage.nodes(CoverageState::Missing).iter().filter(|(_, verdict)| verdict.needs_capacity());
        let gaps = gaps.filter(|(_, verdict)| verdict.unplaced_groups().contains(group.name.as_str()));
        for (home, verdict) in
            gaps.filter_map(|(node, verdict)| Some((*shared.nodes.get(node)?, verdict))).sorted_by_key(|gap| gap.0)
        {
            let alloc = Arc::new(self[team].request.new_alloc(self[home].node, Load::EMPTY));
            let role = if verdict.is_blocked_by_capacity() {
                AllocRole::GapPlaceholder
            } else {
                AllocRole::ReservedPlaceholder
            };
            let seat = self.add_alloc(alloc, team, home, role);
            self.nodes[home.index()].placeholders.push(seat);
        }
    }

    /// Adds an allocation that is not on any node yet.
    pub(super) fn add_alloc(&mut self, alloc: Arc<Alloc>, group: GroupIx, source: NodeIx, role: AllocRole) -> AllocIx {
        let size = Amounts::of(alloc.size);
        self.allocs.push(AllocState {
            alloc,
            group,
            source,
            location: None,
            size,
            obstacle: None,
            role,
            has_preferred_node: false,
        });
        AllocIx(self.allocs.len() as u32 - 1)
    }

    /// A placeholder that already fits needs no move, and no move may take its capacity.
    fn reserve_for_system_placeholders(&mut self, site: NodeIx) {
        let mut seats = self[site].placeholders.clone();
        let used = self[site].used;
        seats.sort_by_key(|seat| Reverse((self.group_of(*seat).request.job.priority, self.group_of(*seat).in_scope)));
        self.nodes[site.index()].placeholders = seats.clone();
        self.place_system_placeholders(site);
        self.nodes[site.index()].held_for_placeholders = self[site].used - used;
        for seat in seats.into_iter().filter(|seat| self[*seat].location.is_some()).collect_vec() {
            self.allocs[seat.index()].role = AllocRole::ReservedPlaceholder;
        }
    }

    fn partition(&self, target: &'a str, shared: &mut BuildCache<'a>) -> Rc<NodePartition> {
        let partition = || Rc::new(NodePartition::new(target, self.nodes.iter().map(|site| site.node)));
        shared.partitions.entry(target).or_insert_with(partition).clone()
    }
}

/// Splits a group's allocations by the job version that would replace them. The newest version is always first, even
/// if it has no allocations.
fn split_by_replacement_version<'a>(
    cluster: &'a Cluster,
    newest: &'a Job,
    group: &'a Group,
    copies: GroupAllocs<'a>,
) -> Vec<(&'a Job, &'a Group, GroupAllocs<'a>)> {
    if !cluster.awaits_promotion(newest, &group.name) {
        return vec![(newest, group, copies)];
    }
    let mut versions = vec![(newest, group, Vec::new())];
    for copy @ (alloc, _) in copies {
        let replacement = cluster.replacement_job(alloc).and_then(|job| Some((job, job.group(&alloc.group)?)));
        let (job, group) = replacement.unwrap_or((newest, group));
        match versions.iter_mut().find(|(known, ..)| known.version == job.version) {
            Some((.., copies)) => copies.push(copy),
            None => versions.push((job, group, vec![copy])),
        }
    }
    versions
}

impl<'a> NodeState<'a> {
    /// At first, everything on the node counts as untracked. `add_group` then takes over each group's allocations.
    fn new(analysis: &'a Analysis, options: &PlanOptions, node: &'a Node) -> Self {
        let load = analysis.load(&node.id);
        let sizes =
            |wanted| load.allocs().filter(move |alloc| alloc.desired_run == wanted).map(|a| Amounts::of(a.size));
        let reserved = node.addresses.iter().flat_map(|address| &address.reserved_ports).map(|range| range.len());
        let taken = load.allocs().map(|alloc| alloc.ports.len()).chain(reserved).sum::<usize>();
        let schedulable = analysis.cluster().scheduling_status(node).is_schedulable();
        let scope = &options.scope;
        Self {
            node,
            capacity: Amounts::capacity(node),
            used: sizes(true).sum(),
            stopping: sizes(false).sum(),
            held_for_placeholders: Amounts::ZERO,
            allocs: Vec::with_capacity(load.allocs().len()),
            untracked: Vec::new(),
            placeholders: Vec::new(),
            non_system_count: sizes(true).count(),
            schedulable,
            is_destination: schedulable && node.is_in(&scope) && !opts_out(&node.meta),
            in_scope: node.is_in(&scope) && scope.includes_node_name(&node.name),
            needs_full_fit: node.dynamic_ports.len() < taken + MIN_FREE_DYNAMIC_PORTS || has_collisions(node, load),
            fence_obstacle: OnceCell::new(),
        }
    }
}
