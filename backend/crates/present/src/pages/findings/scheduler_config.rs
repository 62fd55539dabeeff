//! The findings about scheduler settings: a paused scheduler, pool overrides, and servers too old for a setting.

use plimsoll_cluster::model::{Algorithm, NomadRelease};
use plimsoll_cluster::scheduler_config::unsupported_message;
use plimsoll_shared::api::{Finding, FindingKind, FindingRemedy, Sentence, Severity};
use plimsoll_shared::domain::Setting;
use plimsoll_shared::text::{self, singular_or_plural};
use plimsoll_shared::url::PageRoute;

use super::{MAX_NAMES_IN_SENTENCE, describe_cases};
use crate::{Presenter, shell_quote};

const KIND: FindingKind = FindingKind::SchedulerConfig;

impl Presenter<'_> {
    pub(crate) fn scheduler_paused_finding(&self) -> Finding {
        let region = shell_quote(&self.cluster().region_info.region);
        let command = format!("nomad operator scheduler set-config -region={region} -pause-eval-broker=false");
        let title = "The scheduler is paused".to_owned();
        let message = "PauseEvalBroker is on in the scheduler's settings.";
        Finding {
            consequence: "Nomad places no allocations, and does not replace failed ones.".to_owned(),
            remedy: self.settings_remedy("Turn it off, unless the pause is intended.", vec![command]),
            ..Finding::new(KIND, "paused", Severity::Critical, title, message.into())
        }
    }

    pub(super) fn pool_override_finding(&self, pools: &[(&str, Algorithm)]) -> Option<Finding> {
        let region_info = &self.cluster().region_info;
        let (first, others) = pools.split_first()?;
        let cluster_algorithm = region_info.scheduler?.algorithm.as_str();
        let describe = |(pool, own): &(&str, Algorithm)| {
            Sentence::from(format!(
                "The pool {pool} uses {}, although the cluster is set to {cluster_algorithm}.",
                own.as_str()
            ))
        };
        let names = text::list(pools.iter().map(|(pool, _)| pool), MAX_NAMES_IN_SENTENCE);
        let pool_count = pools.len();
        let title = format!(
            "The {} {names} {} the algorithm",
            singular_or_plural(pool_count, "pool", "pools"),
            singular_or_plural(pool_count, "overrides", "override")
        );
        let command =
            format!("nomad node pool info -region={} -- {}", shell_quote(&region_info.region), shell_quote(first.0));
        Some(Finding {
            pool: Some(first.0.to_owned()),
            evidence: describe_cases(others, "pool", describe),
            consequence: "Changing the cluster's algorithm has no effect on the jobs in such a pool.".to_owned(),
            remedy: self.settings_remedy(
                "If that is not intended, remove scheduler_config from the pool's specification and apply it again.",
                vec![command],
            ),
            ..Finding::new(KIND, "pools", Severity::Info, title, describe(first))
        })
    }

    pub(super) fn unsupported_settings_finding(&self, settings: &[(Setting, String)]) -> Option<Finding> {
        let (first, others) = settings.split_first()?;
        let describe = |(setting, why): &(Setting, String)| Sentence::from(unsupported_message(*setting, why));
        let title = format!(
            "The servers are too old for {}",
            text::list(settings.iter().map(|(setting, _)| setting.label()), MAX_NAMES_IN_SENTENCE)
        );
        let required = settings.iter().map(|(setting, _)| NomadRelease::first_with(*setting)).max()?;
        Some(Finding {
            evidence: describe_cases(others, "setting", describe),
            consequence: "An old server accepts the change with “Updated: true”, but keeps scheduling as before."
                .to_owned(),
            remedy: self.settings_remedy(
                &format!("Upgrade every server to {required} or later, then set it again."),
                Vec::new(),
            ),
            ..Finding::new(KIND, "versions", Severity::Warning, title, describe(first))
        })
    }

    fn settings_remedy(&self, text: &str, commands: Vec<String>) -> FindingRemedy {
        FindingRemedy {
            text: text.to_owned(),
            links: vec![self.page_link("See the scheduler", PageRoute::Scheduler([].into()))],
            commands,
        }
    }
}
