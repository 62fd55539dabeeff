//! What operators and processes do to a maintenance from outside. Any process applies these to the record itself.

use plimsoll_shared::domain::{Consent, MaintenanceCommand, MaintenanceStage};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::record::{InvalidRequest, check_options, check_size};
use super::{Driver, Event, Maintenance, Pause, Reason};

#[derive(Debug, thiserror::Error)]
pub enum CommandRefusal {
    #[error("it is over")]
    Over,
    #[error("it does not include a node named {0}")]
    UnknownNode(String),
    #[error("{0} has not been handed over; wait until it is drained")]
    NotHandedOver(String),
    #[error("{0} is already done")]
    AlreadyDone(String),
    #[error("consent can be added only while no process is driving it, as after a problem has paused it")]
    Driven,
    #[error(transparent)]
    Invalid(#[from] InvalidRequest),
}

impl Maintenance {
    pub fn command(&mut self, command: &MaintenanceCommand, by: &str, now: Timestamp) -> Result<(), CommandRefusal> {
        let by = by.to_owned();
        match command {
            _ if self.is_over() => return Err(CommandRefusal::Over),
            MaintenanceCommand::Pause if self.pause.is_some() => {}
            MaintenanceCommand::Pause => {
                self.record_event(now, Event::Paused { by: by.clone() });
                self.pause = Some(Pause::Requested { by });
            }
            MaintenanceCommand::Resume { accept, allow } => self.resume(accept, allow, by, now)?,
            MaintenanceCommand::Stop if self.stopped_by.is_some() => {}
            MaintenanceCommand::Stop => {
                self.record_event(now, Event::Stopping { by: by.clone() });
                self.stopped_by = Some(by);
            }
            MaintenanceCommand::Done { node } => self.hand_back(node, by, now)?,
            MaintenanceCommand::Skip { node } => self.skip(node, by, now)?,
        }
        Ok(())
    }

    /// Makes this process the driver. Time in which there was none does not count towards a timeout.
    pub fn take_over(&mut self, driver: Driver, now: Timestamp) {
        if self.driver.is_some() && !self.log.last().is_some_and(|last| matches!(last.event, Event::Resumed { .. })) {
            self.record_event(now, Event::TakenOver);
        }
        self.driver = Some(driver);
        self.waiting = None;
    }

    fn resume(
        &mut self,
        accept: &[Consent],
        allow: &[String],
        by: String,
        now: Timestamp,
    ) -> Result<(), CommandRefusal> {
        if self.is_driven(now) && !(accept.is_empty() && allow.is_empty()) {
            return Err(CommandRefusal::Driven);
        }
        let pause = self.pause.take();
        let is_named = |job: &JobKey| allow.iter().any(|name| job.matches_name(&job.job, name));
        let mut allow_from_now_on = allow.to_vec();
        // Going on without a job's health is a decision for this round. It accepts no risk of moving the job.
        if let Some((Pause::Problem(why), round)) = pause.zip(self.round.as_mut()) {
            let excused = match why {
                Reason::GroupNotHealthy { job, group } if is_named(&job) => {
                    round.degraded_before.push((job.clone(), group));
                    Some(job)
                }
                Reason::SystemJobMissing { job, .. } if is_named(&job) => {
                    round.nodes.iter_mut().for_each(|entry| entry.missing_before.push(job.clone()));
                    Some(job)
                }
                _ => None,
            };
            allow_from_now_on.retain(|name| !excused.as_ref().is_some_and(|job| job.matches_name(&job.job, name)));
        }
        let options = &mut self.request.options;
        options.accept.extend(accept);
        allow_from_now_on.retain(|name| !options.allow.contains(name));
        options.allow.extend(allow_from_now_on);
        check_options(options)?;
        check_size(&self.request)?;
        self.waiting = None;
        self.run_count = 0;
        self.record_event(now, Event::Resumed { by, accept: accept.to_vec(), allow: allow.to_vec() });
        Ok(())
    }

    /// A name without its domain works too, as on the pages. Of several nodes with one name, one in the round comes
    /// first.
    fn index_of(&self, input: &str) -> Result<usize, CommandRefusal> {
        let matching = self.request.nodes.iter().enumerate().filter(|(_, node)| {
            let host = node.name.split('.').next();
            [Some(&*node.name), host, Some(node.id.as_str()), Some(node.id.short())].contains(&Some(input))
        });
        let best = matching.min_by_key(|(index, node)| (node.name != input, self.stage_of(*index)));
        best.map(|(index, _)| index).ok_or_else(|| CommandRefusal::UnknownNode(input.to_owned()))
    }

    /// Saying twice that a node is done is no error, so that a script can retry.
    fn hand_back(&mut self, input: &str, by: String, now: Timestamp) -> Result<(), CommandRefusal> {
        let index = self.index_of(input)?;
        let node = self.request.nodes[index].clone();
        if self.handed_over().any(|other| *other == node) {
            self.entry_mut(&node.id).into_iter().for_each(|entry| entry.handed_back_at = Some(now));
            self.record_event(now, Event::HandedBack { node: node.name, by });
            return Ok(());
        }
        let is_back = self.round_nodes().any(|entry| entry.index == index && entry.handed_back_at.is_some());
        (is_back || self.done.contains(&index)).then_some(()).ok_or(CommandRefusal::NotHandedOver(node.name))
    }

    fn skip(&mut self, input: &str, by: String, now: Timestamp) -> Result<(), CommandRefusal> {
        let index = self.index_of(input)?;
        let node = self.request.nodes[index].name.clone();
        match self.stage_of(index) {
            MaintenanceStage::Done => return Err(CommandRefusal::AlreadyDone(node)),
            MaintenanceStage::Skipped => return Ok(()),
            MaintenanceStage::InProgress | MaintenanceStage::Waiting => {}
        }
        self.round.iter_mut().for_each(|round| round.nodes.retain(|entry| entry.index != index));
        self.round.take_if(|round| round.nodes.is_empty());
        self.skipped.push(index);
        self.waiting = None;
        self.record_event(now, Event::Skipped { node, by });
        Ok(())
    }
}
