//! From predicted planes to the correlations of a set's cells.

use anyhow::{Context, Result};
use wtile::{Complex32, Correlation, Polarization};
use wtile_io::measurement_set::Window;

use super::load::Share;
use crate::polarization::correlations;

/// What a unit of each plane adds to each correlation of a window, as [correlation][plane].
pub fn responses(window: &Window, polarizations: &[Polarization]) -> Result<Vec<Vec<Complex32>>> {
    let response = |correlation: Correlation, polarization: Polarization| {
        let place = |feeds: [Correlation; 4]| feeds.iter().position(|&other| other == correlation);
        match (
            place(Correlation::LINEAR),
            place(Correlation::CIRCULAR),
            place(Correlation::STOKES),
        ) {
            (Some(element), ..) => Some(polarization.brightness(false)?[element]),
            (_, Some(element), _) => Some(polarization.brightness(true)?[element]),
            (.., stokes) => polarization
                .is_stokes()
                .then_some(f32::from(Polarization::IQUV[stokes?] == polarization).into()),
        }
    };
    let of = |correlation| {
        let lacking = |polarization| {
            format!("a model of {polarization} cannot give the correlation {correlation:?}")
        };
        polarizations
            .iter()
            .map(|&plane| response(correlation, plane).with_context(|| lacking(plane)))
            .collect()
    };
    correlations(&window.correlations)?
        .into_iter()
        .map(of)
        .collect()
}

/// Makes rows of so many channels from shares that each have the next few.
pub(super) fn join(
    shares: &[Share],
    responses: &[Vec<Complex32>],
    channels: usize,
    cells: &mut [Complex32],
) {
    let (row_values, mut first) = (channels * responses.len(), 0);
    for share in shares {
        let (lanes, planes) = (&share.planes, share.planes.width());
        let width = lanes.channels() * responses.len();
        let rows = (cells[first..].chunks_mut(row_values)).map(|row| &mut row[..width]);
        first += width;
        if planes == 0 {
            let given = share.correlations.values.chunks_exact(width);
            (rows.zip(given)).for_each(|(row, values)| row.copy_from_slice(values));
            continue;
        }
        let rows = rows.zip(lanes.values.chunks_exact(lanes.channels() * planes));
        match responses {
            [a, b, c, d] if planes == 1 => {
                let unit = [a[0], b[0], c[0], d[0]];
                for (row, values) in rows {
                    let samples = row.as_chunks_mut().0.iter_mut().zip(values);
                    samples.for_each(|(sample, value)| *sample = unit.map(|unit| unit * value));
                }
            }
            _ => rows.for_each(|(row, values)| expand(values, responses, row)),
        }
    }
}

/// From [sample, plane] to [sample, correlation].
fn expand(planes: &[Complex32], responses: &[Vec<Complex32>], correlations: &mut [Complex32]) {
    let samples = correlations.chunks_exact_mut(responses.len());
    for (sample, planes) in samples.zip(planes.chunks_exact(responses[0].len())) {
        for (value, units) in sample.iter_mut().zip(responses) {
            *value = units
                .iter()
                .zip(planes)
                .map(|(unit, plane)| unit * plane)
                .sum();
        }
    }
}
