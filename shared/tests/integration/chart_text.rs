//! Tests the text that a heatmap really draws: its contrast with what lies under it, and what is left of long names.

use std::collections::HashSet;

use itertools::Itertools;
use plimsoll_shared::api::NodeCell;
use plimsoll_shared::chart::{Legend, Metric, Scene, Swatch, Theme};
use plimsoll_shared::domain::{Gauge, SchedulingStatus};
use plimsoll_shared::ids::JobKey;
use regex::Regex;

use crate::chart::{edited, node_with_allocs, scene, svg_in};

struct DrawnText {
    text: String,
    colour: String,
    background: String,
}

/// Each text of a map, with the colour of the last filled shape under its anchor. A flag counts as a square.
fn drawn_texts(theme: Theme, scene: &Scene, height: i32) -> Vec<DrawnText> {
    let svg = svg_in(theme, scene, height);
    let shapes = Regex::new(concat!(
        r##"<rect x="(\d+)" y="(\d+)" width="(\d+)" height="(\d+)" opacity="1" fill="#(\w+)"|"##,
        r##"<polygon opacity="1" fill="#(\w+)" points="(\d+),(\d+) \S+ (\d+),(\d+)|"##,
        r##"(?s)<text x="(\d+)" y="(\d+)"[^>]* fill="#(\w+)"[^>]*>\s*(.*?)\s*</text>"##,
    ));
    let mut fills = Vec::new();
    let mut texts = Vec::new();
    for shape in shapes.unwrap().captures_iter(&svg) {
        let number = |group: usize| shape[group].parse::<i32>().unwrap();
        if shape.get(1).is_some() {
            fills.push((number(1)..number(1) + number(3), number(2)..number(2) + number(4), shape[5].to_owned()));
        } else if shape.get(6).is_some() {
            let (left, top, right, bottom) = (number(7), number(8), number(9), number(10));
            fills.push(((left + right) / 2..right, top..(top + bottom) / 2, shape[6].to_owned()));
        } else {
            let (_, _, background) =
                fills.iter().rfind(|(x, y, _)| x.contains(&number(11)) && y.contains(&number(12))).unwrap();
            texts.push(DrawnText {
                text: shape[14].to_owned(),
                colour: shape[13].to_owned(),
                background: background.clone(),
            });
        }
    }
    texts
}

/// WCAG's contrast ratio of two colours in hex.
fn contrast(a: &str, b: &str) -> f64 {
    let luminance = |colour: &str| {
        let channel = |at: usize| match f64::from(u8::from_str_radix(&colour[at..at + 2], 16).unwrap()) / 255.0 {
            low @ ..=0.04045 => low / 12.92,
            high => ((high + 0.055) / 1.055).powf(2.4),
        };
        0.2126 * channel(0) + 0.7152 * channel(2) + 0.0722 * channel(4) + 0.05
    };
    luminance(a).max(luminance(b)) / luminance(a).min(luminance(b))
}

/// Nodes with every load from 0 to 100%, in every state.
fn every_kind_of_node() -> Scene {
    let vary = |(n, cell): (usize, &mut NodeCell)| {
        cell.memory = Gauge { used: n as i64, of: if n == 101 { 0 } else { 100 } };
        cell.comparison_group = Some(0);
        cell.highlighted_allocs = [0, 0, 0, 1, 0, 0, 3][n % 7];
        cell.missing_jobs = if n % 5 == 0 { vec!["agent".into()] } else { Vec::new() };
        cell.status = match n {
            102 => SchedulingStatus::Down,
            103 => SchedulingStatus::Draining,
            _ => SchedulingStatus::Ready,
        };
    };
    edited(scene(104, 1), |cells| cells.iter_mut().enumerate().for_each(vary))
}

fn node_with_ten_namespaces() -> Scene {
    edited(node_with_allocs(&[900; 10]), |cells| {
        for (n, block) in cells[0].blocks.iter_mut().flatten().enumerate() {
            block.job = Some(JobKey::new(&format!("team-{n}"), "web"));
        }
    })
}

#[test]
fn all_text_has_a_contrast_of_4_5_with_what_it_is_drawn_on() {
    let variants: [fn(&mut Scene); 4] = [
        |_| {},
        |scene| scene.query.metric = Metric::Distance,
        |scene| scene.highlighted = Some(JobKey::new("team-1", "web")),
        |scene| scene.fades_others = true,
    ];
    let scenes = [every_kind_of_node(), node_with_ten_namespaces()];
    let mut colour_pairs = HashSet::new();
    for (theme, vary, mut scene, height) in
        itertools::iproduct!([Theme::Light, Theme::Dark], variants, scenes, [300, 700, 4_000])
    {
        vary(&mut scene);
        for DrawnText { text, colour, background } in drawn_texts(theme, &scene, height) {
            assert!(contrast(&colour, &background) >= 4.5, "{theme:?}: {text} is #{colour} on #{background}");
            colour_pairs.insert((colour, background));
        }
    }
    assert!(colour_pairs.len() >= 100, "only {} pairs of colours were drawn", colour_pairs.len());
}

/// The labels that a map of these nodes has, other than its headings and figures.
fn labels(names: &[String], height: i32) -> Vec<String> {
    let scene = edited(scene(names.len(), 1), |cells| {
        cells.iter_mut().zip(names).for_each(|(cell, name)| cell.name.clone_from(name));
    });
    let texts = drawn_texts(Theme::Light, &scene, height).into_iter().skip(2).map(|drawn| drawn.text);
    texts.filter(|text| !text.ends_with('%') && !text.ends_with("free")).collect()
}

#[test]
fn labels_keep_the_part_in_which_names_differ() {
    let aws = |n: usize| format!("ip-10-120-{}-{}.eu-central-1.compute.internal", 24 + n % 3, 140 + n);
    let roles = |n: usize| format!("{}-{:02}-production-frankfurt", ["web", "db", "cache"][n % 3], n / 3);
    let mixed = |n: usize| if n < 15 { aws(n) } else { format!("prod-euwest1-general-purpose-worker-{n:04}") };
    for (name, height) in
        [&aws as &dyn Fn(usize) -> String, &roles, &mixed].into_iter().cartesian_product([160, 300, 700])
    {
        let labels = labels(&(0..30).map(name).collect_vec(), height);
        assert!(labels.len() == 30 && labels.iter().all_unique(), "{labels:?}");
    }
    let names = (0..30).map(aws).collect_vec();
    assert_eq!([700, 160].map(|height| labels(&names, height).remove(0)), ["ip-10-120-24-140", "…24-140"]);
}

#[test]
fn a_label_that_would_be_unreadable_is_left_out() {
    let scene = edited(node_with_allocs(&[150, 300, 500, 800, 1_200, 2_000, 4_000]), |cells| {
        cells[0].blocks.iter_mut().flatten().for_each(|block| block.job = Some(JobKey::new("default", "ingest-agent")));
    });
    let truncated = [0, 130, 200, 500].into_iter().flat_map(|height| drawn_texts(Theme::Light, &scene, height));
    let shortest = truncated.filter(|drawn| drawn.text.contains('…')).map(|drawn| drawn.text.chars().count()).min();
    assert!(shortest >= Some(7), "{shortest:?}");
}

#[test]
fn the_legend_names_each_namespace_with_its_own_colour() {
    let entries = Legend::new(&node_with_ten_namespaces(), None).entries;
    let namespaces = entries.iter().filter(|(_, swatch, _)| matches!(swatch, Swatch::Namespace(_))).collect_vec();
    assert!(namespaces.iter().map(|(_, swatch, _)| swatch).all_unique());
    assert_eq!((namespaces.len(), &*namespaces[0].2, &*namespaces[8].2), (9, "team-0", "other namespaces"));
}
