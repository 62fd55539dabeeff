//! What the search needs to know about a method of moving allocations. Each method has a folder of its own, such as
//! `stop_first`.

use plimsoll_cluster::model::Node;
use plimsoll_shared::domain::Consent;

use super::obstacle::Obstacle;

/// The nodes that a method cannot use, or can only use with consent.
pub trait MethodRules {
    /// Why no allocation can be moved off the node with this method, even with consent.
    fn source_obstacle(&self, node: &Node) -> Option<Obstacle>;

    /// The risk that an operator must accept before an allocation is moved off the node with this method.
    fn source_consent(&self, node: &Node) -> Option<Consent>;

    /// Why this method cannot keep a replacement away from the node.
    fn exclusion_obstacle(&self, node: &Node) -> Option<Obstacle>;
}
