//! Reads CSI volumes, dynamic host volumes and volume claims. Many tokens may not read these, and older servers do not
//! have all of them. So a refused read returns `None`, and only an unreachable Nomad is an error.

use plimsoll_cluster::model::{CsiVolume, DynamicVolume, StickyClaim};
use plimsoll_shared::text::encode;

use crate::client::{Call, OrWithheld};
use crate::reads::{READ_JOB, entries, one};
use crate::wire::{Wire, WireClaim, WireCsiVolume, WireDynamicVolume, WireVolumeStub};
use crate::{Client, Result, VolumeKey, VolumeStub};

impl Client {
    /// Lists the volumes of one kind, which is `csi` or `host`.
    pub async fn volumes(&self, kind: &str) -> Result<Option<Vec<VolumeStub>>> {
        table::<WireVolumeStub>(self.get("volumes", READ_JOB).with("type", kind)).await
    }

    pub async fn claims(&self) -> Result<Option<Vec<StickyClaim>>> {
        table::<WireClaim>(self.get("volumes/claims", READ_JOB)).await
    }

    pub async fn csi_volume(&self, key: &VolumeKey) -> Result<Option<CsiVolume>> {
        self.volume::<WireCsiVolume>("csi", key).await
    }

    pub async fn dynamic_volume(&self, key: &VolumeKey) -> Result<Option<DynamicVolume>> {
        self.volume::<WireDynamicVolume>("host", key).await
    }

    async fn volume<W: Wire>(&self, kind: &str, VolumeKey { namespace, id }: &VolumeKey) -> Result<Option<W::Model>> {
        let call = self.get(&format!("volume/{kind}/{}", encode(id)), READ_JOB).with("namespace", namespace);
        Ok(one::<W>(call).await.or_withheld()?.flatten().and_then(Result::ok))
    }
}

async fn table<W: Wire>(call: Call<'_>) -> Result<Option<Vec<W::Model>>> {
    let listed = entries::<W>(call.with("namespace", "*")).await.or_withheld()?;
    Ok(listed.and_then(|listed| listed.items.into_iter().map(Result::ok).collect()))
}
