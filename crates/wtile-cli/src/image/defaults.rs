//! The pixel size and image size for a user who gives none.

use anyhow::{Result, ensure};
use wtile::LIGHT_SPEED;

use crate::selection::Observation;
use crate::units::ARCSECOND;

/// Pixels across the finest fringe, which is about the width of the PSF.
const PIXELS_PER_FRINGE: f64 = 4.0;
/// The half-power width of a dish's beam, in units of wavelength over diameter.
const BEAM_FACTOR: f64 = 1.2;
/// A chosen image spans at most this much in direction cosines: about 45°.
const WIDEST: f64 = 0.75;
const SMALLEST_SIZE: usize = 128;
const LARGEST_SIZE: usize = 8192;

/// A pixel that resolves a baseline of `longest` wavelengths.
pub fn pixel(longest: f64, size: Option<[usize; 2]>) -> Result<f64> {
    ensure!(
        longest > 0.0,
        "no selected row has a baseline of any length, so --scale cannot be chosen"
    );
    let across = size.map_or(SMALLEST_SIZE, |[width, height]| width.max(height));
    let arcseconds = (PIXELS_PER_FRINGE * longest)
        .recip()
        .min(WIDEST / across as f64)
        / ARCSECOND;
    // Two digits, so that the choice is easy to type again.
    let digit = 10f64.powf(arcseconds.log10().floor() - 1.0);
    Ok((arcseconds / digit).floor() * digit * ARCSECOND)
}

/// A square that covers the primary beam of the smallest dish at the lowest frequency.
pub fn size(observation: &Observation, lowest_frequency: f64, pixel: f64) -> usize {
    let diameters = observation
        .sets
        .iter()
        .flat_map(|selected| &selected.set.diameters);
    let smallest = diameters
        .copied()
        .filter(|&metres| metres > 0.0)
        .reduce(f64::min);
    let beam = smallest.map_or(WIDEST, |metres| {
        BEAM_FACTOR * LIGHT_SPEED / lowest_frequency / metres
    });
    let covering = ((beam / pixel) as usize)
        .min(LARGEST_SIZE)
        .next_multiple_of(SMALLEST_SIZE);
    covering.min((WIDEST / pixel) as usize / 2 * 2).max(2)
}
