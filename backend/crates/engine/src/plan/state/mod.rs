//! The cluster in the form that the searches need: stored in arrays, mutable, and with undo.
//!
//! [`NodeIx`], [`GroupIx`] and [`AllocIx`] index into a [`SearchState`]. A *placeholder* is an allocation that Nomad
//! wants but has not placed. A system job's placeholder waits for capacity on one node, and a blocked job's on any.

mod amounts;
mod blocked;
mod build;
mod feasibility;
mod gain;
mod goal_rules;
mod load_range;
mod move_rules;
mod preemption;
mod preferences;
mod risks;
mod rules;
mod scoring;
mod spread_target;
mod stacking;
mod start_first_rules;
mod stop_first_rules;

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::{Index, Range};
use std::rc::Rc;
use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::PlacementRequest;
use plimsoll_cluster::model::{Alloc, Job, JobKind, Node, NomadRelease};
use plimsoll_shared::domain::{Consent, Goal, Method, Objective};
use plimsoll_shared::ids::NodeId;

pub use self::amounts::Amounts;
pub use self::feasibility::Feasibility;
use self::feasibility::FeasibilityCache;
pub use self::gain::Gain;
pub use self::goal_rules::{GoalRules, MAX_BALANCE_SLACK};
pub use self::load_range::{LoadRange, LoadRanges, PERCENTAGE_POINT};
use self::move_rules::Methods;
pub use self::move_rules::group_mobility;
pub use self::preemption::PreemptionRisk;
use self::preferences::AffinityCache;
pub use self::risks::{GroupRisks, MoveRisks, is_tied_to_node};
use self::spread_target::{NodePartition, SpreadShares, SpreadTarget};
pub use self::stop_first_rules::StopFirstRules;
use super::obstacle::Obstacle;
use super::options::PlanOptions;

#[derive(Clone)]
pub struct SearchState<'a> {
    pub analysis: &'a Analysis,
    pub options: &'a PlanOptions,
    pub objective: Objective,
    pub load_ranges: LoadRanges,
    pub assumed_consent: AssumedConsent,
    release: NomadRelease,
    /// The rules of each goal, in the order of [`Goal::ALL`].
    goal_rules: [GoalRules; Goal::ALL.len()],
    fence_rules: Rc<dyn StopFirstRules + 'a>,
    /// The blocked service and batch jobs that Nomad allows to preempt.
    preempting_jobs: Vec<&'a Job>,
    /// The placeholders of blocked jobs, highest priority first.
    pub blocked_placeholders: Vec<AllocIx>,
    /// Sorted by name, so that a node has the same index in every revision of a cluster.
    nodes: Vec<NodeState<'a>>,
    groups: Vec<GroupState<'a>>,
    allocs: Vec<AllocState>,
    /// The location and size that an allocation had before each change.
    undo_log: Vec<(AllocIx, Option<NodeIx>, Amounts)>,
}

/// Which moves that need consent are treated as allowed. This is set briefly, to find out what consent would gain.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AssumedConsent {
    None,
    UnlessDataStays,
    All,
}

/// Defines an index type for each list, indexing with it, and a method that iterates over all of its values.
macro_rules! ids {
    ($($id:ident: $list:ident of $item:ty),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl<'a> Index<$id> for SearchState<'a> {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$list[id.index()]
            }
        }

        impl SearchState<'_> {
            pub fn $list(&self) -> impl ExactSizeIterator<Item = $id> + Clone + use<> {
                (0..self.$list.len() as u32).map($id)
            }
        }
    )*};
}

ids!(NodeIx: nodes of NodeState<'a>, GroupIx: groups of GroupState<'a>, AllocIx: allocs of AllocState);

#[derive(Clone)]
pub struct NodeState<'a> {
    pub node: &'a Node,
    pub capacity: Amounts,
    /// What is allocated to `allocs`, and to untracked allocations that are not stopping.
    pub allocated: Amounts,
    /// What stopping allocations still hold. No move can use it yet, but a placeholder can wait for it.
    pub stopping: Amounts,
    /// The part of `allocated` that is only kept free for placeholders that fitted from the start.
    pub held_for_placeholders: Amounts,
    /// The allocations on the node, sorted. The group is repeated here so that counting a group touches little memory.
    allocs: Vec<(GroupIx, AllocIx)>,
    /// Allocations that hold resources but have no [`AllocState`], because they are stopping or their job is gone.
    pub untracked: Vec<&'a Arc<Alloc>>,
    /// The placeholders of system jobs that are missing from the node, highest priority first.
    pub placeholders: Vec<AllocIx>,
    /// How many of the node's allocations do not belong to system jobs.
    pub non_system_count: usize,
    /// Nomad would place allocations on the node.
    pub schedulable: bool,
    /// A plan may move allocations to the node.
    pub is_destination: bool,
    /// The plan should fix the node's problems.
    pub in_scope: bool,
    /// Adding up resources is not enough here: the node is running out of ports, or its allocations already clash.
    needs_full_fit: bool,
    /// Caches [`SearchState::exclusion_obstacle`].
    exclusion_obstacle: OnceCell<Option<Obstacle>>,
}

#[derive(Clone)]
pub struct GroupState<'a> {
    pub request: PlacementRequest<'a>,
    pub size: Amounts,
    allocs: Range<u32>,
    /// All the groups of the same job, including this one.
    job_groups: Range<u32>,
    /// All the entries for this task group. During a canary deployment, the allocations that would be replaced with an
    /// earlier job version have an entry of their own.
    versions: Range<u32>,
    feasibility: Rc<FeasibilityCache>,
    affinities: Option<Rc<AffinityCache>>,
    distinct_limits: Vec<DistinctLimit>,
    pub spread_targets: Vec<SpreadTarget>,
    risks: GroupRisks,
    /// The group's job is in the plan's scope.
    pub in_scope: bool,
    /// Adding up resources is not enough for this group: it needs cores, devices, volumes or particular ports.
    needs_full_fit: bool,
}

/// A `distinct_hosts` or `distinct_property` constraint.
#[derive(Clone)]
struct DistinctLimit {
    job_level: bool,
    /// The property's values, and the most allocations that each may have. `None` means `distinct_hosts`.
    property: Option<(Rc<NodePartition>, usize)>,
}

#[derive(Clone)]
pub struct AllocState {
    pub alloc: Arc<Alloc>,
    pub group: GroupIx,
    /// The node that the allocation was on before the plan.
    pub source: NodeIx,
    /// The node that the allocation is on now. `None` means that it is not placed.
    pub location: Option<NodeIx>,
    pub size: Amounts,
    pub obstacle: Option<Obstacle>,
    pub methods: Methods,
    pub role: AllocRole,
    /// Before the plan, a node that the job clearly prefers had capacity for this allocation and none of its group.
    pub has_preferred_node: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AllocRole {
    ServiceOrBatch,
    System,
    /// A system allocation that does not fit on its node. Nomad places it as soon as it does.
    GapPlaceholder,
    /// A system allocation that is missing for another reason. The plan only keeps its capacity free.
    ReservedPlaceholder,
    /// An allocation of a blocked job. Its `source` has no meaning.
    BlockedPlaceholder,
}

/// A move that a search is considering. It has no fence yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CandidateMove {
    pub alloc: AllocIx,
    pub to: NodeIx,
    pub goal: Goal,
}

/// A position in the undo log, to which the state can be rewound.
#[derive(Clone, Copy)]
pub struct UndoPoint(usize);

impl NodeState<'_> {
    pub fn allocs(&self) -> impl Iterator<Item = AllocIx> + use<'_> {
        self.allocs.iter().map(|(_, alloc)| *alloc)
    }

    pub fn free(&self) -> Amounts {
        (self.capacity - self.allocated - self.stopping).clamp_to_zero()
    }

    /// Whether `pack` may move allocations here: the node runs more than system jobs, or is outside the scope.
    pub fn stays_in_use(&self) -> bool {
        self.non_system_count > 0 || !self.in_scope
    }

    pub fn count_of(&self, group: GroupIx) -> usize {
        self.allocs.iter().filter(|(own, _)| *own == group).count()
    }
}

impl GroupState<'_> {
    pub fn allocs(&self) -> impl ExactSizeIterator<Item = AllocIx> + Clone + use<> {
        self.allocs.clone().map(AllocIx)
    }

    pub fn job_groups(&self) -> impl Iterator<Item = GroupIx> + use<> {
        self.job_groups.clone().map(GroupIx)
    }

    pub fn is_same_job(&self, other: GroupIx) -> bool {
        self.job_groups.contains(&other.0)
    }

    pub fn is_same_group(&self, other: GroupIx) -> bool {
        self.versions.contains(&other.0)
    }

    /// Whether placing one allocation affects which other nodes suit the rest of the group.
    pub fn has_cross_node_rules(&self) -> bool {
        !self.spread_targets.is_empty() || self.distinct_limits.iter().any(|rule| rule.property.is_some())
    }
}

impl AllocState {
    pub fn is_placeholder(&self) -> bool {
        matches!(self.role, AllocRole::GapPlaceholder | AllocRole::ReservedPlaceholder | AllocRole::BlockedPlaceholder)
    }

    pub fn is_on_source(&self) -> bool {
        self.location == Some(self.source)
    }
}

impl<'a> SearchState<'a> {
    pub fn group_of(&self, alloc: AllocIx) -> &GroupState<'a> {
        &self[self[alloc].group]
    }

    pub fn job_of(&self, alloc: AllocIx) -> &'a Job {
        self.group_of(alloc).request.job
    }

    /// The node that the allocation was on before the plan.
    pub fn source_of(&self, alloc: AllocIx) -> &NodeState<'a> {
        &self[self[alloc].source]
    }

    pub fn node_id(&self, node: NodeIx) -> NodeId {
        self[node].node.id.clone()
    }

    /// The groups of the service jobs that are in scope.
    pub fn service_groups(&self) -> impl Iterator<Item = GroupIx> {
        self.groups().filter(|group| self[*group].in_scope && self[*group].request.job.kind == JobKind::Service)
    }

    /// The allocations and placeholders whose job and source are both in scope.
    pub fn allocs_in_scope(&self) -> impl Iterator<Item = AllocIx> {
        self.allocs().filter(|alloc| self.group_of(*alloc).in_scope && self.source_of(*alloc).in_scope)
    }

    /// The nodes in scope that run only system jobs.
    pub fn idle_nodes(&self) -> impl Iterator<Item = NodeIx> {
        self.nodes().filter(|node| self[*node].schedulable && !self[*node].stays_in_use())
    }

    pub fn non_system_allocs(&self, node: NodeIx) -> impl Iterator<Item = AllocIx> {
        self[node].allocs().filter(|alloc| self[*alloc].role == AllocRole::ServiceOrBatch)
    }

    /// The allocations on a node whose jobs are of one type.
    pub fn allocs_of_kind(&self, node: NodeIx, kind: JobKind) -> impl Iterator<Item = AllocIx> {
        self[node].allocs().filter(move |alloc| self.job_of(*alloc).kind == kind)
    }

    pub fn has_goal(&self, goal: Goal) -> bool {
        self.objective.goals.contains(&goal)
    }

    /// Why a fence cannot keep a replacement away from the node, if it cannot.
    pub fn exclusion_obstacle(&self, node: NodeIx) -> Option<&Obstacle> {
        self[node].exclusion_obstacle.get_or_init(|| self.fence_rules.exclusion_obstacle(self[node].node)).as_ref()
    }

    pub fn risks(&self, alloc: AllocIx, method: Method) -> MoveRisks {
        self.group_of(alloc).risks.of_move(method, self.fence_rules.source_consent(self.source_of(alloc).node))
    }

    /// The risks that an operator must accept before the allocation can move with its preferred method.
    pub fn consents(&self, alloc: AllocIx) -> Vec<Consent> {
        self.risks(alloc, self[alloc].methods.preferred()).for_operator
    }

    /// Whether moving the allocation would leave data behind on its node.
    pub fn leaves_data(&self, alloc: AllocIx) -> bool {
        self.group_of(alloc).request.group.host_data().is_some()
    }

    /// A sort key for choosing among equal moves. Moves that keep their data and can start first come first. Then come
    /// low priorities, small allocations and large groups.
    pub fn move_cost(&self, alloc: AllocIx) -> impl Ord + use<> {
        let GroupState { request, .. } = self.group_of(alloc);
        let [cpu, memory, ..] = self[alloc].size.0;
        let risk = (self[alloc].obstacle.is_some(), self.leaves_data(alloc), !self.may_start_first(alloc));
        (risk, request.job.priority, memory, cpu, Reverse(request.group.count), alloc)
    }

    pub fn undo_point(&self) -> UndoPoint {
        UndoPoint(self.undo_log.len())
    }

    pub fn rewind(&mut self, UndoPoint(length): UndoPoint) {
        for (alloc, at, size) in self.undo_log.split_off(length).into_iter().rev() {
            self.set_location(alloc, at, size);
        }
    }

    /// Runs `trial`, undoes its moves, and returns its result.
    pub fn try_then_undo<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let undo_point = self.undo_point();
        let found = trial(self);
        self.rewind(undo_point);
        found
    }

    /// Puts an allocation on a node, or on none, without checking any rule.
    pub fn put(&mut self, alloc: AllocIx, at: Option<NodeIx>) {
        self.options.cancellation.unwind_if_cancelled();
        let size = at.map_or(self[alloc].size, |node| self.size_on(alloc, node));
        self.undo_log.push((alloc, self[alloc].location, self[alloc].size));
        self.set_location(alloc, at, size);
    }

    /// Makes a move, and places the placeholders that then fit on its source, as Nomad would.
    pub fn apply(&mut self, mv: CandidateMove) -> Gain {
        let mut gain = self.move_gain(mv.alloc, mv.to);
        self.put(mv.alloc, Some(mv.to));
        let source = self[mv.alloc].source;
        let imbalance = self.imbalance(source);
        gain[Goal::Coverage] = self.place_system_placeholders(source);
        gain[Goal::Unblock] = self.place_blocked_placeholders(source);
        gain[Goal::Balance] += imbalance - self.imbalance(source);
        gain
    }

    /// Places the system placeholders that now fit on the node, and counts those that were waiting for capacity.
    fn place_system_placeholders(&mut self, node: NodeIx) -> i64 {
        let mut placed = 0;
        for index in 0..self[node].placeholders.len() {
            let placeholder = self[node].placeholders[index];
            if self.is_waiting(placeholder) && self.has_capacity(placeholder, node) {
                self.put(placeholder, Some(node));
                placed += i64::from(self[placeholder].role == AllocRole::GapPlaceholder);
            }
        }
        placed
    }

    /// Forbids an allocation to move. This is not undone by a rewind.
    pub fn pin(&mut self, alloc: AllocIx, obstacle: Obstacle) {
        self.allocs[alloc.index()].obstacle = Some(obstacle);
    }

    /// Sets whether a plan may move allocations to a node. This is not undone by a rewind.
    pub fn set_destination(&mut self, node: NodeIx, is_destination: bool) {
        self.nodes[node.index()].is_destination = is_destination;
    }

    /// Sets whether Nomad would place allocations on a node. This is not undone by a rewind.
    pub fn set_schedulable(&mut self, node: NodeIx, schedulable: bool) {
        self.nodes[node.index()].schedulable = schedulable;
    }

    fn set_location(&mut self, id: AllocIx, at: Option<NodeIx>, size: Amounts) {
        let alloc = &mut self.allocs[id.index()];
        let entry = (alloc.group, id);
        let non_system = usize::from(alloc.role == AllocRole::ServiceOrBatch);
        let targets = &mut self.groups[alloc.group.index()].spread_targets;
        if let Some(old) = alloc.location {
            let node = &mut self.nodes[old.index()];
            node.allocated = node.allocated - alloc.size;
            node.non_system_count -= non_system;
            node.allocs.retain(|other| *other != entry);
            targets.iter_mut().for_each(|target| target.add(old, -1));
        }
        if let Some(new) = at {
            let node = &mut self.nodes[new.index()];
            node.allocated = node.allocated + size;
            node.non_system_count += non_system;
            node.allocs.insert(node.allocs.partition_point(|other| *other < entry), entry);
            targets.iter_mut().for_each(|target| target.add(new, 1));
        }
        alloc.location = at;
        alloc.size = size;
    }
}
