//! Serializes and compresses each revision of a view once, for all of its subscribers.

use std::io::Write;
use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use axum::extract::ws::{Message, Utf8Bytes};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use plimsoll_runtime::tasks::blocking;
use plimsoll_shared::api::pages::View;
use plimsoll_shared::live::{ViewRevision, ViewUpdate};
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use crate::http::config::BUILD;

/// How a subscriber wants its messages compressed. The WebSocket library has no compression of its own.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MessageCompression {
    /// Uncompressed text messages.
    #[default]
    Text,
    /// Binary messages of raw deflate.
    Deflate,
}

/// One revision of a view, with the messages that send it as a patch or in full.
pub struct EncodedRevision {
    view: ViewRevision,
    patch: Option<EncodedMessage>,
    /// The full view, once for each kind of compression. It is encoded on demand: most subscribers need only patches.
    full: [OnceCell<Message>; 2],
}

struct EncodedMessage {
    text: Utf8Bytes,
    compressed: OnceLock<Bytes>,
}

impl EncodedRevision {
    /// The revision that follows `previous`, or `None` if the view has not changed.
    pub fn after(previous: Option<&Self>, view: View) -> Option<Self> {
        let Some(Self { view: old, .. }) = previous else {
            return Some(Self { view: ViewRevision::default().next(view), patch: None, full: Default::default() });
        };
        let next = old.next(view);
        Some(Self { patch: Some(EncodedMessage::new(&next.diff_from(old)?)), view: next, full: Default::default() })
    }

    pub fn revision(&self) -> u64 {
        self.view.number
    }

    /// The message for a subscriber that has `client_revision`. If it has missed a revision, it gets the full view.
    pub async fn message(
        self: &Arc<Self>,
        client_revision: Option<u64>,
        compression: MessageCompression,
    ) -> Option<Message> {
        if let Some(patch) = &self.patch
            && client_revision.is_some_and(|number| number + 1 == self.revision())
        {
            return Some(patch.message(compression));
        }
        let this = self.clone();
        let encode_full =
            || spawn_blocking(move || EncodedMessage::new(&this.view.full_update(BUILD)).message(compression));
        self.full[compression as usize].get_or_try_init(encode_full).await.ok().cloned()
    }
}

impl EncodedMessage {
    fn new(update: &ViewUpdate) -> Self {
        Self { text: encode(update), compressed: OnceLock::new() }
    }

    fn message(&self, compression: MessageCompression) -> Message {
        let compress = || {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(self.text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default().into()
        };
        match compression {
            MessageCompression::Text => Message::Text(self.text.clone()),
            MessageCompression::Deflate => Message::Binary(
                self.compressed.get().unwrap_or_else(|| blocking(|| self.compressed.get_or_init(compress))).clone(),
            ),
        }
    }
}

pub fn encode(update: &ViewUpdate) -> Utf8Bytes {
    serde_json::to_string(update).unwrap_or_default().into()
}
