//! Chart colours. The load scale changes steadily in lightness, so it is readable in greyscale and with colour
//! blindness. A full node is darkest in the light theme, and brightest in the dark theme.

use std::array::from_fn;
use std::collections::HashMap;
use std::sync::LazyLock;

use itertools::Itertools;
use plotters::prelude::RGBColor;
use serde::Deserialize;

use super::ColourScale;
use crate::domain::TimelineMarkKind;
use crate::ids::JobKey;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Theme {
    #[default]
    Light,
    Dark,
}

pub(super) struct Palette {
    pub surface: RGBColor,
    /// The background of a recessed area, such as an expanded cell.
    pub well: RGBColor,
    pub line: RGBColor,
    pub text: RGBColor,
    pub muted: RGBColor,
    /// The colour for one level less severe than `alarm`.
    pub warning: RGBColor,
    pub alarm: RGBColor,
    pub accent: RGBColor,
    /// The colour of each goal's line in the gain chart.
    pub goals: [RGBColor; 6],
    /// Evenly spaced colour stops, from empty to full.
    load_scale: [RGBColor; 5],
    /// Colour stops from far below the mean (purple) to far above it (orange).
    diverging_scale: [RGBColor; 5],
    /// Colours that help to tell jobs apart. Allocations are also labelled with the job's name.
    job_colours: [RGBColor; 8],
}

const fn hex(value: u32) -> RGBColor {
    let [_, red, green, blue] = value.to_be_bytes();
    RGBColor(red, green, blue)
}

impl Theme {
    /// Colours that have the same name in `style/tokens.css` must have the same value there.
    pub(super) fn palette(self) -> Palette {
        match self {
            Self::Light => Palette {
                surface: hex(0xffffff),
                well: hex(0xedf1f5),
                line: hex(0xdde3ea),
                text: hex(0x15202b),
                muted: hex(0x5a6775),
                warning: hex(0xfbb360),
                alarm: hex(0xe8590c),
                accent: hex(0x0b62c4),
                goals: [hex(0xc93c0a), hex(0xb0287c), hex(0x6f4fc2), hex(0x9a6700), hex(0x0b62c4), hex(0x177a5b)],
                load_scale: [hex(0xe7efee), hex(0xbfe0d8), hex(0x6db8bd), hex(0x33709f), hex(0x1d2566)],
                diverging_scale: [0x4b2a85, 0xa99fd0, 0xeeeff1, 0xf7b267, 0x9c4a06].map(hex),
                job_colours: [0xbcd6ee, 0xc3e2cb, 0xf0dcae, 0xdccbe9, 0xb7e0e0, 0xeccbd0, 0xd6dfb0, 0xc9cdf0].map(hex),
            },
            Self::Dark => Palette {
                surface: hex(0x161d26),
                well: hex(0x222c39),
                line: hex(0x2a3543),
                text: hex(0xe6ebf0),
                muted: hex(0x94a1b0),
                warning: hex(0xf2b263),
                alarm: hex(0xff6b2c),
                accent: hex(0x6cb2ff),
                goals: [hex(0xff7d47), hex(0xf58cc8), hex(0xb49cf5), hex(0xe8b93e), hex(0x6cb2ff), hex(0x4fc79b)],
                load_scale: [hex(0x222c3d), hex(0x25405f), hex(0x216173), hex(0x3f9480), hex(0xdcd274)],
                diverging_scale: [0xc9bbf7, 0x64549f, 0x28303b, 0x91581c, 0xffbe70].map(hex),
                job_colours: [0x36536f, 0x365c48, 0x655630, 0x554570, 0x2f5c60, 0x6b444f, 0x505b32, 0x454b7c].map(hex),
            },
        }
    }
}

impl Palette {
    pub fn load_colour(&self, share: f64) -> RGBColor {
        interpolate(&self.load_scale, share)
    }

    /// The colour at a position on a scale, from 0 to 1.
    pub fn scale_colour(&self, scale: &ColourScale, position: f64) -> RGBColor {
        interpolate(if scale.is_diverging() { &self.diverging_scale } else { &self.load_scale }, position)
    }

    /// The colour of a timeline mark. These match the page's status colours: bad, warning, good and unknown.
    pub fn mark_colour(&self, kind: TimelineMarkKind) -> RGBColor {
        let [red, _, purple, amber, _, green] = self.goals;
        match kind {
            TimelineMarkKind::Down => red,
            TimelineMarkKind::Drain => amber,
            TimelineMarkKind::Join => green,
            TimelineMarkKind::Run => purple,
        }
    }

    /// Fades a colour, for everything that is not part of the highlighted job.
    pub fn faded(&self, colour: RGBColor) -> RGBColor {
        interpolate(&[self.well, colour], 0.18)
    }

    /// Gives each job a colour from a hash of its name, so that the colour rarely changes.
    /// If another colour has been used less, the job gets the next such colour.
    pub fn assign_job_colours<'a>(&self, jobs: impl Iterator<Item = &'a JobKey>) -> HashMap<&'a JobKey, RGBColor> {
        let mut uses = self.job_colours.map(|_| 0);
        let assign = |job: &'a JobKey| {
            let hash = job.job.bytes().map(usize::from).sum::<usize>();
            let indexes = (0..uses.len()).map(|step| (hash + step) % uses.len());
            let index = indexes.min_by_key(|index| uses[*index]).unwrap_or(0);
            uses[index] += 1;
            (job, self.job_colours[index])
        };
        jobs.sorted().dedup().map(assign).collect()
    }
}

/// The colour at a position from 0 to 1 along evenly spaced `stops`.
fn interpolate(stops: &[RGBColor], share: f64) -> RGBColor {
    let position = share.clamp(0.0, 1.0) * (stops.len() - 1) as f64;
    let stop = (position as usize).min(stops.len() - 2);
    let from = stops[stop];
    let to = stops[stop + 1];
    let mix = |a: u8, b: u8| (f64::from(a) + (f64::from(b) - f64::from(a)) * (position - stop as f64)).round() as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

/// Black or white, whichever has more contrast with `fill`.
pub(super) fn text_colour_on(fill: RGBColor) -> RGBColor {
    if luminance(fill) > 0.185 { hex(0x050a10) } else { hex(0xffffff) }
}

fn luminance(RGBColor(red, green, blue): RGBColor) -> f64 {
    static LINEAR: LazyLock<[f64; 256]> =
        LazyLock::new(|| from_fn(|channel| ((channel as f64 / 255.0 + 0.055) / 1.055).powf(2.4)));
    let linear = |channel: u8| LINEAR[usize::from(channel)];
    0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diverging_scale_is_readable_in_greyscale() {
        for theme in [Theme::Light, Theme::Dark] {
            let [far_below, below, mean, above, far_above] = theme.palette().diverging_scale.map(luminance);
            for (near, far) in [(below, far_below), (above, far_above)] {
                assert!((near - mean).abs() > 0.05 && (far - mean) / (near - mean) > 1.5);
            }
        }
    }

    #[test]
    fn load_scale_is_readable_in_greyscale_and_labels_have_enough_contrast() {
        for (theme, brightens) in [(Theme::Light, false), (Theme::Dark, true)] {
            let fills: Vec<_> = (0..=50).map(|step| theme.palette().load_colour(f64::from(step) / 50.0)).collect();
            assert!(fills.windows(2).all(|pair| (luminance(pair[1]) > luminance(pair[0])) == brightens));
            for fill in fills {
                let a = luminance(fill) + 0.05;
                let b = luminance(text_colour_on(fill)) + 0.05;
                assert!(a.max(b) / a.min(b) >= 4.4, "{fill:?}");
            }
        }
    }
}
