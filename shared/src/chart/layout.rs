//! Where each cell goes. It depends on which nodes there are and never on their load, so cells
//! stay still while the figures change.

use std::collections::BTreeMap;

use super::Grouping;
use crate::view::Cell;

const HEADING: i32 = 26;
const BETWEEN_GROUPS: i32 = 14;
/// Room for a ring round the outermost cells.
const MARGIN: i32 = 3;
/// The least width of a cell, its height, and the gap between cells; largest first.
const SIZES: [(i32, i32, i32); 9] =
    [(150, 84, 8), (104, 62, 6), (84, 44, 5), (40, 30, 4), (24, 24, 3), (15, 15, 2), (10, 10, 1), (8, 8, 1), (6, 6, 1)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Rect {
    pub fn grown(self, by: i32) -> Self {
        Self { x: self.x - by, y: self.y - by, width: self.width + 2 * by, height: self.height + 2 * by }
    }

    pub fn right(self) -> i32 {
        self.x + self.width
    }

    pub fn bottom(self) -> i32 {
        self.y + self.height
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    Left,
    Right,
    Up,
    Down,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub width: i32,
    pub height: i32,
    pub(super) groups: Vec<Group>,
    columns: i32,
    cell: (i32, i32),
    gap: i32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Group {
    pub name: String,
    /// Of its heading.
    pub top: i32,
    /// Positions in the list of cells.
    pub members: Vec<usize>,
}

impl Layout {
    /// Takes the largest cells with which the map stays within `height`, or else the smallest.
    pub fn new(cells: &[Cell], grouping: Grouping, width: i32, height: i32) -> Self {
        let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
        for (position, cell) in cells.iter().enumerate() {
            by_name.entry(grouping.of(cell)).or_default().push(position);
        }
        let groups = by_name.into_iter().map(|(name, members)| Group { name: name.to_owned(), top: 0, members });
        let mut layout = Self { width, groups: groups.collect(), ..Self::default() };
        // Headings take the same room at every size, so many groups must not shrink the cells to nothing.
        let allowed = height + (layout.groups.len() as i32 - 3).max(0) * (HEADING + BETWEEN_GROUPS + 24);
        for size in SIZES {
            layout.arrange(size);
            if layout.height <= allowed {
                break;
            }
        }
        layout
    }

    fn arrange(&mut self, (least_width, height, gap): (i32, i32, i32)) {
        let inner = (self.width - 2 * MARGIN).max(least_width);
        self.columns = (inner + gap) / (least_width + gap);
        (self.cell, self.gap) = (((inner + gap) / self.columns - gap, height), gap);
        let mut top = 0;
        for group in &mut self.groups {
            group.top = top;
            let rows = group.members.len().div_ceil(self.columns as usize) as i32;
            top += HEADING + rows * (height + gap) - gap + BETWEEN_GROUPS;
        }
        self.height = (top - BETWEEN_GROUPS + MARGIN).max(0);
    }

    /// Each cell's position in the list and its place, in reading order.
    pub fn places(&self) -> impl Iterator<Item = (usize, Rect)> {
        self.groups.iter().flat_map(move |group| {
            group.members.iter().enumerate().map(move |(slot, &position)| (position, self.place(group, slot as i32)))
        })
    }

    /// The cell under a point. The gap beside a cell counts as the cell, so a tooltip does not flicker.
    pub fn hit(&self, x: i32, y: i32) -> Option<(usize, Rect)> {
        let group = self.groups.iter().rfind(|group| group.top + HEADING <= y)?;
        let column = (x - MARGIN).div_euclid(self.cell.0 + self.gap);
        let slot = (y - group.top - HEADING) / (self.cell.1 + self.gap) * self.columns + column;
        let position = group.members.get(slot as usize).filter(|_| (0..self.columns).contains(&column))?;
        Some((*position, self.place(group, slot)))
    }

    /// The cell that an arrow key leads to. From nowhere, that is the first.
    pub fn step(&self, from: Option<Rect>, direction: Direction) -> Option<usize> {
        let Some(from) = from else { return self.places().next().map(|(position, _)| position) };
        let nearest = |(_, rect): &(usize, Rect)| ((rect.y - from.y).abs(), (rect.x - from.x).abs());
        let found = match direction {
            Direction::Left => self.places().take_while(|(_, rect)| *rect != from).last(),
            Direction::Right => self.places().skip_while(|(_, rect)| *rect != from).nth(1),
            Direction::Up => self.places().filter(|(_, rect)| rect.y < from.y).min_by_key(nearest),
            Direction::Down => self.places().filter(|(_, rect)| rect.y > from.y).min_by_key(nearest),
        };
        found.map(|(position, _)| position)
    }

    pub(super) fn left(&self) -> i32 {
        MARGIN
    }

    fn place(&self, group: &Group, slot: i32) -> Rect {
        let (width, height) = self.cell;
        let (column, row) = (slot % self.columns, slot / self.columns);
        Rect {
            x: MARGIN + column * (width + self.gap),
            y: group.top + HEADING + row * (height + self.gap),
            width,
            height,
        }
    }
}
