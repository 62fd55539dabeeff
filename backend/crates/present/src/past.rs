//! Reads the time in a link, and finds the region's state at that time.

use std::time::Duration;

use plimsoll_engine::history::reader::{HistoryReader, Unreadable};
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::Headline;
use plimsoll_shared::domain::Status;
use plimsoll_shared::text;
use plimsoll_shared::time::{Period, Timestamp};

use crate::invalid_link_headline;

/// The clocks of two replicas may differ by this much, so a time this far ahead means the present.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(10);
/// A history that was saved this recently is still being recorded.
const MAX_SAVE_DELAY: Duration = Duration::from_secs(15);
const MAX_TIME_LENGTH: usize = 64;

/// Why there is no state or no list for a time.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HistoryError {
    #[error("the parameter {0}")]
    InvalidParameter(String),
    #[error("this server keeps no history, because it shows a snapshot or was started with --retention 0")]
    Off,
    #[error("the history opens once Nomad has answered, because only then is it known which cluster this is")]
    NotOpen,
    #[error("the history starts at {}; choose a later time", .0.utc())]
    BeforeStart(Timestamp),
    #[error(
        "nothing was recorded from {} to {}, because Plimsoll or Nomad was away; choose a time before or after",
        .0.from.utc(),
        .0.to.utc()
    )]
    NotRecorded(Period),
    #[error("nothing has been recorded since {}; choose an earlier time", .0.utc())]
    NotRecordedSince(Timestamp),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

impl HistoryError {
    pub fn headline(&self) -> Headline {
        let headline = match self {
            Self::InvalidParameter(_) => return invalid_link_headline(&self.to_string()),
            Self::Off => "There is no history",
            Self::NotOpen => "The history is not open yet",
            Self::BeforeStart(_) | Self::NotRecorded(_) | Self::NotRecordedSince(_) => "Nothing is known of this time",
            Self::Unreadable(_) => "The history cannot be read",
        };
        Headline::new(Status::Unknown, headline, text::capitalised_sentence(&self.to_string()))
    }
}

/// Parses the value of the parameter `name`: a time in RFC 3339, or in milliseconds as the API gives them.
pub fn parse_time(name: &str, typed: &str) -> Result<Timestamp, HistoryError> {
    let typed = typed.trim();
    // A `+` that was not encoded arrives as a space.
    let repaired = match typed.rsplit_once(' ') {
        Some((time, "UTC")) => format!("{time}Z"),
        Some((time, offset)) if time.contains(':') && !offset.starts_with(['+', '-']) => format!("{time}+{offset}"),
        Some((time, offset)) if time.contains(':') => format!("{time}{offset}"),
        _ => typed.to_owned(),
    };
    // Fewer digits would be seconds, or a date.
    let millis = typed.parse().ok().filter(|_| typed.len() == 13);
    let parsed = millis.or_else(|| Some(repaired.parse::<jiff::Timestamp>().ok()?.as_millisecond()));
    parsed.map(Timestamp).ok_or_else(|| {
        let shown: String = text::printable(typed).chars().take(MAX_TIME_LENGTH).collect();
        HistoryError::InvalidParameter(format!(
            "{name} is “{shown}”, which is not a time with its zone; write it like 2027-01-31T02:55:00Z or \
             2027-01-31T03:55:00+01:00"
        ))
    })
}

/// Parses a time that must not be in the future.
pub fn parse_past_time(name: &str, typed: &str, now: Timestamp) -> Result<Timestamp, HistoryError> {
    match parse_time(name, typed)? {
        at if at.since(now) <= MAX_CLOCK_SKEW => Ok(at.min(now)),
        at => Err(HistoryError::InvalidParameter(format!(
            "{name} is {}, which is in the future: it is now {}; check the time's zone",
            at.utc(),
            now.utc()
        ))),
    }
}

pub(crate) fn history_of(state: &RegionState) -> Result<&dyn HistoryReader, HistoryError> {
    state.history.as_deref().ok_or(if state.is_recorded { HistoryError::NotOpen } else { HistoryError::Off })
}

/// Rebuilds the region's state at an earlier time.
pub fn state_at(live: &RegionState, at: Timestamp) -> Result<RegionState, HistoryError> {
    let history = history_of(live)?;
    let periods = history.periods()?;
    let next = periods.partition_point(|period| period.to < at);
    match (next.checked_sub(1).map(|previous| periods[previous]), periods.get(next)) {
        (_, Some(period)) if period.contains(at) => {
            Ok(live.at(at, &*history.moment(at, &live.analysis.clone().unwrap_or_default())?))
        }
        (Some(previous), Some(next)) => Err(HistoryError::NotRecorded(Period { from: previous.to, to: next.from })),
        (Some(last), None) => Err(HistoryError::NotRecordedSince(last.to)),
        (None, first) => Err(HistoryError::BeforeStart(first.map_or(live.now, |first| first.from))),
    }
}

/// The parts of `within` that lie between recorded periods, or after the last if recording has stopped.
pub(crate) fn unknown_periods(periods: &[Period], within: Period, state: &RegionState) -> Vec<Period> {
    let between = periods.windows(2).map(|pair| Period { from: pair[0].to, to: pair[1].from });
    let has_stopped = |last: &&Period| !state.sync_status.is_current() || state.now.since(last.to) > MAX_SAVE_DELAY;
    let since_last = periods.last().filter(has_stopped).map(|last| Period { from: last.to, to: Timestamp(i64::MAX) });
    let unrecorded = between
        .chain(since_last)
        .map(|Period { from, to }| Period { from: from + Duration::from_millis(1), to: to - Duration::from_millis(1) });
    unrecorded.filter_map(|period| period.overlap(within)).collect()
}
