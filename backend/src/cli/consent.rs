//! The consent that an operator gives with flags, or at the terminal.

use anyhow::Result;
use itertools::Itertools;
use plimsoll_present::shell_quote;
use plimsoll_shared::domain::{Consent, Move, Plan};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;

use super::output;

/// The values of `--accept` and `--allow`.
#[derive(Default)]
pub struct GivenConsent {
    pub accept: Vec<Consent>,
    pub allow: Vec<String>,
}

impl GivenConsent {
    /// The risks of a move that have not been accepted.
    fn missing(&self, planned: &Move) -> Vec<Consent> {
        let is_allowed = self.allow.iter().any(|name| planned.matches_name(name));
        planned.consent.iter().copied().filter(|risk| !is_allowed && !self.accept.contains(risk)).collect()
    }

    /// Splits the moves that still need consent into those that can get it together, and those that must be named.
    fn waiting<'a>(&self, plan: &'a Plan) -> (Vec<&'a Move>, Vec<&'a Move>) {
        let waiting = plan.moves.iter().filter(|planned| !self.missing(planned).is_empty());
        waiting.partition(|planned| self.missing(planned).iter().all(|risk| risk.is_plan_wide()))
    }

    /// The further flags that would give every move its consent. Empty if none is needed.
    pub fn missing_flags(&self, plan: &Plan) -> String {
        let (together, by_name) = self.waiting(plan);
        let risks = together.iter().flat_map(|planned| self.missing(planned)).sorted().dedup().join(",");
        let allow = by_name
            .iter()
            .map(|planned| format!("--allow {}", shell_quote(&format!("{}/{}", planned.key.namespace, planned.name))));
        (!risks.is_empty()).then(|| format!("--accept {risks}")).into_iter().chain(allow).join(" ")
    }

    /// Returns the moves that do not get the consent that they need. With `may_ask`, it is asked for at the terminal:
    /// once for all the risks that a whole plan can accept, and once for each move that has another.
    pub fn moves_without_consent(&self, plan: &Plan, may_ask: bool) -> Result<Vec<AllocId>> {
        let (together, by_name) = self.waiting(plan);
        let mut declined = Vec::new();
        for moves in by_name.chunks(1).chain([&together[..]]).filter(|moves| !moves.is_empty()) {
            if !(may_ask && ask(moves)?) {
                output::lines(
                    moves.iter().map(|planned| format!("Skipping a move without consent: {}", warning(planned))),
                )?;
                declined.extend(moves.iter().map(|planned| planned.alloc.clone()));
            }
        }
        Ok(declined)
    }
}

fn ask(moves: &[&Move]) -> Result<bool> {
    if let [planned] = moves {
        let job = &*planned.key.job;
        return output::confirm(&format!("{} To move it, type {job}; to skip it, press Enter:", warning(planned)), job);
    }
    moves.iter().for_each(|planned| output::stderr_line(&text::printable(&warning(planned))));
    output::confirm(&format!("To make these {} moves, type accept; to skip them, press Enter:", moves.len()), "accept")
}

fn warning(planned: &Move) -> String {
    planned.consent_warning(&planned.label())
}
