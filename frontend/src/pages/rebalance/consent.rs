//! The consent fields of the confirmation dialog. A URL can contain consent, so the dialog asks again.

use std::collections::BTreeSet;

use itertools::Itertools;
use leptos::prelude::*;
use plimsoll_shared::domain::{Consent, Move};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text;

use crate::components::consent_field;

/// One thing that the operator must accept before the run starts.
#[derive(Clone, PartialEq)]
pub struct ConsentRequest {
    /// The allocation, or `None` for the risks that were accepted for the whole plan.
    pub subject: Option<AllocId>,
    warning: String,
    /// What the operator must type to accept downtime or lost data. A checkbox is enough for any other risk.
    word: Option<String>,
}

impl ConsentRequest {
    /// One request for all the risks in `plan_wide`, and one for each move that has any other risk.
    pub fn all(moves: &[Move], plan_wide: &BTreeSet<Consent>) -> Vec<Self> {
        let needs_name = |planned: &&Move| planned.consent.iter().any(|risk| !plan_wide.contains(risk));
        let by_name = moves.iter().filter(needs_name).map(Self::for_move);
        let others = moves.iter().filter(|planned| !needs_name(planned)).collect_vec();
        by_name.chain(Self::for_plan(&others)).collect()
    }

    fn for_move(planned: &Move) -> Self {
        let is_grave = planned.consent.iter().any(|risk| risk.is_grave());
        Self {
            subject: Some(planned.alloc.clone()),
            warning: planned.consent_warning(&planned.label()),
            word: is_grave.then(|| planned.key.job.to_string()),
        }
    }

    fn for_plan(moves: &[&Move]) -> Option<Self> {
        let risks: BTreeSet<Consent> = moves.iter().flat_map(|planned| planned.consent.iter().copied()).collect();
        let describe = |risk: &Consent| {
            let jobs = moves.iter().filter(|planned| planned.consent.contains(risk)).map(|planned| &planned.key);
            risk.plan_wide_warning(&text::list(jobs.unique(), 6))
        };
        (!risks.is_empty()).then(|| Self {
            subject: None,
            warning: risks.iter().map(describe).join(" "),
            word: risks.contains(&Consent::Downtime).then(|| Consent::Downtime.word().to_owned()),
        })
    }

    /// `given` holds the subjects of the requests that the operator has accepted.
    pub fn field(self, given: RwSignal<BTreeSet<Option<AllocId>>>, disabled: RwSignal<bool>) -> AnyView {
        let Self { subject, warning, word } = self;
        let prompt = if subject.is_some() { " Move it anyway." } else { " Accept that for the whole plan." };
        let set_consent = move |accepts: bool| {
            let mut given = given.write();
            _ = if accepts { given.insert(subject.clone()) } else { given.remove(&subject) };
        };
        consent_field(warning, word, prompt, disabled, set_consent)
    }
}
