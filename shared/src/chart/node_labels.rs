//! Shortens node names to fit their cells, by dropping the parts that the names on the map have in common.

use std::cell::OnceCell;
use std::collections::HashMap;

use itertools::Itertools;

use super::painter::{text_width, truncate_to_width};
use crate::text;

const SEPARATORS: [char; 4] = ['-', '.', '_', ' '];

pub(super) struct NodeLabels<'a> {
    names: Vec<&'a str>,
    /// For each name, its shorter forms, longest first. Computed only if some name does not fit.
    short_forms: OnceCell<HashMap<&'a str, Vec<String>>>,
}

impl<'a> NodeLabels<'a> {
    pub fn new(names: Vec<&'a str>) -> Self {
        Self { names, short_forms: OnceCell::new() }
    }

    /// The longest form of a name that fits in `width` pixels.
    pub fn fit(&self, name: &str, width: i32, size: i32) -> String {
        if text_width(name, size) <= width {
            return text::printable(name);
        }
        let forms = self.short_forms.get_or_init(|| distinct_short_forms(&self.names)).get(name);
        let best = forms.into_iter().flatten().find_or_last(|form| text_width(form, size) <= width);
        truncate_to_width(best.map_or(name, String::as_str), width, size)
    }
}

/// The short forms of each name, without any that another name has too.
fn distinct_short_forms<'a>(names: &[&'a str]) -> HashMap<&'a str, Vec<String>> {
    let names = names.iter().copied().unique().collect_vec();
    let prefixes = names.iter().flat_map(|name| separators(name).map(|at| &name[..=at])).counts();
    let suffixes = names.iter().flat_map(|name| separators(name).map(|at| &name[at..])).counts();
    let forms = names.iter().map(|name| (*name, short_forms(name, &prefixes, &suffixes))).collect_vec();
    let uses = forms.iter().flat_map(|(_, forms)| forms).map(String::as_str).chain(names.iter().copied()).counts();
    let distinct = |forms: &[String]| forms.iter().filter(|form| uses[form.as_str()] == 1).cloned().collect();
    forms.iter().map(|(name, forms)| (*name, distinct(forms))).collect()
}

/// Drops one end of the name after another: always the end that more names share.
fn short_forms(name: &str, prefixes: &HashMap<&str, usize>, suffixes: &HashMap<&str, usize>) -> Vec<String> {
    let cuts = separators(name).collect_vec();
    let shared_before = |at: usize| prefixes[&name[..=at]];
    let shared_after = |at: usize| suffixes[&name[at..]];
    let mut remaining = &cuts[..];
    let mut kept = 0..name.len();
    let mut forms = Vec::new();
    while let Some((&first, &last)) = remaining.first().zip(remaining.last()) {
        if shared_after(last) > 1 && shared_after(last) >= shared_before(first) {
            // An ending such as `.eu-central-1.compute.internal` goes in one piece.
            let start = remaining.partition_point(|at| shared_after(*at) < shared_after(last));
            kept.end = remaining[start];
            remaining = &remaining[..start];
        } else if shared_before(first) > 1 {
            kept.start = first + 1;
            remaining = &remaining[1..];
        } else {
            break;
        }
        let before = if kept.start > 0 { "…" } else { "" };
        // A host name is complete without its domain.
        let is_host_name = kept.end == name.len() || name.find('.') == Some(kept.end);
        let form = format!("{before}{}", &name[kept.clone()]);
        if !is_host_name {
            forms.push(format!("{form}…"));
        }
        forms.push(form);
    }
    forms
}

fn separators(name: &str) -> impl Iterator<Item = usize> {
    name.match_indices(SEPARATORS).map(|(at, _)| at)
}
