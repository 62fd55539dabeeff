//! Decodes an allocation's task states, and finds the task that is failing.

use plimsoll_cluster::health::{self, TaskHealth};
use plimsoll_cluster::model::{Alloc, AllocStatus, Group, LifecyclePhase, TaskEvent, TaskFailure};
use plimsoll_shared::time::Timestamp;
use serde::Deserialize;

use super::{List, Map, Time, wire};
use crate::url_secrets::strip_url_secrets;

const MAX_MESSAGE_CHARS: usize = 300;
const FAILURE_EVENT_TYPES: [&str; 8] = [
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
    #[derive(Clone, Debug)]
    struct TaskState {
        state: String,
        failed: bool,
        started_at: Time,
        events: List<Event>,
    }
    #[derive(Clone, Debug)]
    struct Event {
        r#type: String,
        time: i64,
        display_message: String,
        fails_task: bool,
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct TaskStates(Map<TaskState>);

impl TaskStates {
    pub fn health(&self) -> Vec<TaskHealth> {
        let health = |(name, task): (&String, &TaskState)| {
            let restarts = task.events.iter().filter(|event| event.r#type == "Restarting");
            TaskHealth {
                name: name.clone(),
                state: match task.state.as_str() {
                    "running" => health::TaskState::Running,
                    "dead" if task.failed => health::TaskState::Failed,
                    "dead" => health::TaskState::Finished,
                    _ => health::TaskState::Pending,
                },
                started_at: task.started_at.0,
                restarts: restarts.map(|event| Timestamp::from_nanos(event.time)).collect(),
            }
        };
        self.0.iter().map(health).collect()
    }

    /// Returns the task that keeps the allocation from working, if there is one. A `running` allocation can have one
    /// too: Nomad reports that status as soon as any task runs, even a sidecar or a prestart task.
    pub fn failure(&self, alloc: &Alloc, group: &Group) -> Option<Box<TaskFailure>> {
        let is_main =
            |name: &str| group.tasks.iter().any(|task| task.name == name && task.phase == LifecyclePhase::Main);
        let may_be_failing = match alloc.status {
            AllocStatus::Running => {
                alloc.desired_run && self.0.iter().any(|(name, task)| is_main(name) && task.state == "pending")
            }
            status => matches!(status, AllocStatus::Pending | AllocStatus::Failed),
        };
        if !may_be_failing {
            return None;
        }
        let unfinished = self.0.iter().filter(|(_, task)| task.failed || task.state != "dead");
        // Prefer a failed task, then a waiting one with a failure event, then a waiting main task, then the latest.
        let (name, task) = unfinished.max_by_key(|(name, task)| {
            let is_waiting = task.state != "running";
            (
                task.failed,
                is_waiting && task.failure_event().is_some(),
                is_waiting && is_main(name),
                task.events.last().map(|event| event.time),
            )
        })?;
        Some(Box::new(TaskFailure {
            task: name.clone(),
            has_run: task.started_at.is_set(),
            last: task.events.last()?.to_model(),
            fault: task.failure_event().map(Event::to_model),
        }))
    }
}

impl TaskState {
    /// Returns the latest event that shows why the task failed.
    fn failure_event(&self) -> Option<&Event> {
        let is_failure =
            |event: &&Event| event.r#type == "Terminated" || FAILURE_EVENT_TYPES.contains(&event.r#type.as_str());
        // A manual restart also terminates the task. That first termination is not a failure.
        let recent = self.events.rsplit(|event| event.r#type == "Restart Signaled").next()?;
        let skipped = usize::from(recent.len() < self.events.len());
        recent
            .iter()
            .filter(is_failure)
            .skip(skipped)
            .last()
            .or_else(|| self.events.iter().rfind(|event| event.fails_task))
    }
}

impl Event {
    fn to_model(&self) -> TaskEvent {
        let message = strip_url_secrets(&self.display_message).chars().take(MAX_MESSAGE_CHARS).collect();
        TaskEvent { at: Timestamp::from_nanos(self.time), kind: self.r#type.clone(), message }
    }
}
