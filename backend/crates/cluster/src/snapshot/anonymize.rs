//! Anonymizes a snapshot for a bug report. Names change, but every placement check gives the same result.
//!
//! Each struct is destructured without `..`, so that the compiler reports a new field that is not handled here.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_shared::ids::{AllocId, NodeId};

use super::Snapshot;
use super::aliases::{Aliases, Kind, is_common};
use crate::fit::glob;
use crate::model::Constraint;
use crate::model::*;

impl Snapshot {
    pub fn anonymized(mut self) -> Self {
        let datacenters: BTreeSet<_> = self.nodes.iter().map(|node| node.datacenter.clone()).collect();
        self.job_versions_mut().for_each(|job| spell_out(&mut job.datacenters, &datacenters));

        let (mut aliases, mut renamed) = (Aliases::default(), self.clone());
        aliases.rename(&mut self.clone());
        aliases.settle();
        aliases.rename(&mut renamed);
        renamed.restore_verdicts(self);
        renamed
    }

    /// Repairs the constraints whose result changed with the aliases, such as regular expressions and orderings.
    ///
    /// Each is replaced by a test of a new node meta key, which holds the original result for that node.
    fn restore_verdicts(&mut self, Self { nodes, mut jobs, mut earlier_jobs, .. }: Self) {
        let (mut mended, mut stand_ins) = (BTreeMap::new(), 0);
        let old_rules = jobs.iter_mut().chain(&mut earlier_jobs).flat_map(Job::rules_mut);
        let new_rules = self.jobs.iter_mut().chain(&mut self.earlier_jobs).flat_map(Job::rules_mut);
        for (old, new) in old_rules.zip(new_rules) {
            let rule = mended.entry((old.left.clone(), old.operand.clone(), old.right.clone())).or_insert_with(|| {
                if nodes.iter().zip(&self.nodes).all(|(was, is)| old.holds(was) == new.holds(is)) {
                    return new.clone();
                }
                stand_ins += 1;
                let key = format!("rule-{stand_ins}");
                for (was, is) in nodes.iter().zip(&mut self.nodes) {
                    is.meta.insert(key.clone(), old.holds(was).map_or(MASK.to_owned(), |holds| holds.to_string()));
                }
                Constraint::new(&format!("${{meta.{key}}}"), "=", "true")
            });
            *new = rule.clone();
        }
    }
}

/// Replaces each datacenter pattern with the datacenters that it matches.
fn spell_out(wanted: &mut Vec<String>, known: &BTreeSet<String>) {
    let matching = |pattern: String| match known.iter().filter(|name| glob(&pattern, name)).cloned().collect_vec() {
        names if names.is_empty() || pattern == "*" => vec![pattern],
        names => names,
    };
    *wanted = take(wanted).into_iter().flat_map(matching).unique().collect();
}

fn rekey<V>(map: &mut BTreeMap<String, V>, mut rename: impl FnMut(&str, &mut V) -> String) {
    *map = take(map).into_iter().map(|(key, mut value)| (rename(&key, &mut value), value)).collect();
}

fn blank(message: &mut String) {
    if !message.is_empty() {
        MASK.clone_into(message);
    }
}

fn keep_only_the_opt_out(meta: &mut BTreeMap<String, String>) {
    meta.retain(|key, value| (key.as_str(), value.as_str()) == OPT_OUT);
}

/// Whether the attribute is a version that implied constraints test. Those are recognised by their text, so it is kept.
fn is_a_tools_version(attribute: &str) -> bool {
    let parts = attribute.split('.').collect_vec();
    matches!(parts[..], ["nomad" | "consul" | "vault", .., "version"] | ["plugins", "cni", "version", _])
}

impl Aliases {
    fn rename(&mut self, snapshot: &mut Snapshot) {
        let Snapshot {
            facts,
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
        self.facts(facts);
        nodes.iter_mut().for_each(|node| self.node(node));
        jobs.iter_mut().chain(earlier_jobs).for_each(|job| self.spec(job));
        allocations.iter_mut().for_each(|alloc| self.alloc(Arc::make_mut(alloc)));
        for Deployment { key, create_index: _, status: _, job_version: _, paused: _, unpromoted, promoted } in
            deployments
        {
            *unpromoted = unpromoted.iter().map(|group| self.name(Kind::Group, group)).collect();
            rekey(promoted, |group, _| self.name(Kind::Group, group));
            *key = self.job(key);
        }
        for Evaluation { id, key, blocked: _ } in evaluations {
            (*id, *key) = (self.name(Kind::Id, id), self.job(key));
        }
        self.volumes(Arc::make_mut(volumes));
    }

    fn facts(&mut self, Facts { region, pools, unreadable, quotas, servers: _, scheduler: _, sight: _ }: &mut Facts) {
        *region = self.word(Kind::Region, region);
        pools.iter_mut().for_each(|pools| rekey(pools, |name, _| self.value(Kind::Pool, name)));
        *unreadable = (1..=unreadable.len()).map(|number| (format!("object {number}"), MASK.to_owned())).collect();
        rekey(quotas, |namespace, quota| {
            *quota = self.name(Kind::Quota, quota);
            self.namespace(namespace)
        });
    }

    #[rustfmt::skip]
    fn node(&mut self, node: &mut Node) {
        let Node {
            id, name, datacenter, pool, class, attributes, meta, drivers, network_modes, addresses, interfaces,
            host_volumes, csi_plugins, events,
            status: _, eligible: _, draining: _, total: _, reserved: _, cores: _, max_allocs: _, dynamic_ports: _,
            devices: _, create_index: _, last_drain: _,
        } = node;
        self.node_id(id);
        for (kind, text) in [(Kind::Node, name), (Kind::Datacenter, datacenter), (Kind::Pool, pool), (Kind::Class, class)] {
            *text = self.value(kind, text);
        }
        rekey(attributes, |key, value| {
            if !is_a_tools_version(key) {
                *value = self.value(Kind::Value, value);
            }
            self.key(key)
        });
        self.labels(meta);
        rekey(drivers, |name, Driver { message, detected: _, healthy: _ }| {
            blank(message);
            self.key(name)
        });
        network_modes.iter_mut().for_each(|mode| *mode = self.key(mode));
        addresses.iter_mut().for_each(|address| self.address(address));
        for Interface { device, address, mbits: _ } in interfaces {
            *device = self.key(device);
            self.address(address);
        }
        rekey(host_volumes, |name, HostVolume { id, read_only: _ }| {
            id.iter_mut().for_each(|id| *id = self.name(Kind::Id, id));
            self.volume(name)
        });
        rekey(csi_plugins, |name, CsiPlugin { message, topology, healthy: _, max_volumes: _ }| {
            blank(message);
            topology.iter_mut().for_each(|topology| self.labels(topology));
            self.name(Kind::Plugin, name)
        });
        // The other event messages are fixed phrases from Nomad, and are safe to keep.
        let free_text = events.iter_mut().filter(|event| event.kind == NodeEventKind::Other && event.passage().is_none());
        free_text.for_each(|NodeEvent { message, index: _, at: _, kind: _ }| blank(message));
    }

    fn node_id(&mut self, id: &mut NodeId) {
        *id = (&self.name(Kind::NodeId, id.as_str())).into();
    }

    fn alloc_id(&mut self, id: &mut AllocId) {
        *id = (&self.name(Kind::Id, id.as_str())).into();
    }

    fn labels(&mut self, labels: &mut BTreeMap<String, String>) {
        rekey(labels, |key, value| {
            *value = self.value(Kind::Value, value);
            self.key(key)
        });
    }

    fn address(&mut self, Address { alias, ip, reserved_ports: _ }: &mut Address) {
        (*alias, *ip) = (self.value(Kind::Network, alias), self.value(Kind::Value, ip));
    }

    #[rustfmt::skip]
    fn spec(&mut self, job: &mut Job) {
        job.rules_mut().for_each(|rule| *rule = self.rule(rule));
        let Job {
            key, datacenters, pool, groups, meta, parent,
            constraints: _, kind: _, version: _, priority: _, stopped: _, submitted_at: _, launches: _, periodic: _,
        } = job;
        (*key, *pool) = (self.job(key), self.value(Kind::Pool, pool));
        parent.iter_mut().for_each(|id| *id = self.name(Kind::Job, id));
        datacenters.iter_mut().for_each(|name| *name = self.value(Kind::Datacenter, name));
        keep_only_the_opt_out(meta);
        groups.iter_mut().for_each(|group| self.group(group));
    }

    fn rule(&mut self, Constraint { left, operand, right, .. }: &Constraint) -> Constraint {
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
            constraints: _, affinities: _, count: _, disk: _, traits: _, healthy_deadline_seconds: _, min_healthy_seconds: _,
            shutdown_delay_seconds: _, migrate_max_parallel: _,
        } = group;
        (*name, *mode) = (self.name(Kind::Group, name), self.key(mode));
        self.ports(ports);
        for Task { name, driver, network, constraints: _, devices: _, phase: _, cpu: _, cores: _, memory: _ } in tasks {
            (*name, *driver) = (self.name(Kind::Task, name), self.key(driver));
            network.iter_mut().for_each(|TaskNetwork { ports, mbits: _ }| self.ports(ports));
        }
        for VolumeRequest { source, kind: _, read_only: _, per_alloc: _, sticky: _, modes: _ } in volumes {
            *source = self.volume(source);
        }
        for Spread { attribute, targets, weight: _ } in spreads {
            *attribute = self.target(attribute);
            rekey(targets, |value, _| self.value(Kind::Value, value));
        }
        keep_only_the_opt_out(meta);
    }

    fn ports(&mut self, ports: &mut [Port]) {
        for Port { label, host_network, number: _, ignore_collision: _ } in ports {
            (*label, *host_network) = (self.name(Kind::Port, label), self.target(host_network));
        }
    }

    #[rustfmt::skip]
    fn alloc(&mut self, alloc: &mut Alloc) {
        let index = alloc.index().map(|index| format!("[{index}]")).unwrap_or_default();
        let Alloc {
            id, name, key, group, node, next, preempted_by, failed_on, ports, bandwidth, trouble,
            job_version: _, status: _, wanted: _, migrating: _, healthy: _, canary: _, size: _, memory_max: _, cores: _,
            devices: _, create_index: _, created_at: _, has_follow_up: _, timed_out: _,
        } = alloc;
        [id].into_iter().chain(next).chain(preempted_by).for_each(|id| self.alloc_id(id));
        [node].into_iter().chain(failed_on).for_each(|id| self.node_id(id));
        (*key, *group) = (self.job(key), self.name(Kind::Group, group));
        *name = format!("{}.{group}{index}", key.job);
        for BoundPort { ip, number: _, fixed: _, ignore_collision: _ } in ports {
            *ip = self.value(Kind::Value, ip);
        }
        bandwidth.iter_mut().for_each(|(device, _)| *device = self.key(device));
        if let Some(Trouble { task, last, fault, has_run: _ }) = trouble.as_deref_mut() {
            *task = self.name(Kind::Task, task);
            [last].into_iter().chain(fault).for_each(|TaskEvent { message, at: _, kind: _ }| blank(message));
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
            self.name(Kind::Id, id)
        });
        for StickyClaim { key, group, alloc, volume } in claims.iter_mut().flatten() {
            (*key, *group, *volume) = (self.job(key), self.name(Kind::Group, group), self.name(Kind::Id, volume));
            self.alloc_id(alloc);
        }
    }

    fn csi_volume(&mut self, volume: &mut CsiVolume) {
        let CsiVolume { plugin, topologies, writers, schedulable: _, access: _, claimed: _ } = volume;
        *plugin = self.name(Kind::Plugin, plugin);
        topologies.iter_mut().for_each(|topology| self.labels(topology));
        writers.iter_mut().for_each(|id| self.alloc_id(id));
    }
}
