//! The list of jobs as a table, for a CSV file.

use plimsoll_shared::api::pages::JobRow;
use plimsoll_shared::chart::{ColumnHeading, Resource, Table, TableValue};

/// Scripts depend on these headings.
const COLUMNS: [&str; 15] = [
    "Namespace",
    "Job",
    "Name",
    "Type",
    "Running",
    "Desired",
    "Problems",
    "Nodes",
    "Zones",
    "Memory allocated MB",
    "Memory used MB",
    "CPU allocated MHz",
    "CPU used MHz",
    "Can move",
    "Reason",
];

pub fn jobs_table(jobs: &[JobRow]) -> Table {
    Table {
        columns: COLUMNS.map(ColumnHeading::from).into(),
        rows: jobs.iter().map(|job| values(job).into()).collect(),
    }
}

fn values(
    JobRow { key, name, kind, totals, desired, problems, nodes, zones, movable, .. }: &JobRow,
) -> [TableValue; 15] {
    let text = |text: &str| TableValue::Text(text.to_owned());
    let count = |count: Option<usize>| TableValue::Number(count.and_then(|count| count.try_into().ok()));
    // A sum that leaves out allocations is left empty, because a file cannot mark it as a lower bound.
    let used = |resource: Resource| {
        TableValue::Number(totals.used.as_ref().and_then(|used| resource.used_by(used).trusted_amount()))
    };
    [
        text(&key.namespace),
        text(&key.job),
        text(name.as_deref().unwrap_or(&key.job)),
        text(kind),
        count(Some(totals.running)),
        count(*desired),
        text(problems),
        count(Some(*nodes)),
        count(*zones),
        TableValue::Number(Some(totals.memory)),
        used(Resource::Memory),
        TableValue::Number(Some(totals.cpu)),
        used(Resource::Cpu),
        text(movable.as_ref().map_or("", |movable| movable.verdict.label())),
        text(movable.as_ref().map_or("", |movable| &movable.reason)),
    ]
}
