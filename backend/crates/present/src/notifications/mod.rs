//! Turns a batch of changes into the JSON that a webhook receives.

mod chat_text;
mod filter;
mod item;
mod kind;
mod sentences;

use itertools::Itertools;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::notifications::Batch;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::{Role, Severity};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::{self, count};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};
use serde::Serialize;

pub use self::filter::{FilterError, NotificationFilter};
use self::item::{Item, Wording};
pub use self::kind::NotificationKind;
use crate::{Audience, Presenter};

const MAX_LINES: usize = 6;
/// So that a message stays below the 4,000 characters at which Slack splits it.
const MAX_LINE_LENGTH: usize = 450;
const MAX_NAMES: usize = 3;
const MAX_EVENTS: usize = 100;
const FLAPPING_NOTE: &str =
    "This keeps coming back, so it will count as resolved only after it has stayed away for a while.";

/// The body of a request to a webhook.
#[derive(Debug, Serialize)]
pub struct Notification {
    /// The message and its link, in the markup that Slack and Mattermost both read.
    pub text: String,
    pub event: LeadEvent,
}

/// The most severe event of a message.
#[derive(Debug, Serialize)]
pub struct LeadEvent {
    #[serde(flatten)]
    pub event: NotificationEvent,
    /// How many events the message is about, with this one.
    pub count: usize,
    /// The first of the others.
    pub related: Vec<NotificationEvent>,
}

#[derive(Debug, Serialize)]
pub struct NotificationEvent {
    pub at: Timestamp,
    pub kind: NotificationKind,
    pub severity: Severity,
    pub region: Option<String>,
    pub namespace: Option<String>,
    pub job: Option<String>,
    pub node: Option<String>,
    pub message: String,
    pub url: Option<String>,
}

/// Writes the messages for one webhook.
pub struct Composer {
    pub filter: NotificationFilter,
    /// Where browsers reach Plimsoll, without a slash at the end. Without it, messages have no link.
    pub base_url: Option<String>,
    pub redaction: Redaction,
}

impl Composer {
    /// `None` if the filter leaves nothing of the batch.
    pub fn compose(&self, state: &RegionState, batch: &Batch) -> Option<Notification> {
        let audience = Audience {
            namespaces: self.filter.namespaces.clone(),
            ..Audience::unrestricted(Role::Viewer, self.redaction.clone())
        };
        let options = PlanOptions::default();
        let wording = Wording { state, audience: &audience, presenter: Presenter::new(state, &audience, &options) };
        let items = wording.items(batch).into_iter().filter(|item| self.filter.accepts(item)).collect_vec();

        let by_severity = items.iter().sorted_by_key(|item| item.severity).take(MAX_EVENTS);
        let mut events = by_severity.map(|item| self.event(&wording, item));
        let lead = LeadEvent { event: events.next()?, count: items.len(), related: events.collect() };

        let link = match &items[..] {
            [only] => lead.event.url.clone().map(|url| (url, only.link_label())),
            _ => self.url(state, &wording.moment(PageRoute::Overview)).map(|url| (url, "See this moment")),
        };
        let is_flapping = matches!(batch, Batch::Began(_)) && items.iter().all(|item| item.repeats > 0);
        let label = label(state, &items, lead.event.severity);
        let lines = lines(&wording, &items).into_iter().enumerate().map(|(index, line)| {
            let start = if index == 0 { label.as_str() } else { "• " };
            chat_text::escape(&format!("{start}{}", shorten(&line)))
        });
        let lines = lines.chain(is_flapping.then(|| FLAPPING_NOTE.to_owned()));
        let text = lines.chain(link.map(|(url, label)| chat_text::link(&url, label))).join("\n");
        Some(Notification { text, event: lead })
    }

    /// The message of `plimsoll doctor --send-test`. No filter applies to it.
    pub fn test(&self, by: &str, now: Timestamp) -> Notification {
        let message = format!("This is a test of Plimsoll's notifications, sent by {by}. Nothing is wrong.");
        let url = self.base_url.as_ref().map(|base| format!("{base}/"));
        let link = url.as_ref().map(|url| chat_text::link(url, "Open Plimsoll"));
        let text = [chat_text::escape(&message)].into_iter().chain(link).join("\n");
        let event = NotificationEvent {
            at: now,
            kind: NotificationKind::Test,
            severity: Severity::Info,
            region: None,
            namespace: None,
            job: None,
            node: None,
            message,
            url,
        };
        Notification { text, event: LeadEvent { event, count: 1, related: Vec::new() } }
    }

    fn event(&self, wording: &Wording, item: &Item) -> NotificationEvent {
        NotificationEvent {
            at: item.at,
            kind: item.kind,
            severity: item.severity,
            region: item.page.region.clone(),
            namespace: item.job().map(|key| key.namespace.to_string()),
            job: item.job().map(|key| key.job.to_string()),
            node: item.node().map(str::to_owned),
            message: wording.sentence(item),
            url: self.url(wording.state, &item.page),
        }
    }

    fn url(&self, state: &RegionState, page: &PageUrl) -> Option<String> {
        let region = page.region.clone().filter(|_| state.regions.len() != 1);
        Some(format!("{}{}", self.base_url.as_ref()?, PageUrl { region, ..page.clone() }))
    }
}

/// The start of a message, such as `Critical: `, with the region if there are several.
fn label(state: &RegionState, items: &[Item], severity: Severity) -> String {
    let word = match severity {
        // A gap also ends when its node goes down, which resolves nothing.
        _ if items.iter().all(|item| item.kind.is_end_of_problem()) => {
            if items.iter().all(|item| item.tone == Status::Good) { "Resolved" } else { "Update" }
        }
        Severity::Critical => "Critical",
        Severity::Warning => "Warning",
        Severity::Info => "Info",
    };
    if state.regions.len() > 1 { format!("{word} in {}: ", state.region) } else { format!("{word}: ") }
}

/// A line for each kind of change and each job. The changes that get no line are counted in a last one.
fn lines(wording: &Wording, items: &[Item]) -> Vec<String> {
    let mut groups = items.chunk_by(Item::differs_only_in_node);
    let mut lines = groups.by_ref().take(MAX_LINES).filter_map(|group| wording.line(group)).collect_vec();
    let rest = groups.flatten().collect_vec();
    if !rest.is_empty() {
        let jobs = rest.iter().filter_map(|item| item.job()).unique().collect_vec();
        let of = if jobs.is_empty() { String::new() } else { format!(", for {}", text::list(jobs, MAX_NAMES)) };
        lines.push(format!("And {}{of}.", count(rest.len(), "more change")));
    }
    lines
}

fn shorten(line: &str) -> String {
    line.char_indices().nth(MAX_LINE_LENGTH).map_or(line.to_owned(), |(end, _)| format!("{}…", &line[..end]))
}
