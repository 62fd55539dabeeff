//! Decodes deployments, evaluations, the scheduler configuration and node pools.

use plimsoll_cluster::model::{
    Algorithm, Deployment, DeploymentStatus, PendingEvaluation, PoolSettings, SchedulerConfiguration,
};

use super::{Map, Nullable, Time, Wire, job_key, required, wire};

wire! {
    pub struct WireDeployment {
        #[serde(rename = "ID")]
        id: String,
        namespace: String,
        #[serde(rename = "JobID")]
        job_id: String,
        status: String,
        create_index: u64,
        job_version: u64,
        task_groups: Map<Nullable<GroupDeployment>>,
    }
    struct GroupDeployment {
        desired_canaries: usize,
        promoted: bool,
    }
    pub struct WireEvaluation {
        #[serde(rename = "ID")]
        id: String,
        namespace: String,
        #[serde(rename = "JobID")]
        job_id: String,
        status: String,
        wait: i64,
        wait_until: Time,
    }
    pub struct WireScheduler {
        scheduler_config: Nullable<SchedulerConfig>,
    }
    struct SchedulerConfig {
        scheduler_algorithm: String,
        preemption_config: Nullable<Preemption>,
        memory_oversubscription_enabled: bool,
        pause_eval_broker: bool,
        node_limit_for_feasibility_checks: usize,
        modify_index: u64,
    }
    pub struct WirePool {
        name: String,
        scheduler_configuration: Option<PoolConfig>,
    }
    struct PoolConfig {
        scheduler_algorithm: Nullable<String>,
        memory_oversubscription_enabled: Option<bool>,
    }
    struct Preemption {
        system_scheduler_enabled: bool,
        sys_batch_scheduler_enabled: bool,
        service_scheduler_enabled: bool,
        batch_scheduler_enabled: bool,
    }
}

impl Wire for WireDeployment {
    const KIND: &str = "deployment";
    type Model = Deployment;

    fn into_model(self) -> Result<Deployment, String> {
        let status = match self.status.as_str() {
            "successful" | "cancelled" => DeploymentStatus::Finished,
            "failed" => DeploymentStatus::Failed,
            _ => DeploymentStatus::Active,
        };
        let groups = |is_promoted: bool| {
            let all = self.task_groups.iter();
            all.filter(move |(_, group)| (group.promoted || group.desired_canaries == 0) == is_promoted)
                .map(|(name, _)| name.clone())
        };
        Ok(Deployment {
            key: job_key(&self.namespace, &self.job_id)?,
            id: self.id.clone(),
            create_index: self.create_index,
            status,
            job_version: Some(self.job_version),
            // A `pending` or `initializing` deployment is waiting for another region, so it counts as paused.
            paused: matches!(self.status.as_str(), "paused" | "pending" | "initializing"),
            unpromoted: groups(false).collect(),
            promoted: groups(true).map(|group| (group, self.job_version)).collect(),
        })
    }
}

/// What the scheduler has yet to do for an evaluation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EvaluationState {
    /// Queued or blocked.
    Pending(PendingEvaluation),
    /// It waits for a time, such as that of a reschedule.
    Delayed,
    Finished,
}

impl Wire for WireEvaluation {
    const KIND: &str = "evaluation";
    /// The evaluation's ID and state.
    type Model = (String, EvaluationState);

    fn into_model(self) -> Result<Self::Model, String> {
        let id = required(&self.id, "ID")?.to_owned();
        let state = match self.status.as_str() {
            "pending" if self.wait > 0 || self.wait_until.is_set() => EvaluationState::Delayed,
            status @ ("pending" | "blocked") => EvaluationState::Pending(PendingEvaluation {
                id: id.clone(),
                key: job_key(&self.namespace, &self.job_id)?,
                blocked: status == "blocked",
            }),
            _ => EvaluationState::Finished,
        };
        Ok((id, state))
    }
}

impl From<WireScheduler> for SchedulerConfiguration {
    fn from(WireScheduler { scheduler_config: config }: WireScheduler) -> Self {
        Self {
            algorithm: parse_algorithm(&config.scheduler_algorithm).unwrap_or_default(),
            system_jobs_preempt: config.preemption_config.system_scheduler_enabled,
            sysbatch_jobs_preempt: config.preemption_config.sys_batch_scheduler_enabled,
            service_jobs_preempt: config.preemption_config.service_scheduler_enabled,
            batch_jobs_preempt: config.preemption_config.batch_scheduler_enabled,
            oversubscribes_memory: Some(config.memory_oversubscription_enabled),
            paused: config.pause_eval_broker,
            node_limit: Some(config.node_limit_for_feasibility_checks).filter(|limit| *limit > 0),
            index: config.modify_index,
        }
    }
}

impl WirePool {
    /// Returns the pool's name and scheduler settings, or `None` if it has no settings of its own.
    pub fn into_settings(self) -> Option<(String, PoolSettings)> {
        let PoolConfig { scheduler_algorithm, memory_oversubscription_enabled } = self.scheduler_configuration?;
        let algorithm = parse_algorithm(&scheduler_algorithm);
        Some((self.name, PoolSettings { algorithm, oversubscribes_memory: memory_oversubscription_enabled }))
    }
}

fn parse_algorithm(word: &str) -> Option<Algorithm> {
    (!word.is_empty()).then(|| Algorithm::from_name(word))
}
