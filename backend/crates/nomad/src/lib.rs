//! The HTTP client for Nomad. Nomad's JSON is decoded in this crate, and other crates see only the cluster model.

mod address;
mod client;
mod connection;
mod consul;
mod credentials;
pub mod doctor;
mod env_names;
mod error;
mod events;
mod health;
mod job_file;
mod json;
mod list_splitter;
mod notifications;
mod oidc;
mod pin;
mod probes;
mod reads;
mod scheduler;
mod secret_id;
mod shared_paths;
mod sign_outs;
mod token;
mod token_access;
mod url_secrets;
mod variables;
mod visibility;
mod volumes;
mod wire;
mod writes;

pub use self::address::is_loopback_host;
pub use self::client::Client;
pub use self::connection::Connection;
pub use self::consul::ConsulClient;
pub use self::error::{Error, Result, root_cause};
pub use self::events::{Event, EventBatch, EventStream};
pub use self::job_file::{JobFile, JobFileError};
pub use self::notifications::NotificationVariables;
pub use self::oidc::{AuthUrl, OidcAttempt, OidcError};
pub use self::probes::ProbeResult;
pub use self::reads::{Listed, MAX_CONCURRENT_REQUESTS, Namespaces, ServerInfo, WriteIndexes};
pub use self::scheduler::{OPERATOR_READ, SchedulerSettings};
pub use self::secret_id::SecretId;
pub use self::shared_paths::{SharedPath, SharedPaths};
pub use self::sign_outs::SignOutVariable;
pub use self::token_access::TokenAccess;
pub use self::variables::{Variable, Variables};
pub use self::wire::{
    AllocRecord, Decoded, EvaluationState, NodeRecord, TaskStates, UnreadableObject, VolumeKey, VolumeStub,
};
