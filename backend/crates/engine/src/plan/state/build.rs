//! Builds a [`SearchState`] from an analysed cluster.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{DistinctKind, Load, PlacementRequest, has_collisions};
use plimsoll_cluster::model::{Alloc, Cluster, Group, Job, JobKind, Node, Spread, opts_out};
use plimsoll_shared::domain::{CoverageState, Goal, Method};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::StopFirstRules;
use super::move_rules::{Methods, MoveRules};
use super::risks::GroupRisks;
use super::start_first_rules;
use super::{
    AffinityCache, AllocIx, AllocRole, AllocState, Amounts, AssumedConsent, DistinctLimit, Feasibility,
    FeasibilityCache, GoalRules, GroupIx, GroupState, LoadRanges, NodeIx, NodePartition, NodeState, SearchState,
    SpreadShares, SpreadTarget,
};
use crate::plan::obstacle::StartFirstObstacle;
use crate::plan::options::PlanOptions;

/// A node with this many free dynamic ports cannot run out of them within one plan.
const MIN_FREE_DYNAMIC_PORTS: usize = 1_000;

/// Data that many groups have in common, so that it is computed only once.
#[derive(Default)]
struct BuildCache<'a> {
    nodes: HashMap<&'a NodeId, NodeIx>,
    feasibility: HashMap<String, Rc<FeasibilityCache>>,
    affinities: HashMap<String, Rc<AffinityCache>>,
    partitions: HashMap<&'a str, Rc<NodePartition>>,
    spread_shares: HashMap<SpreadKey<'a>, Rc<SpreadShares>>,
    blocked_jobs: HashSet<&'a JobKey>,
}

/// A spread's attribute and targets, and its group's feasibility class.
type SpreadKey<'a> = (&'a str, &'a BTreeMap<String, i64>, usize);

/// The live allocations of one group, each with its node.
type GroupAllocs<'a> = Vec<(&'a Arc<Alloc>, NodeIx)>;

impl<'a> SearchState<'a> {
    pub fn new(
        analysis: &'a Analysis,
        options: &'a PlanOptions,
        goal_rules: [GoalRules; Goal::ALL.len()],
        fence_rules: Rc<dyn StopFirstRules + 'a>,
    ) -> Self {
        options.cancellation.unwind_if_cancelled();
        let cluster = analysis.cluster();
        let nodes = cluster.nodes.values().sorted_by_key(|node| &node.name);
        let may_preempt =
            |job: &Job| cluster.region_info.scheduler.is_some_and(|scheduler| scheduler.allows_preemption_by(job.kind));
        let mut state = Self {
            analysis,
            options,
            objective: options.objective(cluster),
            load_ranges: LoadRanges::default(),
            assumed_consent: AssumedConsent::None,
            release: cluster.region_info.oldest_release(),
            goal_rules,
            fence_rules,
            preempting_jobs: cluster.blocked_jobs().filter(|job| may_preempt(job)).collect(),
            blocked_placeholders: Vec::new(),
            nodes: nodes.map(|node| NodeState::new(analysis, options, node)).collect(),
            groups: Vec::new(),
            allocs: Vec::new(),
            undo_log: Vec::new(),
        };
        let node_ixs = state.nodes().map(|node_ix| (&state[node_ix].node.id, node_ix)).collect();
        let mut cache =
            BuildCache { nodes: node_ixs, blocked_jobs: state.blocked_jobs_to_model(), ..BuildCache::default() };
        for job in cluster.jobs.values() {
            state.add_job(job, &mut cache);
        }
        for node_ix in state.nodes() {
            state.reserve_for_system_placeholders(node_ix);
        }
        state.reserve_for_blocked_placeholders();
        state.find_preferred_nodes();
        if state.has_goal(Goal::Balance) {
            state.load_ranges = LoadRanges::new(&state);
        }
        state.undo_log.clear();
        state
    }

    fn add_job(&mut self, job: &'a Job, cache: &mut BuildCache<'a>) {
        let allocs = self.analysis.cluster().allocs_of(&job.key).filter(|alloc| alloc.holds_resources());
        let mut allocs = allocs.filter_map(|alloc| Some((alloc, *cache.nodes.get(&alloc.node)?))).collect_vec();
        allocs.sort_by_cached_key(|(alloc, node)| (alloc.index(), *node));
        let start_first_obstacle = self.start_first_obstacle_of(job, &allocs, cache);
        let groups = if job.stopped { &[][..] } else { &job.groups };
        let versions_by_group = groups.iter().map(|group| {
            let members = allocs.extract_if(.., |(alloc, _)| alloc.desired_run && alloc.group == group.name).collect();
            split_by_replacement_version(self.analysis.cluster(), job, group, members)
        });
        let versions_by_group = versions_by_group.collect_vec();
        let next_indexes = |state: &Self, count: usize| state.groups.len() as u32..(state.groups.len() + count) as u32;
        let job_groups = next_indexes(self, versions_by_group.iter().map(Vec::len).sum());
        for group_versions in versions_by_group {
            let versions = next_indexes(self, group_versions.len());
            for (job, group, members) in group_versions {
                let group_state = GroupState {
                    job_groups: job_groups.clone(),
                    versions: versions.clone(),
                    ..self.new_group_state(job, group, cache)
                };
                self.add_group(group_state, &members, start_first_obstacle, cache);
            }
        }
        // What is left is stopping, or belongs to no group of a running job.
        for (alloc, node) in allocs {
            self.nodes[node.index()].untracked.push(alloc);
        }
    }

    /// Checking a job for `start-first` looks at all its allocations, so it is skipped if it can be.
    fn start_first_obstacle_of(
        &self,
        job: &'a Job,
        allocs: &GroupAllocs,
        cache: &mut BuildCache<'a>,
    ) -> Option<StartFirstObstacle> {
        let PlanOptions { method, only, .. } = self.options;
        let may_move = only.is_empty() || allocs.iter().any(|(alloc, _)| only.contains_key(&alloc.id));
        if *method != Method::StartFirst || job.kind != JobKind::Service || !may_move {
            return Some(StartFirstObstacle::NotChosen);
        }
        let groups = job.groups.iter().map(|group| self.new_group_state(job, group, cache)).collect_vec();
        start_first_rules::job_obstacle(self.analysis, job, |alloc| {
            let group = groups.iter().find(|group| group.request.group.name == alloc.group);
            group.zip(cache.nodes.get(&alloc.node)).is_some_and(|(group, node)| self.plainly_fits(alloc, group, *node))
        })
    }

    /// Whether sums and cached checks are enough to show that an allocation still fits its own node.
    fn plainly_fits(&self, alloc: &Alloc, group: &GroupState, node: NodeIx) -> bool {
        !(group.needs_full_fit || self[node].needs_full_fit)
            && group.distinct_limits.is_empty()
            && self.feasibility_of(group, node) == Feasibility::Feasible
            && (self[node].allocated + self[node].stopping - Amounts::of(alloc.size) + group.size)
                .fits_in(self[node].capacity)
    }

    fn new_group_state(&self, job: &'a Job, group: &'a Group, cache: &mut BuildCache<'a>) -> GroupState<'a> {
        let request = PlacementRequest::new(self.analysis.cluster(), job, group);
        let distinct_limits = request.distinct_rules().filter_map(|distinct| {
            let property = match distinct.kind {
                DistinctKind::Hosts => None,
                DistinctKind::Property(limit) => Some((self.partition(&distinct.rule.left, cache), limit?)),
            };
            Some(DistinctLimit { job_level: distinct.group.is_none(), property })
        });
        let distinct_limits = distinct_limits.collect();
        let node_count = self.nodes.len();
        let feasibility = cache.feasibility.entry(FeasibilityCache::cache_key(job, group));
        let feasibility = feasibility.or_insert_with(|| Rc::new(FeasibilityCache::new(node_count))).clone();
        let affinities = AffinityCache::cache_key(group)
            .map(|key| cache.affinities.entry(key).or_insert_with(|| Rc::new(AffinityCache::new(node_count))).clone());
        let example = self.nodes.first().map(|node| request.new_alloc(node.node, Load::EMPTY));
        let tasks = || group.tasks.iter();
        GroupState {
            size: example.map_or(Amounts::ZERO, |alloc| Amounts::of(alloc.size)),
            allocs: 0..0,
            job_groups: 0..0,
            versions: 0..0,
            feasibility,
            affinities,
            distinct_limits,
            spread_targets: Vec::new(),
            risks: GroupRisks::default(),
            in_scope: self.objective.scope.includes_job(&job.key),
            needs_full_fit: !group.volumes.is_empty()
                || group.network.mode == "none"
                || group.network.ports.iter().any(|port| port.number.is_some())
                || tasks().any(|task| task.cores > 0 || task.network.is_some() || !task.devices.is_empty()),
            request,
        }
    }

    fn add_group(
        &mut self,
        group_state: GroupState<'a>,
        allocs: &[(&Arc<Alloc>, NodeIx)],
        start_first_obstacle: Option<StartFirstObstacle>,
        cache: &mut BuildCache<'a>,
    ) {
        let id = GroupIx(self.groups.len() as u32);
        let first = self.allocs.len() as u32;
        let job = group_state.request.job;
        let group = group_state.request.group;
        let rules = MoveRules::of(self.analysis.cluster(), job, group, self.options, start_first_obstacle);
        self.groups.push(GroupState { risks: rules.risks.clone(), ..group_state });
        let spreads = group.spreads.iter().filter(|_| job.kind == JobKind::Service);
        let targets = spreads.map(|spread| SpreadTarget::new(self.spread_shares(id, spread, cache), allocs.len()));
        self.groups[id.index()].spread_targets = targets.collect();

        let role = if job.kind.is_per_node() { AllocRole::System } else { AllocRole::ServiceOrBatch };
        // The allocations are sorted by index, so this has the first obstacle on each node.
        let mut held = HashMap::new();
        for &(alloc, source) in allocs {
            let (obstacle, methods) = rules.judge(alloc, self[source].node, &*self.fence_rules, held.get(&source));
            if let Some(obstacle) = obstacle.as_ref().filter(|_| start_first_obstacle.is_none()) {
                held.entry(source).or_insert_with(|| obstacle.clone());
            }
            let size = Amounts::of(alloc.size);
            // The node has counted the allocation as untracked so far, and `set_location` counts it again.
            self.nodes[source.index()].allocated = self[source].allocated - size;
            self.nodes[source.index()].non_system_count -= 1;
            let alloc_ix = self.add_alloc(alloc.clone(), id, source, role);
            self.allocs[alloc_ix.index()].obstacle = obstacle;
            self.allocs[alloc_ix.index()].methods = methods;
            self.set_location(alloc_ix, Some(source), size);
        }
        self.add_system_placeholders(id, cache);
        if cache.blocked_jobs.contains(&job.key) {
            self.add_blocked_placeholders(id);
        }
        self.groups[id.index()].allocs = first..self.allocs.len() as u32;
    }

    fn add_system_placeholders(&mut self, group_ix: GroupIx, cache: &BuildCache) {
        let job = self[group_ix].request.job;
        let group = self[group_ix].request.group;
        let Some(coverage) = self.analysis.coverage(&job.key).filter(|_| job.kind == JobKind::System) else { return };
        let gaps = coverage.nodes(CoverageState::Missing).iter().filter(|(_, verdict)| verdict.needs_capacity());
        let gaps = gaps.filter(|(_, verdict)| verdict.unplaced_groups().contains(group.name.as_str()));
        let gaps = gaps.filter_map(|(node, verdict)| Some((*cache.nodes.get(node)?, verdict)));
        for (source, verdict) in gaps.sorted_by_key(|(node, _)| *node) {
            let alloc = Arc::new(self[group_ix].request.new_alloc(self[source].node, Load::EMPTY));
            let role = if verdict.is_blocked_by_capacity() {
                AllocRole::GapPlaceholder
            } else {
                AllocRole::ReservedPlaceholder
            };
            let placeholder = self.add_alloc(alloc, group_ix, source, role);
            self.nodes[source.index()].placeholders.push(placeholder);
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
            methods: Methods::STOP_FIRST,
            role,
            has_preferred_node: false,
        });
        AllocIx(self.allocs.len() as u32 - 1)
    }

    /// A placeholder that already fits needs no move, and no move may take its capacity.
    fn reserve_for_system_placeholders(&mut self, node: NodeIx) {
        let mut placeholders = self[node].placeholders.clone();
        let allocated = self[node].allocated;
        placeholders.sort_by_key(|placeholder| {
            Reverse((self.job_of(*placeholder).priority, self.group_of(*placeholder).in_scope))
        });
        self.nodes[node.index()].placeholders = placeholders.clone();
        self.place_system_placeholders(node);
        self.nodes[node.index()].held_for_placeholders = self[node].allocated - allocated;
        for placeholder in placeholders {
            if self[placeholder].location.is_some() {
                self.allocs[placeholder.index()].role = AllocRole::ReservedPlaceholder;
            }
        }
    }

    fn spread_shares(&self, group: GroupIx, spread: &'a Spread, cache: &mut BuildCache<'a>) -> Rc<SpreadShares> {
        let partition = self.partition(&spread.attribute, cache);
        let hosts = self.nodes().filter(|node| self.may_host(group, *node));
        let shares = cache.spread_shares.entry((&spread.attribute, &spread.targets, self.feasibility_class(group)));
        shares.or_insert_with(|| Rc::new(SpreadShares::new(spread, partition, hosts))).clone()
    }

    fn partition(&self, target: &'a str, cache: &mut BuildCache<'a>) -> Rc<NodePartition> {
        let partition = || Rc::new(NodePartition::new(target, self.nodes.iter().map(|node| node.node)));
        cache.partitions.entry(target).or_insert_with(partition).clone()
    }
}

/// Splits a group's allocations by the job version that would replace them. The newest version is always first, even
/// if it has no allocations.
fn split_by_replacement_version<'a>(
    cluster: &'a Cluster,
    newest: &'a Job,
    group: &'a Group,
    allocs: GroupAllocs<'a>,
) -> Vec<(&'a Job, &'a Group, GroupAllocs<'a>)> {
    if !cluster.awaits_promotion(newest, &group.name) {
        return vec![(newest, group, allocs)];
    }
    let mut versions = vec![(newest, group, Vec::new())];
    for member @ (alloc, _) in allocs {
        let replacement = cluster.replacement_job(alloc).and_then(|job| Some((job, job.group(&alloc.group)?)));
        let (job, group) = replacement.unwrap_or((newest, group));
        match versions.iter_mut().find(|(known, ..)| known.version == job.version) {
            Some((.., allocs)) => allocs.push(member),
            None => versions.push((job, group, vec![member])),
        }
    }
    versions
}

impl<'a> NodeState<'a> {
    /// At first, everything on the node counts as untracked. `add_group` then takes over each group's allocations.
    fn new(analysis: &'a Analysis, options: &PlanOptions, node: &'a Node) -> Self {
        let load = analysis.load(&node.id);
        let sizes = |desired_run| {
            load.allocs().filter(move |alloc| alloc.desired_run == desired_run).map(|alloc| Amounts::of(alloc.size))
        };
        let reserved = node.addresses.iter().flat_map(|address| &address.reserved_ports).map(|range| range.len());
        let taken = load.allocs().map(|alloc| alloc.ports.len()).chain(reserved).sum::<usize>();
        let schedulable = analysis.cluster().scheduling_status(node).is_schedulable();
        let scope = &options.scope;
        Self {
            node,
            capacity: Amounts::capacity(node),
            allocated: sizes(true).sum(),
            stopping: sizes(false).sum(),
            held_for_placeholders: Amounts::ZERO,
            allocs: Vec::with_capacity(load.allocs().len()),
            untracked: Vec::new(),
            placeholders: Vec::new(),
            non_system_count: sizes(true).count(),
            schedulable,
            is_destination: schedulable && node.is_in(scope) && !opts_out(&node.meta),
            in_scope: node.is_in(scope) && scope.includes_node_name(&node.name),
            needs_full_fit: node.dynamic_ports.len() < taken + MIN_FREE_DYNAMIC_PORTS || has_collisions(node, load),
            exclusion_obstacle: OnceCell::new(),
        }
    }
}
