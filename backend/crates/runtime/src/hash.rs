//! Names for secrets, which may be stored where the secrets may not.

use sha2::{Digest, Sha256};

/// Identifies a secret without revealing it. Stored records and paths contain it, so it must not change.
pub fn short_hash(secret: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(secret)[..8])
}
