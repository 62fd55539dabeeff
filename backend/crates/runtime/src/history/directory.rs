//! Finds a cluster's history in the data directory, and decides which process writes to it.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use plimsoll_cluster::model::Cluster;
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::text::url_encode;
use plimsoll_shared::time::Timestamp;

use super::database::{Database, MIGRATIONS};
use super::error::{Result, StoreError};
use crate::random::random_hex;

const EXTENSION: &str = "sqlite";
/// How many of the oldest allocations are part of a cluster's identity.
const IDENTIFYING_ALLOCS: usize = 32;

/// What a cluster is recognised by. Nomad's API has no ID for a cluster, but those of servers and allocations are
/// random. Servers are replaced, and so are allocations, but hardly all of both while Plimsoll is not looking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity(pub BTreeSet<String>);

impl Identity {
    pub fn of(cluster: &Cluster) -> Self {
        let live = cluster.allocs().filter(|alloc| alloc.is_live());
        let oldest = live.k_smallest_by_key(IDENTIFYING_ALLOCS, |alloc| alloc.create_index);
        Self(oldest.map(|alloc| alloc.id.to_string()).chain(cluster.region_info.server_ids.iter().cloned()).collect())
    }

    pub fn matches(&self, cluster: &Cluster) -> bool {
        self.0
            .iter()
            .any(|id| cluster.region_info.server_ids.contains(id) || cluster.alloc(&AllocId::from(id)).is_some())
    }
}

/// A cluster's history file.
pub struct HistoryFile {
    pub path: PathBuf,
    pub for_reading: Database,
    /// `None` if another process records into the file.
    pub for_writing: Option<(Database, WriteLock)>,
}

/// While this exists, no other process writes to the file. The operating system releases it if the process dies.
pub struct WriteLock(File);

pub struct Directory {
    path: PathBuf,
    /// The damaged files that this process has set aside.
    pub set_aside: usize,
}

impl Directory {
    pub fn new(data_dir: &Path) -> Self {
        Self { path: data_dir.join("history"), set_aside: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Opens the cluster's file, or creates one. A damaged file is set aside, as is `known_damaged`.
    pub fn open(&mut self, cluster: &Cluster, known_damaged: Option<&Path>, now: Timestamp) -> Result<HistoryFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        fs::set_permissions(&self.path, Permissions::from_mode(0o700))?;
        // Two processes that start together must not each create a file.
        let directory = File::open(&self.path)?;
        directory.lock()?;

        let region = url_encode(&cluster.region_info.region).to_string();
        for path in self.files_of(&region)? {
            let opened = match known_damaged {
                Some(damaged) if damaged == path => Err(StoreError::Damaged("a read has failed".to_owned())),
                _ => open_if_of(&path, cluster),
            };
            match opened {
                Ok(Some(file)) => return Ok(file),
                Ok(None) => {}
                Err(error) if error.is_damage() => self.move_aside(&path, error, now)?,
                Err(error) => return Err(error),
            }
        }
        let path =
            self.path.join(format!("{region}.{}.{EXTENSION}", random_hex::<4>().map_err(std::io::Error::other)?));
        // SQLite gives its other files the permissions of this one.
        drop(private_file().create_new(true).open(&path)?);
        create(&path, cluster).inspect_err(|_| remove(&path))
    }

    fn files_of(&self, region: &str) -> Result<Vec<PathBuf>> {
        let paths: Vec<_> = fs::read_dir(&self.path)?.map_ok(|entry| entry.path()).try_collect()?;
        let is_of_region = |path: &PathBuf| {
            let parts = path.file_name().and_then(|name| name.to_str()?.rsplitn(3, '.').collect_tuple());
            parts.is_some_and(|(extension, _, name)| (extension, name) == (EXTENSION, region))
        };
        Ok(paths.into_iter().filter(is_of_region).sorted().collect())
    }

    /// Renames a damaged file with its write-ahead log. Only the process that writes to it may do that.
    fn move_aside(&mut self, path: &Path, cause: StoreError, now: Timestamp) -> Result<()> {
        let Some(_lock) = try_lock(path)? else { return Err(cause) };
        let new_path = path.with_extension(format!("damaged-{}", now.0));
        fs::rename(path, &new_path)?;
        let log = with_suffix(path, "-wal");
        if log.exists() {
            fs::rename(log, with_suffix(&new_path, "-wal"))?;
        }
        remove(path);
        tracing::error!(file = %new_path.display(), "a history was set aside, because {cause}");
        self.set_aside += 1;
        Ok(())
    }
}

fn open_if_of(path: &Path, cluster: &Cluster) -> Result<Option<HistoryFile>> {
    let for_reading = Database::open(path)?;
    if !Identity(for_reading.identity()?.into_iter().collect()).matches(cluster) {
        return Ok(None);
    }
    let format = for_reading.format()?;
    if format > MIGRATIONS.len() {
        return Err(StoreError::NewerFormat(format));
    }
    let for_writing = try_lock(path)?.map(|lock| open_for_writing(path, lock)).transpose()?;
    Ok(Some(HistoryFile { path: path.to_owned(), for_reading, for_writing }))
}

fn create(path: &Path, cluster: &Cluster) -> Result<HistoryFile> {
    let lock = try_lock(path)?.ok_or_else(|| std::io::Error::from(std::io::ErrorKind::WouldBlock))?;
    let (database, lock) = open_for_writing(path, lock)?;
    save_identity(&database.lock(), &Identity::of(cluster))?;
    Ok(HistoryFile { path: path.to_owned(), for_reading: Database::open(path)?, for_writing: Some((database, lock)) })
}

fn open_for_writing(path: &Path, lock: WriteLock) -> Result<(Database, WriteLock)> {
    let database = Database::open(path)?;
    database.check()?;
    database.migrate(MIGRATIONS)?;
    Ok((database, lock))
}

pub fn save_identity(connection: &rusqlite::Connection, identity: &Identity) -> Result<()> {
    let ids = serde_json::to_string(&identity.0)?;
    connection.execute("INSERT OR IGNORE INTO identity SELECT value FROM json_each(?1)", [&ids])?;
    connection.execute("DELETE FROM identity WHERE id NOT IN (SELECT value FROM json_each(?1))", [&ids])?;
    Ok(())
}

/// The lock is a file of its own, because closing any handle of a database would release SQLite's locks on it.
fn try_lock(path: &Path) -> Result<Option<WriteLock>> {
    let lock = WriteLock(private_file().create(true).open(with_suffix(path, "-lock"))?);
    match lock.0.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Removes what is left of a database. A leftover harms nothing, so errors are ignored.
fn remove(path: &Path) {
    for suffix in ["", "-wal", "-shm", "-lock"] {
        _ = fs::remove_file(with_suffix(path, suffix));
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
