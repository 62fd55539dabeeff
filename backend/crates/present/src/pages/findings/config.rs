//! The findings about scheduler settings: a paused scheduler, pool overrides, and servers too old for a setting.

use plimsoll_cluster::model::{Algorithm, Release};
use plimsoll_cluster::scheduler_config::cannot_be_set;
use plimsoll_shared::api::{Cure, Finding, FindingKind, Sentence, Severity};
use plimsoll_shared::domain::Setting;
use plimsoll_shared::text::{self, agree};
use plimsoll_shared::url::Place;

use super::{NAMED, some};
use crate::{Presenter, quoted};

const KIND: FindingKind = FindingKind::SchedulerConfig;

impl Presenter<'_> {
    pub(super) fn paused(&self) -> Finding {
        let region = quoted(&self.cluster().facts.region);
        let command = format!("nomad operator scheduler set-config -region={region} -pause-eval-broker=false");
        let (title, message) =
            ("The scheduler is paused".to_owned(), "PauseEvalBroker is on in the scheduler's settings.");
        Finding {
            consequence: "Nomad places no allocations, and does not replace failed ones.".to_owned(),
            remedy: self.cure_by_settings("Turn it off, unless the pause is intended.", vec![command]),
            ..Finding::new(KIND, "paused", Severity::Critical, title, message.into())
        }
    }

    pub(super) fn overrides(&self, pools: &[(&str, Algorithm)]) -> Option<Finding> {
        let (facts, (first, others)) = (&self.cluster().facts, pools.split_first()?);
        let regions = facts.scheduler?.algorithm.word();
        let tell = |(pool, own): &(&str, Algorithm)| {
            Sentence::from(format!("The pool {pool} uses {}, although the cluster is set to {regions}.", own.word()))
        };
        let (names, many) = (text::list(pools.iter().map(|(pool, _)| pool), NAMED), pools.len());
        let title = format!(
            "The {} {names} {} the algorithm",
            agree(many, "pool", "pools"),
            agree(many, "overrides", "override")
        );
        let command = format!("nomad node pool info -region={} -- {}", quoted(&facts.region), quoted(first.0));
        Some(Finding {
            pool: Some(first.0.to_owned()),
            evidence: some(others, "pool", tell),
            consequence: "Changing the cluster's algorithm has no effect on the jobs in such a pool.".to_owned(),
            remedy: self.cure_by_settings(
                "If that is not intended, remove scheduler_config from the pool's specification and apply it again.",
                vec![command],
            ),
            ..Finding::new(KIND, "pools", Severity::Info, title, tell(first))
        })
    }

    pub(super) fn too_old(&self, settings: &[(Setting, String)]) -> Option<Finding> {
        let (first, others) = settings.split_first()?;
        let tell = |(setting, why): &(Setting, String)| Sentence::from(cannot_be_set(*setting, why));
        let title =
            format!("The servers are too old for {}", text::list(settings.iter().map(|(it, _)| it.label()), NAMED));
        let needs = settings.iter().map(|(setting, _)| Release::introducing(*setting)).max()?;
        Some(Finding {
            evidence: some(others, "setting", tell),
            consequence: "An old server accepts the change with “Updated: true”, but keeps scheduling as before."
                .to_owned(),
            remedy: self
                .cure_by_settings(&format!("Upgrade every server to {needs} or later, then set it again."), Vec::new()),
            ..Finding::new(KIND, "versions", Severity::Warning, title, tell(first))
        })
    }

    fn cure_by_settings(&self, text: &str, commands: Vec<String>) -> Cure {
        Cure {
            text: text.to_owned(),
            links: vec![self.shortcut("See the scheduler", Place::Scheduler([].into()))],
            commands,
        }
    }
}
