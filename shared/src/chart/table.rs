//! The table view of a heatmap, and its CSV export. It has the same nodes as the map, in the same order.

use std::cmp::Reverse;

use itertools::Itertools;

use super::scene::{Group, free_room};
use super::{Field, Metric, Mode, Resource, Scale, Scene};
use crate::api::{Block, Cell, Destination, Grid};
use crate::domain::Gauge;
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Entry>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Text(String),
    Link(String, Destination),
    /// A number, or `None` if it is unknown. Unknown must not be shown as zero.
    Number(Option<i64>),
}

/// A column's heading, and the function that gives its value for a row.
type Column<'a, T> = (String, Box<dyn Fn(&T) -> Entry + 'a>);

fn column<'a, T>(heading: impl Into<String>, entry: impl Fn(&T) -> Entry + 'a) -> Column<'a, T> {
    (heading.into(), Box::new(entry))
}

fn text(text: impl ToString) -> Entry {
    Entry::Text(text.to_string())
}

fn number(amount: impl TryInto<i64>) -> Entry {
    Entry::Number(amount.try_into().ok())
}

fn node(cell: &Cell) -> Entry {
    Entry::Link(cell.name.clone(), Destination::Node(cell.name.clone()))
}

impl Table {
    /// The table for the current view. It lists allocations only if the URL asks for that view,
    /// and not if the cells were expanded automatically.
    pub fn of(scene: &Scene) -> Self {
        let cells = scene.groups(scene.shown()).into_iter().flat_map(|group| group.cells).collect_vec();
        match scene.lens.mode {
            Some(Mode::Jobs) => Self::of_copies(&cells, scene.grid.as_deref().unwrap_or(&Grid::default())),
            Some(Mode::Inside) if cells.iter().all(|cell| cell.blocks.is_some()) => Self::of_blocks(&cells),
            _ => Self::of_nodes(&cells, scene),
        }
    }

    /// A table with a row for each group of nodes: its utilisation and its free capacity.
    pub fn of_groups(scene: &Scene) -> Self {
        let groups = scene.groups(scene.shown());
        let mut columns: Vec<Column<Group>> = vec![
            column(scene.lens.grouping.label().replace("Nothing", "Group"), |it: &Group| text(&it.name)),
            column("Nodes", |it: &Group| number(it.cells.len())),
        ];
        for resource in Resource::ALL {
            let share = move |cells: &[&Cell]| {
                let up = cells.iter().filter(|cell| cell.standing.is_up());
                percent(up.map(|cell| resource.of(cell)).sum::<Gauge>().share())
            };
            let (label, unit) = (resource.label(), resource.unit());
            columns.push(column(format!("{label} %"), move |it: &Group| share(&it.cells)));
            columns.push(column(format!("Free {unit}"), move |it: &Group| number(free_room(&it.cells, resource))));
        }
        Self::tabulate(columns, groups)
    }

    fn of_nodes(cells: &[&Cell], scene: &Scene) -> Self {
        let (lens, scale) = (&scene.lens, scene.scale());
        let mut columns: Vec<Column<&Cell>> = vec![column("Node", |cell: &&Cell| node(cell))];
        let fields = [Field::Status, Field::Pool, Field::Datacenter, Field::Class].into_iter();
        let fields = fields.chain(lens.tags().into_iter().map(Field::Tag));
        columns.extend(fields.map(|it| column(it.label().to_owned(), move |cell: &&Cell| text(it.of(cell)))));
        if !lens.metric.is_always_told() {
            let unit = if lens.metric == Metric::Distance { "" } else { " %" };
            let (heading, scale): (_, &Scale) = (format!("{}{unit}", lens.metric.meaning()), &scale);
            columns.push(column(heading, move |cell: &&Cell| percent(scale.value(cell))));
        }
        if let Some(job) = &scene.picked {
            columns.push(column(format!("Copies of {job}"), |cell: &&Cell| number(cell.copies)));
        }
        for resource in Resource::ALL {
            let (label, unit) = (resource.label(), resource.unit());
            let gauge = move |cell: &Cell| cell.standing.is_up().then(|| resource.of(cell));
            columns.push(column(format!("{label} %"), move |cell: &&Cell| percent(gauge(cell).and_then(Gauge::share))));
            columns.push(column(format!("{label} free {unit}"), move |cell: &&Cell| {
                Entry::Number(gauge(cell).map(Gauge::free))
            }));
        }
        columns.push(column("Allocations", |cell: &&Cell| number(cell.allocs)));
        columns.push(column("Lacks", |cell: &&Cell| text(cell.lacks.join(", "))));
        if cells.iter().any(|cell| cell.uncertain) {
            columns.push(column("Figures", |cell: &&Cell| text(if cell.uncertain { "may be fuller" } else { "" })));
        }
        Self::tabulate(columns, cells.iter().copied())
    }

    fn of_blocks(cells: &[&Cell]) -> Self {
        let blocks = cells.iter().flat_map(|cell| cell.blocks.iter().flatten().map(move |block| (cell, block)));
        let row = |(cell, block): (&&Cell, &Block)| {
            let name = match block.job {
                Some(_) => Entry::Link(block.name.clone(), Destination::Alloc(block.id.clone())),
                None => text(&block.name),
            };
            vec![name, node(cell), text(&block.status), number(block.memory), number(block.cpu), number(block.disk)]
        };
        let columns = ["Allocation", "Node", "Status", "Memory MB", "CPU MHz", "Disk MB"];
        Self { columns: columns.map(str::to_owned).into(), rows: blocks.map(row).collect() }
    }

    fn of_copies(cells: &[&Cell], grid: &Grid) -> Self {
        let rows = grid.rows.iter().flat_map(|row| {
            let hosts = cells.iter().filter(|cell| row.on(&cell.id) > 0);
            hosts.sorted_by_key(|cell| Reverse(row.on(&cell.id))).map(move |cell| {
                let job = Entry::Link(row.job.to_string(), Destination::Job(row.job.clone()));
                vec![job, text(&row.group), node(cell), number(row.on(&cell.id))]
            })
        });
        Self { columns: ["Job", "Group", "Node", "Copies"].map(str::to_owned).into(), rows: rows.collect() }
    }

    fn tabulate<T>(columns: Vec<Column<T>>, things: impl IntoIterator<Item = T>) -> Self {
        let rows = things.into_iter().map(|thing| columns.iter().map(|(_, entry)| entry(&thing)).collect()).collect();
        Self { rows, columns: columns.into_iter().map(|(heading, _)| heading).collect() }
    }

    /// Writes RFC 4180 CSV. It starts with a byte-order mark, so that spreadsheets read it as UTF-8.
    pub fn csv(&self) -> String {
        let field = |entry: &Entry| match entry {
            Entry::Text(text) | Entry::Link(text, _) => inert(text),
            Entry::Number(amount) => amount.map(|amount| amount.to_string()).unwrap_or_default(),
        };
        let heading = self.columns.iter().map(|name| inert(name)).join(",");
        let lines = std::iter::once(heading).chain(self.rows.iter().map(|row| row.iter().map(field).join(",")));
        lines.fold("\u{feff}".to_owned(), |all, line| all + &line + "\r\n")
    }
}

/// A percentage, rounded in the same way as [`text::percent`].
fn percent(share: Option<f64>) -> Entry {
    Entry::Number(share.map(|share| text::points(share) as i64))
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
fn inert(text: &str) -> String {
    let text = text::printable(text);
    let start = text.trim_start();
    let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_figure = start.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && start.chars().all(|letter| letter.is_ascii_digit() || "eE+-.,:/% ".contains(letter));
    let letters = start.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let is_date = letters.len() >= 3 && letters.len() < start.len() && MONTHS.iter().any(|it| it.starts_with(&letters));
    let is_truth = ["true", "false"].iter().any(|word| start.eq_ignore_ascii_case(word));
    format!(
        "\"{}{}\"",
        if is_formula || is_figure || is_date || is_truth { "'" } else { "" },
        text.replace('"', "\"\"")
    )
}
