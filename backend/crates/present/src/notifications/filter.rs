//! Which notifications a webhook wants.

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_shared::api::Severity;
use strum::VariantArray;

use super::NotificationKind;
use super::item::Item;

/// An unset field accepts everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NotificationFilter {
    kinds: Option<BTreeSet<NotificationKind>>,
    least_severity: Option<Severity>,
    pub(super) namespaces: Option<BTreeSet<String>>,
}

/// No variant quotes what was typed, because that may be a part of the webhook's URL.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FilterError {
    #[error("after the URL, only kind=…, severity=… and namespace=… may follow, with no spaces around the = sign")]
    UnknownSetting,
    #[error("kind must be a list of kinds such as gap_opened, or of {}", topics())]
    UnknownKind,
    #[error("severity must be one of critical, warning and info; it is the least that is sent")]
    UnknownSeverity,
    #[error("namespace must be a list of names, such as shop,billing")]
    InvalidNamespace,
}

fn topics() -> String {
    let topics = NotificationKind::VARIANTS.iter().map(|kind| kind.topic()).filter(|topic| !topic.is_empty());
    plimsoll_shared::text::list(topics.dedup(), usize::MAX)
}

impl NotificationFilter {
    /// The namespaces that were chosen by name.
    pub fn named_namespaces(&self) -> impl Iterator<Item = &String> {
        self.namespaces.iter().flatten()
    }

    /// Adds a setting such as `kind=gap,run`.
    pub fn add(&mut self, setting: &str) -> Result<(), FilterError> {
        let (name, list) =
            setting.split_once('=').filter(|(_, list)| !list.is_empty()).ok_or(FilterError::UnknownSetting)?;
        for value in list.split(',') {
            match name.to_lowercase().as_str() {
                "kind" => self.kinds.get_or_insert_default().extend(kinds_named(value)?),
                "severity" => {
                    let severity = value.to_lowercase().parse().map_err(|_| FilterError::UnknownSeverity)?;
                    self.least_severity = self.least_severity.max(Some(severity));
                }
                "namespace" if list == "*" => {}
                "namespace"
                    if !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) =>
                {
                    self.namespaces.get_or_insert_default().insert(value.to_owned());
                }
                "namespace" => return Err(FilterError::InvalidNamespace),
                _ => return Err(FilterError::UnknownSetting),
            }
        }
        Ok(())
    }

    pub(super) fn accepts(&self, item: &Item) -> bool {
        self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&item.kind))
            && self.least_severity.is_none_or(|least| item.severity <= least)
            && self.namespaces.as_ref().is_none_or(|namespaces| item.concerns(namespaces))
    }
}

fn kinds_named(typed: &str) -> Result<Vec<NotificationKind>, FilterError> {
    let name = typed.to_lowercase().replace('-', "_");
    let all = NotificationKind::VARIANTS.iter().copied().filter(|kind| *kind != NotificationKind::Test);
    let named = all.filter(|kind| name == kind.into_str() || name == kind.topic()).collect_vec();
    if named.is_empty() { Err(FilterError::UnknownKind) } else { Ok(named) }
}
