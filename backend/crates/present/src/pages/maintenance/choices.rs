//! What an operator can tell a maintenance now, and what each command would do.

use plimsoll_engine::maintenance::{Maintenance, Pause, Reason};
use plimsoll_shared::api::{MaintenanceChoice, MaintenanceState};
use plimsoll_shared::domain::MaintenanceCommand;

pub fn choices(maintenance: &Maintenance, state: MaintenanceState) -> Vec<MaintenanceChoice> {
    let choice = |command, label: &str, effect: &str| MaintenanceChoice {
        command,
        label: label.to_owned(),
        effect: effect.to_owned(),
    };
    let resume = |allow| MaintenanceCommand::Resume { accept: Vec::new(), allow };
    let stop = choice(
        MaintenanceCommand::Stop,
        "Stop",
        "Ends it, and cancels its drain. A node that it has made ineligible stays so, until you return it to service.",
    );
    if maintenance.is_over() {
        return Vec::new();
    } else if maintenance.stopped_by.is_some() {
        return vec![stop];
    } else if state == MaintenanceState::Running {
        let effect = "Begins nothing new. Moves and drains that have begun go on.";
        return vec![choice(MaintenanceCommand::Pause, "Pause", effect), stop];
    }
    let problem = if let Some(Pause::Problem(why)) = &maintenance.pause { Some(why) } else { None };
    let regardless = problem.and_then(|why| {
        let job = why.job_to_allow()?;
        let effect = match why {
            Reason::GroupNotHealthy { .. } | Reason::SystemJobMissing { .. } => {
                format!("Goes on without waiting for {job}.")
            }
            Reason::BatchRunning { .. } => format!("Kills {job}, whose progress is lost."),
            _ => format!("Accepts every risk to {job}, on this node and on the others."),
        };
        Some(choice(resume(vec![job.path()]), &format!("Go on despite {job}"), &effect))
    });
    let is_own = |node: &&str| maintenance.request.nodes.iter().any(|named| named.name == *node);
    let in_round = maintenance.round_nodes().map(|entry| maintenance.node(entry).name.as_str()).next();
    let skip =
        problem.and_then(Reason::node).filter(is_own).or(in_round).filter(|_| maintenance.is_rolling()).map(|node| {
            let command = MaintenanceCommand::Skip { node: node.to_owned() };
            choice(
                command,
                &format!("Skip {node}"),
                "Leaves the node as it is. Resume afterwards, to go on with the others.",
            )
        });
    let resume = choice(resume(Vec::new()), "Resume", "Checks the cluster again, and goes on from where it stopped.");
    [Some(resume), regardless, skip, Some(stop)].into_iter().flatten().collect()
}
