//! The lock that allows one run at a time, across replicas and terminals.

use std::sync::Arc;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Brake, Control, LEASE, Lock, StartError};

/// Renews itself until it is released. If it cannot, it pulls the brake.
pub struct Lease {
    control: Arc<dyn Control>,
    id: String,
    brake: Brake,
    renewal: AbortOnDropHandle<()>,
}

impl Lease {
    pub async fn take(control: Arc<dyn Control>, holder: &str) -> Result<Self, StartError> {
        let id = match control.lock(holder).await? {
            Lock::Ours(id) => id,
            Lock::HeldBy(other) => return Err(StartError::Busy(other)),
        };
        let brake = Brake::default();
        let renewal = AbortOnDropHandle::new(tokio::spawn(renew(control.clone(), id.clone(), brake.clone())));
        Ok(Self { control, id, brake, renewal })
    }

    pub fn brake(&self) -> &Brake {
        &self.brake
    }

    pub async fn release(self) {
        drop(self.renewal);
        if let Err(error) = self.control.unlock(&self.id).await {
            tracing::warn!("the lock was not released, and will lapse: {error}");
        }
    }
}

async fn renew(control: Arc<dyn Control>, id: String, brake: Brake) {
    let mut renewed = Instant::now();
    loop {
        sleep(LEASE / 4).await;
        match control.renew(&id).await {
            Ok(()) => renewed = Instant::now(),
            Err(error) if error == crate::nomad::Error::Conflict || renewed.elapsed() >= LEASE => {
                brake.send_replace(Some(format!("its lock could not be renewed: {error}")));
                return;
            }
            Err(_) => {}
        }
    }
}
