//! Recovers runs whose process has crashed, and deletes the journals of old runs.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use plimsoll_engine::maintenance::RUN_ID_SUFFIX;
use plimsoll_engine::run::Run;
use plimsoll_shared::text;

use super::fence::{self, HarmfulLifts};
use super::journal::{JournalWriter, load_chunks};
use super::lease::RECOVERY_HOLDER;
use super::{
    Audit, Executor, JournalHeaders, Lease, OldFenceDecision, OldFenceDecisions, StartError, VariableKind, pins,
};

/// How many runs have their journals kept.
pub(super) const MAX_RUNS_KEPT: usize = 20;
const MAX_MAINTENANCE_RUNS_KEPT: usize = 5;

impl Executor {
    /// Ends the runs whose process has crashed, lifts their fences, restores their jobs, and returns those runs.
    /// Waits up to `lock_timeout` for the lock.
    pub async fn recover(&self, lock_timeout: Duration) -> Result<Vec<Run>, StartError> {
        self.recover_with_decisions(lock_timeout, &OldFenceDecisions::new()).await
    }

    /// Recovers like [`Self::recover`], with an operator's decisions about fences too old to be lifted automatically.
    pub async fn recover_with_decisions(
        &self,
        lock_timeout: Duration,
        decisions: &OldFenceDecisions,
    ) -> Result<Vec<Run>, StartError> {
        let mut lease =
            Lease::acquire(self.api.clone(), RECOVERY_HOLDER, self.audit(RECOVERY_HOLDER), lock_timeout).await?;
        let was_dirty = self.journal_dirty.swap(false, Ordering::Relaxed);
        let recovered = self.clean_up(&mut lease, decisions).await;
        let has_failed = !matches!(recovered, Ok(_) | Err(StartError::OldFences(_) | StartError::HarmfulLift { .. }));
        self.journal_dirty.fetch_or(was_dirty && has_failed, Ordering::Relaxed);
        lease.release().await;
        recovered
    }

    /// Recovers runs while holding the lock, which proves that any unfinished run has no driver. Lifting a fence needs
    /// only the journals and the fenced nodes to be readable, so that no other failed read can leave a node fenced.
    pub(super) async fn clean_up(
        &self,
        lease: &mut Lease,
        decisions: &OldFenceDecisions,
    ) -> Result<Vec<Run>, StartError> {
        let store = self.api.store();
        let JournalHeaders { runs, unreadable } = JournalHeaders::read(store).await?;
        let known = self.region.state().runs;
        let mut recovered = Vec::new();
        for (mut run, index) in runs {
            let restored = pins::restored_since(&*self.api, &run).await;
            if run.is_over()
                && restored.is_empty()
                && run.nodes_left_fenced().next().is_none()
                && !fence::has_late_fence_write(&*self.api, &run).await?
            {
                continue;
            }
            // If no remaining node may be lifted now, fail without rewriting the journal.
            let old = fence::old_fences(&*self.api, &run, self.clock.now()).await.unwrap_or_default();
            let is_undecided = old.iter().all(|fence| !decisions.contains_key(&fence.node));
            if !old.is_empty() && old.len() == run.nodes_left_fenced().count() && is_undecided {
                return Err(StartError::OldFences(old));
            }
            let mut harmful = fence::harmful_lifts(&*self.api, &run).await;
            harmful.retain(|node, _| !matches!(decisions.get(node), Some(OldFenceDecision::KeepIneligible)));
            if run.nodes_left_fenced().all(|fenced| harmful.contains_key(&fenced.node))
                && let Some(error) = harmful_lift_error(&run, &harmful)
            {
                return Err(error);
            }
            // This process may know a later state of the run, which it could not save.
            match known.get(&run.id).filter(|in_memory| in_memory.is_over() && in_memory.revision > run.revision) {
                Some(in_memory) => run = Run::clone(in_memory),
                None => load_chunks(store, &mut run).await?,
            }
            run.recover(self.clock.now());
            restored.iter().for_each(|(job, current)| run.record_later_restore(job, current, self.clock.now()));
            let audit = Audit { by: RECOVERY_HOLDER.to_owned(), ..Audit::of(&run) };
            // Write first, so that a driver that only stalled fails its next check-and-set. Lift even if this fails.
            let mut journal = JournalWriter::new(self.api.clone(), index, audit.clone())?;
            journal.save_or_warn(&mut run).await;
            let mut driver = self.driver(journal, lease, audit);
            driver.decisions = decisions.clone();
            driver.harmful = harmful.clone();
            let run = driver.drive(run).await;
            if let Some(error) = harmful_lift_error(&run, &harmful) {
                return Err(error);
            }
            if let Some(fenced) = run.nodes_left_fenced().next() {
                let old = fence::old_fences(&*self.api, &run, self.clock.now()).await.unwrap_or_default();
                return Err(if old.is_empty() {
                    StartError::StillFenced(fenced.name.clone())
                } else {
                    StartError::OldFences(old)
                });
            }
            recovered.push(run);
        }
        match unreadable.into_iter().next() {
            Some((id, error)) => Err(StartError::Journal(id, error)),
            None => Ok(recovered),
        }
    }

    /// Deletes the oldest journals to allow one more run, and the Variables of runs that never got a header.
    pub(super) async fn prune(&self, audit: &Audit) {
        let store = self.api.store();
        let mut listed = store.list().await.unwrap_or_default();
        listed.retain(|key, _| key.kind != VariableKind::Maintenance);
        // A maintenance starts a run for each node, which must not push out the runs that operators have started.
        let newest = |of_maintenance: bool| {
            let headers = listed.keys().rev().filter(|key| key.kind == VariableKind::Header).map(|key| &key.run);
            headers.filter(move |run| run.as_str().ends_with(RUN_ID_SUFFIX) == of_maintenance)
        };
        let kept: BTreeSet<_> =
            newest(false).take(MAX_RUNS_KEPT - 1).chain(newest(true).take(MAX_MAINTENANCE_RUNS_KEPT)).collect();
        for key in listed.keys().filter(|key| !kept.contains(&key.run)) {
            if audit.write("prune", key, store.delete(key)).await.is_err() {
                return;
            }
            self.region.remove_run(&key.run);
        }
    }
}

fn harmful_lift_error(run: &Run, harmful: &HarmfulLifts) -> Option<StartError> {
    let effect = run.nodes_left_fenced().find_map(|fenced| harmful.get(&fenced.node))?;
    let names =
        run.nodes_left_fenced().filter(|fenced| harmful.get(&fenced.node) == Some(effect)).map(|fenced| &fenced.name);
    Some(StartError::HarmfulLift { nodes: text::list(names, 8), effect: effect.clone().into() })
}
