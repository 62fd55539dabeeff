//! `App`, the state that all handlers share.

use std::sync::Arc;

use axum::http::StatusCode;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_runtime::clock::Clock;
use plimsoll_runtime::regions::{RegionHandle, Regions};
use plimsoll_runtime::sign_outs::SignOuts;

use super::auth::Auth;
use super::config::ServerConfig;
use super::error::{ApiError, ApiResult};
use super::live::{Hub, Polls, Streams};
use super::workers::Workers;

pub struct App {
    pub regions: Regions,
    pub(super) auth: Auth,
    pub(super) sign_outs: Arc<SignOuts>,
    pub(super) config: ServerConfig,
    pub(super) streams: Streams,
    pub(super) redaction: Redaction,
    pub(super) clock: Clock,
    pub(super) hub: Arc<Hub>,
    pub(super) workers: Workers,
    pub(super) polls: Arc<Polls>,
}

impl App {
    pub fn new(
        regions: Regions,
        auth: Auth,
        config: ServerConfig,
        streams: Streams,
        redaction: Redaction,
        plan_options: PlanOptions,
        clock: Clock,
    ) -> Arc<Self> {
        // Sign-outs need to be shared only if a cookie outlives this process.
        let store = regions.sign_outs.clone().filter(|_| auth.has_persistent_cookies());
        Arc::new(Self {
            sign_outs: SignOuts::start(store, &regions.home().region, clock),
            regions,
            auth,
            config,
            streams,
            redaction,
            clock,
            hub: Arc::default(),
            workers: Workers::new(plan_options),
            polls: Arc::default(),
        })
    }

    /// The region with this name, or the server's own region if there is no name.
    pub(super) fn region(&self, name: Option<&str>) -> ApiResult<RegionHandle> {
        self.regions.get(name).ok_or_else(|| {
            let home = self.regions.home().region.state();
            // Until Nomad has answered once, it is not known which regions exist.
            if home.region.is_empty() {
                ApiError::not_ready(&home.sync_status)
            } else {
                ApiError::new(StatusCode::NOT_FOUND, format!("there is no region {}", name.unwrap_or_default()))
            }
        })
    }
}
