//! Everything that speaks to Nomad. Its JSON stops here: the rest of the program sees only the model.

mod address;
mod bearer;
mod checkup;
mod client;
mod connection;
mod consul;
mod control;
mod credentials;
mod error;
mod events;
mod health;
mod json;
mod probes;
mod reads;
mod scheduler;
mod sight;
mod sign_outs;
mod splitter;
mod token;
mod variable_names;
mod variables;
mod volumes;
mod wire;

pub use self::bearer::{Bearer, Secret};
pub use self::client::Client;
pub use self::connection::Connection;
pub use self::consul::Consul;
pub use self::control::NomadControl;
pub use self::error::{Error, Result};
pub use self::events::{Batch, Event, EventStream};
pub use self::probes::Outcome;
pub use self::reads::{CONCURRENCY, Listed, Namespaces, Reading, Servers, Writes};
pub use self::scheduler::Placing;
pub use self::sign_outs::SignOutVariable;
pub use self::variables::Variables;
pub use self::wire::{AllocRecord, NodeRecord, TaskStates, Unreadable, VolumeKey, VolumeStub};
