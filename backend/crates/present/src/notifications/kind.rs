//! The kinds of notification.

use serde::Serialize;

/// A kind that the history also has is named as it is there. The first word of each is its topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub enum NotificationKind {
    GapOpened,
    GapClosed,
    FindingAppeared,
    FindingCleared,
    NodeDown,
    NodeReturned,
    RunPaused,
    RunEnded,
    MaintenancePaused,
    MaintenanceEnded,
    FenceLeft,
    FenceLifted,
    PinLeft,
    PinRestored,
    NomadUnreachable,
    NomadReachable,
    Test,
}

impl NotificationKind {
    pub(super) fn topic(self) -> &'static str {
        self.into_str().split_once('_').map_or("", |(topic, _)| topic)
    }

    pub(super) fn is_end_of_problem(self) -> bool {
        use NotificationKind::*;
        matches!(self, GapClosed | FindingCleared | NodeReturned | FenceLifted | PinRestored | NomadReachable)
    }
}
