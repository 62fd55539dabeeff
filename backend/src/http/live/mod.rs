//! The state behind live updates: the subscriptions, the encoded messages, and the open WebSockets.

mod encoding;
mod hub;
mod streams;

pub use self::encoding::{EncodedRevision, MessageCompression, encode};
pub use self::hub::{Hub, RevisionReceiver, RevisionSender, Topic};
pub use self::streams::Streams;
