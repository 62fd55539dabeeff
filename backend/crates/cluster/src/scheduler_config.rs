//! Validates a change to the scheduler configuration, and checks afterwards that it took effect.

use std::collections::BTreeMap;

use itertools::Itertools;
use plimsoll_shared::domain::{SchedulerChange, Setting, SettingEdit};
use plimsoll_shared::text::{self, parse_bool};

use crate::model::{NomadRelease, RegionInfo, SchedulerConfiguration};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ConfigChangeError {
    #[error("the change has no edits; choose a setting on the scheduler page")]
    Empty,
    #[error("the change is for the region {0}; send it to that region")]
    OtherRegion(String),
    #[error("“{value}” is not a valid value for {}; use {}", .setting.into_str(), .setting.choices().join(" or "))]
    InvalidValue { setting: Setting, value: String },
    #[error("Plimsoll does not change {}; use nomad operator scheduler set-config", .0.label())]
    ReadOnly(Setting),
    #[error("the change sets {} twice; set it only once", .0.into_str())]
    Repeated(Setting),
    #[error(
        "conflict: the settings have changed since this diff was made, so nothing was written; \
         review them and try again"
    )]
    Conflict,
}

/// Returns the edits that turn the current settings into those that a URL asks for.
pub fn edits_to_reach(
    scheduler: SchedulerConfiguration,
    wanted: &BTreeMap<Setting, String>,
) -> Result<Vec<SettingEdit>, ConfigChangeError> {
    let edit = |(&setting, input): (&Setting, &String)| {
        let to = parse_bool(input).map_or_else(|| input.trim().to_lowercase(), |on| Setting::on_off(on).to_owned());
        let edit = SettingEdit { setting, from: scheduler.value(setting).to_owned(), to };
        has_valid_value(&edit)
            .then_some(edit)
            .ok_or_else(|| ConfigChangeError::InvalidValue { setting, value: input.clone() })
    };
    wanted.iter().map(edit).filter_ok(|edit| edit.from != edit.to).collect()
}

fn has_valid_value(edit: &SettingEdit) -> bool {
    edit.setting.choices().contains(&edit.to.as_str())
}

/// Checks that a change sent by a client is valid, and was made from the current settings.
pub fn check(change: &SchedulerChange, region: &str, current: SchedulerConfiguration) -> Result<(), ConfigChangeError> {
    let edits = &change.edits;
    if edits.is_empty() {
        return Err(ConfigChangeError::Empty);
    }
    if change.region != region {
        return Err(ConfigChangeError::OtherRegion(change.region.clone()));
    }
    if let Some(edit) = edits.iter().find(|edit| !Setting::CHANGEABLE.contains(&edit.setting)) {
        return Err(ConfigChangeError::ReadOnly(edit.setting));
    }
    if let Some(edit) = edits.iter().find(|edit| !has_valid_value(edit)) {
        return Err(ConfigChangeError::InvalidValue { setting: edit.setting, value: edit.to.clone() });
    }
    if let Some(setting) = edits.iter().map(|edit| edit.setting).duplicates().next() {
        return Err(ConfigChangeError::Repeated(setting));
    }
    if change.index != current.index || edits.iter().any(|edit| current.value(edit.setting) != edit.from) {
        return Err(ConfigChangeError::Conflict);
    }
    Ok(())
}

/// Returns a clause that names the server versions that are too old for the setting, if there are any.
pub fn unsupported_reason(region_info: &RegionInfo, setting: Setting) -> Option<String> {
    let required = NomadRelease::first_with(setting);
    let old = region_info
        .servers
        .iter()
        .filter(|version| NomadRelease::parse(version).is_some_and(|release| release < required));
    let old = old.collect_vec();
    let servers = if old.len() == region_info.servers.len() { "these servers" } else { "some of these servers" };
    (!old.is_empty()).then(|| format!("{servers} run {}; this setting needs {required}", text::list(old, 3)))
}

/// Builds a full sentence from a clause returned by [`unsupported_reason`].
pub fn unsupported_message(setting: Setting, why: &str) -> String {
    text::capitalised_sentence(&format!("{} cannot be set: {why}", setting.label()))
}

/// Returns why an edit did not take effect, based on the settings read after the write. Nomad answers `Updated: true`
/// even if it ignored a field.
pub fn not_applied_reason(
    edit: &SettingEdit,
    region_info: &RegionInfo,
    read_back: SchedulerConfiguration,
) -> Option<String> {
    let value = read_back.value(edit.setting);
    let ignored = || format!("it is now {value}, so the servers ignored the change or someone has changed it again");
    let why = unsupported_reason(region_info, edit.setting).or_else(|| (value != edit.to).then(ignored))?;
    Some(format!("{} was not set to {}: {why}", edit.setting.label(), edit.to))
}
