//! One region of a Nomad cluster, reduced to what placement depends on.
//!
//! These types have no field for anything that a job could hide a secret in. They are also the
//! snapshot format, so a new field needs a default that means "not recorded".

mod alloc;
mod cluster;
pub(crate) mod constraint;
mod deployment;
mod device;
mod fence;
mod job;
mod node;
mod plannable;
mod release;
mod resources;
mod scheduler;
mod scope;
mod versions;
mod volume;

pub use self::alloc::*;
pub use self::cluster::*;
pub use self::constraint::{Constraint, Target};
pub use self::deployment::*;
pub use self::device::*;
pub use self::fence::{Mark, OLD_FENCE, Post, Stamp, fence_age};
pub use self::job::*;
pub use self::node::*;
pub use self::plannable::Unsound;
pub use self::release::*;
pub use self::resources::*;
pub use self::scheduler::*;
pub use self::volume::*;

/// What stands in for a redacted value. A rule about such a value cannot be judged.
pub const MASK: &str = "[redacted]";

/// A job, group or node with this `meta` pair is left alone by every plan.
pub const OPT_OUT: (&str, &str) = ("plimsoll.move", "never");
