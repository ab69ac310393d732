//! The image that the caller asks for.

use crate::{Error, Result};

/// The largest width or height of an image, in pixels.
pub const MAX_IMAGE_SIZE: usize = 262_144;

/// The size and place of an image on the sky. Image arrays are `[y, x]`, with east to the left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImageGeometry {
    /// Pixels along x.
    pub width: usize,
    /// Pixels along y.
    pub height: usize,
    /// The step in the direction cosines l and m from pixel to pixel: radians at the phase centre.
    pub pixel_size: [f64; 2],
    /// The (l, m) of the centre pixel, in the phase centre's tangent plane.
    pub shift: [f64; 2],
}

impl ImageGeometry {
    /// An image on the phase centre, with square pixels of `pixel_size` radians.
    pub fn new(width: usize, height: usize, pixel_size: f64) -> Self {
        Self {
            width,
            height,
            pixel_size: [pixel_size; 2],
            shift: [0.0; 2],
        }
    }

    /// The same image with its centre pixel at (l, m).
    pub fn with_shift(self, l: f64, m: f64) -> Self {
        Self {
            shift: [l, m],
            ..self
        }
    }

    /// The direction cosine l of column `x`.
    pub fn l(&self, x: usize) -> f64 {
        ((self.width / 2) as f64 - x as f64) * self.pixel_size[0] + self.shift[0]
    }

    /// The direction cosine m of row `y`.
    pub fn m(&self, y: usize) -> f64 {
        (y as f64 - (self.height / 2) as f64) * self.pixel_size[1] + self.shift[1]
    }

    /// Whether the pixel is above the horizon. Other pixels are blank.
    pub fn is_visible(&self, x: usize, y: usize) -> bool {
        self.l(x).powi(2) + self.m(y).powi(2) < 1.0
    }

    /// The columns of row `y` that are above the horizon.
    pub fn visible_columns(&self, y: usize) -> std::ops::Range<usize> {
        let zenith = (self.width / 2) as f64 + self.shift[0] / self.pixel_size[0];
        let nearest = (zenith.round() as usize).min(self.width - 1);
        if !self.is_visible(nearest, y) {
            return 0..0;
        }
        // Bisects between a visible column and a limit, since a row crosses the horizon once a side.
        let reach = |limit: usize, column: &dyn Fn(usize) -> usize| {
            let (mut visible, mut hidden) = (0, limit + 1);
            while hidden - visible > 1 {
                let middle = (visible + hidden) / 2;
                match self.is_visible(column(middle), y) {
                    true => visible = middle,
                    false => hidden = middle,
                }
            }
            column(visible)
        };
        reach(nearest, &|step| nearest - step)..reach(self.width - 1 - nearest, &|step| {
            nearest + step
        }) + 1
    }

    /// Checks the sizes, and that some of the image is above the horizon.
    pub fn check(&self) -> Result<()> {
        for (name, size) in [
            ("the image width", self.width),
            ("the image height", self.height),
        ] {
            if !(1..=MAX_IMAGE_SIZE).contains(&size) {
                return Err(Error::invalid(name, size, format!("1 to {MAX_IMAGE_SIZE}")));
            }
        }
        for size in self.pixel_size {
            if !(1e-15..=2.0).contains(&size) {
                return Err(Error::invalid("the pixel size", size, "1e-15 to 2 radians"));
            }
        }
        let finite = self.shift.iter().all(|shift| shift.is_finite());
        if !finite || (0..self.height).all(|y| self.visible_columns(y).is_empty()) {
            return Err(Error::invalid(
                "the shift",
                format!("{:?}", self.shift),
                "such that some pixel is above the horizon",
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn visible_columns_are_the_visible_pixels() {
        for shift in [0.0, 0.37, -0.9, 1.4] {
            let geometry = ImageGeometry::new(37, 50, 0.05).with_shift(shift, 0.1);
            for y in 0..50 {
                let expected: Vec<_> = (0..37).filter(|&x| geometry.is_visible(x, y)).collect();
                assert_eq!(geometry.visible_columns(y).collect::<Vec<_>>(), expected);
            }
        }
    }
}
