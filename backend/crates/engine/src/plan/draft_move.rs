//! A move of a draft plan, with the way in which it is made.

use plimsoll_shared::domain::Method;

use super::state::{CandidateMove, NodeIx};

#[derive(Clone, Debug)]
pub struct DraftMove {
    pub candidate: CandidateMove,
    pub method: Method,
    /// The nodes to fence for a stop-first move, starting with the source.
    pub fence: Vec<NodeIx>,
    /// The number of a start-first move's pin. It is set once the plan is complete.
    pub pin: Option<usize>,
    pub odds: PlacementOdds,
    /// The operator has chosen the destination, so no other node is acceptable.
    pub has_chosen_destination: bool,
}

/// How likely a replacement is to be placed where the plan wants it.
#[derive(Clone, Debug, PartialEq)]
pub struct PlacementOdds {
    /// How many nodes are acceptable.
    pub choices: usize,
    /// The chance that the replacement is placed on any acceptable node.
    pub chance: f64,
    /// The chance that the replacement is placed on the previewed node.
    pub chance_of_to: f64,
    /// Only one node is acceptable, and Nomad can choose no other.
    pub exact: bool,
    /// Some acceptable nodes help less than the previewed one.
    pub loose: bool,
}

impl DraftMove {
    pub fn start_first(candidate: CandidateMove) -> Self {
        let odds = PlacementOdds { choices: 1, chance: 1.0, chance_of_to: 1.0, exact: true, loose: false };
        Self {
            candidate,
            method: Method::StartFirst,
            fence: Vec::new(),
            pin: None,
            odds,
            has_chosen_destination: false,
        }
    }

    pub fn stop_first(candidate: CandidateMove, fence: Vec<NodeIx>, odds: PlacementOdds) -> Self {
        Self { candidate, method: Method::StopFirst, fence, pin: None, odds, has_chosen_destination: false }
    }
}
