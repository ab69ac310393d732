//! The constants that follow from the accuracy that the caller asks for.

use crate::{Error, Result};

/// The range of accuracies that wtile promises.
pub const EPSILON_RANGE: std::ops::RangeInclusive<f64> = 1e-5..=1e-2;

/// What an accuracy needs of the grid and the taper.
#[derive(Clone, Copy, Debug)]
pub struct Accuracy {
    /// The relative L2 error allowed.
    pub epsilon: f64,
    /// Grid cells for each image pixel, along each axis.
    pub padding: f64,
    /// The taper's shape parameter.
    pub taper_beta: f64,
    /// Cells that the taper adds to each side of a subgrid.
    pub taper_reach: f64,
    /// The w planes that a sample of a whole-sky image is spread over. It is odd.
    pub w_taps: usize,
    /// Additions into a tile's cell, after which the tile moves on to keep `f32` sums accurate.
    pub max_additions: u32,
}

/// Less padding needs a steeper taper, and dividing that out magnifies `f32` rounding. Each row has
/// about the least padding that keeps this rounding under a quarter of epsilon.
const TIERS: [Accuracy; 4] = [
    tier(1e-2, 1.25, 9.0, 4.0, 5, 4096),
    tier(1e-3, 1.35, 11.5, 5.5, 5, 1024),
    tier(1e-4, 1.5, 14.5, 6.0, 7, 256),
    tier(1e-5, 2.0, 19.0, 8.5, 7, 64),
];

const fn tier(
    epsilon: f64,
    padding: f64,
    taper_beta: f64,
    taper_reach: f64,
    w_taps: usize,
    max_additions: u32,
) -> Accuracy {
    Accuracy {
        epsilon,
        padding,
        taper_beta,
        taper_reach,
        w_taps,
        max_additions,
    }
}

impl Accuracy {
    /// The cheapest constants that keep within `epsilon`.
    pub fn new(epsilon: f64) -> Result<Self> {
        // The slack admits 1e-5 and 1e-2 after a trip through f32.
        let tier = TIERS
            .iter()
            .find(|tier| tier.epsilon <= epsilon * (1.0 + 1e-6));
        match tier.filter(|_| epsilon <= EPSILON_RANGE.end() * (1.0 + 1e-6)) {
            Some(&tier) => Ok(Self { epsilon, ..tier }),
            None => Err(Error::invalid("epsilon", epsilon, "1e-5 to 1e-2")),
        }
    }

    /// The window over the padded field, at `position` in [-½, ½].
    pub fn taper(&self, position: f64) -> f64 {
        let radius = (1.0 - 4.0 * position * position).max(0.0).sqrt();
        bessel_i0(self.taper_beta * radius) / bessel_i0(self.taper_beta)
    }
}

/// The modified Bessel function I₀, by its power series.
pub(super) fn bessel_i0(x: f64) -> f64 {
    let quarter_square = x * x / 4.0;
    (1..40)
        .rev()
        .fold(1.0, |sum, k| 1.0 + sum * quarter_square / f64::from(k * k))
}
