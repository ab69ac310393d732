//! Where a file's pixels lie on the sky.

use std::f64::consts::PI;

use ndarray::Array2;

use super::SkyGrid;
use super::axes::{Axis, Units, sky_matrix};
use super::grid::SAME_POSITION;
use super::keywords::{Keywords, indices};
use super::projection::{Projection, frame, pole_longitude};
use crate::{Direction, Frame, Result};

const ARCSECOND: f64 = PI / 648_000.0;
/// In degrees.
const ANGLES: &Units = &[
    ("deg", 1.0),
    ("degree", 1.0),
    ("degrees", 1.0),
    ("arcmin", 1.0 / 60.0),
    ("arcsec", 1.0 / 3600.0),
    ("mas", 1.0 / 3.6e6),
    ("rad", 180.0 / PI),
];
/// Pixels count as unrotated if no corner is more than this many of them out of place.
const UNROTATED: f64 = 2e-5;
/// Programs take ICRS for J2000, or apply one of two rotations. The results lie within this.
const ICRS_TO_J2000: f64 = 0.05 * ARCSECOND;
/// A tangent point this near the phase centre stands for it, however small the pixels are.
const SAME_CENTRE: f64 = 1e-3 * ARCSECOND;

/// The pixels of an image or a screen, in any orientation and about any tangent point.
#[derive(Clone, Debug)]
pub struct SkyMap {
    /// The pixels on the axes of right ascension and declination, which are called x and y.
    pub size: [usize; 2],
    /// The tangent point.
    pub centre: Direction,
    /// Its frame.
    pub frame: Frame,
    /// The last decimal place of the tangent point's coordinates in the header, in radians.
    rounding: [f64; 2],
    /// The tangent point's pixel, from zero.
    reference: [f64; 2],
    /// From the plane of projection in radians to pixels.
    to_pixels: [[f64; 2]; 2],
    /// From east and north to the plane's axes.
    turn: [[f64; 2]; 2],
    projection: Projection,
    /// Whether its north is that of the imaged data, whichever frame it names.
    has_north_of_data: bool,
}

/// How stored pixels are rearranged so that east is left and north is up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Orientation {
    transposed: bool,
    /// Along l and m.
    reversed: [bool; 2],
}

impl Orientation {
    pub fn apply(self, plane: Array2<f32>) -> Array2<f32> {
        if self == Self::default() {
            return plane;
        }
        let mut view = if self.transposed {
            plane.t()
        } else {
            plane.view()
        };
        for (axis, _) in [1, 0].into_iter().zip(self.reversed).filter(|its| its.1) {
            view.invert_axis(ndarray::Axis(axis));
        }
        view.as_standard_layout().into_owned()
    }
}

fn times(matrix: [[f64; 2]; 2], [x, y]: [f64; 2]) -> [f64; 2] {
    matrix.map(|[a, b]| a * x + b * y)
}

fn last_place(value: f64) -> f64 {
    let text = value.to_string();
    0.1f64.powi(
        text.split_once('.')
            .map_or(0, |(_, decimals)| decimals.len() as i32),
    )
}

impl SkyMap {
    pub(super) fn read(keywords: &Keywords, axes: [&Axis; 2]) -> Result<Self> {
        let both = |read: &dyn Fn(&Axis) -> Result<f64>| -> Result<_> {
            Ok([read(axes[0])?, read(axes[1])?])
        };
        let units = both(&|axis| axis.unit(keywords, ANGLES))?;
        let values = both(&|axis| keywords.required(&axis.key("CRVAL")))?;
        let [ra, dec] = [0, 1].map(|axis| values[axis] * units[axis]);
        if dec.abs() > 90.0 + 1e-9 {
            return Err(keywords.refusal(&axes[1].key("CRVAL"), "it lies beyond the pole"));
        }
        let matrix = sky_matrix(keywords, axes)?;
        let [[a, b], [c, d]] =
            [0, 1].map(|row| matrix[row].map(|step| (step * units[row]).to_radians()));
        let determinant = a * d - b * c;
        if !determinant.is_normal() {
            return Err(keywords.problem(format!(
                "{} and {}, with any PC or CD, give the pixels no area",
                axes[0].key("CDELT"),
                axes[1].key("CDELT")
            )));
        }
        let (sin, cos) = (180.0 - pole_longitude(keywords, axes[0], dec)?)
            .to_radians()
            .sin_cos();
        Ok(Self {
            size: axes.map(|axis| axis.len),
            centre: Direction {
                ra: ra.to_radians(),
                dec: dec.to_radians(),
            },
            frame: frame(keywords)?,
            has_north_of_data: keywords.follows_wsclean(),
            rounding: [0, 1].map(|axis| (last_place(values[axis]) * units[axis]).to_radians()),
            reference: both(&|axis| Ok(keywords.required(&axis.key("CRPIX"))? - 1.0))?,
            to_pixels: [[d, -b], [-c, a]].map(|row| row.map(|value| value / determinant)),
            turn: [[cos, sin], [-sin, cos]],
            projection: Projection::read(keywords, axes, dec.to_radians())?,
        })
    }

    /// The position [x, y] from zero of a direction in any frame, unless it is on the far side of
    /// the sky.
    pub fn pixel_of(&self, direction: Direction, frame: Frame) -> Option<[f64; 2]> {
        let [l, m, n] = self
            .centre
            .cosines_of(direction.converted(frame, self.frame));
        let [x, y] = times(self.turn, [l, m]);
        let offset = times(self.to_pixels, self.projection.project([x, y, n]));
        (n > 0.0).then(|| [0, 1].map(|axis| self.reference[axis] + offset[axis]))
    }

    /// The shorter side of a pixel at the tangent point, in radians.
    pub fn pixel_size(&self) -> f64 {
        let [x, y] = self.to_pixels.map(|[a, b]| a.hypot(b));
        x.max(y).recip()
    }

    /// Whether both have the same pixels, to within a header's rounding.
    pub fn has_pixels_of(&self, other: &Self) -> bool {
        let reach = (self.pixel_size() * self.size[0].max(self.size[1]) as f64 / 2.0).min(0.5);
        let agree_at = |[l, m]: [f64; 2]| {
            let direction = self.centre.at_cosines(l, m);
            let [own, other] = [self, other].map(|map| map.pixel_of(direction, self.frame));
            own.zip(other)
                .is_some_and(|(a, b)| (a[0] - b[0]).hypot(a[1] - b[1]) <= SAME_POSITION)
        };
        self.size == other.size
            && [[0.0; 2], [reach, 0.0], [0.0, reach]]
                .into_iter()
                .all(agree_at)
    }

    /// The cosines (l, m) by which its pixels move when the phase centre is taken for its tangent
    /// point. `None` if that is another point, or if north is another way in its frame.
    pub fn offset_from(&self, phase_centre: Direction, frame: Frame) -> Option<[f64; 2]> {
        let separation = self.centre.separation(phase_centre);
        let near = SAME_CENTRE.max(SAME_POSITION * self.pixel_size());
        let own = self.centre.converted(self.frame, frame);
        let [l, m, _] = phase_centre.cosines_of(own);
        let is_rounded = l.abs() <= self.rounding[0] && m.abs() <= self.rounding[1];
        // Near a pole, a small step in right ascension turns north a long way.
        let turn = (self.centre.ra - phase_centre.ra + PI).rem_euclid(2.0 * PI) - PI;
        let radius = self.size[0].max(self.size[1]) as f64 / 2.0;
        let is_relabelled = self.has_north_of_data && self.frame != frame;
        if !is_relabelled && (turn * phase_centre.dec.sin()).abs() * radius > SAME_POSITION {
            return None;
        }
        match (self.frame, frame) {
            (Frame::J2000, Frame::Icrs) | (Frame::Icrs, Frame::J2000)
                if separation <= ICRS_TO_J2000 =>
            {
                Some([0.0; 2])
            }
            (Frame::B1950, other) | (other, Frame::B1950) if other != Frame::B1950 => None,
            _ if own.separation(phase_centre) > near => None,
            _ if is_rounded => Some([0.0; 2]),
            _ => Some([l, m]),
        }
    }

    /// Its pixels as a grid, if they are stored as one: in the SIN projection, with east to the left
    /// and north up.
    pub fn grid(&self) -> Option<SkyGrid> {
        let (grid, orientation) = self.upright()?;
        (orientation == Orientation::default()).then_some(grid)
    }

    /// The grid that reflections and quarter turns make of its pixels, if there is one.
    pub(super) fn upright(&self) -> Option<(SkyGrid, Orientation)> {
        let Projection::Sin(slant) = self.projection else {
            return None;
        };
        // The pixels along x and y for each radian of l, and of m.
        let rates =
            [[1.0, 0.0], [0.0, 1.0]].map(|unit| times(self.to_pixels, times(self.turn, unit)));
        let transposed = rates[0][1].abs() > rates[0][0].abs();
        let along = if transposed { [1, 0] } else { [0, 1] };
        let rate = [0, 1].map(|axis| rates[axis][along[axis]]);
        let size = along.map(|axis| self.size[axis]);
        let stored = along.map(|axis| self.reference[axis]);
        let last = size.map(|pixels| (pixels - 1) as f64);
        let reach = [0, 1].map(|axis| {
            stored[axis].abs().max((last[axis] - stored[axis]).abs()) / rate[axis].abs()
        });
        let skew = |axis: usize| rates[axis][along[1 - axis]].abs() * reach[axis];
        if !(skew(0) + skew(1) <= UNROTATED && slant[0].hypot(slant[1]) <= 1e-12) {
            return None;
        }
        let reversed = [rate[0] > 0.0, rate[1] < 0.0];
        let [x, y] = [0, 1].map(|axis| match reversed[axis] {
            true => last[axis] - stored[axis],
            false => stored[axis],
        });
        let ([width, height], pixel) = (size, rate.map(|rate| rate.abs().recip()));
        let grid = SkyGrid {
            width,
            height,
            pixel,
            shift: [
                (x - (width / 2) as f64) * pixel[0],
                ((height / 2) as f64 - y) * pixel[1],
            ],
            centre: self.centre,
        };
        Some((
            grid,
            Orientation {
                transposed,
                reversed,
            },
        ))
    }
}

/// The keys that keep a header's pixels from being a grid, with their values.
pub(super) fn askew_keys(keywords: &Keywords) -> String {
    let is_askew = |&key: &&str| {
        let value = keywords.number(key).ok().flatten().unwrap_or(0.0);
        match indices(key, "PC").or(indices(key, "CD")) {
            Some([i, j]) => i != j && value != 0.0,
            None if key == "LONPOLE" => value != 180.0,
            None if key.starts_with("CTYPE") => (keywords.name(key))
                .is_ok_and(|name| name.starts_with("RA-") && !name.ends_with("SIN")),
            None => {
                value != 0.0
                    && ["CROTA", "PV", "PROJP"]
                        .iter()
                        .any(|stem| key.starts_with(stem))
            }
        }
    };
    let quoted = keywords
        .keys()
        .filter(is_askew)
        .map(|key| keywords.quote(key));
    Vec::from_iter(quoted).join(", ")
}
