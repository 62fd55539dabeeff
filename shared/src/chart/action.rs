//! What a click or Enter does on an element of a heatmap.

use super::{HitTarget, Scene};
use crate::api::LinkTarget;
use crate::ids::JobKey;

#[derive(Clone, Debug, PartialEq)]
pub enum HeatmapAction {
    Open(LinkTarget),
    Highlight(JobKey),
}

impl HeatmapAction {
    /// The first click on an allocation or a grid row highlights its job, and the second opens its page.
    /// Returns `None` if the element is no longer in the scene, or if the token cannot read its job.
    pub fn for_target(target: &HitTarget, scene: &Scene) -> Option<Self> {
        let (job, page) = match target {
            HitTarget::Node(id) => return Some(Self::Open(LinkTarget::Node(scene.cell(id)?.name.clone()))),
            HitTarget::Alloc(node, id) => (scene.cell(node)?.block(id)?.job.clone()?, LinkTarget::Alloc(id.clone())),
            HitTarget::GridRow(id) | HitTarget::GridCell(id, _) => {
                let job = &scene.row(id)?.job;
                (job.clone(), LinkTarget::Job(job.clone()))
            }
        };
        Some(if scene.highlighted.as_ref() == Some(&job) { Self::Open(page) } else { Self::Highlight(job) })
    }
}
