//! Reads CSI volumes, dynamic host volumes and volume claims. Many tokens may not read these, and older servers do not
//! have all of them. So a refused read returns `None`, and only an unreachable Nomad is an error.

use plimsoll_cluster::model::{CsiVolume, DynamicVolume, StickyClaim};
use plimsoll_shared::text::url_encode;

use crate::client::{OrRefused, Request};
use crate::reads::{READ_JOB, read_list, read_object};
use crate::wire::{Wire, WireClaim, WireCsiVolume, WireDynamicVolume, WireVolumeStub};
use crate::{Client, Result, VolumeKey, VolumeStub};

impl Client {
    /// Lists the volumes of one kind, which is `csi` or `host`.
    pub async fn volumes(&self, kind: &str) -> Result<Option<Vec<VolumeStub>>> {
        read_optional_list::<WireVolumeStub>(self.get("volumes", READ_JOB).with_param("type", kind)).await
    }

    pub async fn volume_claims(&self) -> Result<Option<Vec<StickyClaim>>> {
        read_optional_list::<WireClaim>(self.get("volumes/claims", READ_JOB)).await
    }

    pub async fn csi_volume(&self, key: &VolumeKey) -> Result<Option<CsiVolume>> {
        self.volume::<WireCsiVolume>("csi", key).await
    }

    pub async fn dynamic_volume(&self, key: &VolumeKey) -> Result<Option<DynamicVolume>> {
        self.volume::<WireDynamicVolume>("host", key).await
    }

    async fn volume<W: Wire>(&self, kind: &str, VolumeKey { namespace, id }: &VolumeKey) -> Result<Option<W::Model>> {
        let request =
            self.get(&format!("volume/{kind}/{}", url_encode(id)), READ_JOB).with_param("namespace", namespace);
        Ok(read_object::<W>(request).await.none_if_refused()?.flatten().and_then(Result::ok))
    }
}

async fn read_optional_list<W: Wire>(request: Request<'_>) -> Result<Option<Vec<W::Model>>> {
    let listed = read_list::<W>(request.with_param("namespace", "*")).await.none_if_refused()?;
    Ok(listed.and_then(|listed| listed.items.into_iter().map(Result::ok).collect()))
}
