//! The text of a maintenance's preview and of its report.

use itertools::Itertools;
use plimsoll_present::shell_quote;
use plimsoll_shared::api::{DrainedAllocRow, MaintenanceChoice, MaintenancePreview, MaintenanceReport};
use plimsoll_shared::domain::{DrainEffect, MaintenanceCommand};
use plimsoll_shared::text;

use crate::cli::output;

/// The most allocations that are printed for each effect. The JSON has more.
const MAX_ALLOCS: usize = 30;

pub fn describe_preview(preview: &MaintenancePreview) -> Vec<String> {
    let effects = preview.effects.iter().map(|(effect, total)| describe_effect(preview, *effect, *total));
    let consents = preview
        .consents
        .iter()
        .map(|need| format!("{} {}", if need.given { "Accepted:" } else { "Needs consent:" }, need.warning));
    let others = [preview.blockers.iter().skip(1).cloned().collect(), consents.collect(), preview.notes.clone()];
    [vec![preview.answer.to_string()], output::paragraphs(effects.chain(others))].concat()
}

fn describe_effect(preview: &MaintenancePreview, effect: DrainEffect, total: usize) -> Vec<String> {
    let rows =
        preview.allocations.iter().filter(|row| row.effect == effect).take(MAX_ALLOCS).map(alloc_line).collect_vec();
    let rest = (total > rows.len()).then(|| format!("   And {} more.", total - rows.len()));
    [format!("{}:", text::capitalised(effect.label()))].into_iter().chain(rows).chain(rest).collect()
}

fn alloc_line(row: &DrainedAllocRow) -> String {
    let to =
        row.to.iter().map(|to| if row.exact { format!(" to {to}") } else { format!(", for example to {to}") }).join("");
    format!("   {} on {}{to}. {}", row.key.qualify(&row.name), row.from, row.remark).trim_end().to_owned()
}

/// The answer, and the commands that an operator may want next.
pub fn describe_state(report: &MaintenanceReport) -> Vec<String> {
    let done = report.nodes.iter().filter(|node| node.handed_over).map(|node| MaintenanceChoice {
        command: MaintenanceCommand::Done { node: node.name.clone() },
        label: String::new(),
        effect: "Returns the node to service.".to_owned(),
    });
    let choices = done.chain(report.choices.iter().cloned());
    let choices = choices.flat_map(|choice| {
        [format!("   {}", command_line(&choice.command, report.has_command)), format!("      {}", choice.effect)]
    });
    let ineligible =
        report.nodes.iter().filter(|node| node.left_ineligible).map(|node| shell_quote(&node.name)).join(" ");
    let to_return = (!ineligible.is_empty()).then(|| format!("When you are ready: plimsoll return {ineligible}"));
    [vec![report.answer.to_string()], output::paragraphs([choices.collect(), Vec::from_iter(to_return)])].concat()
}

fn command_line(command: &MaintenanceCommand, has_command: bool) -> String {
    let arguments = match command {
        MaintenanceCommand::Pause | MaintenanceCommand::Stop => String::new(),
        MaintenanceCommand::Resume { allow, .. } => {
            let allow = allow.iter().map(|job| format!(" --allow {}", shell_quote(job))).join("");
            if has_command { format!("{allow} --command COMMAND") } else { allow }
        }
        MaintenanceCommand::Done { node } | MaintenanceCommand::Skip { node } => format!(" {}", shell_quote(node)),
    };
    format!("plimsoll maintenance {}{arguments}", <&str>::from(command))
}

pub fn describe_report(report: &MaintenanceReport) -> Vec<String> {
    let reason = if report.reason.is_empty() { String::new() } else { format!(": {}", report.reason) };
    let title = format!("The {} {}, started by {}{reason}", report.kind.noun(), report.id, report.owner);
    let width = report.nodes.iter().map(|node| node.name.chars().count()).max().unwrap_or(0);
    let nodes = report.nodes.iter().map(|node| format!("   {:<width$}  {}", node.name, node.activity));
    [vec![title], output::paragraphs([nodes.collect(), describe_state(report)])].concat()
}
