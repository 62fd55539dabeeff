//! Plans the move of one allocation that an operator has picked, and lists the nodes that it could go to.

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{PlacementRequest, Reason};
use plimsoll_cluster::model::{NotPlannable, opts_out};
use plimsoll_shared::domain::{Goal, Method, SchedulingStatus};
use plimsoll_shared::ids::{AllocId, NodeId};

use super::draft_move::DraftMove;
use super::goals;
use super::metrics::{measure, plan_metrics};
use super::obstacle::{Obstacle, StartFirstObstacle};
use super::options::PlanOptions;
use super::proposal::{Proposal, build_proposal};
use super::search::draft::{Draft, draft_move};
use super::search::simulate;
use super::state::{AllocIx, Amounts, CandidateMove, NodeIx, PreemptionRisk, SearchState};
use super::stop_first::DestinationPolicy;

const GOAL: Goal = Goal::Manual;

#[derive(Debug)]
pub struct ManualMove {
    /// Every other node: first those that fit, the best first, and then the rest by name. It is empty if the allocation
    /// cannot move at all.
    pub destinations: Vec<Destination>,
    /// The plan with the one move. Its consent has not been checked: like any plan, it lists what must be accepted.
    pub proposal: Result<Proposal, ManualMoveError>,
}

#[derive(Debug)]
pub struct Destination {
    pub node: NodeId,
    pub fit: Result<DestinationFit, NodeRefusal>,
}

#[derive(Clone, Debug)]
pub struct DestinationFit {
    pub method: Method,
    /// The shares of the node's CPU and memory that are allocated, before the move and after it.
    pub before: [f64; 2],
    pub after: [f64; 2],
    /// How many allocations of the group the node already runs.
    pub siblings: usize,
    /// The node is a worse match for the job's affinities or its `memory_max`.
    pub violates_preferences: bool,
    /// A system job is waiting for capacity on the node.
    pub has_gap: bool,
}

/// Why an allocation cannot be moved to a node.
#[derive(Clone, Debug)]
pub enum NodeRefusal {
    Unschedulable(SchedulingStatus),
    OptedOut,
    DoesNotFit(Vec<Reason>),
    /// The free capacity is about to be used by a system job or a blocked job.
    AwaitedByAnotherJob,
    /// Only `start-first` is allowed, and it cannot reach the node.
    CannotStartFirst(StartFirstObstacle),
}

#[derive(Clone, Debug)]
pub enum ManualMoveError {
    /// The allocation cannot move, or no fence gets it to its destination. If `start-first` was chosen and is not
    /// possible, the reason for that comes with it.
    Obstacle(Obstacle, Option<StartFirstObstacle>),
    WouldPreempt(PreemptionRisk),
    AlreadyThere,
    /// The chosen node does not accept the allocation. Its entry in the destinations says why.
    Refused(NodeId),
}

/// Plans a move to `to`, or to the best node. Of `options`, only the method, the consent and the limits are used.
pub fn plan_move(
    analysis: &Analysis,
    alloc: &AllocId,
    to: Option<&NodeId>,
    options: &PlanOptions,
) -> Result<ManualMove, NotPlannable> {
    analysis.cluster().check_plannable()?;
    let PlanOptions { method, accept, allow, limits, cancellation, .. } = options.clone();
    let only = [(alloc.clone(), None)].into();
    let mut options = PlanOptions {
        goals: Some([GOAL].into()),
        method,
        accept,
        allow,
        only,
        limits,
        cancellation,
        ..PlanOptions::default()
    };
    // The consent that was given decides the method. If it allows none, the plan shows what is needed.
    let planned = plan_with(analysis, alloc, to, &options);
    let may_need_consent = match &planned.proposal {
        Ok(_) => false,
        Err(ManualMoveError::Obstacle(Obstacle::NeedsConsent(..), _)) => true,
        Err(_) => start_first_refusal(&planned.destinations).is_some(),
    };
    if !may_need_consent {
        return Ok(planned);
    }
    options.allow.push(alloc.to_string());
    Ok(plan_with(analysis, alloc, to, &options))
}

fn plan_with(analysis: &Analysis, id: &AllocId, to: Option<&NodeId>, options: &PlanOptions) -> ManualMove {
    let mut draft = Draft::new(goals::search_state(analysis, options), 1, 0);
    let state = &draft.state;
    let cannot_move = |error| ManualMove { destinations: Vec::new(), proposal: Err(error) };
    let Some(alloc) = state.allocs().find(|alloc| state[*alloc].alloc.id == *id) else {
        return cannot_move(ManualMoveError::Obstacle(Obstacle::NotRunning, None));
    };
    if let Some(obstacle) = state[alloc].obstacle.clone() {
        return cannot_move(obstacle_error(state, alloc, obstacle));
    }
    if let Some(risk) = state.preemption_risk(alloc) {
        return cannot_move(ManualMoveError::WouldPreempt(risk));
    }

    let others = state.nodes().filter(|node| *node != state[alloc].source);
    let ranked = others
        .map(|node| (node, check_destination(state, alloc, node)))
        .sorted_by_key(|(_, fit)| rank(fit))
        .collect_vec();
    let wanted = ranked.iter().find(|(node, _)| to.is_none_or(|to| state[*node].node.id == *to));
    let accepting = wanted.filter(|(_, fit)| fit.is_ok()).map(|(node, _)| *node);
    let destinations =
        ranked.into_iter().map(|(node, fit)| Destination { node: state.node_id(node), fit }).collect_vec();
    let chosen = match (to, accepting) {
        (_, Some(node)) => Ok(node),
        (Some(to), _) if *to == state.source_of(alloc).node.id => Err(ManualMoveError::AlreadyThere),
        (Some(to), _) => Err(ManualMoveError::Refused(to.clone())),
        (None, _) => {
            let obstacle =
                start_first_refusal(&destinations).map_or(Obstacle::NoDestination, Obstacle::CannotStartFirst);
            Err(ManualMoveError::Obstacle(obstacle, None))
        }
    };
    let proposal =
        chosen.and_then(|node| propose_move(&mut draft, CandidateMove { alloc, to: node, goal: GOAL }, to.is_some()));
    ManualMove { destinations, proposal }
}

/// Why `start-first` cannot reach a node that the allocation fits on, if there is such a node.
fn start_first_refusal(destinations: &[Destination]) -> Option<StartFirstObstacle> {
    destinations.iter().find_map(|destination| match destination.fit {
        Err(NodeRefusal::CannotStartFirst(why)) => Some(why),
        _ => None,
    })
}

fn obstacle_error(state: &SearchState, alloc: AllocIx, obstacle: Obstacle) -> ManualMoveError {
    let start_first_obstacle = state.start_first_obstacle_beside(alloc, &obstacle);
    ManualMoveError::Obstacle(obstacle, start_first_obstacle)
}

fn propose_move(draft: &mut Draft, mv: CandidateMove, is_chosen: bool) -> Result<Proposal, ManualMoveError> {
    let state = &mut draft.state;
    let drafted = match draft_move(state, mv, &mut [], DestinationPolicy::Exact) {
        Ok(exact) => Ok(DraftMove { has_chosen_destination: true, ..exact }),
        // No fence can cover a large cluster. But if the operator named no node, any node that fits will do.
        Err(_) if !is_chosen => draft_move(state, mv, &mut [], DestinationPolicy::Best),
        Err(obstacle) => Err(obstacle),
    };
    let drafted = drafted.map_err(|obstacle| obstacle_error(state, mv.alloc, obstacle))?;
    let before = plan_metrics(state);
    let after = simulate::apply_moves(state, [drafted.candidate])
        .ok_or(ManualMoveError::Obstacle(Obstacle::NoDestination, None))?;
    let metrics = [before, measure(&after, &state.objective)];
    draft.moves = vec![DraftMove { pin: (drafted.method == Method::StartFirst).then_some(1), ..drafted }];
    let mut proposal = build_proposal(draft, metrics, after);
    proposal.immovable.clear();
    proposal.moves.iter_mut().for_each(|planned| planned.alternatives.clear());
    Ok(proposal)
}

fn check_destination(state: &SearchState, alloc: AllocIx, to: NodeIx) -> Result<DestinationFit, NodeRefusal> {
    let cluster = state.analysis.cluster();
    let node = state[to].node;
    if !state[to].schedulable {
        return Err(NodeRefusal::Unschedulable(cluster.scheduling_status(node)));
    } else if opts_out(&node.meta) {
        return Err(NodeRefusal::OptedOut);
    }
    let method = state.method_for(alloc, to);
    if !state.destination_accepts(CandidateMove { alloc, to, goal: GOAL }) {
        let request = &state.group_of(alloc).request;
        let request = PlacementRequest::replacing(cluster, request.job, request.group, Some(&state[alloc].alloc.id));
        let reasons = request.fit(node, state.analysis.load(&node.id));
        return Err(match (request.caveat(), method) {
            _ if !reasons.is_empty() => NodeRefusal::DoesNotFit(reasons),
            (_, Err(obstacle)) => NodeRefusal::CannotStartFirst(obstacle),
            (Some(cause), _) if state.has_capacity(alloc, to) => NodeRefusal::DoesNotFit(vec![Reason::Unknown(cause)]),
            _ => NodeRefusal::AwaitedByAnotherJob,
        });
    }
    let shares = |allocated: Amounts| {
        [Amounts::CPU, Amounts::MEMORY]
            .map(|resource| allocated.0[resource] as f64 / state[to].capacity.0[resource].max(1) as f64)
    };
    let allocated = state[to].allocated - state[to].held_for_placeholders;
    Ok(DestinationFit {
        method: method.map_err(NodeRefusal::CannotStartFirst)?,
        before: shares(allocated),
        after: shares(allocated + state.group_of(alloc).size),
        siblings: state[to].count_of(state[alloc].group),
        violates_preferences: state.violates_preferences(alloc, to),
        has_gap: state.has_gap(to),
    })
}

/// The best destination does no harm and can start first. Among those, it is the least full afterwards.
fn rank(fit: &Result<DestinationFit, NodeRefusal>) -> Result<impl Ord + use<>, ()> {
    let DestinationFit { method, after: [cpu, memory], siblings, violates_preferences, has_gap, .. } =
        *fit.as_ref().map_err(drop)?;
    Ok((has_gap, siblings, violates_preferences, method != Method::StartFirst, (cpu.max(memory) * 1e6) as i64))
}
