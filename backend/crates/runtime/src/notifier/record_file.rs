//! This process's own copy of what a webhook has been told. It prevents repeats after a restart if Nomad's copy is out
//! of reach: during an outage, or with a token that may not write it.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use plimsoll_engine::notifications::Notified;
use plimsoll_shared::text::url_encode;
use tempfile::NamedTempFile;

pub(super) struct RecordFile {
    directory: PathBuf,
    path: PathBuf,
}

impl RecordFile {
    /// `region` is `None` for the home region, whose name is not known until Nomad answers.
    pub fn new(directory: &Path, webhook_id: &str, region: Option<&str>) -> Self {
        let region = region.map(|name| format!("-{}", url_encode(name))).unwrap_or_default();
        Self { directory: directory.to_owned(), path: directory.join(format!("notified-{webhook_id}{region}.json")) }
    }

    pub fn read(&self) -> Option<Notified> {
        Notified::parse(&fs::read_to_string(&self.path).ok()?)
    }

    pub fn write(&self, notified: &Notified) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let mut file = NamedTempFile::new_in(&self.directory)?;
        file.write_all(notified.to_json().as_bytes())?;
        file.persist(&self.path)?;
        Ok(())
    }
}
