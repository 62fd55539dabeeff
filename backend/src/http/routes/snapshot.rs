//! `GET /api/v1/snapshot`: downloads the mirror's cluster state.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use futures::{FutureExt, StreamExt, stream};
use serde::Serialize;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use crate::http::app::App;
use crate::http::caller::Caller;
use crate::http::error::{ApiError, ApiResult};
use crate::http::read_context::ReadContext;

const BUFFER_SIZE: usize = 64 << 10;
/// A client that reads nothing for this long gives up its place to another.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn snapshot(
    State(app): State<Arc<App>>,
    Caller { audience, .. }: Caller,
    context: ReadContext,
) -> ApiResult<impl IntoResponse> {
    let busy = "other snapshots are being downloaded; try again soon, or run plimsoll snapshot";
    let permit = app.workers.try_reserve_download().ok_or(ApiError::new(StatusCode::TOO_MANY_REQUESTS, busy))?;
    let snapshot = context.compute(move |presenter| presenter.snapshot(&audience).map_err(ApiError::forbidden)).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], json_body(snapshot, permit, STALL_TIMEOUT)))
}

/// The JSON is larger than the cluster state, so it is written only as fast as the client reads it.
fn json_body(value: impl Serialize + Send + 'static, permit: OwnedSemaphorePermit, stall_timeout: Duration) -> Body {
    let (sender, mut receiver) = mpsc::channel(1);
    let writing = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let mut writer = BufWriter::with_capacity(BUFFER_SIZE, ChunkWriter { sender, stall_timeout });
        let written = serde_json::to_writer(&mut writer, &value);
        let (mut chunks, rest) = writer.into_parts();
        written?;
        chunks.write_all(&rest.map_err(io::Error::other)?)
    });
    // An error breaks the response, so that a part cannot pass for the whole.
    let ending = writing.map(|written| written?.map(|()| Bytes::new()));
    Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok).chain(stream::once(ending)))
}

struct ChunkWriter {
    sender: mpsc::Sender<Bytes>,
    stall_timeout: Duration,
}

impl Write for ChunkWriter {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let sending = self.sender.send_timeout(Bytes::copy_from_slice(chunk), self.stall_timeout);
        Handle::current().block_on(sending).map(|()| chunk.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use axum::body::to_bytes;
    use tokio::sync::Semaphore;

    use super::*;

    #[tokio::test]
    async fn a_stalled_download_gives_up_its_place_and_ends_in_an_error() {
        let places = Arc::new(Semaphore::new(1));
        let value = vec![1_u8; 4 * BUFFER_SIZE];
        let stalled = json_body(value.clone(), places.clone().acquire_owned().await.unwrap(), Duration::ZERO);
        let next = json_body(value.clone(), places.acquire_owned().await.unwrap(), STALL_TIMEOUT);
        assert_eq!(to_bytes(next, usize::MAX).await.unwrap(), serde_json::to_vec(&value).unwrap());
        assert!(to_bytes(stalled, usize::MAX).await.is_err());
    }
}
