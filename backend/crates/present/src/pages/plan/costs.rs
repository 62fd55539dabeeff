//! The sentences about the risks that a plan's moves take.

use itertools::Itertools;
use plimsoll_shared::domain::{Consent, Move};
use plimsoll_shared::text;

/// A sentence for each of the two worst things that moves can do: leave data behind, and cause downtime.
pub(super) fn describe_costs(moves: &[Move]) -> Vec<String> {
    [Consent::LocalMounts, Consent::Downtime].into_iter().filter_map(|risk| describe_risk(moves, risk)).collect()
}

/// Names the jobs whose moves take a risk, if there are any.
pub(super) fn describe_risk(moves: &[Move], risk: Consent) -> Option<String> {
    let at_risk = moves.iter().filter(|planned| planned.takes_risk(risk));
    let jobs = text::list(at_risk.map(|planned| &planned.key).unique(), 3);
    (!jobs.is_empty()).then(|| match risk {
        Consent::LocalMounts => format!("The data of {jobs} would stay behind."),
        Consent::Downtime => format!("It means downtime for {jobs}."),
        Consent::Overlap => format!("For a moment, {jobs} would run twice."),
        Consent::StaticPort => format!("Callers may expect the static port of {jobs} at its old address."),
        Consent::Volume => format!("The volume of {jobs} must have the same data on the new node."),
        Consent::CsiVolume | Consent::Device | Consent::StickyNeighbour => Consent::warning(&[risk], None, &jobs),
    })
}
