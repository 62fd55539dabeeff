//! The scheduler page: each setting, its effect in this cluster, and a preview of the change that the URL requests.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_cluster::balance::imbalance_by_pool;
use plimsoll_cluster::fit::MIN_PRIORITY_DELTA;
use plimsoll_cluster::model::{Algorithm, Job, JobKind, SchedulerConfiguration};
use plimsoll_cluster::scheduler_config::{self, ConfigChangeError};
use plimsoll_engine::plan::{BALANCE_GOALS, PACK_GOALS};
use plimsoll_shared::api::{Headline, PoolReport, SchedulerPage, SchedulerProposal, SchedulerRemark, SettingReport};
use plimsoll_shared::domain::{SchedulerChange, Scope, Setting, SettingEdit, Status};
use plimsoll_shared::text::{self, count, number, singular_or_plural};
use plimsoll_shared::url::{PageRoute, PlanQuery};

use crate::Presenter;
use crate::wording::advice::shell_quote;

impl Presenter<'_> {
    /// The page. If the URL's settings are invalid, it shows the current settings under an error headline.
    pub(crate) fn scheduler_page(&self, requested: &BTreeMap<Setting, String>) -> SchedulerPage {
        self.preview_scheduler_change(requested).unwrap_or_else(|error| {
            let answer =
                Headline::new(Status::Unknown, "This link has an invalid setting", text::sentence(&error.to_string()));
            SchedulerPage { answer, ..self.current_settings_page() }
        })
    }

    pub fn preview_scheduler_change(
        &self,
        requested: &BTreeMap<Setting, String>,
    ) -> Result<SchedulerPage, ConfigChangeError> {
        let region_info = &self.cluster().region_info;
        let edits = scheduler_config::edits_to_reach(region_info.scheduler.unwrap_or_default(), requested)?;
        let proposal =
            region_info.scheduler.filter(|_| !edits.is_empty()).map(|current| self.scheduler_proposal(current, edits));
        Ok(SchedulerPage { proposal, ..self.current_settings_page() })
    }

    fn current_settings_page(&self) -> SchedulerPage {
        let region_info = &self.cluster().region_info;
        let settings = region_info.scheduler.into_iter().flat_map(|scheduler| {
            Setting::all().map(move |setting| {
                let value = scheduler.value(setting);
                let too_old = scheduler_config::unsupported_reason(region_info, setting)
                    .map(|why| text::capitalised_sentence(&why));
                let meaning = too_old.unwrap_or_else(|| self.describe_setting(setting, value));
                SettingReport { setting, value: value.to_owned(), meaning }
            })
        });
        let rebalance = match region_info.scheduler.map(|scheduler| scheduler.algorithm) {
            Some(Algorithm::Spread) => Some(("Preview a plan to balance the load", BALANCE_GOALS)),
            Some(Algorithm::Binpack) => Some(("Preview a plan to empty nodes", PACK_GOALS)),
            _ => None,
        };
        SchedulerPage {
            answer: self.scheduler_headline(),
            settings: settings.collect(),
            pools: self.pool_reports(),
            servers: region_info.servers.iter().cloned().collect(),
            remarks: self.server_remarks(),
            proposal: None,
            rebalance: rebalance.filter(|_| !self.is_past()).map(|(label, goals)| {
                self.page_link(label, PageRoute::Rebalance(PlanQuery::for_goals(&goals, Scope::default())))
            }),
        }
    }

    fn scheduler_headline(&self) -> Headline {
        let region_info = &self.cluster().region_info;
        let Some(scheduler) = region_info.scheduler else {
            let detail = "Give NOMAD_TOKEN operator read, as deploy/view.policy.hcl does.";
            return Headline::new(Status::Unknown, "The scheduler's settings cannot be read", detail);
        };
        if scheduler.paused {
            let detail = "Nomad places nothing until PauseEvalBroker is turned off.";
            return Headline::new(Status::Bad, "The scheduler is paused", detail);
        }
        let others = region_info.overriding_pools().map(|(pool, _)| pool).collect_vec();
        let exception = match others.len() {
            0 => String::new(),
            pools => {
                format!(", but not in the {} {}", singular_or_plural(pools, "pool", "pools"), text::list(others, 3))
            }
        };
        let kinds = Setting::CHANGEABLE.map(JobKind::of_preemption_setting).into_iter();
        let detail =
            match text::list(kinds.filter(|kind| scheduler.allows_preemption_by(*kind)).map(JobKind::as_str), 4) {
                kinds if kinds.is_empty() => "Preemption is off for every job type.".to_owned(),
                kinds => format!("{} jobs can preempt jobs of a lower priority.", text::capitalised(&kinds)),
            };
        let headline = match scheduler.algorithm {
            Algorithm::Other => "The scheduler uses an algorithm that Plimsoll does not know".to_owned(),
            known => format!("The scheduler uses {}{exception}", known.as_str()),
        };
        Headline::new(self.downgrade_if_incomplete(Status::Neutral), headline, detail)
    }

    fn describe_setting(&self, setting: Setting, value: &str) -> String {
        let is_on = value == Setting::on_off(true);
        match setting {
            Setting::Algorithm => describe_algorithm(Algorithm::from_name(value)).to_owned(),
            Setting::MemoryOversubscription if !setting.choices().contains(&value) => {
                "This snapshot does not record it.".to_owned()
            }
            Setting::MemoryOversubscription => self.describe_oversubscription(is_on),
            preemption => self.describe_preemption(JobKind::of_preemption_setting(preemption), is_on),
        }
    }

    /// Says which existing jobs of one type have a high enough priority to preempt.
    fn describe_preemption(&self, kind: JobKind, is_on: bool) -> String {
        let cluster = self.cluster();
        let jobs = || cluster.jobs.values().filter(|job| self.audience.sees(&job.key) && !job.stopped);
        let is_running = |job: &&std::sync::Arc<Job>| cluster.allocs_of(&job.key).any(|alloc| alloc.is_live());
        let lowest = jobs().filter(is_running).map(|job| job.priority.saturating_add(MIN_PRIORITY_DELTA)).min();
        let of_kind = jobs().filter(|job| job.kind == kind && job.parent.is_none()).collect_vec();
        let can_preempt = of_kind.iter().filter(|job| lowest.is_some_and(|lowest| job.priority >= lowest));
        let can_preempt = text::list(can_preempt.map(|job| &job.key), 3);
        let kind = kind.as_str();
        match (of_kind.is_empty(), can_preempt.is_empty(), is_on) {
            (true, ..) => format!("There is no {kind} job here."),
            (_, true, true) => {
                format!(
                    "It has no effect here: no {kind} job has a priority at least {MIN_PRIORITY_DELTA} above a running \
                     job."
                )
            }
            (_, true, false) => {
                format!("A {kind} job waits if it does not fit. No {kind} job has a high enough priority to preempt.")
            }
            (_, false, true) => format!("When capacity runs out, {can_preempt} can preempt jobs of a lower priority."),
            (_, false, false) => {
                format!(
                    "A {kind} job waits if it does not fit. Turning this on would let {can_preempt} preempt other jobs."
                )
            }
        }
    }

    fn describe_oversubscription(&self, is_on: bool) -> String {
        let cluster = self.cluster();
        let bursts = cluster.nodes.values().flat_map(|node| {
            self.analysis.load(&node.id).allocs().map(|alloc| alloc.burst_memory(node)).filter(|burst| *burst > 0)
        });
        let (allocs, extra) = bursts.fold((0, 0), |(allocs, extra), burst| (allocs + 1, burst.saturating_add(extra)));
        let rule = match is_on {
            true => "A task may use memory up to its memory_max, which placement does not count.",
            false => "A new task's memory_max is ignored.",
        };
        let here = match allocs {
            0 => "No allocation here sets memory_max.".to_owned(),
            _ => format!("{} here may use {} MB more than is allocated.", count(allocs, "allocation"), number(extra)),
        };
        format!("{rule} {here}")
    }

    fn pool_reports(&self) -> Vec<PoolReport> {
        let cluster = self.cluster();
        let region_info = &self.cluster().region_info;
        let sizes = cluster.nodes.values().counts_by(|node| &node.pool);
        let imbalance = imbalance_by_pool(self.analysis);
        let report = |(name, nodes): (&String, usize)| {
            let own = region_info.pool(name);
            let algorithm = region_info.algorithm_in(name);
            let oversubscribes =
                own.oversubscribes_memory.or(region_info.scheduler.and_then(|config| config.oversubscribes_memory));
            let overrides = [
                own.algorithm.map(|_| Setting::Algorithm),
                own.oversubscribes_memory.map(|_| Setting::MemoryOversubscription),
            ];
            let meaning = match (imbalance.get(name.as_str()).map(|share| text::rounded_percent(*share)), algorithm) {
                _ if !cluster.is_complete() => "Its load is unknown, because the data is incomplete.".to_owned(),
                (None, _) => "None of its nodes is ready and eligible.".to_owned(),
                (Some(0.0), _) => "Its nodes are evenly loaded.".to_owned(),
                (Some(points), algorithm) => {
                    let note =
                        if algorithm == Some(Algorithm::Binpack) { ", which is normal with binpack" } else { "" };
                    format!(
                        "Its nodes differ from the average by up to {}{note}.",
                        count(points as usize, "percentage point")
                    )
                }
            };
            PoolReport {
                name: name.clone(),
                nodes,
                algorithm: algorithm.unwrap_or(Algorithm::Other).as_str().to_owned(),
                memory_oversubscription: oversubscribes.map_or("unknown", Setting::on_off).to_owned(),
                overrides: overrides.into_iter().flatten().collect(),
                meaning,
            }
        };
        sizes.into_iter().sorted().map(report).collect()
    }

    fn server_remarks(&self) -> Vec<SchedulerRemark> {
        let region_info = &self.cluster().region_info;
        let unsupported =
            Setting::all().filter(|setting| scheduler_config::unsupported_reason(region_info, *setting).is_some());
        let unsupported = text::list(unsupported.map(Setting::label), usize::MAX);
        let remarks = [
            region_info.servers.is_empty().then(|| remark(Status::Unknown, "No server has reported its version.")),
            (region_info.servers.len() > 1).then(|| {
                remark(
                    Status::Warning,
                    "Any server can schedule, so a setting works only if the oldest one supports it.",
                )
            }),
            (!unsupported.is_empty())
                .then(|| remark(Status::Warning, &format!("The servers are too old for {unsupported}."))),
            (unsupported.is_empty() && !region_info.servers.is_empty())
                .then(|| remark(Status::Neutral, "The servers support every setting on this page.")),
            region_info.may_have_unread_overrides().then(|| {
                let token = if self.audience.reads.pools { "NOMAD_TOKEN" } else { "your token" };
                remark(
                    Status::Unknown,
                    &format!("A pool may have settings of its own. Give {token} node_pool read to see them."),
                )
            }),
            Some(remark(
                Status::Neutral,
                "default_scheduler_config in a server's configuration applies only when the cluster first starts. \
                 Later edits to it are ignored.",
            )),
        ];
        remarks.into_iter().flatten().collect()
    }

    fn scheduler_proposal(&self, current: SchedulerConfiguration, edits: Vec<SettingEdit>) -> SchedulerProposal {
        let region_info = &self.cluster().region_info;
        let too_old = edits.iter().filter_map(|SettingEdit { setting, .. }| {
            let why = scheduler_config::unsupported_reason(region_info, *setting)?;
            Some(remark(Status::Bad, &scheduler_config::unsupported_message(*setting, &why)))
        });
        let mut remarks = too_old.collect_vec();
        let command = remarks.is_empty().then(|| self.set_config_command(&edits));
        if command.is_some() {
            remarks.extend(edits.iter().map(|edit| self.describe_edit(edit)));
            let future = "The change affects only future placements. Running allocations stay where they are until \
                          you rebalance.";
            remarks.push(remark(Status::Neutral, future));
        }
        let change = SchedulerChange { region: region_info.region.clone(), index: current.index, edits };
        SchedulerProposal { change, remarks, command }
    }

    fn describe_edit(&self, SettingEdit { setting, to, .. }: &SettingEdit) -> SchedulerRemark {
        let pools = self.cluster().region_info.pools.iter().flatten().filter(|(_, own)| own.algorithm.is_some());
        let pools_note = match text::list(pools.map(|(name, _)| name), 3) {
            pools if pools.is_empty() || *setting != Setting::Algorithm => String::new(),
            pools => format!(" Pools with an algorithm of their own keep it: {pools}."),
        };
        let status = if to == Setting::on_off(true) { Status::Warning } else { Status::Neutral };
        let state = if *setting == Setting::Algorithm {
            format!("Under {to}")
        } else {
            format!("With {} {to}", setting.label())
        };
        let meaning = self.describe_setting(*setting, to);
        let (first, rest) = meaning.split_at_checked(1).unwrap_or_default();
        remark(status, &format!("{state}: {}{rest}{pools_note}", first.to_lowercase()))
    }

    /// The `nomad` command for these edits. It reads the current settings and changes only those that it is given.
    fn set_config_command(&self, edits: &[SettingEdit]) -> String {
        let flags = edits.iter().map(|SettingEdit { setting, to, .. }| match setting {
            Setting::Algorithm => format!("-scheduler-algorithm={to}"),
            Setting::MemoryOversubscription => format!("-memory-oversubscription={}", to == Setting::on_off(true)),
            other => {
                format!(
                    "-preempt-{}-scheduler={}",
                    JobKind::of_preemption_setting(*other).as_str(),
                    to == Setting::on_off(true)
                )
            }
        });
        format!(
            "nomad operator scheduler set-config -region={} {}",
            shell_quote(&self.cluster().region_info.region),
            flags.format(" ")
        )
    }
}

fn describe_algorithm(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Binpack => "New allocations go to the fullest of a few sampled nodes, so uneven load is intended.",
        Algorithm::Spread => {
            "New allocations go to the emptiest of a few sampled nodes. Nomad moves nothing to keep the load even."
        }
        Algorithm::Other => {
            "Plimsoll cannot predict placements, so each move fences (makes briefly ineligible) all other eligible \
             nodes."
        }
    }
}

fn remark(status: Status, text: &str) -> SchedulerRemark {
    SchedulerRemark { tone: status, text: text.to_owned() }
}
