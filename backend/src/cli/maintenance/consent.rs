//! Gathers the consent that a drain needs, at the terminal or as the flags to suggest.

use anyhow::Result;
use itertools::Itertools;
use plimsoll_present::{Presenter, shell_quote};
use plimsoll_shared::api::{ConsentNeed, ConsentSubject, MaintenancePreview};
use plimsoll_shared::domain::Consent;

use crate::cli::output;

/// Asks about each consent that is missing, and returns the preview with those that were given.
pub fn ask(presenter: &Presenter, preview: MaintenancePreview) -> Result<MaintenancePreview> {
    gather(presenter, preview, |need| {
        let (_, word) = need.subject.parameter();
        output::confirm(&format!("{} To accept that, type {word}; otherwise press Enter:", need.warning), word)
    })
}

/// The further flags that would give all the consent that is needed. Empty if none is.
pub fn missing_flags(presenter: &Presenter, preview: &MaintenancePreview) -> Result<String> {
    let before = &preview.request.options;
    let after = gather(presenter, preview.clone(), |_| Ok(true))?.request.options;
    let risks = after.accept.difference(&before.accept).join(",");
    let allow = after.allow.iter().skip(before.allow.len()).map(|job| format!("--allow {}", shell_quote(job)));
    Ok((!risks.is_empty()).then(|| format!("--accept {risks}")).into_iter().chain(allow).join(" "))
}

fn gather(
    presenter: &Presenter,
    mut preview: MaintenancePreview,
    agrees: impl Fn(&ConsentNeed) -> Result<bool>,
) -> Result<MaintenancePreview> {
    let mut asked = Vec::new();
    loop {
        let open = preview.consents.iter().filter(|need| !need.given && !asked.contains(&need.subject));
        // Accepting overlap changes what else is needed.
        let open =
            open.take_while_inclusive(|need| need.subject != ConsentSubject::Accept(Consent::Overlap)).collect_vec();
        let mut request = preview.request.clone();
        for need in &open {
            asked.push(need.subject.clone());
            match &need.subject {
                _ if !agrees(need)? => {}
                ConsentSubject::Accept(risk) => _ = request.options.accept.insert(*risk),
                ConsentSubject::Allow(job) => request.options.allow.push(job.clone()),
            }
        }
        if open.is_empty() {
            return Ok(preview);
        } else if request != preview.request {
            preview = presenter.maintenance_preview(request)?;
        }
    }
}
