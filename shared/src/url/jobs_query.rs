//! The URL parameters of the list of jobs.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::query_string;

/// Which jobs are listed, and in what order. The values are not validated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct JobsQuery {
    pub namespace: Option<String>,
    /// Words that must all be in a job's row.
    pub filter: Option<String>,
    /// A column, with `-` in front for the highest first.
    #[cfg_attr(feature = "schema", schemars(schema_with = "crate::query_schema::job_orders"))]
    pub sort: Option<String>,
    /// How many rows the page shows.
    #[cfg_attr(feature = "schema", schemars(with = "Option<u32>"))]
    pub limit: Option<String>,
}

impl JobsQuery {
    pub const MAX_FILTER_LENGTH: usize = 200;
    pub const MAX_LIMIT: usize = 2_000;

    pub fn parse(query: &str) -> Self {
        query_string::parse(query)
    }

    /// The order that is asked for, if any. The error says which are valid.
    pub fn order(&self) -> Result<Option<JobOrder>, String> {
        let Some(typed) = self.sort.as_deref() else { return Ok(None) };
        let name = typed.trim_start_matches('-');
        match name.parse() {
            Ok(column) => Ok(Some(JobOrder { column, is_descending: name != typed })),
            Err(_) => {
                Err(format!("there is no column {name}; sort by one of {}", JobColumn::VARIANTS.iter().join(", ")))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum JobColumn {
    Name,
    Type,
    Running,
    Nodes,
    Zones,
    Memory,
    UsedMemory,
    Cpu,
    UsedCpu,
    Movable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobOrder {
    pub column: JobColumn,
    pub is_descending: bool,
}

impl fmt::Display for JobOrder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", if self.is_descending { "-" } else { "" }, self.column)
    }
}
