//! Simulates the requests that rehearse a pin, register it and undo it.

use plimsoll_shared::ids::JobKey;

use super::Simulator;
use crate::model::{Job, Pin, RehearsalProblem, Update};

impl Simulator {
    /// Checks that a new version that equals this one would update every allocation in place.
    pub fn rehearse_restore(&self, key: &JobKey, version: u64) -> Result<(), RehearsalProblem> {
        let job =
            self.cluster().jobs.get(key).filter(|job| job.version == version).ok_or(RehearsalProblem::JobChanged)?;
        let allocs = self.live_allocs(key);
        let restarted = allocs
            .iter()
            .find(|alloc| !job.group(&alloc.group).is_some_and(|group| self.updates_in_place(job, group, alloc)));
        restarted.map_or(Ok(()), |alloc| Err(RehearsalProblem::WouldRestart { group: alloc.group.clone() }))
    }

    pub fn pin(&mut self, key: &JobKey, pin: &Pin) -> Result<(), RehearsalProblem> {
        self.rehearse_restore(key, pin.marker.version)?;
        let mut job = Job::clone(self.cluster().jobs.get(key).ok_or(RehearsalProblem::JobChanged)?);
        for group in &mut job.groups {
            let Some(group_pin) = pin.groups.iter().find(|pin| pin.group == group.name) else { continue };
            group.constraints.extend(group_pin.constraints(&pin.marker));
            group.update = group.update.map(|update| Update { canary: group_pin.destinations.len(), ..update });
            if let Some(affinity) = group_pin.affinity() {
                group.affinities = vec![affinity];
                group.spreads.clear();
            }
        }
        self.register(job);
        Ok(())
    }

    /// Registers the job without its pin. Returns false if it has none.
    pub fn restore(&mut self, key: &JobKey) -> bool {
        let Some(mut job) = self.cluster().jobs.get(key).map(|job| Job::clone(job)) else { return false };
        let Some(original) = job.pin_marker().and_then(|marker| self.history.get(&(key.clone(), marker.version)))
        else {
            return false;
        };
        for (group, original) in job.groups.iter_mut().zip(&original.groups) {
            group.constraints.clone_from(&original.constraints);
            group.affinities.clone_from(&original.affinities);
            group.spreads.clone_from(&original.spreads);
            group.update = original.update;
        }
        self.register(job);
        true
    }
}
