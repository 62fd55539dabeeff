//! What the tasks of an allocation that does not run have to say for themselves.

use plimsoll_shared::model::{TaskEvent, Trouble};
use plimsoll_shared::time::Timestamp;

use super::{List, Map, Time, wire};
use crate::secret::scrub;

const MESSAGE_LIMIT: usize = 300;
const FAULTS: [&str; 8] = [
    "Driver Failure",
    "Setup Failure",
    "Failed Artifact Download",
    "Failed Validation",
    "Failed Restoring Task",
    "Task hook failed",
    "Disk Resources Exceeded",
    "Plugin became unhealthy",
];

wire! {
    pub struct TaskState {
        state: String,
        failed: bool,
        started_at: Time,
        events: List<Event>,
    }
    struct Event {
        r#type: String,
        time: i64,
        display_message: String,
        fails_task: bool,
    }
}

/// Of the task that failed first; else of one that has met a fault; else of the one heard from last.
pub(super) fn trouble(tasks: &Map<TaskState>) -> Option<Trouble> {
    let unfinished = tasks.iter().filter(|(_, task)| task.failed || task.state != "dead");
    let (name, task) = unfinished.max_by_key(|(_, task)| {
        let waits = task.state != "running";
        (task.failed, waits && task.fault().is_some(), waits, task.events.last().map(|event| event.time))
    })?;
    Some(Trouble {
        task: name.clone(),
        has_run: task.started_at.is_set(),
        last: task.events.last()?.to_model(),
        fault: task.fault().map(Event::to_model),
    })
}

impl TaskState {
    fn fault(&self) -> Option<&Event> {
        let tells = |event: &&Event| event.r#type == "Terminated" || FAULTS.contains(&event.r#type.as_str());
        // A task that somebody restarted has ended too, through no fault of its own.
        let recent = self.events.rsplit(|event| event.r#type == "Restart Signaled").next()?;
        let skipped = usize::from(recent.len() < self.events.len());
        recent.iter().filter(tells).skip(skipped).last().or_else(|| self.events.iter().rfind(|event| event.fails_task))
    }
}

impl Event {
    fn to_model(&self) -> TaskEvent {
        let message = scrub(&self.display_message).chars().take(MESSAGE_LIMIT).collect();
        TaskEvent { at: Timestamp::from_nanos(self.time), kind: self.r#type.clone(), message }
    }
}
