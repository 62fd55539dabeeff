//! One move of a plan, with a sentence on its purpose.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Trait};
use plimsoll_cluster::side_effects::EvaluationCounter;
use plimsoll_engine::plan::{Purpose, Step};
use plimsoll_shared::domain::{Consent, Move};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::text::{self, agree, number};

use crate::Presenter;

impl Presenter<'_> {
    pub(super) fn planned_move(&self, step: &Step, counter: &mut EvaluationCounter) -> Move {
        let Step { alloc, to, fence, odds, goal, consent, .. } = step;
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
            chance: rounded(odds.chance),
            chance_of_to: rounded(odds.chance_of_to),
            exact: odds.exact,
            fence: fence.iter().map(name).collect(),
            evaluations: counter.of_move(fence),
            goal: *goal,
            why: self.purpose(step),
            consent: consent.clone(),
            sticky_neighbours: match consent.contains(&Consent::StickyNeighbour) {
                true => self.sticky_jobs_on(&alloc.node),
                false => Vec::new(),
            },
        }
    }

    fn sticky_jobs_on(&self, node: &NodeId) -> Vec<String> {
        let is_sticky = |alloc: &Alloc| self.cluster().group_of(alloc).is_some_and(|it| it.has(Trait::StickyDisk));
        let allocs = self.cluster().allocs_on(node).filter(|alloc| alloc.wanted && is_sticky(alloc));
        allocs.map(|alloc| self.audience.name_of(&alloc.key)).sorted().dedup().collect()
    }

    fn purpose(&self, Step { alloc, to, purpose, .. }: &Step) -> String {
        let (from, to) = (self.cluster().node_name(&alloc.node), self.cluster().node_name(to));
        let frees = format!("Frees {} MB and {} MHz on {from}", number(alloc.size.memory), number(alloc.size.cpu));
        match purpose {
            Purpose::Frees(jobs) => format!("{frees} for {}.", text::list(jobs, 3)),
            Purpose::GivesWay(Some(next)) => format!("{frees}, so that {} can move there.", next.label()),
            Purpose::GivesWay(None) => format!("Leaves {from}, so that a later move can be made."),
            Purpose::Parts(others) => {
                format!(
                    "Moves it away from {others} other {} of its group on {from}.",
                    agree(*others, "allocation", "allocations")
                )
            }
            Purpose::Spreads(attribute) => format!("Brings {} closer to its spread over {attribute}.", alloc.key),
            Purpose::Drifted => self.drift(alloc),
            Purpose::Evens { memory, from: left, to: reached } => {
                let change = |shares: &[f64; 2]| shares.map(text::percent).join(" to ");
                let resource = if *memory { "memory" } else { "CPU" };
                format!(
                    "Changes the allocated {resource} on {from} from {}, and on {to} from {}.",
                    change(left),
                    change(reached)
                )
            }
            Purpose::Empties { last: true } => format!("Leaves only system jobs on {from}."),
            Purpose::Empties { last: false } => format!("Helps to empty {from}."),
        }
    }

    pub(super) fn drift(&self, alloc: &Alloc) -> String {
        let vaguely = || format!("{} no longer meets its constraints.", self.cluster().node_name(&alloc.node));
        self.broken_rule(alloc).or_else(|| self.missed_affinity(alloc)).unwrap_or_else(vaguely)
    }
}

/// Rounds down to four decimals, so that a probability is never overstated.
fn rounded(chance: f64) -> f64 {
    (chance * 10_000.0 + 1e-6).floor() / 10_000.0
}
