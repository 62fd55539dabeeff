//! The node fields that a heatmap can group and filter by.

use crate::api::NodeCell;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum NodeField {
    #[default]
    Pool,
    Datacenter,
    Class,
    Status,
    /// No grouping: every node has the same value.
    Nothing,
    /// A node meta key or attribute: `meta.KEY` or `attr.KEY`.
    Tag(String),
}

impl NodeField {
    /// The fields that every node has, each with its URL key and its label.
    pub const BUILT_IN: [(Self, &str, &str); 5] = [
        (Self::Pool, "pool", "Pool"),
        (Self::Datacenter, "datacenter", "Datacenter"),
        (Self::Class, "class", "Class"),
        (Self::Status, "status", "Status"),
        (Self::Nothing, "none", "Nothing"),
    ];

    /// Parses a URL key. A job file's spelling, such as `${meta.rack}` or `${node.class}`, is also accepted.
    pub fn parse(text: &str) -> Option<Self> {
        let key = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        match key.split_once('.') {
            Some(("meta" | "attr", name)) if !name.is_empty() => Some(Self::Tag(key.to_owned())),
            _ => {
                let key = key.strip_prefix("node.").unwrap_or(key);
                let key = if key == "dc" { "datacenter" } else { key };
                Self::BUILT_IN.into_iter().find(|(_, known, _)| *known == key).map(|(field, ..)| field)
            }
        }
    }

    pub fn key(&self) -> &str {
        self.key_and_label().0
    }

    pub fn label(&self) -> &str {
        self.key_and_label().1
    }

    fn key_and_label(&self) -> (&str, &str) {
        let built_in = Self::BUILT_IN.into_iter().find(|(field, ..)| field == self);
        let tag = self.tag().unwrap_or_default();
        built_in.map_or((tag, tag), |(_, key, label)| (key, label))
    }

    pub fn tag(&self) -> Option<&str> {
        match self {
            Self::Tag(key) => Some(key),
            _ => None,
        }
    }

    /// The node's value for this field, or an empty string if it has none.
    pub fn value_of<'a>(&self, cell: &'a NodeCell) -> &'a str {
        match self {
            Self::Pool => &cell.pool,
            Self::Datacenter => &cell.datacenter,
            Self::Class => &cell.class,
            Self::Status => cell.status.into_str(),
            Self::Nothing => "All nodes",
            Self::Tag(key) => cell.tags.get(key).map_or("", String::as_str),
        }
    }
}
