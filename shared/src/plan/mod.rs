//! The planner: the fewest moves that give starved system jobs their room. Pure and deterministic.

mod approval;
mod landing;
mod obstacle;
mod preemption;
mod search;

use itertools::Itertools;

pub use self::approval::{Approved, Recheck, Rejection, recheck};
use self::landing::Aim;
pub use self::landing::{Route, contenders, sample_size};
pub use self::obstacle::Obstacle;
pub use self::preemption::Eviction;
pub use self::search::{Step, Stuck};
use crate::analysis::Analysis;
use crate::fit::Ask;
use crate::link::Scope;
use crate::model::{Alloc, AllocStatus, Cluster, Sight};
use crate::names::JobKey;
use crate::view::{Gap, State};

#[derive(Clone, Debug)]
pub struct Options {
    pub scope: Scope,
    pub max_moves: usize,
    /// Fence every rival of each destination.
    pub exact: bool,
    pub limits: Limits,
}

/// What binds a move both when it is planned and when it is made.
#[derive(Clone, Debug)]
pub struct Limits {
    pub max_fence: usize,
    /// The job that Plimsoll itself runs in. If it moved, nobody would lift the fence.
    pub own_job: Option<JobKey>,
}

impl Default for Options {
    fn default() -> Self {
        Self { scope: Scope::default(), max_moves: 20, exact: false, limits: Limits::default() }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_fence: 64, own_job: None }
    }
}

#[derive(Debug)]
pub struct Proposal {
    pub steps: Vec<Step>,
    pub closed: Vec<Gap>,
    pub left: Vec<(Gap, Stuck)>,
    /// The cluster once every move has landed as previewed, and the system jobs have started.
    pub after: Analysis,
}

/// Why nothing may be planned on a picture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsound {
    #[error("NOMAD_TOKEN sees only part of the cluster, so nodes may be fuller than they look")]
    Partial,
    #[error("part of Nomad's answer could not be read, so nodes may be fuller than they look")]
    Unreadable,
    #[error("Nomad's scheduler is paused (PauseEvalBroker), so a stopped allocation would not be replaced")]
    Paused,
}

pub fn soundness(cluster: &Cluster) -> Result<(), Unsound> {
    let facts = &cluster.facts;
    if facts.sight == Sight::Partial {
        Err(Unsound::Partial)
    } else if !facts.unreadable.is_empty() {
        Err(Unsound::Unreadable)
    } else if cluster.is_paused() {
        Err(Unsound::Paused)
    } else {
        Ok(())
    }
}

pub fn propose(analysis: &Analysis, options: &Options) -> Result<Proposal, Unsound> {
    soundness(analysis.cluster())?;
    let mut draft = Proposal { steps: Vec::new(), closed: Vec::new(), left: Vec::new(), after: analysis.clone() };
    for (_, gaps) in &starved(analysis, &options.scope).into_iter().chunk_by(|gap| gap.node_id.clone()) {
        let gaps = gaps.filter(|gap| draft.still_wants(gap)).collect();
        draft.close(gaps, options);
    }
    pin_what_others_depend_on(analysis, &mut draft.steps, &options.limits);
    // Until here the freed nodes still want their room, which keeps later moves off them.
    draft.after = draft.closed.iter().fold(draft.after, |world, gap| with_gap_closed(&world, gap));
    Ok(draft)
}

impl Proposal {
    /// A job with `distinct_property` no longer wants a node once a gap beside it is closed.
    fn still_wants(&self, gap: &Gap) -> bool {
        if !self.after.cluster().jobs.get(&gap.key).is_some_and(|job| job.has_distinct_property()) {
            return true;
        }
        let closed = self.closed.iter().filter(|closed| closed.key == gap.key);
        let world = closed.fold(self.after.clone(), |world, closed| with_gap_closed(&world, closed));
        search::open_gap(&world, &gap.key, &gap.node_id).is_some()
    }

    /// Closes the gaps of one node together, or else as many as possible, by priority.
    fn close(&mut self, gaps: Vec<Gap>, options: &Options) {
        if gaps.len() > 1 && self.make_room(&gaps, options).is_ok() {
            return self.closed.extend(gaps);
        }
        let mut together = Vec::new();
        for gap in gaps {
            together.push(gap);
            if let Err(stuck) = self.make_room(&together, options) {
                self.left.extend(together.pop().map(|gap| (gap, stuck)));
            }
        }
        self.closed.extend(together);
    }

    fn make_room(&mut self, gaps: &[Gap], options: &Options) -> Result<(), Stuck> {
        let aim = if options.exact { Aim::Exact(None) } else { Aim::Likely };
        let budget = options.max_moves.saturating_sub(self.steps.len());
        let (steps, after) = search::make_room(&self.after, gaps, budget, &aim, &options.limits)?;
        self.steps.extend(steps);
        self.after = after;
        Ok(())
    }
}

/// The gaps in scope that room would close, by node, and on each node by falling priority.
fn starved(analysis: &Analysis, scope: &Scope) -> Vec<Gap> {
    let jobs = analysis.system_jobs().filter(|(job, _)| scope.has_job(&job.key));
    let gaps = jobs.sorted_by_key(|(job, _)| std::cmp::Reverse(job.priority)).flat_map(|(job, coverage)| {
        let nodes = coverage.nodes(State::Missing).iter().filter(|(_, verdict)| verdict.is_starved());
        nodes.map(|(id, verdict)| search::gap(analysis, &job.key, id, verdict))
    });
    let in_scope = gaps.filter(|gap| scope.has_node(&gap.node));
    in_scope.sorted_by(|a, b| (&a.node, &a.node_id).cmp(&(&b.node, &b.node_id))).collect()
}

/// A likely move may land on any of its choices and spoil that node for a later move. A later move
/// with no more possible nodes than there are moves before it could so lose them all; the earlier moves
/// that compete with it are made exact.
fn pin_what_others_depend_on(start: &Analysis, steps: &mut [Step], limits: &Limits) {
    let mut world = start.clone();
    for position in 0..steps.len() {
        let step = &steps[position];
        let at_risk = steps.iter().enumerate().skip(position + 1).any(|(before, later)| {
            later.route.possible.len() <= before && !later.route.possible.is_disjoint(&step.route.choices)
        });
        let aim = Aim::Exact(Some(step.route.to.clone()));
        if at_risk && let Ok(route) = landing::route(&world, &step.alloc, &aim, limits) {
            steps[position].route = route;
        }
        world = search::landed(&world, &steps[position]);
    }
}

fn with_gap_closed(world: &Analysis, gap: &Gap) -> Analysis {
    gap.groups.iter().fold(world.clone(), |world, name| {
        let cluster = world.cluster();
        let placed = cluster.jobs.get(&gap.key).zip(cluster.nodes.get(&gap.node_id)).and_then(|(job, node)| {
            Some(Alloc {
                id: (&format!("planned/{}/{}/{name}", node.id, job.key)).into(),
                status: AllocStatus::Running,
                ..Ask::new(cluster, job, job.group(name)?).placed(node, world.load(&node.id))
            })
        });
        world.edit(|cluster| placed.into_iter().for_each(|alloc| cluster.put_alloc(alloc)))
    })
}
