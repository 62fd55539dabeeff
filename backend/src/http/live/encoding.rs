//! Serializes and compresses each revision of a view once, for all of its subscribers.

use std::io::Write;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::ws::{Message, Utf8Bytes};
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use itertools::Itertools;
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

/// A poller that is further behind than this gets the full view.
const MAX_KEPT_PATCHES: usize = 64;
const MAX_KEPT_PATCH_BYTES: usize = 256 << 10;

/// One revision of a view, with the messages that send it as patches or in full.
pub struct EncodedRevision {
    /// Random, and the same for all revisions from one publisher, since each publisher numbers its own.
    series: u64,
    view: ViewRevision,
    /// The patches that led to this revision, newest first.
    patches: Vec<Arc<EncodedPatch>>,
    /// The full view, once for each kind of compression. It is encoded on demand: most subscribers need only patches.
    full: [OnceCell<Message>; 2],
    /// The bodies for pollers. Index 0 has the full view, and index n the last n patches. Each is plain and gzipped.
    poll_bodies: Vec<[OnceCell<Bytes>; 2]>,
}

struct EncodedPatch {
    text: Utf8Bytes,
    compressed: OnceCell<Bytes>,
}

impl EncodedRevision {
    /// The revision that follows `previous`, or `None` if the view has not changed.
    pub fn after(previous: Option<&Self>, view: View) -> Option<Self> {
        let Some(previous) = previous else {
            return Some(Self::new(
                getrandom::u64().unwrap_or_default(),
                ViewRevision::default().next(view),
                Vec::new(),
            ));
        };
        let next = previous.view.next(view);
        let patch = Arc::new(EncodedPatch::new(&next.diff_from(&previous.view)?));
        let mut bytes = patch.text.len();
        let earlier = previous.patches.iter().take(MAX_KEPT_PATCHES - 1).take_while(|earlier| {
            bytes += earlier.text.len();
            bytes <= MAX_KEPT_PATCH_BYTES
        });
        Some(Self::new(previous.series, next, std::iter::once(patch).chain(earlier.cloned()).collect()))
    }

    fn new(series: u64, view: ViewRevision, patches: Vec<Arc<EncodedPatch>>) -> Self {
        let poll_bodies = (0..=patches.len()).map(|_| Default::default()).collect();
        Self { series, view, patches, full: Default::default(), poll_bodies }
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
        if let Some(patch) = self.patches.first()
            && client_revision.is_some_and(|number| number + 1 == self.revision())
        {
            return patch.message(compression).await;
        }
        let this = self.clone();
        let encode_full = move || {
            let text = encode(&this.view.full_update(BUILD));
            match compression {
                MessageCompression::Text => Message::Text(text),
                MessageCompression::Deflate => Message::Binary(deflate(&text)),
            }
        };
        self.full[compression as usize].get_or_try_init(|| spawn_blocking(encode_full)).await.ok().cloned()
    }

    pub fn etag(&self) -> String {
        format!("W/\"{:x}-{}\"", self.series, self.revision())
    }

    /// How many revisions the holder of this ETag has missed. `None` if the ETag is from another publisher.
    pub fn revisions_since(&self, etag: &str) -> Option<u64> {
        let (series, revision) = etag.trim_start_matches("W/").trim_matches('"').split_once('-')?;
        self.revision()
            .checked_sub(revision.parse().ok()?)
            .filter(|_| u64::from_str_radix(series, 16) == Ok(self.series))
    }

    /// A JSON list for a poller that is `behind` by some revisions: their patches if they are kept, or the full view.
    pub async fn poll_body(self: &Arc<Self>, behind: Option<u64>, is_gzipped: bool) -> Option<Bytes> {
        let count = behind.filter(|behind| *behind <= self.patches.len() as u64).unwrap_or(0) as usize;
        let this = self.clone();
        let encode_body = move || {
            let json = match count {
                0 => serde_json::to_string(&[this.view.full_update(BUILD)]).unwrap_or_default(),
                _ => format!("[{}]", this.patches[..count].iter().rev().map(|patch| patch.text.as_str()).format(",")),
            };
            if !is_gzipped {
                return Bytes::from(json);
            }
            let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
            encoder.write_all(json.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default().into()
        };
        let body = &self.poll_bodies[count][usize::from(is_gzipped)];
        body.get_or_try_init(|| spawn_blocking(encode_body)).await.ok().cloned()
    }
}

impl EncodedPatch {
    fn new(update: &ViewUpdate) -> Self {
        Self { text: encode(update), compressed: OnceCell::new() }
    }

    /// One subscriber compresses. The others wait as tasks, because a thread for each would keep its memory.
    async fn message(&self, compression: MessageCompression) -> Option<Message> {
        let text = self.text.clone();
        match compression {
            MessageCompression::Text => Some(Message::Text(text)),
            MessageCompression::Deflate => {
                let compressed = self.compressed.get_or_try_init(|| spawn_blocking(move || deflate(&text))).await;
                compressed.ok().cloned().map(Message::Binary)
            }
        }
    }
}

fn deflate(text: &str) -> Bytes {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).unwrap_or_default().into()
}

pub fn encode(update: &ViewUpdate) -> Utf8Bytes {
    serde_json::to_string(update).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use tokio::task::JoinSet;

    use super::*;

    #[test]
    fn subscribers_share_one_thread_to_compress_a_patch() {
        const WORKERS: usize = 2;
        let threads = Arc::new(AtomicUsize::new(0));
        let started = threads.clone();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(WORKERS)
            .on_thread_start(move || _ = started.fetch_add(1, Ordering::SeqCst))
            .build()
            .unwrap();
        // Long enough that the subscribers arrive while it is being compressed.
        let patch = Arc::new(EncodedPatch { text: (0..100_000).join(",").into(), compressed: OnceCell::new() });
        let subscriber = |patch: Arc<EncodedPatch>| async move { patch.message(MessageCompression::Deflate).await };
        let subscribers = vec![patch.clone(); 200].into_iter().map(subscriber);

        let messages = runtime.block_on(async { JoinSet::from_iter(subscribers).join_all().await });
        assert_eq!(messages, vec![Some(Message::Binary(deflate(&patch.text))); 200]);
        assert!(threads.load(Ordering::SeqCst) <= WORKERS + 1, "{threads:?}");
    }
}
