//! The axes of images and screens.

use crate::Direction;

/// Pixels on the sky, in the tangent plane at `centre`.
///
/// From zero, pixel (x, y) lies at l = (width/2 − x)·pixel\[0\] + shift\[0\] and
/// m = (y − height/2)·pixel\[1\] + shift\[1\]. The halves round down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SkyGrid {
    /// Pixels along right ascension.
    pub width: usize,
    /// Pixels along declination.
    pub height: usize,
    /// The size of a pixel in x and y, in radians.
    pub pixel: [f64; 2],
    /// The direction cosines (l, m) of the middle pixel.
    pub shift: [f64; 2],
    /// The tangent point.
    pub centre: Direction,
}

/// Headers round their numbers, so positions agree if they are this many pixels apart.
pub(super) const SAME_POSITION: f64 = 0.01;

impl SkyGrid {
    /// Whether its tangent point is `centre`, to within a header's rounding.
    pub fn is_centred_on(&self, centre: Direction) -> bool {
        self.centre.separation(centre) <= SAME_POSITION * self.pixel[0]
    }

    /// Whether both have the same pixels, to within a header's rounding.
    pub fn has_pixels_of(&self, other: &Self) -> bool {
        let corners =
            |grid: &Self| [grid.cosines(0, 0), grid.cosines(grid.width, grid.height)].concat();
        let mut pairs = corners(self).into_iter().zip(corners(other));
        (self.width, self.height) == (other.width, other.height)
            && self.is_centred_on(other.centre)
            && pairs.all(|(own, other)| (own - other).abs() <= SAME_POSITION * self.pixel[0])
    }

    /// The direction cosines (l, m) of a pixel.
    pub fn cosines(&self, x: usize, y: usize) -> [f64; 2] {
        [
            ((self.width / 2) as f64 - x as f64) * self.pixel[0] + self.shift[0],
            (y as f64 - (self.height / 2) as f64) * self.pixel[1] + self.shift[1],
        ]
    }
}

/// Evenly spaced values along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinearAxis {
    /// The first value.
    pub first: f64,
    /// The step to the next.
    pub step: f64,
    /// The number of values.
    pub len: usize,
}

impl LinearAxis {
    /// An axis of one value.
    pub fn single(value: f64, step: f64) -> Self {
        Self {
            first: value,
            step,
            len: 1,
        }
    }

    /// The index of the value nearest to `value`. Halfway between two, it is the lower index.
    pub fn nearest(self, value: f64) -> usize {
        (((value - self.first) / self.step - 0.5).ceil() as usize).min(self.len - 1)
    }

    /// How far `value` is from the nearest of the values.
    pub fn distance(self, value: f64) -> f64 {
        (value - self.at(self.nearest(value))).abs()
    }

    /// The value at an index.
    pub fn at(self, index: usize) -> f64 {
        self.first + index as f64 * self.step
    }

    /// All the values.
    pub fn values(self) -> impl Iterator<Item = f64> {
        (0..self.len).map(move |index| self.at(index))
    }
}
