//! The version, environment variables and signals of this process.

use std::io;

use futures::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("PLIMSOLL_COMMIT"), ")");

/// An environment variable, trimmed. An empty value counts as unset.
pub fn env_var(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Returns a future that resolves at the first of these signals.
///
/// The handlers are installed at once, so a signal that arrives before the first poll is not lost.
pub fn wait_for_signal<const N: usize>(kinds: [SignalKind; N]) -> io::Result<impl Future<Output = ()>> {
    let mut signals = kinds.into_iter().map(signal).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}
