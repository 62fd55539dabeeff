//! What to do about each reason why a job is not on a node: a sentence, a `nomad` command and a link to Nomad's UI.

use plimsoll_cluster::coverage::CoverageCause;
use plimsoll_cluster::fit::{CsiFault, DriverFault, HostVolumeFault, Reason, UnknownCause};
use plimsoll_cluster::model::{Job, JobKind, Node, VolumeKind};
use plimsoll_shared::api::Advice;
use plimsoll_shared::domain::SchedulingStatus;
use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::text::{self, url_encode};

use crate::Presenter;

/// The object that a command acts on. It also decides which page of Nomad's UI is linked.
#[derive(Clone, Copy)]
enum CommandTarget<'a> {
    Node,
    Job,
    Alloc(&'a AllocId),
    /// A volume, plugin or quota. Not every Nomad version has a page for it, so the node's page is linked.
    Named(&'a str),
}

const NODE_STATUS_VERBOSE: (&str, CommandTarget) = ("node status -verbose", CommandTarget::Node);
const NODE_STATUS: (&str, CommandTarget) = ("node status", CommandTarget::Node);
const JOB_STATUS: (&str, CommandTarget) = ("job status -evals", CommandTarget::Job);
const JOB_EVAL: (&str, CommandTarget) = ("job eval", CommandTarget::Job);

impl Presenter<'_> {
    pub(crate) fn advice(&self, job: &Job, CoverageCause { group, reason }: &CoverageCause, node: &Node) -> Advice {
        let is_canary = group.as_ref().is_some_and(|group| self.cluster().awaits_promotion(job, group));
        let (text, (subcommand, target)) = match reason {
            Reason::NotPlaced if self.cluster().is_scheduler_paused() => {
                ("Turn PauseEvalBroker off, unless the pause is intended.", JOB_STATUS)
            }
            Reason::StaticPort { holder: Some(holder), .. } if is_canary && *holder == job.key => (
                "A canary runs next to the old allocations, so it cannot use their port. Set canary = 0 in the update \
                 block, use a dynamic port, or add a node.",
                JOB_STATUS,
            ),
            Reason::DistinctHosts | Reason::DistinctProperty { .. }
                if is_canary && reason.is_caused_by_job(&job.key) =>
            {
                (
                    "A canary runs next to the old allocations, and this constraint keeps it off their nodes. Set \
                 canary = 0 in the update block, or add a node.",
                    JOB_STATUS,
                )
            }
            _ => advice_for_reason(job, reason, node),
        };
        // The job of a what-if does not exist in Nomad, so the command shows the node instead.
        let (subcommand, target) = if job.key.job.is_empty() && matches!(target, CommandTarget::Job) {
            NODE_STATUS
        } else {
            (subcommand, target)
        };
        let ui = match target {
            CommandTarget::Node | CommandTarget::Named(_) => {
                self.ui_path(&format!("clients/{}", url_encode(node.id.as_str())))
            }
            CommandTarget::Job => self.job_ui_path(&job.key),
            CommandTarget::Alloc(id) => self.ui_path(&format!("allocations/{}", url_encode(id.as_str()))),
        };
        let command = match target {
            CommandTarget::Node => self.nomad_command(subcommand, None, node.id.as_str()),
            CommandTarget::Job => self.namespaced_command(&job.key, subcommand, &job.key.job),
            CommandTarget::Alloc(id) => self.namespaced_command(&job.key, subcommand, id.as_str()),
            CommandTarget::Named(name) => self.namespaced_command(&job.key, subcommand, name),
        };
        Advice { text: text.to_owned(), command, ui }
    }

    /// A `nomad` command for an object in the job's namespace.
    pub(crate) fn namespaced_command(&self, job: &JobKey, subcommand: &str, name: &str) -> String {
        self.nomad_command(subcommand, Some(&job.namespace), name)
    }

    pub(crate) fn command_to_make_available(&self, node: &Node) -> String {
        let (_, (subcommand, _)) = advice_for_unavailable_node(self.cluster().scheduling_status(node));
        self.nomad_command(subcommand, None, node.id.as_str())
    }

    fn nomad_command(&self, subcommand: &str, namespace: Option<&str>, name: &str) -> String {
        let namespace =
            namespace.map(|namespace| format!(" -namespace={}", shell_quote(namespace))).unwrap_or_default();
        let region = shell_quote(&self.cluster().region_info.region);
        let end_of_flags = if name.starts_with('-') { " --" } else { "" };
        format!("nomad {subcommand} -region={region}{namespace}{end_of_flags} {}", shell_quote(name))
    }

    pub(crate) fn job_ui_path(&self, key: &JobKey) -> String {
        self.ui_path(&format!("jobs/{}@{}", url_encode(&key.job), url_encode(&key.namespace)))
    }

    pub(crate) fn ui_path(&self, path: &str) -> String {
        format!("/ui/{path}?region={}", url_encode(&self.cluster().region_info.region))
    }
}

/// Quotes text as a single argument for a POSIX shell.
pub fn shell_quote(word: &str) -> String {
    shlex::try_quote(&text::printable(word)).map(String::from).unwrap_or_default()
}

/// The advice as text, and the `nomad` subcommand to run with its target.
type AdviceWithCommand<'a> = (&'static str, (&'static str, CommandTarget<'a>));

fn advice_for_reason<'a>(job: &Job, reason: &'a Reason, node: &'a Node) -> AdviceWithCommand<'a> {
    let is_sysbatch = job.kind == JobKind::Sysbatch;
    match reason {
        Reason::Datacenter { .. } => {
            ("If the job should run here, add this datacenter to its datacenters.", JOB_STATUS)
        }
        Reason::NodePool { .. } => {
            ("If the job should run here, set its node_pool to this pool, or to “all”.", JOB_STATUS)
        }
        Reason::Constraint(rule) if rule.non_numeric_side(node).is_some() => {
            let text = match &rule.left {
                left if left.contains("bytes") => "Give the limit in bytes, as a number with no unit.",
                left if left.contains("version") => "To compare versions, use the “version” operator.",
                _ => "Give both values as numbers with no unit, or use the “version” operator for versions.",
            };
            (text, NODE_STATUS_VERBOSE)
        }
        Reason::Constraint(_) => {
            ("If the job should run here, change the constraint or the node's value.", NODE_STATUS_VERBOSE)
        }
        Reason::DistinctHosts => ("Add a node, lower the count, or remove distinct_hosts.", JOB_STATUS),
        Reason::DistinctProperty { holders, .. } if holders.is_empty() => {
            ("If the job should run here, give the node that property.", NODE_STATUS_VERBOSE)
        }
        Reason::DistinctProperty { .. } => {
            ("If the job should run here too, raise the constraint's value.", JOB_STATUS)
        }
        Reason::Unavailable(status) => advice_for_unavailable_node(*status),
        Reason::Implied(..) => {
            ("Install or upgrade it on the node, and restart its Nomad client.", NODE_STATUS_VERBOSE)
        }
        Reason::Driver { fault: DriverFault::Unhealthy(_), .. } => {
            ("Fix the driver on the node. Nomad detects the fix automatically.", NODE_STATUS_VERBOSE)
        }
        Reason::Driver { .. } => (
            "Install, start or enable the driver on the node, or exclude the node with a constraint.",
            NODE_STATUS_VERBOSE,
        ),
        Reason::Device { .. } => {
            ("Check the node's devices and their plugin, or exclude the node with a constraint.", NODE_STATUS_VERBOSE)
        }
        Reason::NetworkMode(_) => {
            ("Set up the network on the node, and restart its Nomad client.", NODE_STATUS_VERBOSE)
        }
        Reason::HostNetwork(_) => {
            ("Add a host_network block to the client, or exclude the node with a constraint.", NODE_STATUS_VERBOSE)
        }
        Reason::HostVolume { source, fault } => {
            advice_for_host_volume(fault, node.host_volumes.get(source).and_then(|volume| volume.id.as_deref()))
        }
        Reason::Csi { source, fault } => advice_for_csi_volume(fault, source),
        Reason::PortCollision { .. } | Reason::CoreCollision { .. } => {
            ("Stop the allocation that holds it, or remove the reservation from the client.", NODE_STATUS)
        }
        Reason::StaticPort { holder: None, .. } => {
            ("Use another port, or remove this one from the client's reserved_ports.", NODE_STATUS)
        }
        Reason::StaticPort { .. } if reason.is_caused_by_job(&job.key) => (
            "With a static port, a node can run only one allocation. Use a dynamic port, lower the count, or add a \
             node.",
            JOB_STATUS,
        ),
        Reason::StaticPort { .. } => {
            ("Give one of the two jobs another port, or run them on different nodes.", NODE_STATUS)
        }
        Reason::DynamicPorts { .. } => {
            ("Widen the client's dynamic port range, or move other allocations away.", NODE_STATUS)
        }
        Reason::MaxAllocs(_) => ("Move other allocations away, or raise the client's node_max_allocs.", NODE_STATUS),
        Reason::Insufficient { .. } if reason.exceeds_node_capacity() => (
            "The node is too small even when empty. Reduce the job's resources, or exclude the node with a constraint.",
            NODE_STATUS,
        ),
        Reason::Insufficient { .. } | Reason::Bandwidth { .. } | Reason::DeviceCount { .. } => {
            ("Move other allocations away, or reduce the job's resources.", NODE_STATUS)
        }
        Reason::Failed { alloc: Some(id), .. } if is_sysbatch => (
            "Find out why it failed. It runs here again only with a new version or a new launch.",
            ("alloc status", CommandTarget::Alloc(id)),
        ),
        Reason::Failed { alloc: Some(id), .. } => (
            "Find out why it failed, then evaluate the job. Nomad does not replace it otherwise.",
            ("alloc status", CommandTarget::Alloc(id)),
        ),
        Reason::Failed { alloc: None, .. } if is_sysbatch => {
            ("Launch the job again, and watch the new allocation.", JOB_STATUS)
        }
        Reason::Failed { alloc: None, .. } => ("Evaluate the job, and watch the new allocation.", JOB_EVAL),
        Reason::TimedOut(id) => {
            ("Find out why it took so long, or raise max_run_duration.", ("alloc status", CommandTarget::Alloc(id)))
        }
        Reason::Pending { alloc, .. } | Reason::Unfinished(alloc) => {
            ("Check the allocation's task events to see its progress.", ("alloc status", CommandTarget::Alloc(alloc)))
        }
        Reason::NotPlaced if is_sysbatch => {
            ("Be careful: evaluating the job runs it again on every node that has no record of it.", JOB_STATUS)
        }
        Reason::NotPlaced => ("Evaluate the job.", JOB_EVAL),
        Reason::Unknown(UnknownCause::Volume(VolumeKind::Host, _)) => {
            ("Give NOMAD_TOKEN the host-volume-read capability.", NODE_STATUS_VERBOSE)
        }
        Reason::Unknown(UnknownCause::Quota(name)) => {
            ("Check whether the quota is used up.", ("quota status", CommandTarget::Named(name)))
        }
        Reason::Unknown(UnknownCause::HiddenLoad) => {
            ("Check again with a token that can read every namespace.", NODE_STATUS)
        }
        Reason::Unknown(_) => ("Check the job's evaluations in Nomad for more detail.", JOB_STATUS),
    }
}

fn advice_for_unavailable_node(status: SchedulingStatus) -> AdviceWithCommand<'static> {
    match status {
        SchedulingStatus::Draining => {
            ("Let the drain finish, or cancel it if it is not intended.", ("node drain -disable", CommandTarget::Node))
        }
        SchedulingStatus::Initializing => {
            ("Wait for its Nomad client to start, or read the client's log.", NODE_STATUS)
        }
        SchedulingStatus::Down | SchedulingStatus::Disconnected => {
            ("Reconnect its Nomad client to the servers.", NODE_STATUS)
        }
        SchedulingStatus::Ineligible | SchedulingStatus::Fenced | SchedulingStatus::Ready => {
            ("When its maintenance is over, make the node eligible.", ("node eligibility -enable", CommandTarget::Node))
        }
    }
}

fn advice_for_host_volume<'a>(fault: &HostVolumeFault, id: Option<&'a str>) -> AdviceWithCommand<'a> {
    let text = match fault {
        HostVolumeFault::Absent => "Create the volume on the node, or exclude the node with a constraint.",
        HostVolumeFault::ReadOnly => "Make the volume writable, or set read_only in the job's volume block.",
        HostVolumeFault::NotDynamic => "Use a dynamic volume, or remove sticky from the job's volume block.",
        HostVolumeFault::OtherNamespace => return ("Create a volume in the job's namespace.", NODE_STATUS_VERBOSE),
        HostVolumeFault::NotReady(_) => "Wait for the volume, or check its plugin on the node.",
        HostVolumeFault::Unsupported(_) => "Add that capability to the volume, or request one that it has.",
        HostVolumeFault::Contradictory(_) => "Make access_mode and read_only agree in the job's volume block.",
        HostVolumeFault::HasWriter(_) => "Stop the other writer, or share the volume. Then evaluate the job.",
        HostVolumeFault::ClaimedOn(_) => "Free capacity on that node, or delete the volume claim.",
    };
    (text, id.map_or(NODE_STATUS_VERBOSE, |id| ("volume status -type=host", CommandTarget::Named(id))))
}

fn advice_for_csi_volume<'a>(fault: &'a CsiFault, source: &'a str) -> AdviceWithCommand<'a> {
    let volume = ("volume status -type=csi", CommandTarget::Named(source));
    let plugin = "plugin status -type=csi -verbose";
    match fault {
        CsiFault::Absent => ("Register the volume in the job's namespace. Then evaluate the job.", volume),
        CsiFault::NoPlugin(name) => ("Run the CSI plugin on this node.", (plugin, CommandTarget::Named(name))),
        CsiFault::Unhealthy(name, _) => ("Fix the CSI plugin on this node.", (plugin, CommandTarget::Named(name))),
        CsiFault::Full(..) => {
            ("Move away allocations that use this plugin. Then evaluate the job.", NODE_STATUS_VERBOSE)
        }
        CsiFault::Topology => ("Use a volume that this node can reach, or exclude the node with a constraint.", volume),
        CsiFault::Unschedulable { .. } => ("Check the volume's plugin and its controllers.", volume),
        CsiFault::ReadOnly => ("Request the volume as read_only, or register it with a writable access mode.", volume),
        CsiFault::HasWriter(_) => ("Stop the other writer, or detach the volume. Then evaluate the job.", volume),
    }
}
