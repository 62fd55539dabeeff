use plimsoll_shared::model::{Alloc, AllocStatus, BoundPort, Resources, TaskSize};

use super::{Cpu, Lifecycle, List, Map, Memory, Nullable, Wire, job_key, phase, required, wire};

wire! {
    /// A list's entry, or an event's payload.
    pub struct WireAlloc {
        #[serde(rename = "ID")]
        id: String,
        name: String,
        namespace: String,
        #[serde(rename = "JobID")]
        job_id: String,
        job_version: Option<u64>,
        task_group: String,
        #[serde(rename = "NodeID")]
        node_id: String,
        #[serde(rename = "EvalID")]
        eval_id: String,
        client_status: String,
        desired_status: String,
        desired_transition: Nullable<Transition>,
        deployment_status: Nullable<Health>,
        next_allocation: String,
        allocated_resources: Option<Allocated>,
        create_index: u64,
    }
    struct Transition {
        migrate: Nullable<bool>,
        force_reschedule: Nullable<bool>,
    }
    struct Health {
        healthy: Option<bool>,
        canary: bool,
    }
    struct Allocated {
        tasks: Map<TaskShare>,
        task_lifecycles: Map<Option<Lifecycle>>,
        shared: Nullable<GroupShare>,
    }
    struct TaskShare {
        cpu: Nullable<Cpu>,
        memory: Nullable<Memory>,
        networks: List<OldNetwork>,
    }
    struct GroupShare {
        #[serde(rename = "DiskMB")]
        disk_mb: i64,
        ports: List<WirePort>,
        networks: List<OldNetwork>,
    }
    struct OldNetwork {
        #[serde(rename = "IP")]
        ip: String,
        reserved_ports: List<WirePort>,
        dynamic_ports: List<WirePort>,
    }
    struct WirePort {
        #[serde(rename = "HostIP")]
        host_ip: String,
        value: u16,
    }
}

#[derive(Clone, Debug)]
pub struct AllocRecord {
    pub alloc: Alloc,
    /// The evaluation that last placed or updated it. While that stays, so does its job version.
    pub eval: String,
    /// Some lists leave resources out.
    pub sized: bool,
}

impl Wire for WireAlloc {
    const KIND: &str = "allocation";
    type Model = AllocRecord;

    fn into_model(self) -> Result<AllocRecord, String> {
        let sized = self.allocated_resources.is_some();
        let share = self.allocated_resources.unwrap_or_default();
        let tasks = share.tasks.iter().map(|(name, task)| TaskSize {
            phase: phase(share.task_lifecycles.get(name).and_then(Option::as_ref)),
            cpu: task.cpu.cpu_shares,
            memory: task.memory.mb,
            pinned: !task.cpu.reserved_cores.is_empty(),
        });
        let alloc = Alloc {
            id: required(&self.id, "ID")?.into(),
            name: self.name,
            key: job_key(&self.namespace, &self.job_id)?,
            group: self.task_group,
            node: required(&self.node_id, "NodeID")?.into(),
            job_version: self.job_version,
            status: match self.client_status.as_str() {
                "pending" => AllocStatus::Pending,
                "running" => AllocStatus::Running,
                "complete" => AllocStatus::Complete,
                "failed" => AllocStatus::Failed,
                "lost" => AllocStatus::Lost,
                _ => AllocStatus::Unknown,
            },
            wanted: self.desired_status == "run",
            migrating: *self.desired_transition.migrate || *self.desired_transition.force_reschedule,
            healthy: self.deployment_status.healthy,
            canary: self.deployment_status.canary,
            next: (!self.next_allocation.is_empty()).then(|| (&self.next_allocation).into()),
            size: Resources::of_group(tasks, share.shared.disk_mb),
            cores: share.tasks.values().flat_map(|task| task.cpu.reserved_cores.iter().copied()).collect(),
            ports: share.ports(),
            create_index: self.create_index,
        };
        Ok(AllocRecord { alloc, eval: self.eval_id, sized })
    }
}

impl Allocated {
    fn ports(&self) -> Vec<BoundPort> {
        let bound = |ip: &str, port: &WirePort| BoundPort { ip: ip.to_owned(), number: port.value };
        if !self.shared.ports.is_empty() {
            return self.shared.ports.iter().map(|port| bound(&port.host_ip, port)).collect();
        }
        let networks = self.shared.networks.iter().chain(self.tasks.values().filter_map(|task| task.networks.first()));
        let each = networks.flat_map(|network| {
            network.reserved_ports.iter().chain(network.dynamic_ports.iter()).map(|port| bound(&network.ip, port))
        });
        each.collect()
    }
}
