//! Runs the operator's hand-over command once for each node, and keeps each result until it has been recorded.

use std::collections::BTreeMap;

use futures::FutureExt;
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_shared::domain::{MaintenanceCommand, NamedNode};
use plimsoll_shared::ids::NodeId;
use plimsoll_shared::time::Timestamp;
use tokio::task::JoinHandle;

use super::HandOverCommand;

pub struct HandOvers {
    command: Option<HandOverCommand>,
    /// Dropping a handle leaves its task running, so a command is never killed halfway through a node.
    running: BTreeMap<NodeId, (NamedNode, JoinHandle<Result<(), String>>)>,
    results: Vec<(NamedNode, Result<(), String>)>,
}

impl HandOvers {
    pub fn new(command: Option<HandOverCommand>) -> Self {
        Self { command, running: BTreeMap::new(), results: Vec::new() }
    }

    pub fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Starts the command for each node that has been handed over. One that somebody has made eligible may have
    /// allocations again, so it is left alone.
    pub fn start(&mut self, maintenance: &Maintenance, cluster: &Cluster) {
        let may_start = maintenance.pause.is_none() && maintenance.stopped_by.is_none();
        let Some(command) = self.command.as_ref().filter(|_| may_start) else { return };
        for named in maintenance.handed_over() {
            if let Some(node) = cluster.nodes.get(&named.id).filter(|node| !node.eligible) {
                let start = || (named.clone(), tokio::spawn(command((**node).clone())));
                self.running.entry(named.id.clone()).or_insert_with(start);
            }
        }
    }

    pub fn has_finished_one(&self) -> bool {
        self.running.values().any(|(_, task)| task.is_finished())
    }

    /// Collects the results of the commands that have ended. Returns whether there is any result to record.
    pub fn collect_results(&mut self) -> bool {
        for (_, (node, task)) in self.running.extract_if(.., |_, (_, task)| task.is_finished()) {
            let result = tokio::task::unconstrained(task).now_or_never().and_then(Result::ok);
            self.results.push((node, result.unwrap_or_else(|| Err("Plimsoll had an internal error".to_owned()))));
        }
        !self.results.is_empty()
    }

    pub fn record_results(&self, maintenance: &mut Maintenance, now: Timestamp) {
        for (node, result) in &self.results {
            let done = MaintenanceCommand::Done { node: node.id.to_string() };
            match result {
                // An operator may have skipped the node meanwhile.
                Ok(()) => _ = maintenance.command(&done, "the hand-over command", now),
                Err(error) => maintenance.on_command_failed(&node.name, error.clone(), now),
            }
        }
    }

    pub fn forget_results(&mut self) {
        self.results.clear();
    }

    pub async fn wait_for_all(&mut self) {
        while let Some((_, (_, task))) = self.running.pop_first() {
            _ = task.await;
        }
    }
}
