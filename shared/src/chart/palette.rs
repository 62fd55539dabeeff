//! Chart colours. The load scale runs from cool to hot, and changes steadily in lightness, so it is readable in
//! greyscale and with colour blindness. A full node is darkest in the light theme, and brightest in the dark theme.

use std::array::from_fn;
use std::sync::LazyLock;

use plotters::prelude::{BLACK, RGBColor, WHITE};
use serde::Deserialize;

use super::ColourScale;
use crate::domain::TimelineMarkKind;

/// The share at which each colour of the load scale applies. Most differences that matter are above one half.
const LOAD_STOPS: [f64; 7] = [0.0, 0.4, 0.55, 0.68, 0.8, 0.9, 1.0];
pub(super) const NAMESPACE_COLOURS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
    /// One allocation of the highlighted job, and a stack. They are blue, which no load is.
    highlights: [RGBColor; 2],
    /// The colour of each goal's line in the gain chart.
    pub goals: [RGBColor; 6],
    /// The colour at each of [`LOAD_STOPS`].
    load_scale: [RGBColor; 7],
    /// Colour stops from far below the mean (purple) to far above it (orange).
    diverging_scale: [RGBColor; 5],
    /// Cool colours, so that an allocation is not mistaken for a hot node.
    /// The last is for every other namespace.
    namespaces: [RGBColor; NAMESPACE_COLOURS + 1],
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
                highlights: [0x62a5f0, 0x0a3a8c].map(hex),
                goals: [hex(0xc93c0a), hex(0xb0287c), hex(0x6f4fc2), hex(0x9a6700), hex(0x0b62c4), hex(0x177a5b)],
                load_scale: [0xf0f4f9, 0xd3e2f0, 0xf7d98b, 0xfab253, 0xf07a32, 0xd53a27, 0xa50f2b].map(hex),
                diverging_scale: [0x4b2a85, 0xa99fd0, 0xeeeff1, 0xf7b267, 0x9c4a06].map(hex),
                namespaces: [0xa9cdf5, 0x8fd0b4, 0xe0c8f2, 0xd5da8c, 0x8e9be0, 0x5fbcc9, 0xf0b4cf, 0x7fae8e, 0xb4bcc6]
                    .map(hex),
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
                highlights: [0x3274c2, 0xbfe0ff].map(hex),
                goals: [hex(0xff7d47), hex(0xf58cc8), hex(0xb49cf5), hex(0xe8b93e), hex(0x6cb2ff), hex(0x4fc79b)],
                load_scale: [0x202b3a, 0x2c4262, 0x4d437c, 0x823e78, 0xb93a52, 0xea5630, 0xff9a3a].map(hex),
                diverging_scale: [0xc9bbf7, 0x64549f, 0x28303b, 0x91581c, 0xffbe70].map(hex),
                namespaces: [0x2f5d8f, 0x2a6f52, 0x684a94, 0x66692a, 0x6674c4, 0x1b8490, 0x7d4666, 0x587f68, 0x55606e]
                    .map(hex),
            },
        }
    }
}

impl Palette {
    pub fn load_colour(&self, share: f64) -> RGBColor {
        let share = share.clamp(0.0, 1.0);
        let above = LOAD_STOPS.partition_point(|stop| *stop < share).clamp(1, LOAD_STOPS.len() - 1);
        let between = (share - LOAD_STOPS[above - 1]) / (LOAD_STOPS[above] - LOAD_STOPS[above - 1]);
        interpolate(&self.load_scale[above - 1..=above], between)
    }

    /// The colour at a position on a scale, from 0 to 1.
    pub fn scale_colour(&self, scale: &ColourScale, position: f64) -> RGBColor {
        if scale.is_diverging() { interpolate(&self.diverging_scale, position) } else { self.load_colour(position) }
    }

    /// The colour of a timeline mark. These match the page's status colours: bad, warning, good and unknown.
    pub fn mark_colour(&self, kind: TimelineMarkKind) -> RGBColor {
        let [_, _, purple, amber, _, green] = self.goals;
        match kind {
            TimelineMarkKind::Gap => self.alarm,
            TimelineMarkKind::Down => self.muted,
            TimelineMarkKind::Drain => amber,
            TimelineMarkKind::Join => green,
            TimelineMarkKind::Run => purple,
        }
    }

    /// Fades a colour, for everything that is not highlighted.
    pub fn faded(&self, colour: RGBColor) -> RGBColor {
        interpolate(&[self.well, colour], 0.18)
    }

    pub fn namespace_colour(&self, index: Option<usize>) -> RGBColor {
        self.namespaces[index.unwrap_or(NAMESPACE_COLOURS).min(NAMESPACE_COLOURS)]
    }

    /// The fill for what a host uses beyond its allocations. It must not look like unused capacity.
    pub fn other_use_colour(&self) -> RGBColor {
        interpolate(&[self.well, self.muted], 0.65)
    }

    /// The text on a faded fill. `muted` has too little contrast on the hottest ones.
    pub fn faded_text(&self) -> RGBColor {
        interpolate(&[self.muted, self.text], 0.3)
    }

    /// The fill for a count of a job's allocations on one node. More than one is a stack.
    pub fn highlight_colour(&self, allocs: usize) -> RGBColor {
        self.highlights[usize::from(allocs > 1)]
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
    if contrast(fill, BLACK) > contrast(fill, WHITE) { BLACK } else { WHITE }
}

fn contrast(a: RGBColor, b: RGBColor) -> f64 {
    let [a, b] = [a, b].map(|colour| luminance(colour) + 0.05);
    a.max(b) / a.min(b)
}

fn luminance(RGBColor(red, green, blue): RGBColor) -> f64 {
    static LINEAR: LazyLock<[f64; 256]> =
        LazyLock::new(|| from_fn(|channel| ((channel as f64 / 255.0 + 0.055) / 1.055).powf(2.4)));
    let linear = |channel: u8| LINEAR[usize::from(channel)];
    0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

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
    fn load_scale_is_readable_in_greyscale_and_changes_most_in_its_upper_half() {
        for (theme, brightens) in [(Theme::Light, false), (Theme::Dark, true)] {
            let fills: Vec<_> = (0..=20).map(|step| theme.palette().load_colour(f64::from(step) / 20.0)).collect();
            assert!(fills.windows(2).all(|pair| (luminance(pair[1]) > luminance(pair[0])) == brightens));
            assert!(contrast(fills[10], fills[20]).ln() > 2.0 * contrast(fills[0], fills[10]).ln());
        }
    }

    #[test]
    fn a_nearly_full_node_is_red_or_orange() {
        for (theme, share) in [Theme::Light, Theme::Dark].into_iter().cartesian_product([0.8, 0.89, 1.0]) {
            let RGBColor(red, green, blue) = theme.palette().load_colour(share);
            assert!(f64::from(red) > 1.6 * f64::from(green.max(blue)), "{theme:?} at {share}");
        }
    }

    #[test]
    fn the_flag_of_a_gap_or_its_border_stands_out_on_every_fill() {
        for (theme, percent) in [Theme::Light, Theme::Dark].into_iter().cartesian_product(0..=100) {
            let palette = theme.palette();
            let fill = palette.load_colour(f64::from(percent) / 100.0);
            let best = contrast(palette.text, fill).max(contrast(palette.surface, fill));
            assert!(best >= if percent == 100 { 7.0 } else { 3.0 }, "{theme:?} at {percent}%: {best}");
        }
    }
}
