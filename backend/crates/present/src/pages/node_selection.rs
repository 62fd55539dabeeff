//! Finds the nodes that an operator has chosen by name or with the heatmap's filter.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::model::Node;
use plimsoll_engine::maintenance::{ZONE_ATTRIBUTES, ZONE_META_KEYS};
use plimsoll_shared::api::Headline;
use plimsoll_shared::chart::{HeatmapQuery, NodeFilter};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::NaturalOrder;

use crate::Presenter;

impl<'a> Presenter<'a> {
    /// The nodes in order of their names. `find` looks one name up.
    pub(crate) fn select_nodes(
        &self,
        names: &[String],
        filter: Option<&str>,
        find: impl Fn(&str) -> Result<Vec<&'a Node>, Headline>,
    ) -> Result<Vec<&'a Node>, Headline> {
        // Text that names no node is tried as a comma-separated list.
        let split = names.iter().flat_map(|input| match self.cluster().nodes_named(input).is_empty() {
            true => input.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
            false => vec![input.as_str()],
        });
        let mut nodes = filter.map(|filter| self.filtered_nodes(filter)).transpose()?.unwrap_or_default();
        for name in split {
            let matching = find(name)?;
            if matching.is_empty() {
                let detail = "Give a node's name or its ID. It may have been purged, or belong to another region.";
                return Err(Headline::new(Status::Unknown, format!("There is no node named {name}"), detail));
            }
            nodes.extend(matching);
        }
        Ok(nodes.into_iter().unique_by(|node| &node.id).sorted_by_key(|node| NaturalOrder(&node.name)).collect())
    }

    /// For each datacenter and zone, the filter that chooses its nodes. A field with one value everywhere is no zone.
    pub(crate) fn zone_filters(&self) -> Vec<String> {
        let nodes = || self.cluster().nodes.values();
        let tags = ZONE_ATTRIBUTES
            .map(|key| format!("attr.{key}"))
            .into_iter()
            .chain(ZONE_META_KEYS.map(|key| format!("meta.{key}")));
        let by_tag = tags.map(|tag| (nodes().filter_map(|node| self.tag_value(node, &tag)).collect(), tag));
        let datacenters: BTreeSet<String> = nodes().map(|node| node.datacenter.clone()).collect();
        let fields =
            [(datacenters, "datacenter".to_owned())].into_iter().chain(by_tag).filter(|(values, _)| values.len() > 1);
        let filters =
            fields.flat_map(|(values, field)| {
                // The filter language cannot express these characters in a value.
                let values = values.into_iter().filter(|value| !value.contains([',', '"', '*']));
                values.map(move |value| {
                    if value.contains(' ') { format!("{field}=\"{value}\"") } else { format!("{field}={value}") }
                })
            });
        filters.collect()
    }

    /// An empty filter matches every node on a map, but here it is more likely an unset variable in a script.
    fn filtered_nodes(&self, text: &str) -> Result<Vec<&'a Node>, Headline> {
        let filter = NodeFilter::parse(text);
        let mut cells = self.cells();
        self.add_tags(&mut cells, &HeatmapQuery { filter: text.to_owned(), ..HeatmapQuery::default() }, &filter, None);
        let matching =
            cells.iter().filter(|cell| filter.matches(cell)).filter_map(|cell| self.cluster().nodes.get(&cell.id));
        let nodes = matching.map(|node| &**node).collect_vec();
        let (headline, detail) = match filter.warning(&cells) {
            _ if filter.to_valid_text().is_empty() => ("The filter is empty".to_owned(), filter.no_match_hint()),
            Some(warning) => (format!("The filter “{text}” may have a mistake"), warning),
            None if nodes.is_empty() => (format!("No node matches “{text}”"), filter.no_match_hint()),
            None => return Ok(nodes),
        };
        Err(Headline::new(Status::Unknown, headline, detail))
    }
}
