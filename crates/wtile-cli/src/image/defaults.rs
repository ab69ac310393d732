//! The pixel size and image size for a user who gives none.

use anyhow::{Result, ensure};
use wtile::LIGHT_SPEED;
use wtile_io::measurement_set::{Block, Row, RowReader};

use crate::bands::{Band, Part};
use crate::ranks::Ranks;
use crate::selection::Observation;
use crate::stream::block_rows;
use crate::units::ARCSECOND;

/// Pixels across the finest fringe, which is about the width of the PSF.
const PIXELS_PER_FRINGE: f64 = 4.0;
/// The half-power width of a dish's beam, in units of wavelength over diameter.
const BEAM_FACTOR: f64 = 1.2;
/// A chosen image spans at most this much in direction cosines: about 45°.
const WIDEST: f64 = 0.75;
const SMALLEST_SIZE: usize = 128;
const LARGEST_SIZE: usize = 8192;

/// The largest uv distance of a sample that is not flagged, in wavelengths. Flagged rows may be
/// those of far stations, or hold nonsense.
pub fn longest_baseline(observation: &Observation, whole: &Band, world: &Ranks) -> Result<f64> {
    let mut longest = 0.0;
    for part in &whole.share(observation, world).parts {
        lengthen(&mut longest, observation, part)?;
    }
    Ok(world.gather(&longest)?.into_iter().fold(0.0, f64::max))
}

/// Reads the flags only of the rows that could be longer than `longest`.
fn lengthen(longest: &mut f64, observation: &Observation, part: &Part) -> Result<()> {
    let selected = &observation.sets[part.set];
    let reader = RowReader::open(&selected.set)?;
    let per_hz = |row: &Row| row.uvw[0].hypot(row.uvw[1]) / LIGHT_SPEED;
    reader.scan(part.rows.clone(), |rows| {
        for span in &part.spans {
            let frequencies = span.frequencies(selected);
            let highest = frequencies.iter().copied().fold(0.0, f64::max);
            let could_be_longer = |row: &&Row| {
                row.window == span.window
                    && selected.selects(row)
                    && row.antennas[0] != row.antennas[1]
                    && per_hz(row).is_finite()
                    && per_hz(row) * highest > *longest
            };
            let candidates = Vec::from_iter(rows.iter().filter(could_be_longer));
            for rows in candidates.chunks(block_rows(frequencies.len())) {
                let block = Block {
                    window: &selected.set.windows[span.window],
                    rows: &Vec::from_iter(rows.iter().map(|row| row.number)),
                    channels: span.channels.clone(),
                };
                let flags = reader.read_flags(&block)?;
                for (row, flags) in rows.iter().zip(flags.outer_iter()) {
                    let channels = frequencies.iter().zip(flags.outer_iter());
                    let in_use = channels.filter(|(_, flags)| flags.iter().any(|flagged| !flagged));
                    let highest = in_use.map(|(&hz, _)| hz).fold(0.0, f64::max);
                    *longest = longest.max(per_hz(row) * highest);
                }
            }
        }
        Ok(())
    })
}

/// A pixel that resolves a baseline of `longest` wavelengths.
pub fn pixel(longest: f64, size: Option<[usize; 2]>) -> Result<f64> {
    ensure!(
        longest > 0.0,
        "no unflagged row has a baseline of any length, so --scale cannot be chosen"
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
