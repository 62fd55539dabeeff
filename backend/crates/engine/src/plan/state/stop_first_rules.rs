//! What the search state needs to know about fences. The folder `stop_first` uses that state, and supplies the answers.

use plimsoll_cluster::model::Node;
use plimsoll_shared::domain::Consent;

use crate::plan::obstacle::Obstacle;

/// The nodes that cannot be fenced, or only with consent.
pub trait StopFirstRules {
    /// Why no allocation can be moved off the node with `stop-first`, even with consent.
    fn source_obstacle(&self, node: &Node) -> Option<Obstacle>;

    /// The risk that an operator must accept before an allocation is moved off the node with `stop-first`.
    fn source_consent(&self, node: &Node) -> Option<Consent>;

    /// Why a fence cannot keep a replacement away from the node.
    fn exclusion_obstacle(&self, node: &Node) -> Option<Obstacle>;
}
