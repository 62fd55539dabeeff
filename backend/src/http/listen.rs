//! Accepts connections, with or without TLS, and shuts down gracefully.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use axum::Extension;
use axum::extract::Request;
use axum::http::Version;
use axum::middleware::map_request;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use axum_server::{ConnectionShutdown, Handle};
use hyper_util::rt::TokioTimer;
use plimsoll_runtime::tasks::supervise;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::app::App;
use super::router::router;

/// How long to wait for a request's headers. This also limits how long a connection may be idle.
const HEADER_READ_TIMEOUT: Duration = Duration::from_secs(75);
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a shutdown waits for the requests that are in progress.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const CERTIFICATE_RELOAD_INTERVAL: Duration = Duration::from_secs(2);

/// The server's TLS certificate, which is reloaded when its files change.
pub struct Tls {
    config: RustlsConfig,
    _reload_task: AbortOnDropHandle<()>,
}

impl Tls {
    pub async fn load(certificate: PathBuf, key: PathBuf) -> Result<Self> {
        const HINT: &str = "--tls-cert and --tls-key must name the files of a PEM certificate and its key";
        let read = move || io::Result::Ok((fs::read(&certificate)?, fs::read(&key)?));
        let first = read().context(HINT)?;
        let config = tls_config(first.clone()).await.context(HINT)?;
        let active = config.clone();
        let renewal = tokio::spawn(async move {
            supervise("renewing the certificate", || reload_on_change(&active, first.clone(), &read), drop).await;
        });
        Ok(Self { config, _reload_task: AbortOnDropHandle::new(renewal) })
    }
}

/// A certificate and its key.
type PemFiles = (Vec<u8>, Vec<u8>);

async fn reload_on_change(active: &RustlsConfig, mut last: PemFiles, read: impl Fn() -> io::Result<PemFiles>) {
    loop {
        sleep(CERTIFICATE_RELOAD_INTERVAL).await;
        let Some(files) = read().ok().filter(|files| *files != last) else { continue };
        last = files.clone();
        match tls_config(files).await {
            Ok(renewed) => {
                active.reload_from_config(renewed.get_inner());
                tracing::info!("picked up a renewed certificate");
            }
            Err(error) => tracing::warn!("keeping the certificate that was read before: {error}"),
        }
    }
}

/// Builds a TLS configuration that offers only HTTP/1.1, because nothing would close an idle HTTP/2 connection.
async fn tls_config((certificate, key): PemFiles) -> io::Result<RustlsConfig> {
    let mut config = Arc::unwrap_or_clone(RustlsConfig::from_pem(certificate, key).await?.get_inner());
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(RustlsConfig::from_config(Arc::new(config)))
}

/// If a client uses HTTP/2 anyway, answers its request and then closes the connection.
async fn close_http2(Extension(connection): Extension<ConnectionShutdown>, request: Request) -> Request {
    if request.version() == Version::HTTP_2 {
        connection.graceful_shutdown();
    }
    request
}

/// Serves until `stop` resolves, and then shuts down in this order: `/readyz` starts failing, runs end and lift their
/// fences, and only then are the WebSockets closed.
pub async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    tls: Option<Tls>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let handle = Handle::new();
    // Set TCP_NODELAY, so that a small patch does not wait for the acknowledgement of the previous one.
    let mut server = axum_server::from_tcp(listener)?
        .acceptor(NoDelayAcceptor)
        .handle(handle.clone())
        .first_request_timeout(FIRST_REQUEST_TIMEOUT);
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(HEADER_READ_TIMEOUT);
    let service =
        router(app.clone()).layer(map_request(close_http2)).into_make_service_with_connect_info::<SocketAddr>();
    let serving = async {
        match &tls {
            Some(tls) => {
                server.map(|plain| RustlsAcceptor::new(tls.config.clone()).acceptor(plain)).serve(service).await
            }
            None => server.serve(service).await,
        }
    };
    let stopping = async {
        tokio::select! {
            () = stop => {}
            never = app.regions.start_regions_for_webhooks() => match never {},
        }
        tracing::info!("shutting down");
        app.streams.begin_shutdown();
        app.regions.shut_down().await;
        _ = timeout(SHUTDOWN_TIMEOUT, app.streams.close()).await;
        handle.graceful_shutdown(Some(SHUTDOWN_TIMEOUT));
        Ok(())
    };
    Ok(tokio::try_join!(serving, stopping).map(drop)?)
}
