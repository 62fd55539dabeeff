//! One event of a notification: its kind, its severity and its page.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_engine::notifications::{Batch, Change, Milestone, Problem};
use plimsoll_engine::run::Run;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::{Headline, Severity};
use plimsoll_shared::domain::{Outcome, Status};
use plimsoll_shared::ids::{JobKey, RunId};
use plimsoll_shared::text::NaturalOrder;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};

use super::NotificationKind as Kind;
use crate::wording::events::tone;
use crate::{Audience, Presenter, maintenance_report, run_summary};

pub(super) struct Item<'a> {
    pub subject: Subject<'a>,
    pub at: Timestamp,
    pub kind: Kind,
    /// An end has the severity of its beginning, so that a webhook gets both or neither.
    pub severity: Severity,
    pub tone: Status,
    pub repeats: u32,
    pub page: PageUrl,
}

#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Problem(&'a Change),
    Run(&'a Run),
    Maintenance(&'a Maintenance),
}

impl Item<'_> {
    fn problem(&self) -> Option<&Problem> {
        if let Subject::Problem(change) = self.subject { Some(&change.problem) } else { None }
    }

    pub fn job(&self) -> Option<&JobKey> {
        self.problem()?.job()
    }

    pub fn node(&self) -> Option<&str> {
        self.problem()?.node()
    }

    pub fn differs_only_in_node(&self, other: &Self) -> bool {
        self.kind == other.kind && self.job() == other.job()
    }

    /// Whether those who look after only these namespaces need to know.
    pub fn concerns(&self, namespaces: &BTreeSet<String>) -> bool {
        let is_theirs = |job: &JobKey| namespaces.contains(&*job.namespace);
        match self.subject {
            Subject::Problem(Change { problem: Problem::NomadUnreachable | Problem::SchedulerPaused, .. }) => true,
            Subject::Problem(change) => change.problem.job().is_some_and(is_theirs),
            Subject::Run(run) => run.moves.iter().any(|record| is_theirs(&record.planned.key)),
            Subject::Maintenance(_) => false,
        }
    }

    pub fn link_label(&self) -> &'static str {
        match self.page.route {
            PageRoute::Run(_) => "See the run",
            PageRoute::Maintenance(_) => "See the maintenance",
            _ if self.page.at.is_some() => "See this moment",
            _ => "Open Plimsoll",
        }
    }
}

pub(super) struct Wording<'a> {
    pub state: &'a RegionState,
    pub audience: &'a Audience,
    /// `None` until the cluster has been read, and in a command that follows only its own run.
    pub presenter: Option<Presenter<'a>>,
}

impl<'a> Wording<'a> {
    pub fn items(&self, batch: &'a Batch) -> Vec<Item<'a>> {
        let (changes, is_end) = match batch {
            Batch::Milestone(id, milestone) => return Vec::from_iter(self.milestone(id, *milestone)),
            Batch::Began(changes) => (changes, false),
            Batch::Ended(changes) => (changes, true),
        };
        // Of a service's two problems, only the one that says more is mentioned.
        let problems: BTreeSet<_> = changes.iter().map(|change| &change.problem).collect();
        let is_implied = |change: &&Change| match &change.problem {
            Problem::BelowCount(job) => problems.contains(&Problem::ServiceDown(job.clone())),
            Problem::NodeDown(name) => {
                is_end && self.presenter.iter().all(|each| each.cluster().nodes_named(name).is_empty())
            }
            _ => false,
        };
        let items = changes.iter().filter(|change| !is_implied(change)).map(|change| self.change(change, is_end));
        let mut items = items.collect_vec();
        for alike in items.chunk_by_mut(Item::differs_only_in_node) {
            alike.sort_by(|one, other| one.node().map(NaturalOrder).cmp(&other.node().map(NaturalOrder)));
        }
        items
    }

    fn change(&self, change: &'a Change, is_end: bool) -> Item<'a> {
        let findings = [Kind::FindingAppeared, Kind::FindingCleared];
        let (kinds, page) = match &change.problem {
            Problem::NomadUnreachable => {
                ([Kind::NomadUnreachable, Kind::NomadReachable], self.live(PageRoute::Overview))
            }
            Problem::SchedulerPaused => (findings, self.moment(PageRoute::Overview)),
            Problem::NodeDown(name) => {
                ([Kind::NodeDown, Kind::NodeReturned], self.moment(PageRoute::Node(name.clone())))
            }
            // The past does not show the commands that clean up.
            Problem::LeftoverFence(_) => ([Kind::FenceLeft, Kind::FenceLifted], self.live(PageRoute::Overview)),
            Problem::LeftoverPin(_) => ([Kind::PinLeft, Kind::PinRestored], self.live(PageRoute::Overview)),
            Problem::ServiceDown(job) | Problem::BelowCount(job) => {
                (findings, self.moment(PageRoute::Job(job.clone())))
            }
            Problem::Gap(job, _) => {
                ([Kind::GapOpened, Kind::GapClosed], self.moment(PageRoute::JobCoverage(job.clone())))
            }
        };
        let tone = match &change.gap_event {
            Some(event) => tone(&event.detail),
            None if !is_end => Status::Bad,
            None if change.problem.job().is_some_and(|job| self.is_stopped(job)) => Status::Neutral,
            None => Status::Good,
        };
        Item {
            subject: Subject::Problem(change),
            at: change.at,
            kind: kinds[usize::from(is_end)],
            severity: if matches!(change.problem, Problem::NodeDown(_)) {
                Severity::Warning
            } else {
                Severity::Critical
            },
            tone,
            repeats: change.repeats,
            page,
        }
    }

    fn milestone(&self, id: &RunId, milestone: Milestone) -> Option<Item<'a>> {
        let kind = match milestone {
            Milestone::RunPaused(_) => Kind::RunPaused,
            Milestone::RunEnded => Kind::RunEnded,
            Milestone::MaintenancePaused(_) | Milestone::MaintenanceAbandoned(_) => Kind::MaintenancePaused,
            Milestone::MaintenanceEnded => Kind::MaintenanceEnded,
        };
        let outcome = self.state.runs.get(id).and_then(|run| Some(run.ending.as_ref()?.outcome));
        let (subject, region, route, has_lost_process) = match self.state.runs.get(id) {
            Some(run) => {
                (Subject::Run(run), &run.region, PageRoute::Run(id.clone()), outcome == Some(Outcome::Interrupted))
            }
            None => {
                let maintenance = self.state.maintenances.get(id)?;
                let is_abandoned = matches!(milestone, Milestone::MaintenanceAbandoned(_));
                (
                    Subject::Maintenance(maintenance),
                    &maintenance.request.region,
                    PageRoute::Maintenance(id.clone()),
                    is_abandoned,
                )
            }
        };
        let tone = self.headline(subject)?.tone;
        let severity = match tone {
            _ if has_lost_process => Severity::Critical,
            // Whoever has stopped a run knows what has gone wrong in it.
            _ if outcome == Some(Outcome::Stopped) => Severity::Warning,
            Status::Bad => Severity::Critical,
            Status::Good | Status::Neutral if matches!(kind, Kind::RunEnded | Kind::MaintenanceEnded) => Severity::Info,
            _ => Severity::Warning,
        };
        // The page has the buttons that resume or stop it, so it is shown as it is now.
        let page = PageUrl { region: Some(region.clone()), ..route.into() };
        Some(Item { subject, at: self.state.now, kind, severity, tone, repeats: 0, page })
    }

    fn live(&self, route: PageRoute) -> PageUrl {
        PageUrl { region: Some(self.state.region.clone()).filter(|name| !name.is_empty()), ..route.into() }
    }

    /// A page as it is at this moment. Without a history, the link can only lead to the present.
    pub fn moment(&self, route: PageRoute) -> PageUrl {
        let has_history = self.state.history.is_some() && !self.state.is_history_failing();
        self.live(route).with_time(has_history.then_some(self.state.now))
    }

    pub fn is_stopped(&self, job: &JobKey) -> bool {
        let job = self.presenter.as_ref().and_then(|presenter| presenter.cluster().jobs.get(job));
        job.is_none_or(|job| job.active_groups().next().is_none())
    }

    pub fn run_headline(&self, run: &Run) -> Headline {
        run_summary(&self.audience.filter_run(run)).answer
    }

    pub fn headline(&self, subject: Subject) -> Option<Headline> {
        match subject {
            Subject::Problem(_) => None,
            Subject::Run(run) => Some(self.run_headline(run)),
            Subject::Maintenance(maintenance) => {
                let cluster = self.presenter.as_ref().map(Presenter::cluster);
                Some(maintenance_report(maintenance, cluster, self.state.now).answer)
            }
        }
    }
}
