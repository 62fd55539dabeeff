//! Simulates the requests that rehearse a pin, register it and undo it.

use plimsoll_shared::ids::JobKey;

use super::Simulator;
use crate::fit::{PlacementRequest, Reason};
use crate::model::{GroupPin, Job, Pin, PinMarker, RehearsalProblem, Update};

impl Simulator {
    /// Checks that a new version that equals this one would update every allocation in place, and do nothing else.
    pub fn rehearse_restore(&self, key: &JobKey, version: u64) -> Result<(), RehearsalProblem> {
        let job =
            self.cluster().jobs.get(key).filter(|job| job.version == version).ok_or(RehearsalProblem::JobChanged)?;
        let allocs = self.live_allocs(key);
        let changed = job.groups.iter().find(|group| {
            let mut of_group = allocs.iter().filter(|alloc| alloc.group == group.name);
            of_group.clone().count() != group.count || !of_group.all(|alloc| self.updates_in_place(job, group, alloc))
        });
        changed.map_or(Ok(()), |group| Err(RehearsalProblem::WouldRestart { group: group.name.clone() }))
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
        if !pin.groups.iter().all(|group_pin| self.has_capacity_for(&job, group_pin)) {
            return Err(RehearsalProblem::WouldNotPlace);
        }
        self.register(job);
        Ok(())
    }

    fn has_capacity_for(&self, pinned: &Job, pin: &GroupPin) -> bool {
        let Some(group) = pinned.group(&pin.group) else { return false };
        let request = PlacementRequest::replacing(self.cluster(), pinned, group, None);
        pin.destinations.iter().all(|id| {
            self.cluster().nodes.get(id).is_some_and(|node| {
                node.is_schedulable() && request.fit(node, self.analysis.load(id)).iter().all(Reason::is_unknown)
            })
        })
    }

    /// Registers the job without its pin. Returns false if it has none.
    pub fn restore(&mut self, key: &JobKey) -> bool {
        let Some(mut job) = self.cluster().jobs.get(key).map(|job| Job::clone(job)) else { return false };
        let Some(marker) = job.pin_marker() else { return false };
        let original = self.history.get(&(key.clone(), marker.version));
        for group in &mut job.groups {
            let Some(pinned_from) = group.constraints.iter().position(|rule| PinMarker::parse(&rule.right).is_some())
            else {
                continue;
            };
            group.constraints.truncate(pinned_from);
            // A real pin records what it has replaced. One that is older than the simulation gets the defaults.
            let original = original.and_then(|job| job.group(&group.name));
            group.affinities = original.map(|group| group.affinities.clone()).unwrap_or_default();
            group.spreads = original.map_or(&group.spreads, |group| &group.spreads).clone();
            let canary = original.and_then(|group| group.update).map_or(0, |update| update.canary);
            group.update = group.update.map(|update| Update { canary, ..update });
        }
        self.register(job);
        true
    }
}
