//! What a click or Enter does on an element of a heatmap.

use std::collections::HashSet;

use itertools::Itertools;

use super::{HitTarget, Layout, Scene, Selectable};
use crate::api::LinkTarget;
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq)]
pub enum HeatmapAction {
    Open(LinkTarget),
    Highlight(JobKey),
    /// Passes the names of these nodes to the page that the map is on.
    Select(Vec<String>),
}

impl HeatmapAction {
    /// The first click on an allocation or a grid row highlights its job, and the second opens its page.
    /// Returns `None` if the element is no longer in the scene, or if the token cannot read its job.
    pub fn for_target(target: &HitTarget, scene: &Scene, layout: &Layout) -> Option<Self> {
        let (job, page) = match target {
            HitTarget::Group(name) => {
                let members: HashSet<_> = layout.members_of(name).iter().collect();
                let cells = scene.cells.iter().filter(|cell| members.contains(&cell.id));
                return Some(Self::Select(cells.map(|cell| cell.name.clone()).dedup().collect()));
            }
            HitTarget::Node(id) => {
                let name = scene.cell(id)?.name.clone();
                return Some(match scene.selectable {
                    Selectable::Nothing => Self::Open(LinkTarget::Node(name)),
                    Selectable::Nodes | Selectable::NodesAndGroups => Self::Select(vec![name]),
                });
            }
            HitTarget::Alloc(node, id) => (scene.cell(node)?.block(id)?.job.clone()?, LinkTarget::Alloc(id.clone())),
            HitTarget::GridRow(id) | HitTarget::GridCell(id, _) => {
                let job = &scene.row(id)?.job;
                (job.clone(), LinkTarget::Job(job.clone()))
            }
        };
        Some(if scene.highlighted.as_ref() == Some(&job) { Self::Open(page) } else { Self::Highlight(job) })
    }
}
