//! What to do about each reason why a job is not on a node: a sentence, a `nomad` command and a link to Nomad's UI.

use plimsoll_cluster::coverage::Cause;
use plimsoll_cluster::fit::{CsiFault, DriverFault, HostVolumeFault, Reason, Unjudged};
use plimsoll_cluster::model::{Job, JobKind, Node, VolumeKind};
use plimsoll_shared::api::Advice;
use plimsoll_shared::domain::Standing;
use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::text::{self, encode};

use crate::Presenter;

/// The object that a command acts on. It also decides which page of Nomad's UI is linked.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Node,
    Job,
    Alloc(&'a AllocId),
    /// A volume, plugin or quota. Not every Nomad version has a page for it, so the node's page is linked.
    Named(&'a str),
}

const NODE_IN_FULL: (&str, Subject) = ("node status -verbose", Subject::Node);
const NODE: (&str, Subject) = ("node status", Subject::Node);
const JOB: (&str, Subject) = ("job status -evals", Subject::Job);
const EVALUATE: (&str, Subject) = ("job eval", Subject::Job);

impl Presenter<'_> {
    pub(crate) fn advice(&self, job: &Job, Cause { group, reason }: &Cause, node: &Node) -> Advice {
        let is_canary = group.as_ref().is_some_and(|group| self.cluster().is_canarying(job, group));
        let (text, (verb, subject)) = match reason {
            Reason::NotPlaced if self.cluster().is_paused() => {
                ("Turn PauseEvalBroker off, unless the pause is intended.", JOB)
            }
            Reason::StaticPort { holder: Some(holder), .. } if is_canary && *holder == job.key => (
                "A canary runs next to the old allocations, so it cannot use their port. Set canary = 0 in the update \
                 block, use a dynamic port, or add a node.",
                JOB,
            ),
            Reason::DistinctHosts | Reason::DistinctProperty { .. } if is_canary && reason.is_held_by(&job.key) => (
                "A canary runs next to the old allocations, and this constraint keeps it off their nodes. Set \
                 canary = 0 in the update block, or add a node.",
                JOB,
            ),
            _ => counsel(job, reason, node),
        };
        // The job of a what-if does not exist in Nomad, so the command shows the node instead.
        let (verb, subject) =
            if job.key.job.is_empty() && matches!(subject, Subject::Job) { NODE } else { (verb, subject) };
        let ui = match subject {
            Subject::Node | Subject::Named(_) => self.ui(&format!("clients/{}", encode(node.id.as_str()))),
            Subject::Job => self.job_ui(&job.key),
            Subject::Alloc(id) => self.ui(&format!("allocations/{}", encode(id.as_str()))),
        };
        let command = match subject {
            Subject::Node => self.nomad(verb, None, node.id.as_str()),
            Subject::Job => self.command(&job.key, verb, &job.key.job),
            Subject::Alloc(id) => self.command(&job.key, verb, id.as_str()),
            Subject::Named(name) => self.command(&job.key, verb, name),
        };
        Advice { text: text.to_owned(), command, ui }
    }

    /// A `nomad` command for an object in the job's namespace.
    pub(crate) fn command(&self, job: &JobKey, verb: &str, name: &str) -> String {
        self.nomad(verb, Some(&job.namespace), name)
    }

    pub(crate) fn command_to_reopen(&self, node: &Node) -> String {
        let (_, (verb, _)) = out_of_service(self.cluster().standing(node));
        self.nomad(verb, None, node.id.as_str())
    }

    fn nomad(&self, verb: &str, namespace: Option<&str>, name: &str) -> String {
        let namespace = namespace.map(|namespace| format!(" -namespace={}", quoted(namespace))).unwrap_or_default();
        let (region, end) = (quoted(&self.cluster().facts.region), if name.starts_with('-') { " --" } else { "" });
        format!("nomad {verb} -region={region}{namespace}{end} {}", quoted(name))
    }

    pub(crate) fn job_ui(&self, key: &JobKey) -> String {
        self.ui(&format!("jobs/{}@{}", encode(&key.job), encode(&key.namespace)))
    }

    pub(crate) fn ui(&self, path: &str) -> String {
        format!("/ui/{path}?region={}", encode(&self.cluster().facts.region))
    }
}

/// Quotes text as a single argument for a POSIX shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(&text::printable(word)).map(String::from).unwrap_or_default()
}

type Counsel<'a> = (&'static str, (&'static str, Subject<'a>));

fn counsel<'a>(job: &Job, reason: &'a Reason, node: &'a Node) -> Counsel<'a> {
    let once = job.kind == JobKind::Sysbatch;
    match reason {
        Reason::Datacenter { .. } => ("If the job should run here, add this datacenter to its datacenters.", JOB),
        Reason::NodePool { .. } => ("If the job should run here, set its node_pool to this pool, or to “all”.", JOB),
        Reason::Constraint(rule) if rule.non_numeric_side(node).is_some() => {
            let text = match &rule.left {
                left if left.contains("bytes") => "Give the limit in bytes, as a number with no unit.",
                left if left.contains("version") => "To compare versions, use the “version” operator.",
                _ => "Give both values as numbers with no unit, or use the “version” operator for versions.",
            };
            (text, NODE_IN_FULL)
        }
        Reason::Constraint(_) => {
            ("If the job should run here, change the constraint or the node's value.", NODE_IN_FULL)
        }
        Reason::DistinctHosts => ("Add a node, lower the count, or remove distinct_hosts.", JOB),
        Reason::DistinctProperty { holders, .. } if holders.is_empty() => {
            ("If the job should run here, give the node that property.", NODE_IN_FULL)
        }
        Reason::DistinctProperty { .. } => ("If the job should run here too, raise the constraint's value.", JOB),
        Reason::Unavailable(standing) => out_of_service(*standing),
        Reason::Implied(..) => ("Install or upgrade it on the node, and restart its Nomad client.", NODE_IN_FULL),
        Reason::Driver { fault: DriverFault::Unhealthy(_), .. } => {
            ("Fix the driver on the node. Nomad detects the fix automatically.", NODE_IN_FULL)
        }
        Reason::Driver { .. } => {
            ("Install, start or enable the driver on the node, or exclude the node with a constraint.", NODE_IN_FULL)
        }
        Reason::Device { .. } => {
            ("Check the node's devices and their plugin, or exclude the node with a constraint.", NODE_IN_FULL)
        }
        Reason::NetworkMode(_) => ("Set up the network on the node, and restart its Nomad client.", NODE_IN_FULL),
        Reason::HostNetwork(_) => {
            ("Add a host_network block to the client, or exclude the node with a constraint.", NODE_IN_FULL)
        }
        Reason::HostVolume { source, fault } => {
            host_volume(fault, node.host_volumes.get(source).and_then(|v| v.id.as_deref()))
        }
        Reason::Csi { source, fault } => csi(fault, source),
        Reason::PortCollision { .. } | Reason::CoreCollision { .. } => {
            ("Stop the allocation that holds it, or remove the reservation from the client.", NODE)
        }
        Reason::StaticPort { holder: None, .. } => {
            ("Use another port, or remove this one from the client's reserved_ports.", NODE)
        }
        Reason::StaticPort { .. } if reason.is_held_by(&job.key) => (
            "With a static port, a node can run only one allocation. Use a dynamic port, lower the count, or add a node.",
            JOB,
        ),
        Reason::StaticPort { .. } => ("Give one of the two jobs another port, or run them on different nodes.", NODE),
        Reason::DynamicPorts { .. } => ("Widen the client's dynamic port range, or move other allocations away.", NODE),
        Reason::MaxAllocs(_) => ("Move other allocations away, or raise the client's node_max_allocs.", NODE),
        Reason::Short { .. } if reason.is_oversize() => (
            "The node is too small even when empty. Reduce the job's resources, or exclude the node with a constraint.",
            NODE,
        ),
        Reason::Short { .. } | Reason::Bandwidth { .. } | Reason::DeviceCount { .. } => {
            ("Move other allocations away, or reduce the job's resources.", NODE)
        }
        Reason::Failed { alloc: Some(id), .. } if once => (
            "Find out why it failed. It runs here again only with a new version or a new launch.",
            ("alloc status", Subject::Alloc(id)),
        ),
        Reason::Failed { alloc: Some(id), .. } => (
            "Find out why it failed, then evaluate the job. Nomad does not replace it otherwise.",
            ("alloc status", Subject::Alloc(id)),
        ),
        Reason::Failed { alloc: None, .. } if once => ("Launch the job again, and watch the new allocation.", JOB),
        Reason::Failed { alloc: None, .. } => ("Evaluate the job, and watch the new allocation.", EVALUATE),
        Reason::TimedOut(id) => {
            ("Find out why it took so long, or raise max_run_duration.", ("alloc status", Subject::Alloc(id)))
        }
        Reason::Pending { alloc, .. } | Reason::Unfinished(alloc) => {
            ("Check the allocation's task events to see its progress.", ("alloc status", Subject::Alloc(alloc)))
        }
        Reason::NotPlaced if once => {
            ("Be careful: evaluating the job runs it again on every node that has no record of it.", JOB)
        }
        Reason::NotPlaced => ("Evaluate the job.", EVALUATE),
        Reason::Unknown(Unjudged::Volume(VolumeKind::Host, _)) => {
            ("Give NOMAD_TOKEN the host-volume-read capability.", NODE_IN_FULL)
        }
        Reason::Unknown(Unjudged::Quota(name)) => {
            ("Check whether the quota is used up.", ("quota status", Subject::Named(name)))
        }
        Reason::Unknown(Unjudged::HiddenLoad) => ("Check again with a token that can read every namespace.", NODE),
        Reason::Unknown(_) => ("Check the job's evaluations in Nomad for more detail.", JOB),
    }
}

fn out_of_service(standing: Standing) -> Counsel<'static> {
    match standing {
        Standing::Draining => {
            ("Let the drain finish, or cancel it if it is not intended.", ("node drain -disable", Subject::Node))
        }
        Standing::Initializing => ("Wait for its Nomad client to start, or read the client's log.", NODE),
        Standing::Down | Standing::Disconnected => ("Reconnect its Nomad client to the servers.", NODE),
        Standing::Ineligible | Standing::Fenced | Standing::Ready => {
            ("When its maintenance is over, make the node eligible.", ("node eligibility -enable", Subject::Node))
        }
    }
}

fn host_volume<'a>(fault: &HostVolumeFault, id: Option<&'a str>) -> Counsel<'a> {
    let text = match fault {
        HostVolumeFault::Absent => "Create the volume on the node, or exclude the node with a constraint.",
        HostVolumeFault::ReadOnly => "Make the volume writable, or set read_only in the job's volume block.",
        HostVolumeFault::NotDynamic => "Use a dynamic volume, or remove sticky from the job's volume block.",
        HostVolumeFault::OtherNamespace => return ("Create a volume in the job's namespace.", NODE_IN_FULL),
        HostVolumeFault::NotReady(_) => "Wait for the volume, or check its plugin on the node.",
        HostVolumeFault::Unsupported(_) => "Add that capability to the volume, or request one that it has.",
        HostVolumeFault::Contradictory(_) => "Make access_mode and read_only agree in the job's volume block.",
        HostVolumeFault::Written(_) => "Stop the other writer, or share the volume. Then evaluate the job.",
        HostVolumeFault::ClaimedOn(_) => "Free capacity on that node, or delete the volume claim.",
    };
    (text, id.map_or(NODE_IN_FULL, |id| ("volume status -type=host", Subject::Named(id))))
}

fn csi<'a>(fault: &'a CsiFault, source: &'a str) -> Counsel<'a> {
    let (volume, plugin) = (("volume status -type=csi", Subject::Named(source)), "plugin status -type=csi -verbose");
    match fault {
        CsiFault::Absent => ("Register the volume in the job's namespace. Then evaluate the job.", volume),
        CsiFault::NoPlugin(name) => ("Run the CSI plugin on this node.", (plugin, Subject::Named(name))),
        CsiFault::Unhealthy(name, _) => ("Fix the CSI plugin on this node.", (plugin, Subject::Named(name))),
        CsiFault::Full(..) => ("Move away allocations that use this plugin. Then evaluate the job.", NODE_IN_FULL),
        CsiFault::Topology => ("Use a volume that this node can reach, or exclude the node with a constraint.", volume),
        CsiFault::Unschedulable { .. } => ("Check the volume's plugin and its controllers.", volume),
        CsiFault::ReadOnly => ("Request the volume as read_only, or register it with a writable access mode.", volume),
        CsiFault::Written(_) => ("Stop the other writer, or detach the volume. Then evaluate the job.", volume),
    }
}
