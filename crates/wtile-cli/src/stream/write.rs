//! Writes predicted samples to a column.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::{Context, Result};
use crossbeam_channel::unbounded;
use rayon::ThreadPool;
use wtile::{Complex32, Correlation, Polarization};
use wtile_io::measurement_set::{Block, ModelColumns, Row, RowReader, Window};

use super::cursor::Cursor;
use super::load::{Load, Share};
use super::{Chunk, Format, Group, file_threads};
use crate::polarization::correlations;
use crate::progress;
use crate::selection::Observation;
use crate::summary::{Skip, Summary, timed};
use crate::system::joined;

/// One load is predicted while the other is written.
const LOADS: u64 = 2;
/// The last chunk's writing overlaps nothing, so these are smaller than the chunks of imaging.
const MAX_CHUNK_SAMPLES: u64 = 1 << 23;

/// Where predicted samples go.
pub struct Sink<'a> {
    writer: Writer<'a>,
    /// The loads of a group of several bands, until the last is predicted.
    kept: Vec<Load<'a>>,
    /// Samples that cannot be predicted are zero, and must not replace a column unless others can
    /// be. So these rows of these sets wait while every value so far has been zero.
    withheld: Vec<(Group, Vec<(usize, Range<u64>)>)>,
    has_seen_flux: bool,
}

struct Writer<'a> {
    observation: &'a Observation,
    /// The indices of its sets in the observation, ascending.
    sets: Vec<usize>,
    columns: ModelColumns<'a>,
    polarizations: &'a [Polarization],
    /// Either planes, or the correlations of the sets.
    format: Format,
    threads: ThreadPool,
}

/// Opens the set of a chunk, should its flags be needed.
pub type LazyReader<'f, 'a> = dyn Fn() -> Result<RowReader<'a>> + 'f;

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

fn skip_row(row: &Row) -> Option<Skip> {
    (row.antennas[0] == row.antennas[1]).then_some(Skip::Autocorrelation)
}

/// The bytes of a load, if all may take `budget` together.
fn load_bytes(format: Format, group: &Group, budget: u64) -> u64 {
    (budget / LOADS).min(format.bytes(MAX_CHUNK_SAMPLES * group.len() as u64, 0))
}

impl<'a> Sink<'a> {
    /// Locks the sets with these ascending indices, and claims the space for the column.
    pub fn open(
        observation: &'a Observation,
        sets: Vec<usize>,
        column: &'a str,
        polarizations: &'a [Polarization],
        format: Format,
    ) -> Result<Self> {
        let selected = |index: usize| &observation.sets[sets[index]];
        let overwrites = |index: usize, row: &Row| {
            let (its, window) = (selected(index), row.window);
            let is_whole = its.channels[window].len() == its.set.windows[window].frequencies.len();
            is_whole && its.selects(row) && skip_row(row).is_none()
        };
        let described = (0..sets.len()).map(|index| &selected(index).set);
        let writer = Writer {
            columns: ModelColumns::open(described.collect(), column, overwrites)?,
            observation,
            sets,
            polarizations,
            format,
            threads: file_threads()?,
        };
        Ok(Self {
            writer,
            kept: Vec::new(),
            withheld: Vec::new(),
            has_seen_flux: false,
        })
    }

    /// The most memory that a group's loads take, of `budget`.
    pub fn memory(format: Format, group: &Group, budget: u64) -> u64 {
        match group.len() {
            1 => group.bytes.min(LOADS * load_bytes(format, group, budget)),
            _ => group.bytes,
        }
    }

    /// Has `predict` fill every chunk of one band of the group. The bands come in their order.
    /// A lone band is written meanwhile, and several are written together after the last.
    pub fn fill(
        &mut self,
        (group, band): (&Group, usize),
        budget: u64,
        summary: &mut Summary,
        mut predict: impl FnMut(&mut Chunk, &LazyReader<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let bar = progress::bar("predicting", group.samples[band]);
        let (writer, limit) = (&self.writer, load_bytes(self.writer.format, group, budget));
        let Summary {
            samples, seconds, ..
        } = summary;
        if band == 0 && !self.has_seen_flux {
            self.withheld.push((group.clone(), Vec::new()));
        }
        let mut predict = |load: &mut Load<'a>| {
            let (set, chunk) = (load.set, &mut load.chunks[band]);
            timed(&mut seconds.gridding, || {
                predict(chunk, &|| writer.reader(set))
            })?;
            *samples += &chunk.counts;
            bar.inc(chunk.counts.selected);
            anyhow::Ok(())
        };
        let mut must_wait = |load: &mut Load| {
            self.has_seen_flux = self.has_seen_flux || has_flux(load);
            let waiting = self.withheld.last_mut().filter(|_| !self.has_seen_flux);
            waiting.is_some_and(|(_, ranges)| {
                ranges.push((load.set, load.rows.clone()));
                true
            })
        };

        std::thread::scope(|scope| {
            let ((give_back, empty), (full, filled)) = (unbounded(), unbounded::<Load>());
            (0..LOADS).for_each(|_| drop(give_back.send(Load::default())));
            let writing = &mut seconds.writing;
            let thread = scope.spawn(move || {
                for mut load in filled {
                    timed(writing, || writer.write(&mut load))?;
                    let _ = give_back.send(load);
                }
                anyhow::Ok(())
            });
            let mut unwritten = None;
            for &set in group.tracks.keys().filter(|_| band == 0) {
                let mut cursor = writer.cursor(set, group, limit)?;
                while !cursor.is_done() {
                    let load = match group.len() {
                        1 => unwritten.take().or_else(|| empty.recv().ok()),
                        _ => Some(Load::default()),
                    };
                    // The channels close when the writer has failed.
                    let Some(mut load) = load else { break };
                    timed(&mut seconds.reading, || cursor.advance(&mut load, skip_row))?;
                    if group.len() > 1 {
                        self.kept.push(load);
                        continue;
                    }
                    predict(&mut load)?;
                    match must_wait(&mut load) {
                        true => unwritten = Some(load),
                        false => drop(full.send(load)),
                    }
                }
            }
            self.kept.iter_mut().try_for_each(&mut predict)?;
            if band + 1 == group.len() {
                for mut load in self.kept.drain(..) {
                    if !must_wait(&mut load) {
                        let _ = full.send(load);
                    }
                }
            }
            drop(full);
            joined(thread)
        })
    }

    /// Writes the zeros that have waited, and makes the column part of each set.
    pub fn finish(self, budget: u64) -> Result<()> {
        let writer = self.writer;
        for (group, ranges) in &self.withheld {
            let mut zeros = Load::default();
            for (set, rows) in ranges {
                let mut cursor =
                    writer.cursor(*set, group, load_bytes(writer.format, group, budget))?;
                cursor.remaining = rows.clone();
                while !cursor.is_done() {
                    cursor.advance(&mut zeros, skip_row)?;
                    writer.write(&mut zeros)?;
                }
            }
        }
        Ok(writer.columns.finish()?)
    }
}

fn has_flux(load: &mut Load) -> bool {
    let mut lanes = load.chunks.iter_mut().flat_map(Chunk::batches);
    lanes.any(|lanes| (lanes.gridded().values.iter()).any(|value| *value != Complex32::ZERO))
}

thread_local!(static CELLS: RefCell<Vec<Complex32>> = RefCell::default());

impl<'a> Writer<'a> {
    fn index_of(&self, set: usize) -> usize {
        self.sets.partition_point(|&its| its < set)
    }

    fn reader(&self, set: usize) -> Result<RowReader<'a>> {
        Ok(self.columns.reader(self.index_of(set))?)
    }

    fn cursor<'b>(&self, set: usize, group: &'b Group, limit: u64) -> Result<Cursor<'a, 'b>> {
        let reader = (set, self.reader(set)?);
        Ok(Cursor::new(
            self.observation,
            reader,
            group,
            self.format,
            limit,
        ))
    }

    fn write(&self, load: &mut Load) -> Result<()> {
        let set = self.index_of(load.set);
        let write = |responses: &Vec<_>, block: &Block, shares: &mut [Share]| {
            CELLS.with_borrow_mut(|cells| {
                cells.resize(block.shape().iter().product(), Complex32::ZERO);
                join(shares, responses, block.channels.len(), cells);
                Ok(self.columns.write(set, block, cells)?)
            })
        };
        let prepare = |window: &Window| responses(window, self.polarizations);
        self.threads.install(|| load.each_block(prepare, write))
    }
}

/// Makes rows of so many channels from shares that each have the next few.
fn join(shares: &[Share], responses: &[Vec<Complex32>], channels: usize, cells: &mut [Complex32]) {
    let (row_values, mut first) = (channels * responses.len(), 0);
    for share in shares {
        let width = share.planes.channels() * responses.len();
        let rows = cells[first..]
            .chunks_mut(row_values)
            .map(|row| &mut row[..width]);
        match share.planes.width() {
            0 => (rows.zip(share.correlations.values.chunks_exact(width)))
                .for_each(|(row, values)| row.copy_from_slice(values)),
            planes => (rows.zip(
                share
                    .planes
                    .values
                    .chunks_exact(share.planes.channels() * planes),
            ))
            .for_each(|(row, values)| expand(values, responses, row)),
        }
        first += width;
    }
}

/// From [sample, plane] to [sample, correlation].
#[inline]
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
