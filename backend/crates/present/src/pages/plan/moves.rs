//! The sentence that explains each move of a plan.

use plimsoll_cluster::model::Alloc;
use plimsoll_engine::plan::{AlternativeMove, MovePurpose, PlannedMove, Swap};
use plimsoll_shared::domain::{Alternative, Move};
use plimsoll_shared::text::{self, number, singular_or_plural};

use crate::Presenter;

impl Presenter<'_> {
    /// Adds the reason and the alternatives to a stored move.
    pub(super) fn explain_move(&self, stored: &mut Move, planned: &PlannedMove) {
        stored.why = self.describe_purpose(planned);
        stored.fallback = planned.fallback.map(|why| format!("It is stopped first, because {why}."));
        stored.alternatives = planned.alternatives.iter().map(|other| self.alternative(planned, other)).collect();
        // All hidden jobs share one name, so list it only once.
        stored.sticky_neighbours.dedup();
    }

    fn alternative(&self, planned: &PlannedMove, other: &AlternativeMove) -> Alternative {
        let to = self.cluster().node_name(&other.to);
        let is_unique = self.cluster().nodes_named(to).len() == 1;
        let swap = Swap {
            replaced: planned.alloc.id.clone(),
            alloc: other.alloc.id.clone(),
            to: if is_unique { to } else { other.to.as_str() }.to_owned(),
        };
        Alternative {
            swap: swap.to_string(),
            label: other.alloc.label(),
            to: to.to_owned(),
            method: other.method,
            consent: other.consent.clone(),
        }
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
            MovePurpose::Balances { memory, from: source_shares, to: destination_shares } => {
                let change = |shares: &[f64; 2]| shares.map(text::percent).join(" to ");
                let resource = if *memory { "memory" } else { "CPU" };
                let rounds_the_same = |[before, after]: &[f64; 2]| text::percent(*before) == text::percent(*after);
                if rounds_the_same(source_shares) && rounds_the_same(destination_shares) {
                    return format!("Moves less than 1% of the {resource} of {from} to {to}.");
                }
                format!(
                    "Changes the allocated {resource} on {from} from {}, and on {to} from {}.",
                    change(source_shares),
                    change(destination_shares)
                )
            }
            MovePurpose::Requested => format!("{frees}."),
            MovePurpose::EmptiesNode { last: true } => format!("Leaves only system jobs on {from}."),
            MovePurpose::EmptiesNode { last: false } => format!("Helps to empty {from}."),
        }
    }

    pub(super) fn describe_drift(&self, alloc: &Alloc) -> String {
        let general_reason = || format!("{} no longer meets its constraints.", self.cluster().node_name(&alloc.node));
        self.violated_constraint(alloc).or_else(|| self.missed_affinity(alloc)).unwrap_or_else(general_reason)
    }
}
