//! Recovers runs whose process has crashed, and deletes the journals of old runs.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use plimsoll_engine::run::Run;
use plimsoll_shared::text;

use super::fence::{self, HarmfulLifts};
use super::journal::{Journal, add_sheets};
use super::lease::RECOVERY;
use super::{Audit, Decision, Decisions, Journals, Lease, Part, Rebalancer, StartError};

/// How many runs have their journals kept.
pub(super) const RUNS_KEPT: usize = 20;

impl Rebalancer {
    /// Ends the runs whose process has crashed, lifts their fences, and returns those runs.
    pub async fn recover(&self, patience: Duration) -> Result<Vec<Run>, StartError> {
        self.recover_as_decided(patience, &Decisions::new()).await
    }

    /// Recovers like [`Self::recover`], with an operator's decisions about fences too old to be lifted automatically.
    pub async fn recover_as_decided(&self, patience: Duration, decisions: &Decisions) -> Result<Vec<Run>, StartError> {
        let mut lease = Lease::take(self.control.clone(), RECOVERY, self.audit(RECOVERY), patience).await?;
        let was_in_arrears = self.is_in_arrears.swap(false, Ordering::Relaxed);
        let recovered = self.clean_up(&mut lease, decisions).await;
        let has_failed = !matches!(recovered, Ok(_) | Err(StartError::OldFences(_) | StartError::HarmfulLift { .. }));
        self.is_in_arrears.fetch_or(was_in_arrears && has_failed, Ordering::Relaxed);
        lease.release().await;
        recovered
    }

    /// Recovers runs while holding the lock, which proves that any unfinished run has no driver. Lifting a fence needs
    /// only the journals and the fenced nodes to be readable, so that no other failed read can leave a node fenced.
    pub(super) async fn clean_up(&self, lease: &mut Lease, decisions: &Decisions) -> Result<Vec<Run>, StartError> {
        let store = self.control.store();
        let Journals { runs, doubtful } = Journals::read(store).await?;
        let (known, mut recovered) = (self.region.situation().runs, Vec::new());
        for (mut run, index) in runs {
            if run.is_over() && run.stranded().next().is_none() && !fence::has_landed_late(&*self.control, &run).await?
            {
                continue;
            }
            let old = fence::old_fences(&*self.control, &run, self.clock.now()).await.unwrap_or_default();
            let is_undecided = old.iter().all(|fence| !decisions.contains_key(&fence.node));
            if !old.is_empty() && old.len() == run.stranded().count() && is_undecided {
                return Err(StartError::OldFences(old));
            }
            let mut harmful = fence::harmful_lifts(&*self.control, &run).await;
            harmful.retain(|node, _| !matches!(decisions.get(node), Some(Decision::KeepIneligible)));
            if run.stranded().all(|post| harmful.contains_key(&post.node))
                && let Some(refusal) = refusal_to_lift(&run, &harmful)
            {
                return Err(refusal);
            }
            match known.get(&run.id).filter(|own| own.is_over() && own.revision > run.revision) {
                Some(own) => run = Run::clone(own),
                None => add_sheets(store, &mut run).await?,
            }
            run.recover(self.clock.now());
            let audit = Audit { by: RECOVERY.to_owned(), ..Audit::of(&run) };
            // Write first, so that a driver that has only stalled fails its next check-and-set. Lift even if this fails.
            let mut journal = Journal::new(self.control.clone(), index, audit.clone())?;
            journal.save_or_warn(&mut run).await;
            let mut driver = self.driver(journal, lease, audit);
            (driver.decisions, driver.harmful) = (decisions.clone(), harmful.clone());
            let run = driver.drive(run).await;
            if let Some(refusal) = refusal_to_lift(&run, &harmful) {
                return Err(refusal);
            }
            if let Some(post) = run.stranded().next() {
                let old = fence::old_fences(&*self.control, &run, self.clock.now()).await.unwrap_or_default();
                return Err(if old.is_empty() {
                    StartError::Stranded(post.name.clone())
                } else {
                    StartError::OldFences(old)
                });
            }
            recovered.push(run);
        }
        doubtful.into_iter().next().map_or(Ok(recovered), |(id, why)| Err(StartError::Journal(id, why)))
    }

    /// Deletes the oldest journals to allow one more run. Also deletes Variables without a header: their run never began.
    pub(super) async fn prune(&self, audit: &Audit) {
        let store = self.control.store();
        let catalogue = store.list().await.unwrap_or_default();
        let heads = catalogue.keys().filter(|key| key.part == Part::Head);
        let kept: BTreeSet<_> = heads.rev().take(RUNS_KEPT - 1).map(|key| &key.run).collect();
        for key in catalogue.keys().filter(|key| !kept.contains(&key.run)) {
            if audit.write("prune", key, store.delete(key)).await.is_err() {
                return;
            }
            self.region.remove_run(&key.run);
        }
    }
}

fn refusal_to_lift(run: &Run, harmful: &HarmfulLifts) -> Option<StartError> {
    let effect = run.stranded().find_map(|post| harmful.get(&post.node))?;
    let names = run.stranded().filter(|post| harmful.get(&post.node) == Some(effect)).map(|post| &post.name);
    Some(StartError::HarmfulLift { nodes: text::list(names, 8), effect: effect.clone().into() })
}
