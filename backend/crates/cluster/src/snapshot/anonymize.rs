//! Anonymizes a snapshot for a bug report. Names change, but every placement check gives the same result.
//!
//! Each struct is destructured without `..`, so that the compiler reports a new field that is not handled here.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::ids::{AllocId, NodeId};

use super::Snapshot;
use super::aliases::{Aliases, NameKind, is_common};
use crate::fit::glob_matches;
use crate::model::*;

impl Snapshot {
    pub fn anonymized(mut self) -> Self {
        let datacenters: BTreeSet<_> = self.nodes.iter().map(|node| node.datacenter.clone()).collect();
        self.job_versions_mut().for_each(|job| expand_datacenter_globs(&mut job.datacenters, &datacenters));

        let mut aliases = Aliases::default();
        let mut renamed = self.clone();
        // The first pass only collects the names, so its result is dropped.
        aliases.rename(&mut self.clone());
        aliases.assign_aliases();
        aliases.rename(&mut renamed);
        renamed.restore_constraint_results(self);
        renamed
    }

    /// Repairs the constraints whose result changed with the aliases, such as regular expressions and orderings.
    ///
    /// Each is replaced by a test of a new node meta key, which holds the original result for that node.
    fn restore_constraint_results(&mut self, Self { nodes, mut jobs, mut earlier_jobs, .. }: Self) {
        let mut replacements = BTreeMap::new();
        let mut added_keys = 0;
        let old_rules = jobs.iter_mut().chain(&mut earlier_jobs).flat_map(Job::constraints_mut);
        let new_rules = self.jobs.iter_mut().chain(&mut self.earlier_jobs).flat_map(Job::constraints_mut);
        for (old, new) in old_rules.zip(new_rules) {
            let original_text = (old.left.clone(), old.operand.clone(), old.right.clone());
            let replacement = replacements.entry(original_text).or_insert_with(|| {
                let mut pairs = nodes.iter().zip(&self.nodes);
                if pairs.all(|(old_node, new_node)| old.matches(old_node) == new.matches(new_node)) {
                    return new.clone();
                }
                added_keys += 1;
                let key = format!("rule-{added_keys}");
                for (old_node, new_node) in nodes.iter().zip(&mut self.nodes) {
                    let result = old.matches(old_node).map_or(REDACTED.to_owned(), |matches| matches.to_string());
                    new_node.meta.insert(key.clone(), result);
                }
                Constraint::new(&format!("${{meta.{key}}}"), "=", "true")
            });
            *new = replacement.clone();
        }
    }
}

/// Replaces each datacenter pattern with the datacenters that it matches.
fn expand_datacenter_globs(wanted: &mut Vec<String>, known: &BTreeSet<String>) {
    let matching =
        |pattern: String| match known.iter().filter(|name| glob_matches(&pattern, name)).cloned().collect_vec() {
            names if names.is_empty() || pattern == "*" => vec![pattern],
            names => names,
        };
    *wanted = take(wanted).into_iter().flat_map(matching).unique().collect();
}

/// Replaces each key of a map with what `rename` returns for it. `rename` may also change the value.
fn rekey<V>(map: &mut BTreeMap<String, V>, mut rename: impl FnMut(&str, &mut V) -> String) {
    *map = take(map).into_iter().map(|(key, mut value)| (rename(&key, &mut value), value)).collect();
}

fn redact(message: &mut String) {
    if !message.is_empty() {
        REDACTED.clone_into(message);
    }
}

/// Whether the attribute is a version that implied constraints test. Those are recognised by their text, so it is kept.
fn is_tool_version(attribute: &str) -> bool {
    let parts = attribute.split('.').collect_vec();
    matches!(parts[..], ["nomad" | "consul" | "vault", .., "version"] | ["plugins", "cni", "version", _])
}

impl Aliases {
    fn rename(&mut self, snapshot: &mut Snapshot) {
        let Snapshot {
            region_info,
            nodes,
            jobs,
            earlier_jobs,
            allocations,
            deployments,
            evaluations,
            volumes,
            format: _,
            taken_at: _,
        } = snapshot;
        self.region_info(region_info);
        nodes.iter_mut().for_each(|node| self.node(node));
        jobs.iter_mut().chain(earlier_jobs).for_each(|job| self.job_spec(job));
        allocations.iter_mut().for_each(|alloc| self.alloc(Arc::make_mut(alloc)));
        for Deployment { key, id, create_index: _, status: _, job_version: _, paused: _, unpromoted, promoted } in
            deployments
        {
            id.clear();
            *unpromoted = unpromoted.iter().map(|group| self.name(NameKind::Group, group)).collect();
            rekey(promoted, |group, _| self.name(NameKind::Group, group));
            *key = self.job(key);
        }
        for PendingEvaluation { id, key, blocked: _ } in evaluations {
            *id = self.name(NameKind::Id, id);
            *key = self.job(key);
        }
        self.volumes(Arc::make_mut(volumes));
    }

    fn region_info(&mut self, info: &mut RegionInfo) {
        let RegionInfo { region, pools, unreadable, quotas, server_ids, servers: _, scheduler: _, visibility: _ } =
            info;
        server_ids.clear();
        *region = self.name_unless_common(NameKind::Region, region);
        pools.iter_mut().for_each(|pools| rekey(pools, |name, _| self.value(NameKind::Pool, name)));
        *unreadable = (1..=unreadable.len()).map(|number| (format!("object {number}"), REDACTED.to_owned())).collect();
        rekey(quotas, |namespace, quota| {
            *quota = self.name(NameKind::Quota, quota);
            self.namespace(namespace)
        });
    }

    #[rustfmt::skip]
    fn node(&mut self, node: &mut Node) {
        let Node {
            id, name, datacenter, pool, class, attributes, meta, drivers, network_modes, addresses, interfaces,
            host_volumes, csi_plugins, events, drained_by,
            status: _, eligible: _, draining: _, total: _, reserved: _, cores: _, max_allocs: _, dynamic_ports: _,
            devices: _, create_index: _, last_drain: _,
        } = node;
        *drained_by = None;
        self.node_id(id);
        *name = self.value(NameKind::Node, name);
        *datacenter = self.value(NameKind::Datacenter, datacenter);
        *pool = self.value(NameKind::Pool, pool);
        *class = self.value(NameKind::Class, class);
        attributes.edit(|attributes| rekey(attributes, |key, value| {
            if !is_tool_version(key) {
                *value = self.value(NameKind::Value, value);
            }
            self.key(key)
        }));
        self.labels(meta);
        rekey(drivers, |name, DriverStatus { message, detected: _, healthy: _ }| {
            redact(message);
            self.key(name)
        });
        network_modes.iter_mut().for_each(|mode| *mode = self.key(mode));
        addresses.iter_mut().for_each(|address| self.address(address));
        for Interface { device, address, mbits: _ } in interfaces {
            *device = self.key(device);
            self.address(address);
        }
        rekey(host_volumes, |name, HostVolume { id, read_only: _ }| {
            id.iter_mut().for_each(|id| *id = self.name(NameKind::Id, id));
            self.volume(name)
        });
        rekey(csi_plugins, |name, CsiPlugin { message, topology, healthy: _, max_volumes: _ }| {
            redact(message);
            topology.iter_mut().for_each(|topology| self.labels(topology));
            self.name(NameKind::Plugin, name)
        });
        // Redact free text. The other event messages are fixed phrases from Nomad, and are safe to keep.
        for event in events {
            if event.kind == NodeEventKind::Other && event.transition().is_none() {
                let NodeEvent { message, index: _, at: _, kind: _ } = event;
                redact(message);
            }
        }
    }

    fn node_id(&mut self, id: &mut NodeId) {
        *id = (&self.name(NameKind::NodeId, id.as_str())).into();
    }

    fn alloc_id(&mut self, id: &mut AllocId) {
        *id = (&self.name(NameKind::Id, id.as_str())).into();
    }

    fn labels(&mut self, labels: &mut BTreeMap<String, String>) {
        rekey(labels, |key, value| {
            *value = self.value(NameKind::Value, value);
            self.key(key)
        });
    }

    fn address(&mut self, NodeAddress { alias, ip, reserved_ports: _ }: &mut NodeAddress) {
        *alias = self.value(NameKind::Network, alias);
        *ip = self.value(NameKind::Value, ip);
    }

    #[rustfmt::skip]
    fn job_spec(&mut self, job: &mut Job) {
        job.constraints_mut().for_each(|rule| *rule = self.constraint(rule));
        let Job {
            key, name, datacenters, pool, groups, meta, parent,
            constraints: _, kind: _, version: _, priority: _, stopped: _, submitted_at: _, is_parent: _, periodic: _,
            stable: _,
        } = job;
        *key = self.job(key);
        *name = None;
        *pool = self.value(NameKind::Pool, pool);
        parent.iter_mut().for_each(|id| *id = self.name(NameKind::Job, id));
        datacenters.iter_mut().for_each(|name| *name = self.value(NameKind::Datacenter, name));
        MoveMeta::keep_only_known_words(meta);
        groups.iter_mut().for_each(|group| self.group(group));
    }

    fn constraint(&mut self, Constraint { left, operand, right, .. }: &Constraint) -> Constraint {
        let is_a_range = matches!(operand.as_str(), "version" | "semver")
            && right.split(',').all(|bound| is_common(bound.trim_start_matches(['<', '>', '=', '!', '~', ' ']).trim()));
        let right = match right.parse::<usize>() {
            // No job has this many allocations, so capping the limit changes no result.
            Ok(limit) if operand == "distinct_property" => limit.min(999_999).to_string(),
            _ if is_a_range => right.clone(),
            _ => self.target(right),
        };
        Constraint::new(&self.target(left), operand, &right)
    }

    #[rustfmt::skip]
    fn group(&mut self, group: &mut Group) {
        let Group {
            name, tasks, network: Network { mode, ports }, volumes, spreads, meta,
            constraints: _, affinities: _, count: _, disk: _, features: _, healthy_deadline_seconds: _,
            min_healthy_seconds: _, shutdown_delay_seconds: _, migrate_max_parallel: _, update: _,
        } = group;
        *name = self.name(NameKind::Group, name);
        *mode = self.key(mode);
        self.ports(ports);
        for Task { name, driver, network, constraints: _, devices: _, phase: _, cpu: _, cores: _, memory: _ } in tasks {
            *name = self.name(NameKind::Task, name);
            *driver = self.key(driver);
            network.iter_mut().for_each(|TaskNetwork { ports, mbits: _ }| self.ports(ports));
        }
        for VolumeRequest { source, kind: _, read_only: _, per_alloc: _, sticky: _, modes: _ } in volumes {
            *source = self.volume(source);
        }
        for Spread { attribute, targets, weight: _ } in spreads {
            *attribute = self.target(attribute);
            rekey(targets, |value, _| self.value(NameKind::Value, value));
        }
        MoveMeta::keep_only_known_words(meta);
    }

    fn ports(&mut self, ports: &mut [Port]) {
        for Port { label, host_network, number: _, ignore_collision: _ } in ports {
            *label = self.name(NameKind::Port, label);
            *host_network = self.target(host_network);
        }
    }

    #[rustfmt::skip]
    fn alloc(&mut self, alloc: &mut Alloc) {
        let index = alloc.index().map(|index| format!("[{index}]")).unwrap_or_default();
        let Alloc {
            id, name, key, group, node, next, preempted_by, failed_on, ports, bandwidth, task_failure,
            job_version: _, status: _, desired_run: _, migrating: _, healthy: _, canary: _, size: _, memory_max: _,
            cores: _, devices: _, create_index: _, created_at: _, has_follow_up: _, timed_out: _,
        } = alloc;
        [id].into_iter().chain(next).chain(preempted_by).for_each(|id| self.alloc_id(id));
        [node].into_iter().chain(failed_on).for_each(|id| self.node_id(id));
        *key = self.job(key);
        *group = self.name(NameKind::Group, group);
        *name = format!("{}.{group}{index}", key.job);
        for BoundPort { ip, number: _, is_static: _, ignore_collision: _ } in ports {
            *ip = self.value(NameKind::Value, ip);
        }
        bandwidth.iter_mut().for_each(|(device, _)| *device = self.key(device));
        if let Some(TaskFailure { task, last, fault, has_run: _ }) = task_failure.as_deref_mut() {
            *task = self.name(NameKind::Task, task);
            [last].into_iter().chain(fault).for_each(|TaskEvent { message, at: _, kind: _ }| redact(message));
        }
    }

    fn volumes(&mut self, Volumes { csi, dynamic, claims }: &mut Volumes) {
        if let Some(csi) = csi {
            rekey(csi, |namespace, volumes| {
                volumes.values_mut().flatten().for_each(|volume| self.csi_volume(volume));
                rekey(volumes, |id, _| self.volume(id));
                self.namespace(namespace)
            });
        }
        rekey(dynamic, |id, DynamicVolume { namespace, node, state: _, capabilities: _ }| {
            *namespace = self.namespace(namespace);
            self.node_id(node);
            self.name(NameKind::Id, id)
        });
        for StickyClaim { key, group, alloc, volume } in claims.iter_mut().flatten() {
            *key = self.job(key);
            *group = self.name(NameKind::Group, group);
            *volume = self.name(NameKind::Id, volume);
            self.alloc_id(alloc);
        }
    }

    fn csi_volume(&mut self, volume: &mut CsiVolume) {
        let CsiVolume { plugin, topologies, writers, schedulable: _, access: _, claimed: _ } = volume;
        *plugin = self.name(NameKind::Plugin, plugin);
        topologies.iter_mut().for_each(|topology| self.labels(topology));
        writers.iter_mut().for_each(|id| self.alloc_id(id));
    }
}
