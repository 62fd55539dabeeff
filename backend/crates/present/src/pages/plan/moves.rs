//! One move of a plan, with a sentence on its purpose.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, GroupFeature};
use plimsoll_cluster::side_effects::EvaluationCounter;
use plimsoll_engine::plan::{MovePurpose, PlannedMove};
use plimsoll_shared::domain::{Consent, Move};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{self, number, singular_or_plural};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn planned_move(&self, step: &PlannedMove, counter: &mut EvaluationCounter) -> Move {
        let PlannedMove { alloc, to, fence, odds, goal, consent, .. } = step;
        let name = |id| self.cluster().node_name(id).to_owned();
        Move {
            alloc: alloc.id.clone(),
            name: alloc.name.clone(),
            key: alloc.key.clone(),
            job_version: alloc.job_version.unwrap_or_default(),
            cpu: alloc.size.cpu,
            memory: alloc.size.memory,
            from: name(&alloc.node),
            from_id: alloc.node.clone(),
            to: name(to),
            to_id: to.clone(),
            choices: odds.choices,
            chance: round_down(odds.chance),
            chance_of_to: round_down(odds.chance_of_to),
            exact: odds.exact,
            fence: fence.iter().map(name).collect(),
            evaluations: counter.of_move(fence),
            goal: *goal,
            why: self.describe_purpose(step),
            consent: consent.clone(),
            sticky_neighbours: match consent.contains(&Consent::StickyNeighbour) {
                true => self.sticky_jobs_on(&alloc.node),
                false => Vec::new(),
            },
        }
    }

    fn sticky_jobs_on(&self, node: &NodeId) -> Vec<String> {
        let is_sticky =
            |alloc: &Alloc| self.cluster().group_of(alloc).is_some_and(|it| it.has(GroupFeature::StickyDisk));
        let allocs = self.cluster().allocs_on(node).filter(|alloc| alloc.desired_run && is_sticky(alloc));
        allocs.map(|alloc| self.audience.visible_name(&alloc.key)).sorted().dedup().collect()
    }

    fn describe_purpose(&self, PlannedMove { alloc, to, purpose, .. }: &PlannedMove) -> String {
        let from = self.cluster().node_name(&alloc.node);
        let to = self.cluster().node_name(to);
        let frees = format!("Frees {} MB and {} MHz on {from}", number(alloc.size.memory), number(alloc.size.cpu));
        match purpose {
            MovePurpose::FreesCapacity(jobs) => format!("{frees} for {}.", text::list(jobs, 3)),
            MovePurpose::PreparesLaterMove(Some(next)) => format!("{frees}, so that {} can move there.", next.label()),
            MovePurpose::PreparesLaterMove(None) => format!("Leaves {from}, so that a later move can be made."),
            MovePurpose::Unstacks(others) => {
                format!(
                    "Moves it away from {others} other {} of its group on {from}.",
                    singular_or_plural(*others, "allocation", "allocations")
                )
            }
            MovePurpose::RestoresSpread(attribute) => {
                format!("Brings {} closer to its spread over {attribute}.", alloc.key)
            }
            MovePurpose::FixesDrift => self.describe_drift(alloc),
            MovePurpose::Balances { memory, from: left, to: reached } => {
                let change = |shares: &[f64; 2]| shares.map(text::percent).join(" to ");
                let resource = if *memory { "memory" } else { "CPU" };
                format!(
                    "Changes the allocated {resource} on {from} from {}, and on {to} from {}.",
                    change(left),
                    change(reached)
                )
            }
            MovePurpose::EmptiesNode { last: true } => format!("Leaves only system jobs on {from}."),
            MovePurpose::EmptiesNode { last: false } => format!("Helps to empty {from}."),
        }
    }

    pub(super) fn describe_drift(&self, alloc: &Alloc) -> String {
        let vaguely = || format!("{} no longer meets its constraints.", self.cluster().node_name(&alloc.node));
        self.violated_constraint(alloc).or_else(|| self.missed_affinity(alloc)).unwrap_or_else(vaguely)
    }
}

/// Rounds down to four decimals, so that a probability is never overstated.
fn round_down(chance: f64) -> f64 {
    (chance * 10_000.0 + 1e-6).floor() / 10_000.0
}
