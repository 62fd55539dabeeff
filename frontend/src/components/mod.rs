//! Components that several pages use.

mod activity;
mod before_after;
pub mod canvas;
mod clipboard;
mod consent;
mod dialog;
mod events;
mod fast_canvas;
mod fields;
mod gain_chart;
mod gap;
mod heatmap;
mod jobs;
mod layout;
mod links;
mod matrix;
mod meters;
mod node_picker;
mod preflight;
mod reason_groups;
mod reasons;
mod reevaluate;
mod return_to_service;
mod runs;
mod sign_in;
mod status;
mod time_field;
mod times;
mod truncated_list;
pub mod usage;

pub use self::activity::{activity, sentence};
pub use self::before_after::{before_after, with_changes};
pub use self::clipboard::{command_line, copy_button, copy_markdown};
pub use self::consent::consent_field;
pub use self::dialog::{Dialog, close_button, error_message, progress_message};
pub use self::events::{EventLine, event_list, subject_history};
pub use self::fields::{Choice, filter_field, select_field, url_value};
pub use self::gain_chart::gain_chart;
pub use self::gap::{gap_details, gap_summary};
pub use self::heatmap::{
    Arrows, Heatmap, HeatmapControls, Highlights, MapSize, heatmap_export_url, legend, segment, small_scene,
    table_switch,
};
pub use self::jobs::{coverage_bar, job_list, job_summary};
pub use self::layout::{Card, FoldedCard, PageHeader, definition_list, headline, list_card};
pub use self::links::{breakable, link_to, map_link, move_link, node_link, page_link, without_node_domain};
pub use self::matrix::matrix;
pub use self::meters::{css_percent, meter, percent_label, totals};
pub use self::node_picker::{Selection, node_picker, selection_map};
pub use self::preflight::PreflightState;
pub use self::reason_groups::{long_node_chips, node_chips, reason_groups};
pub use self::reasons::{advice, nomad_link, reasons};
pub use self::reevaluate::ReevaluateDialog;
pub use self::return_to_service::return_button;
pub use self::runs::{WizardStep, run_list, wizard_steps};
pub use self::sign_in::sign_in_form;
pub use self::status::{status_class, status_icon, status_message};
pub use self::time_field::{TimeField, parse_time};
pub use self::times::{clock_time, folded_log, log};
pub use self::truncated_list::{long_list, show_all_button, truncated_list};
