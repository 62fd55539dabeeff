//! Colours. The load scale changes steadily in lightness, so it reads without colour vision and in
//! grey: full is darkest on a light page, and brightest on a dark one.

use plotters::style::RGBColor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Theme {
    #[default]
    Light,
    Dark,
}

pub(super) struct Palette {
    pub surface: RGBColor,
    pub muted: RGBColor,
    pub alarm: RGBColor,
    pub accent: RGBColor,
    /// A line for each goal.
    pub goals: [RGBColor; 5],
    /// From empty to full, evenly spaced.
    scale: [RGBColor; 5],
}

const fn hex(value: u32) -> RGBColor {
    let [_, red, green, blue] = value.to_be_bytes();
    RGBColor(red, green, blue)
}

impl Theme {
    /// `surface`, `muted`, `alarm` and `accent` match the tokens in `style/tokens.css`.
    pub(super) fn palette(self) -> Palette {
        match self {
            Self::Light => Palette {
                surface: hex(0xffffff),
                muted: hex(0x5a6775),
                alarm: hex(0xe8590c),
                accent: hex(0x0b62c4),
                goals: [hex(0xc93c0a), hex(0x6f4fc2), hex(0x9a6700), hex(0x0b62c4), hex(0x177a5b)],
                scale: [hex(0xe7efee), hex(0xbfe0d8), hex(0x6db8bd), hex(0x33709f), hex(0x1d2566)],
            },
            Self::Dark => Palette {
                surface: hex(0x161d26),
                muted: hex(0x94a1b0),
                alarm: hex(0xff6b2c),
                accent: hex(0x6cb2ff),
                goals: [hex(0xff7d47), hex(0xb49cf5), hex(0xe8b93e), hex(0x6cb2ff), hex(0x4fc79b)],
                scale: [hex(0x222c3d), hex(0x25405f), hex(0x216173), hex(0x3f9480), hex(0xdcd274)],
            },
        }
    }
}

impl Palette {
    /// The scale is fixed at 0 to 100%, so that any two maps compare.
    pub fn load(&self, share: f64) -> RGBColor {
        let along = share.clamp(0.0, 1.0) * (self.scale.len() - 1) as f64;
        let stop = (along as usize).min(self.scale.len() - 2);
        let (from, to) = (self.scale[stop], self.scale[stop + 1]);
        let mix = |a: u8, b: u8| (f64::from(a) + (f64::from(b) - f64::from(a)) * (along - stop as f64)).round() as u8;
        RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
    }
}

/// Whichever of black and white reads better on a fill.
pub(super) fn ink_on(fill: RGBColor) -> RGBColor {
    if luminance(fill) > 0.185 { hex(0x050a10) } else { hex(0xffffff) }
}

fn luminance(RGBColor(red, green, blue): RGBColor) -> f64 {
    let linear = |channel: u8| ((f64::from(channel) / 255.0 + 0.055) / 1.055).powf(2.4);
    0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_survives_greyscale_and_its_labels_are_legible() {
        for (theme, brightens) in [(Theme::Light, false), (Theme::Dark, true)] {
            let fills: Vec<_> = (0..=50).map(|step| theme.palette().load(f64::from(step) / 50.0)).collect();
            assert!(fills.windows(2).all(|pair| (luminance(pair[1]) > luminance(pair[0])) == brightens));
            for fill in fills {
                let (a, b) = (luminance(fill) + 0.05, luminance(ink_on(fill)) + 0.05);
                assert!(a.max(b) / a.min(b) >= 4.4, "{fill:?}");
            }
        }
    }
}
