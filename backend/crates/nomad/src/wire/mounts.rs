//! Works out which of a task's mounts tie it to its node. Nomad does not model them: they are in the `config` of the
//! Docker and Podman drivers. Only the kind of each mount is kept, never its path.

use std::collections::BTreeSet;

use plimsoll_cluster::model::GroupFeature;
use serde::Deserialize;
use serde_json::Value;

use crate::SharedPaths;
use crate::shared_paths::normalize;

/// The directories that Nomad makes for each task.
const TASK_DIRECTORIES: [&str; 5] = ["local", "secrets", "alloc", "tmp", "private"];

/// Paths that every node has, and that hold no data even if they are mounted writable.
const SYSTEM_PATHS: [&str; 11] = [
    "/proc",
    "/sys",
    "/dev/log",
    "/dev/null",
    "/dev/random",
    "/dev/urandom",
    "/dev/shm",
    "/etc/localtime",
    "/etc/timezone",
    "/run/dbus",
    "/var/run/dbus",
];

/// The driver settings that mount something. Their shapes depend on the driver, so any JSON is accepted.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DriverConfig {
    volumes: Value,
    volume_driver: Value,
    mount: Value,
    mounts: Value,
    devices: Value,
}

impl DriverConfig {
    /// `own_files` are the destinations of the task's templates and artifacts.
    pub fn features(&self, own_files: &[&str], shared_paths: &SharedPaths) -> BTreeSet<GroupFeature> {
        let task = TaskMounts { own_files, shared_paths };
        let has_volume_driver = self.volume_driver.as_str().is_some_and(|driver| !driver.is_empty());
        let volumes = entries(&self.volumes).iter().map(|volume| task.volume(volume, has_volume_driver));
        let blocks = entries(&self.mount).iter().chain(entries(&self.mounts)).map(|block| task.mount_block(block));
        let devices = entries(&self.devices).iter().map(|_| GroupFeature::HostDevice);
        volumes.chain(blocks).flatten().chain(devices).collect()
    }
}

fn entries(setting: &Value) -> &[Value] {
    match setting {
        Value::Null => &[],
        Value::Array(entries) => entries,
        only => std::slice::from_ref(only),
    }
}

/// Finds the feature of each of a task's mounts. `None` means that a mount does not tie the task to its node. A mount
/// that is not understood counts as a writable host path.
struct TaskMounts<'a> {
    own_files: &'a [&'a str],
    shared_paths: &'a SharedPaths,
}

impl TaskMounts<'_> {
    /// An entry of `volumes`: `source:target`, or `source:target:options`.
    fn volume(&self, volume: &Value, has_volume_driver: bool) -> Option<GroupFeature> {
        let Some((source, rest)) = volume.as_str().and_then(|volume| volume.trim().split_once(':')) else {
            return Some(GroupFeature::HostPath);
        };
        let options = rest.rsplit_once(':').map_or("", |(_, options)| options);
        // Podman's `O` is an overlay, whose changes are discarded.
        let is_read_only = options.split(',').any(|option| matches!(option.trim(), "ro" | "O"));
        let is_drive_letter = source.len() == 1 && rest.starts_with(['\\', '/']) && rest.contains(":\\");
        if is_drive_letter {
            return (!is_read_only).then_some(GroupFeature::HostPath);
        }
        // Without a volume driver, Nomad mounts a bare name from the task's directory. Its author means a named volume
        // all the same, and the data would not follow a move.
        let is_bare_name = !source.contains(['/', '\\', '$']) && !source.starts_with('.');
        let is_own = TASK_DIRECTORIES.contains(&source) || self.is_own_file(source) || is_read_only;
        if is_bare_name && (has_volume_driver || !is_own) {
            return Some(GroupFeature::DockerVolume);
        }
        self.bind(source, is_read_only)
    }

    fn is_own_file(&self, name: &str) -> bool {
        self.own_files.iter().any(|file| normalize(file).first() == Some(&name))
    }

    fn mount_block(&self, block: &Value) -> Option<GroupFeature> {
        let source = block["source"].as_str().unwrap_or_default();
        let is_read_only = block["readonly"] == true
            || block["readonly"] == "true"
            || entries(&block["options"]).iter().any(|option| option == "ro");
        match block["type"].as_str().unwrap_or_default() {
            "tmpfs" => None,
            "bind" => self.bind(source, is_read_only),
            // A volume without a name is removed with its container.
            "volume" | "" if block.is_object() => (!source.is_empty()).then_some(GroupFeature::DockerVolume),
            _ => Some(GroupFeature::HostPath),
        }
    }

    fn bind(&self, source: &str, is_read_only: bool) -> Option<GroupFeature> {
        let path = normalize(source);
        let is_under = |prefix: &&str| source.starts_with('/') && path.starts_with(&normalize(prefix));
        let is_socket = source.ends_with(".sock") || source.ends_with(".socket") || source.starts_with(r"\\.\pipe\");
        if is_socket || is_in_alloc_directory(source) || SYSTEM_PATHS.iter().any(is_under) {
            None
        } else if is_under(&"/dev") {
            Some(GroupFeature::HostDevice)
        } else if is_read_only {
            None
        } else if self.shared_paths.contains(source) {
            Some(GroupFeature::SharedPath)
        } else {
            Some(GroupFeature::HostPath)
        }
    }
}

/// A relative source starts in the task's directory. The allocation's directory is one level above that.
///
/// `${NOMAD_TASK_DIR}` and its like do not count: they hold the path inside the container, such as `/local`, and as a
/// source that is a path on the host.
fn is_in_alloc_directory(source: &str) -> bool {
    let is_relative = !source.starts_with(['/', '\\', '$', '~']) && !source.contains(':');
    is_relative && !normalize(source).starts_with(&["..", ".."])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kinds(config: &Value) -> Vec<GroupFeature> {
        let shared_paths = SharedPaths::from_iter(["/mnt/nfs/".parse().unwrap()]);
        let config = DriverConfig::deserialize(config).unwrap();
        config.features(&["nginx.conf", "www/index.html"], &shared_paths).into_iter().collect()
    }

    #[test]
    fn each_entry_of_volumes_has_its_kind() {
        let harmless = [
            "local/app.conf:/etc/app.conf",
            "./local:/config",
            "local:/config",
            "secrets/key:/key:ro",
            "../alloc/data:/data",
            "${NOMAD_TASK_DIR}/x:/x:ro",
            "nginx.conf:/etc/nginx.conf",
            "www:/var/www",
            "/etc/ssl:/etc/ssl:ro",
            "/srv/a:/a:z,ro",
            "/srv/a:/a:O",
            "/var/run/docker.sock:/var/run/docker.sock",
            "/etc/localtime:/etc/localtime",
            "/sys/fs:/host/fs",
            r"C:\certs:C:\certs:ro",
        ];
        let host_paths = [
            "/srv/db:/db",
            "/srv/db:/db:rw",
            "/srv/db:/ro",
            "/srv/db:/db:z",
            "../../other:/db",
            "local/../../../x:/x",
            "${meta.data}/db:/db",
            "${NOMAD_ALLOC_DIR}/data:/db",
            "/mnt/nfs2/db:/db",
            "/mnt/nfs/../db:/db",
            "/mnt/nfs/${node.unique.name}:/db",
            "/system/db:/db",
            "/proc/../srv:/db",
            r"C:\data:C:\data",
            "nonsense",
        ];
        let expected: [(&[&str], &[GroupFeature]); 5] = [
            (&harmless, &[]),
            (&host_paths, &[GroupFeature::HostPath]),
            (&["pgdata:/var/lib/postgresql"], &[GroupFeature::DockerVolume]),
            (&["/mnt/nfs:/data", "/mnt//nfs/${NOMAD_JOB_NAME}:/data"], &[GroupFeature::SharedPath]),
            (&["/dev/ttyUSB0:/dev/ttyUSB0", "/dev/dri:/dev/dri:ro"], &[GroupFeature::HostDevice]),
        ];
        for (volumes, features) in expected {
            for volume in volumes {
                assert_eq!(kinds(&json!({"volumes": [volume]})), features, "{volume}");
            }
        }
    }

    #[test]
    fn mount_blocks_volume_drivers_and_devices_have_their_kinds() {
        let mount = |block| kinds(&json!({"mount": [block]}));
        assert_eq!(mount(json!({"type": "tmpfs", "target": "/tmp"})), []);
        assert_eq!(mount(json!({"type": "bind", "source": "config", "target": "/c"})), []);
        assert_eq!(mount(json!({"type": "bind", "source": "/srv", "readonly": true})), []);
        assert_eq!(mount(json!({"type": "bind", "source": "/srv", "options": ["rbind", "ro"]})), []);
        assert_eq!(mount(json!({"type": "volume", "target": "/cache"})), []);
        assert_eq!(mount(json!({"type": "bind", "source": "/srv", "readonly": false})), [GroupFeature::HostPath]);
        assert_eq!(mount(json!({"source": "db", "readonly": true})), [GroupFeature::DockerVolume]);
        assert_eq!(mount(json!(7)), [GroupFeature::HostPath]);
        assert_eq!(kinds(&json!({"mounts": {"type": "volume", "source": "db"}})), [GroupFeature::DockerVolume]);
        assert_eq!(
            kinds(&json!({"volumes": ["local:/db:ro"], "volume_driver": "local"})),
            [GroupFeature::DockerVolume]
        );
        assert_eq!(kinds(&json!({"devices": [{"host_path": "/dev/sda"}]})), [GroupFeature::HostDevice]);
        assert_eq!(kinds(&json!({"volumes": [], "mount": null, "devices": []})), []);
    }
}
