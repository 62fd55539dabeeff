//! The state behind live updates: the subscriptions, the encoded messages, the open WebSockets and the polled pages.

mod encoding;
mod hub;
mod polls;
mod streams;

pub use self::encoding::{EncodedRevision, MessageCompression, encode};
pub use self::hub::{Hub, RevisionReceiver, RevisionSender, Topic, topic};
pub use self::polls::Polls;
#[cfg(test)]
pub use self::polls::{MAX_POLLS_PER_SECOND, POLLED_PAGE_TIMEOUT};
pub use self::streams::Streams;
