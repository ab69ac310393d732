//! Writes a band's predicted samples to a column, while the next are being predicted.

use anyhow::{Context, Result};
use crossbeam_channel::unbounded;
use wtile::{Complex32, Correlation, Polarization};
use wtile_io::measurement_set::{ModelColumn, Row, RowReader, Window};

use super::chunk::BatchMut;
use super::cursor::Cursor;
use super::{Chunk, Format};
use crate::bands::Band;
use crate::polarization::correlations;
use crate::progress;
use crate::selection::Observation;
use crate::summary::{Skip, Summary, timed};

/// One chunk is predicted while the other is written.
const CHUNKS: u64 = 2;
/// The last chunk's writing overlaps nothing, so these are smaller than the chunks of imaging.
const MAX_CHUNK_SAMPLES: u64 = 1 << 23;

/// Where predicted samples go.
#[derive(Clone, Copy)]
pub struct Sink<'a> {
    pub observation: &'a Observation,
    pub column: &'a str,
    pub polarizations: &'a [Polarization],
    /// Either planes, or the correlations of the sets.
    pub format: Format,
    /// The bytes that all chunks may take together.
    pub memory: u64,
}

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

impl Sink<'_> {
    fn chunk_bytes(&self) -> u64 {
        (self.memory / CHUNKS).min(self.format.bytes(MAX_CHUNK_SAMPLES, 0))
    }

    /// The most memory that a band's chunks take.
    pub fn memory_for(&self, band: &Band) -> u64 {
        band.bytes(self.format).min(CHUNKS * self.chunk_bytes())
    }

    /// Has `predict` fill every chunk of the band, and writes them.
    pub fn write(
        &self,
        band: &Band,
        summary: &mut Summary,
        mut predict: impl FnMut(&mut Chunk, &RowReader) -> Result<()>,
    ) -> Result<()> {
        let bar = &progress::bar("predicting", band.samples());
        let skip_row =
            |row: &Row| (row.antennas[0] == row.antennas[1]).then_some(Skip::Autocorrelation);
        let Summary {
            samples, seconds, ..
        } = summary;
        for part in &band.parts {
            let mut column = ModelColumn::open(&self.observation.sets[part.set].set, self.column)?;
            let mut cursor = Cursor::open(self.observation, part, self.format, self.chunk_bytes())?;
            std::thread::scope(|scope| {
                let ((give_back, empty), (full, filled)) = (unbounded(), unbounded::<Chunk>());
                (0..CHUNKS).for_each(|_| drop(give_back.send(Chunk::default())));
                let (column, writing) = (&mut column, &mut seconds.writing);
                let writer = scope.spawn(move || {
                    for mut chunk in filled {
                        timed(writing, || {
                            chunk
                                .batches()
                                .try_for_each(|batch| self.write_batch(column, batch))
                        })?;
                        bar.inc(chunk.counts.selected);
                        let _ = give_back.send(chunk);
                    }
                    anyhow::Ok(())
                });
                // The channels close when the writer has failed.
                while let (false, Ok(mut chunk)) = (cursor.is_done(), empty.recv()) {
                    timed(&mut seconds.reading, || {
                        cursor.advance(&mut chunk, skip_row)
                    })?;
                    timed(&mut seconds.gridding, || {
                        predict(&mut chunk, &cursor.reader)
                    })?;
                    *samples += &chunk.counts;
                    let _ = full.send(chunk);
                }
                drop(full);
                writer
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })?;
            timed(&mut seconds.writing, || column.finish())?;
        }
        Ok(())
    }

    fn write_batch(&self, column: &mut ModelColumn, lanes: BatchMut) -> Result<()> {
        let (batch, are_planes) = (lanes.batch, lanes.planes.width() > 0);
        let responses = responses(&batch.window, self.polarizations)?;
        let lanes = lanes.gridded();
        let width = lanes.width();
        let mut rest = lanes
            .values
            .as_slice()
            .expect("a chunk's lanes are in standard layout");
        let mut expanded = Vec::new();
        for block in batch.blocks() {
            let samples = block.rows.len() * block.channels.len();
            let values = rest
                .split_off(..samples * width)
                .expect("the blocks make up the batch");
            if are_planes {
                expanded.resize(samples * responses.len(), Complex32::ZERO);
                expand(values, &responses, &mut expanded);
            }
            column.write(&block, if are_planes { &expanded } else { values })?;
        }
        Ok(())
    }
}

/// From [sample, plane] to [sample, correlation].
fn expand(planes: &[Complex32], responses: &[Vec<Complex32>], correlations: &mut [Complex32]) {
    correlations.fill(Complex32::ZERO);
    for (correlation, row) in responses.iter().enumerate() {
        for (plane, response) in row
            .iter()
            .enumerate()
            .filter(|(_, response)| **response != Complex32::ZERO)
        {
            let samples = correlations
                .chunks_exact_mut(responses.len())
                .zip(planes.chunks_exact(row.len()));
            samples.for_each(|(out, planes)| out[correlation] += response * planes[plane]);
        }
    }
}
