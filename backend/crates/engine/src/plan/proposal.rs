//! The planner's result. It is built from a finished draft, and can be turned into the stored [`Plan`].

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, Cluster, GroupFeature};
use plimsoll_cluster::side_effects::EvaluationCounter;
use plimsoll_shared::domain::{
    Consent, Gap, Goal, GoalProgress, Method, Move, Objective, Plan, PlanMetrics, TemporaryVersions,
};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::draft_move::{DraftMove, PlacementOdds};
use super::explain::immovable::{ImmovableAllocs, immovable_by_obstacle};
use super::explain::purpose::MovePurpose;
use super::explain::unmet::UnmetGoal;
use super::obstacle::StartFirstObstacle;
use super::options::Swap;
use super::search::draft::Draft;
use super::state::{AllocIx, AllocRole, CandidateMove, Gain, MoveRisks, NodeIx, SearchState};
use super::stop_first;
use super::swap::{self, AlternativeMove};
use super::{goals, headroom};

/// Only the first moves of a plan have their fences narrowed, because a run looks no further ahead.
const MAX_NARROWED_MOVES: usize = 128;
/// Alternatives are found for this many moves, and only in a plan of at most [`MAX_NARROWED_MOVES`].
const MAX_MOVES_WITH_ALTERNATIVES: usize = 20;

/// The planner's result as typed data, before anything is hidden from a viewer or put into words.
#[derive(Debug)]
pub struct Proposal {
    pub objective: Objective,
    pub max_fence: usize,
    pub moves: Vec<PlannedMove>,
    pub closed_gaps: Vec<Gap>,
    /// The blocked services that get capacity for at least one allocation.
    pub unblocked: Vec<JobKey>,
    /// With `pack`: the nodes that will run only system jobs, and can be switched off.
    pub empty_nodes: Vec<NodeId>,
    /// With `pack`: the empty nodes that must stay on, so that the cluster can lose its largest node.
    pub headroom_nodes: Vec<NodeId>,
    /// With `pack`: the empty nodes that must stay on, because no other node could run this job.
    pub last_feasible_nodes: Vec<(NodeId, JobKey)>,
    pub curves: Vec<GoalProgress>,
    /// The metrics before and after the plan.
    pub metrics: [PlanMetrics; 2],
    /// The total imbalance of the nodes after the plan. The number is only meaningful in comparisons.
    pub imbalance: i64,
    pub unmet: Vec<UnmetGoal>,
    pub immovable: Vec<ImmovableAllocs>,
    /// The goals that more moves would improve further.
    pub capped_goals: BTreeSet<Goal>,
    /// A second plan could gain more, by moving an allocation that this plan has already moved.
    pub replan_would_help: bool,
    /// The swaps that name no move of the plan, or that would make it gain less.
    pub failed_swaps: Vec<Swap>,
    /// The cluster once every replacement is on its previewed node and the system jobs have started.
    pub after: Analysis,
}

/// A move of a finished plan, with its method and the reason for it.
#[derive(Clone, Debug)]
pub struct PlannedMove {
    pub alloc: Arc<Alloc>,
    pub to: NodeId,
    pub method: Method,
    pub pin: Option<usize>,
    /// Why the move is stop-first, if `start-first` was chosen.
    pub fallback: Option<StartFirstObstacle>,
    /// The nodes to fence, starting with the source.
    pub fence: Vec<NodeId>,
    pub odds: PlacementOdds,
    pub goal: Goal,
    pub purpose: MovePurpose,
    pub risks: MoveRisks,
    pub alternatives: Vec<AlternativeMove>,
    /// The jobs with a sticky disk on the source, if the move needs consent because of them.
    pub sticky_neighbours: Vec<JobKey>,
    /// The destination will have more allocations of the group than the source had.
    pub increases_stacking: bool,
    pub lowers_affinity: bool,
    pub is_below_memory_max: bool,
}

impl Proposal {
    /// Builds the stored plan, with everything that a run needs. `analysis` is the cluster that was planned on.
    ///
    /// The fields that only explain the plan are left empty, because their words depend on what the reader may see.
    pub fn to_plan(&self, analysis: &Analysis) -> Plan {
        let cluster = analysis.cluster();
        let mut evaluations = EvaluationCounter::new(analysis);
        let [before, after] = self.metrics;
        let moves = self.moves.iter().map(|planned| planned.to_move(cluster, &mut evaluations)).collect_vec();
        Plan {
            format: Plan::FORMAT,
            region: cluster.region_info.region.clone(),
            max_fence: self.max_fence,
            objective: self.objective.clone(),
            versions: TemporaryVersions::of(moves.iter().filter(|planned| !planned.key.is_hidden())),
            moves,
            gaps: self.closed_gaps.clone(),
            empty: self.empty_nodes.iter().map(|id| cluster.node_name(id).to_owned()).collect(),
            before,
            after,
            left: Vec::new(),
            unmet: Vec::new(),
            pinned: Vec::new(),
            offer: None,
            warnings: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl PlannedMove {
    /// Finds this move in another search state of the same cluster.
    pub(super) fn to_candidate(&self, state: &SearchState) -> Option<CandidateMove> {
        let alloc = state.allocs().find(|alloc| state[*alloc].alloc.id == self.alloc.id)?;
        let to = state.nodes().find(|node| state[*node].node.id == self.to)?;
        Some(CandidateMove { alloc, to, goal: self.goal })
    }

    fn to_move(&self, cluster: &Cluster, evaluations: &mut EvaluationCounter) -> Move {
        let Self { alloc, to, fence, odds, .. } = self;
        let group = cluster.group_of(alloc);
        let count = group.map_or(0, |group| group.count);
        let is_stop_first = self.method == Method::StopFirst;
        let node_name = |id| cluster.node_name(id).to_owned();
        Move {
            alloc: alloc.id.clone(),
            name: alloc.name.clone(),
            key: alloc.key.clone(),
            job_version: alloc.job_version.unwrap_or_default(),
            cpu: alloc.size.cpu,
            memory: alloc.size.memory,
            from: node_name(&alloc.node),
            from_id: alloc.node.clone(),
            method: self.method,
            pin: self.pin,
            fallback: None,
            count,
            stays_up: count.saturating_sub(is_stop_first.into()),
            to: node_name(to),
            to_id: to.clone(),
            choices: odds.choices,
            chance: round_down(odds.chance),
            chance_of_to: round_down(odds.chance_of_to),
            exact: odds.exact,
            fence: fence.iter().map(node_name).collect(),
            evaluations: if is_stop_first { evaluations.of_move(fence) } else { 0 },
            goal: self.goal,
            why: String::new(),
            consent: self.risks.for_operator.clone(),
            accepted_by_owner: self.risks.accepted_by_owner.clone(),
            data: group.and_then(|group| group.host_data()),
            has_shared_path: group.is_some_and(|group| group.has(GroupFeature::SharedPath)),
            alternatives: Vec::new(),
            sticky_neighbours: self.sticky_neighbours.iter().map(JobKey::to_string).sorted().collect(),
        }
    }
}

/// Rounds down to four decimals, so that a probability is never overstated.
fn round_down(chance: f64) -> f64 {
    (chance * 10_000.0 + 1e-6).floor() / 10_000.0
}

/// Builds the proposal from a draft whose state has no moves applied yet. The caller adds what is unmet.
pub fn build_proposal(draft: &mut Draft, metrics: [PlanMetrics; 2], after: Analysis) -> Proposal {
    let state = &mut draft.state;
    let draft_moves = std::mem::take(&mut draft.moves);
    let all_moves = draft_moves.iter().map(|drafted| drafted.candidate).collect_vec();
    let immovable = immovable_by_obstacle(state);
    let started = StartedAllocs::after(state, &all_moves);
    let possible_gain = goals::possible_gain(state);

    let mut moves = Vec::new();
    let mut total_gains = vec![Gain::ZERO];
    for (index, mut drafted) in draft_moves.into_iter().enumerate() {
        let later = &all_moves[index + 1..];
        if index < MAX_NARROWED_MOVES && drafted.method == Method::StopFirst && !drafted.has_chosen_destination {
            drafted = stop_first::narrow_destinations(state, drafted, later);
        }
        let mv = drafted.candidate;
        let has_alternatives = index < MAX_MOVES_WITH_ALTERNATIVES && all_moves.len() <= MAX_NARROWED_MOVES;
        let alternatives = if has_alternatives { swap::alternatives(state, mv, later) } else { Vec::new() };
        moves.push(PlannedMove { alternatives, ..describe_move(state, drafted, later, &started) });
        total_gains.push(total_gains[index] + state.apply(mv));
    }

    let mut empty_nodes = if state.has_goal(Goal::Pack) { state.idle_nodes().collect() } else { Vec::new() };
    let last_feasible_nodes = headroom::take_last_feasible_nodes(state, &mut empty_nodes);
    let headroom_nodes =
        if state.objective.no_headroom { Vec::new() } else { headroom::take_headroom_nodes(state, &mut empty_nodes) };
    let node_ids = |nodes: Vec<NodeIx>| nodes.into_iter().map(|node| state.node_id(node)).collect();
    let curves = state.objective.goals.iter().filter_map(|goal| gain_curve(*goal, possible_gain, &total_gains));

    Proposal {
        objective: state.objective.clone(),
        max_fence: state.options.limits.max_fence,
        moves,
        closed_gaps: closed_gaps(state, &started.system),
        unblocked: started.unblocked.into_iter().map(|(job, _)| job).unique().collect(),
        empty_nodes: node_ids(empty_nodes),
        headroom_nodes: node_ids(headroom_nodes),
        last_feasible_nodes,
        curves: curves.collect(),
        metrics,
        imbalance: state.total_imbalance(),
        unmet: Vec::new(),
        immovable,
        capped_goals: BTreeSet::new(),
        replan_would_help: false,
        failed_swaps: Vec::new(),
        after,
    }
}

/// The missing allocations that can start once all moves of a plan are made.
struct StartedAllocs {
    /// The placeholders of the gaps that are closed completely.
    system: BTreeSet<AllocIx>,
    /// The job and the node of each allocation of a blocked service.
    unblocked: Vec<(JobKey, NodeIx)>,
}

impl StartedAllocs {
    fn after(state: &mut SearchState, moves: &[CandidateMove]) -> Self {
        state.try_then_undo(|state| {
            for mv in moves {
                state.apply(*mv);
            }
            // A gap is closed once every group of its job is placed.
            let closes_gap = |placeholder: &AllocIx| {
                state[*placeholder].role == AllocRole::GapPlaceholder
                    && state.sibling_placeholders(*placeholder).all(|sibling| state[sibling].location.is_some())
            };
            let sources = moves.iter().map(|mv| state[mv.alloc].source).sorted().dedup();
            let system = sources.flat_map(|node| state[node].placeholders.iter().copied()).filter(closes_gap);
            let unblocked = state
                .placeholders_to_unblock()
                .filter_map(|placeholder| Some((state[placeholder].alloc.key.clone(), state[placeholder].location?)));
            Self { system: system.collect(), unblocked: unblocked.collect() }
        })
    }
}

/// Describes a move that has not been applied to the state yet.
fn describe_move(
    state: &SearchState,
    drafted: DraftMove,
    later: &[CandidateMove],
    started: &StartedAllocs,
) -> PlannedMove {
    let CandidateMove { alloc, to, .. } = drafted.candidate;
    let source = state[alloc].source;
    let (goal, purpose) = move_purpose(state, drafted.candidate, later, started);
    let risks = state.risks(alloc, drafted.method);
    let sticky_neighbours = match risks.for_operator.contains(&Consent::StickyNeighbour) {
        true => stop_first::sticky_disk_jobs(state.analysis.cluster(), &state[source].node.id),
        false => Vec::new(),
    };
    PlannedMove {
        alloc: state[alloc].alloc.clone(),
        to: state.node_id(to),
        method: drafted.method,
        pin: drafted.pin,
        fallback: state.check_start_first(alloc, to).err().filter(|why| *why != StartFirstObstacle::NotChosen),
        fence: drafted.fence.into_iter().map(|node| state.node_id(node)).collect(),
        odds: drafted.odds,
        goal,
        purpose,
        risks,
        alternatives: Vec::new(),
        sticky_neighbours,
        increases_stacking: state.separated_pairs(alloc, source, to) < 0,
        lowers_affinity: state.lowers_affinity(alloc, to),
        is_below_memory_max: state.is_below_memory_max(alloc, to),
    }
}

/// Returns the goal that a move serves, and how it serves that goal. A move that lets a missing allocation start is
/// credited with that, whichever goal it was made for.
fn move_purpose(
    state: &SearchState,
    mv: CandidateMove,
    later: &[CandidateMove],
    started: &StartedAllocs,
) -> (Goal, MovePurpose) {
    let source = state[mv.alloc].source;
    let placeholders = state.waiting_on(source).filter(|placeholder| started.system.contains(placeholder));
    let system_jobs = placeholders.map(|placeholder| state.job_of(placeholder).key.clone()).unique().collect_vec();
    if !system_jobs.is_empty() && state.has_goal(Goal::Coverage) {
        return (Goal::Coverage, MovePurpose::FreesCapacity(system_jobs));
    }
    let unblocked_here = started.unblocked.iter().filter(|(_, node)| *node == source);
    let services = unblocked_here.map(|(job, _)| job.clone()).unique().collect_vec();
    if !services.is_empty() {
        return (Goal::Unblock, MovePurpose::FreesCapacity(services));
    }
    let purpose = goals::purpose(state, mv, later).unwrap_or_else(|| {
        let arriving = later.iter().find(|next| next.to == source);
        MovePurpose::PreparesLaterMove(arriving.map(|next| state[next.alloc].alloc.clone()))
    });
    (mv.goal, purpose)
}

fn closed_gaps(state: &SearchState, placeholders: &BTreeSet<AllocIx>) -> Vec<Gap> {
    let job_and_node = |placeholder: &AllocIx| (&state.job_of(*placeholder).key, state[*placeholder].source);
    let one_per_gap = placeholders.iter().copied().unique_by(job_and_node);
    let to_gap = |placeholder: AllocIx| {
        let node = state.source_of(placeholder).node;
        let groups = state.sibling_placeholders(placeholder).map(|sibling| state.group_of(sibling).request.group);
        Gap {
            key: state.job_of(placeholder).key.clone(),
            groups: groups.map(|group| group.name.clone()).collect(),
            node: node.name.clone(),
            node_id: node.id.clone(),
        }
    };
    one_per_gap.sorted_by_key(|placeholder| state[*placeholder].source).map(to_gap).collect()
}

/// The share of a goal's possible gain that is reached after each move. Returns `None` if no move helps the goal.
fn gain_curve(goal: Goal, possible: Gain, total_gains: &[Gain]) -> Option<GoalProgress> {
    let best = total_gains.iter().map(|gain| gain[goal]).max().filter(|best| *best > 0)?;
    let share = |gain: &Gain| (gain[goal].max(0) as f64 / possible[goal].max(best) as f64 * 1e3).floor() / 1e3;
    Some(GoalProgress { goal, reached: total_gains.iter().map(share).collect() })
}
