//! The sentences about a past gap: its reasons, what arrived before it, and what closed it.

use itertools::Itertools;
use plimsoll_cluster::model::{Dimension, Resources};
use plimsoll_engine::history::event::{
    Arrival, Departure, Detail, Event, GapCauses, GapEnding, GapFix, GapReason, Shortage,
};
use plimsoll_shared::api::{Sentence, TextSpan};
use plimsoll_shared::domain::ReasonKind;
use plimsoll_shared::text::{self, number};
use plimsoll_shared::time::Period;

use super::events::EventWording;
use super::reasons::describe_shortfall;
use super::time_span;

impl EventWording<'_> {
    /// For example: `autoscaler went missing from node-12: 154 MB short of memory.`
    pub fn gap_reasons(&self, event: &Event, causes: &GapCauses) -> Sentence {
        let verb = match event.detail {
            Detail::GapChanged { .. } => " is still missing from ",
            _ if event.is_exact => " went missing from ",
            _ => " was found missing from ",
        };
        self.job_and_node(event, verb).and(text::sentence(&format!(": {}", self.reason_labels(causes))))
    }

    pub fn reason_labels(&self, causes: &GapCauses) -> String {
        text::list(causes.reasons.iter().map(|reason| self.reason_label(reason)).unique(), usize::MAX)
    }

    /// For example: `shop/flash-sale v7 took 2,048 MB`.
    pub fn arrival(&self, Arrival { job, version, size, .. }: &Arrival, causes: &GapCauses) -> Sentence {
        let version = version.filter(|_| self.audience.sees(job)).map(|version| format!(" v{version}"));
        let took =
            amount(*size, Some(causes)).map_or(" was placed there".to_owned(), |amount| format!(" took {amount}"));
        Sentence::from(self.job_span(job)).and(version.unwrap_or_default()).and(took)
    }

    pub fn departure(&self, Departure { job, size, .. }: &Departure, causes: Option<&GapCauses>) -> Sentence {
        let freed = amount(*size, causes).map(|amount| format!(", which freed {amount}")).unwrap_or_default();
        Sentence::from(self.job_span(job)).and(format!(" left the node{freed}."))
    }

    pub fn gap_ending(&self, event: &Event, gap: Period, ending: &GapEnding) -> Sentence {
        let after =
            format!(", after {}{}. ", if event.is_exact { "" } else { "about " }, text::format_duration(gap.length()));
        let is_late = gap.to < event.at;
        let ended_at = |word: &str| [word.into(), time_span(gap.to, self.today)].into_iter().filter(|_| is_late);
        let lead = match ending {
            GapEnding::Started(_) if is_late => {
                self.job_and_node(event, " has been running on ").and_all(ended_at(" since "))
            }
            GapEnding::Started(_) => self.job_and_node(event, " is running on "),
            _ => Sentence::from("The gap of ")
                .and_all(self.job_and_node(event, " on ").spans)
                .and(" ended")
                .and_all(ended_at(" at ")),
        };
        lead.and(after).and_all(self.why_ended(ending).spans)
    }

    pub fn why_ended(&self, ending: &GapEnding) -> Sentence {
        match ending {
            GapEnding::Started(fix) => self.fix(fix),
            GapEnding::Excluded => "The job is no longer meant for the node.".into(),
            GapEnding::NodeUnavailable(status) => {
                format!("The node is {}, so the job is not expected there.", status.into_str()).into()
            }
            GapEnding::NodeRemoved => "The node was removed from the cluster.".into(),
            GapEnding::JobStopped => "The job was stopped.".into(),
        }
    }

    /// Who fixed the gap, as far as this audience may know.
    pub fn fixed_by<'f>(&self, fix: &'f GapFix) -> [Option<&'f str>; 2] {
        [fix.run.as_ref().map(|(_, by)| by.as_str()), fix.evaluated_by.as_deref()]
            .map(|by| by.filter(|_| self.audience.reads.runs))
    }

    fn fix(&self, fix: &GapFix) -> Sentence {
        let [run_by, evaluated_by] = self.fixed_by(fix);
        let jobs =
            fix.departures.iter().map(|departure| self.job_span(&departure.job)).unique_by(|span| span.text.clone());
        let jobs = Sentence::default().and_all(text::list_parts(jobs.collect(), 0, usize::MAX));
        let freed = match run_by {
            Some(by) if jobs.text.is_empty() => Some(format!("A run by {by} freed the capacity.").into()),
            Some(by) => Some(Sentence::from(format!("A run by {by} moved ")).and_all(jobs.spans).and(" off the node.")),
            None => (!jobs.text.is_empty()).then(|| jobs.and(" had left the node.")),
        };
        let deployed = fix.new_version.map(|version| format!("Version {version} of the job was submitted.").into());
        let evaluated = evaluated_by.map(|by| format!("The job was evaluated again by {by}.").into());
        let parts = [freed, deployed, evaluated].into_iter().flatten();
        let known = parts.reduce(|all: Sentence, part| all.and(" ").and_all(part.spans));
        known.unwrap_or_else(|| "Nomad started it.".into())
    }

    fn job_and_node(&self, event: &Event, between: &str) -> Sentence {
        let job = Sentence::default().and_all(event.job.as_ref().map(|key| self.job_span(key)));
        job.and(between).and_all(event.node.as_deref().map(TextSpan::node))
    }

    fn reason_label(&self, GapReason { kind, name, shortage, holder, task_event }: &GapReason) -> String {
        let name = name.as_deref().unwrap_or_default();
        let reported = task_event.as_ref().map(|event| match event.message.is_empty() {
            true => format!(" (“{}”)", event.kind),
            false => format!(" (“{}: {}”)", event.kind, event.message),
        });
        let reported = reported.unwrap_or_default();
        match (kind, dimension(*kind).zip(*shortage), holder) {
            (_, Some((dimension, Shortage { needs, free })), _) => describe_shortfall(dimension, needs, free),
            (ReasonKind::Port, _, Some(job)) => format!("port {name} held by {}", self.audience.visible_name(job)),
            (ReasonKind::Port, ..) if name.is_empty() => "out of dynamic ports".to_owned(),
            (ReasonKind::Port, ..) => format!("port {name} reserved"),
            (ReasonKind::Driver, ..) => format!("no healthy {name} driver"),
            (ReasonKind::HostVolume, ..) => format!("no usable host volume {name}"),
            (ReasonKind::Csi, ..) => format!("cannot mount the CSI volume {name}"),
            (ReasonKind::Network, ..) => format!("no {name} network"),
            (ReasonKind::Device, ..) => format!("too few usable {name}"),
            (ReasonKind::DeviceCount, ..) => format!("no {name} free"),
            (ReasonKind::ImpliedConstraint, ..) => format!("missing {name}"),
            (ReasonKind::Cores, ..) => "a reserved core is in use".to_owned(),
            (ReasonKind::Bandwidth, ..) => "out of bandwidth".to_owned(),
            (ReasonKind::MaxAllocs, ..) => "at its limit of allocations".to_owned(),
            (ReasonKind::Failed, ..) => format!("its allocation failed{reported}"),
            (ReasonKind::Pending, ..) => format!("its allocation is not running{reported}"),
            (ReasonKind::NotPlaced, ..) => "it fits, but Nomad has not placed it".to_owned(),
            _ => "a reason that Plimsoll cannot check".to_owned(),
        }
    }
}

fn dimension(kind: ReasonKind) -> Option<Dimension> {
    Some(match kind {
        ReasonKind::Cpu => Dimension::Cpu,
        ReasonKind::Cores => Dimension::Cores,
        ReasonKind::Memory => Dimension::Memory,
        ReasonKind::Disk => Dimension::Disk,
        _ => return None,
    })
}

/// How much there is in `size` of each resource that the node was short of.
fn amount(size: Resources, causes: Option<&GapCauses>) -> Option<String> {
    let kinds = causes.into_iter().flat_map(|causes| &causes.reasons).map(|reason| reason.kind).unique();
    let amounts = kinds.filter_map(|kind| match kind {
        ReasonKind::Cpu => Some(format!("{} MHz", number(size.cpu))),
        ReasonKind::Memory => Some(format!("{} MB", number(size.memory))),
        ReasonKind::Disk => Some(format!("{} MB of disk", number(size.disk))),
        _ => None,
    });
    Some(text::list(amounts, usize::MAX)).filter(|amounts| !amounts.is_empty())
}
