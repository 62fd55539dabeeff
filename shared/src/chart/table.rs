//! The table view of a heatmap, and its CSV export. It has the same nodes as the map, in the same order.

use std::cmp::Reverse;

use itertools::Itertools;

use super::scene::{NodeGroup, free_capacity};
use super::{ColourScale, HeatmapMode, Metric, NodeField, Resource, Scene};
use crate::api::{AllocBlock, JobGrid, LinkTarget, NodeCell};
use crate::domain::Gauge;
use crate::order::moved_to_front;
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub columns: Vec<ColumnHeading>,
    pub rows: Vec<Vec<TableValue>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ColumnHeading {
    /// The heading on a page.
    pub label: String,
    /// The heading in a CSV file. Scripts depend on it, so it must not change when the label does.
    csv_name: String,
    /// A page shows the main columns first, so that they are on a phone's screen.
    is_main: bool,
}

impl ColumnHeading {
    fn main(label: impl Into<String>) -> Self {
        Self { is_main: true, ..label.into().into() }
    }

    fn with_csv_name(self, csv_name: impl Into<String>) -> Self {
        Self { csv_name: csv_name.into(), ..self }
    }
}

impl<T: Into<String>> From<T> for ColumnHeading {
    fn from(label: T) -> Self {
        let label = label.into();
        Self { csv_name: label.clone(), label, is_main: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum TableValue {
    Text(String),
    Link(String, LinkTarget),
    /// A number, or `None` if it is unknown. Unknown must not be shown as zero.
    Number(Option<i64>),
}

/// A column's heading, and the function that gives its value for a row.
type Column<'a, T> = (ColumnHeading, Box<dyn Fn(&T) -> TableValue + 'a>);

fn column<'a, T>(heading: impl Into<ColumnHeading>, value: impl Fn(&T) -> TableValue + 'a) -> Column<'a, T> {
    (heading.into(), Box::new(value))
}

fn text(text: impl ToString) -> TableValue {
    TableValue::Text(text.to_string())
}

fn number(amount: impl TryInto<i64>) -> TableValue {
    TableValue::Number(amount.try_into().ok())
}

fn node_link(cell: &NodeCell) -> TableValue {
    TableValue::Link(cell.name.clone(), LinkTarget::Node(cell.name.clone()))
}

impl Table {
    /// The table for the current view. It lists allocations only if the URL asks for that view,
    /// and not if the cells were expanded automatically.
    pub fn new(scene: &Scene) -> Self {
        let cells = scene.groups(scene.filtered_cells()).into_iter().flat_map(|group| group.cells).collect_vec();
        match scene.query.mode {
            Some(HeatmapMode::Jobs) => Self::of_job_grid(&cells, scene.grid.as_deref().unwrap_or(&JobGrid::default())),
            Some(HeatmapMode::Allocations) if cells.iter().all(|cell| cell.blocks.is_some()) => {
                Self::of_allocs(&cells, scene.query.metric)
            }
            _ => Self::of_nodes(&cells, scene),
        }
    }

    /// A table with a row for each group of nodes: its utilisation and its free capacity.
    pub fn of_groups(scene: &Scene) -> Self {
        let groups = scene.groups(scene.filtered_cells());
        let mut columns: Vec<Column<NodeGroup>> = vec![
            column(scene.query.grouping.label().replace("Nothing", "Group"), |group: &NodeGroup| text(&group.name)),
            column("Nodes", |group: &NodeGroup| number(group.cells.len())),
        ];
        let metric = scene.query.metric;
        if metric.is_measured() {
            columns.push(column(format!("{} %", metric.description()), move |group: &NodeGroup| {
                percent(group.cells.iter().filter_map(|cell| metric.gauge(cell)).sum::<Gauge>().share())
            }));
        }
        for resource in Resource::ALL {
            let share = move |cells: &[&NodeCell]| {
                let staying = cells.iter().filter(|cell| cell.status.keeps_allocs());
                percent(staying.map(|cell| resource.gauge(cell)).sum::<Gauge>().share())
            };
            let label = resource.label();
            let unit = resource.unit();
            columns.push(column(allocated_heading(resource, metric), move |group: &NodeGroup| share(&group.cells)));
            columns.push(column(format!("{label} free {unit}"), move |group: &NodeGroup| {
                number(free_capacity(&group.cells, resource))
            }));
        }
        Self::from_columns(columns, groups)
    }

    fn of_nodes(cells: &[&NodeCell], scene: &Scene) -> Self {
        let query = &scene.query;
        let scale = scene.scale();
        let mut columns: Vec<Column<&NodeCell>> =
            vec![column(ColumnHeading::main("Node"), |cell: &&NodeCell| node_link(cell))];
        let fields = [NodeField::Status, NodeField::Pool, NodeField::Datacenter, NodeField::Class].into_iter();
        let fields = fields.chain(query.tags().into_iter().map(NodeField::Tag));
        columns.extend(
            fields.map(|field| column(field.label().to_owned(), move |cell: &&NodeCell| text(field.value_of(cell)))),
        );
        if !query.metric.is_always_listed() {
            let description = query.metric.description();
            let heading = match query.metric {
                Metric::Distance => ColumnHeading::main(description).with_csv_name("Points from the peers' mean"),
                _ => ColumnHeading::main(format!("{description} %")),
            };
            let scale: &ColourScale = &scale;
            columns.push(column(heading, move |cell: &&NodeCell| percent(scale.value(cell))));
        }
        if let Some(job) = &scene.highlighted {
            let heading =
                ColumnHeading::main(format!("Allocations of {job}")).with_csv_name(format!("Copies of {job}"));
            columns.push(column(heading, |cell: &&NodeCell| number(cell.highlighted_allocs)));
        }
        for resource in Resource::ALL {
            let label = resource.label();
            let unit = resource.unit();
            let gauge = move |cell: &NodeCell| cell.status.is_up().then(|| resource.gauge(cell));
            columns.push(column(
                ColumnHeading::main(allocated_heading(resource, query.metric)).with_csv_name(format!("{label} %")),
                move |cell: &&NodeCell| percent(gauge(cell).and_then(Gauge::share)),
            ));
            columns.push(column(format!("{label} free {unit}"), move |cell: &&NodeCell| {
                TableValue::Number(gauge(cell).map(Gauge::free))
            }));
        }
        columns.push(column("Allocations", |cell: &&NodeCell| number(cell.allocs)));
        let heading = ColumnHeading::from("Missing jobs").with_csv_name("Lacks");
        columns.push(column(heading, |cell: &&NodeCell| text(cell.missing_jobs.join(", "))));
        if cells.iter().any(|cell| cell.uncertain) {
            let heading = ColumnHeading::from("Note").with_csv_name("Figures");
            columns.push(column(heading, |cell: &&NodeCell| text(if cell.uncertain { "may be fuller" } else { "" })));
        }
        Self::from_columns(columns, cells.iter().copied())
    }

    fn of_allocs(cells: &[&NodeCell], metric: Metric) -> Self {
        let blocks = cells.iter().flat_map(|cell| cell.blocks.iter().flatten().map(move |block| (cell, block)));
        let row = |(cell, block): (&&NodeCell, &AllocBlock)| {
            let name = match block.job {
                Some(_) => TableValue::Link(block.name.clone(), LinkTarget::Alloc(block.id.clone())),
                None => text(&block.name),
            };
            let sizes = [block.memory, block.cpu, block.disk].map(number);
            let used = metric.is_measured().then(|| TableValue::Number(metric.amount_of(block)));
            [name, node_link(cell), text(&block.status)].into_iter().chain(sizes).chain(used).collect()
        };
        let columns = ["Allocation", "Node", "Status", "Memory MB", "CPU MHz", "Disk MB"];
        let resource = metric.resource();
        let used = metric.is_measured().then(|| format!("{} used {}", resource.label(), resource.unit()).into());
        Self {
            columns: columns.map(ColumnHeading::from).into_iter().chain(used).collect(),
            rows: blocks.map(row).collect(),
        }
    }

    fn of_job_grid(cells: &[&NodeCell], grid: &JobGrid) -> Self {
        let rows = grid.rows.iter().flat_map(|row| {
            let nodes = cells.iter().filter(|cell| row.count_on(&cell.id) > 0);
            nodes.sorted_by_key(|cell| Reverse(row.count_on(&cell.id))).map(move |cell| {
                let job = TableValue::Link(row.job.to_string(), LinkTarget::Job(row.job.clone()));
                vec![job, text(&row.group), node_link(cell), number(row.count_on(&cell.id))]
            })
        });
        let allocs = ColumnHeading::from("Allocations").with_csv_name("Copies");
        Self { columns: vec!["Job".into(), "Group".into(), "Node".into(), allocs], rows: rows.collect() }
    }

    fn from_columns<T>(columns: Vec<Column<T>>, items: impl IntoIterator<Item = T>) -> Self {
        let rows = items.into_iter().map(|item| columns.iter().map(|(_, value)| value(&item)).collect()).collect();
        Self { rows, columns: columns.into_iter().map(|(heading, _)| heading).collect() }
    }

    /// The order of the columns on a page. A CSV file keeps its own, because scripts depend on it.
    pub fn with_main_columns_first(self) -> Self {
        let order = moved_to_front(0..self.columns.len(), |index| self.columns[*index].is_main);
        let reorder = |row: &Vec<TableValue>| order.iter().filter_map(|index| row.get(*index)).cloned().collect();
        let columns = order.iter().map(|index| self.columns[*index].clone()).collect();
        Self { columns, rows: self.rows.iter().map(reorder).collect() }
    }

    /// Writes RFC 4180 CSV. It starts with a byte-order mark, so that spreadsheets read it as UTF-8.
    pub fn to_csv(&self) -> String {
        let field = |value: &TableValue| match value {
            TableValue::Text(text) | TableValue::Link(text, _) => csv_text_field(text),
            TableValue::Number(amount) => amount.map(|amount| amount.to_string()).unwrap_or_default(),
        };
        let heading = self.columns.iter().map(|heading| csv_text_field(&heading.csv_name)).join(",");
        let lines = std::iter::once(heading).chain(self.rows.iter().map(|row| row.iter().map(field).join(",")));
        lines.fold("\u{feff}".to_owned(), |all, line| all + &line + "\r\n")
    }
}

/// A percentage, rounded in the same way as [`text::percent`].
fn percent(share: Option<f64>) -> TableValue {
    TableValue::Number(share.map(|share| text::rounded_percent(share) as i64))
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Quotes a text field. An apostrophe is added in front if a spreadsheet would read the text as a formula,
/// a number, a date or a boolean.
fn csv_text_field(text: &str) -> String {
    let text = text::printable(text);
    let start = text.trim_start();
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_number = start.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && start.chars().all(|character| character.is_ascii_digit() || "eE+-.,:/% ".contains(character));
    let letters = start.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let is_date =
        letters.len() >= 3 && letters.len() < start.len() && MONTHS.iter().any(|month| month.starts_with(&letters));
    let is_boolean = ["true", "false"].iter().any(|word| start.eq_ignore_ascii_case(word));
    let prefix = if is_formula || is_number || is_date || is_boolean { "'" } else { "" };
    format!("\"{prefix}{}\"", text.replace('"', "\"\""))
}

/// Beside a column of measured use, the heading must say that this one is not.
fn allocated_heading(resource: Resource, metric: Metric) -> String {
    format!("{}{} %", resource.label(), if metric.is_measured() { " allocated" } else { "" })
}
