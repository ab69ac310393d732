//! Writes predicted samples to a column.

use std::cell::RefCell;
use std::ops::Range;

use anyhow::Result;
use crossbeam_channel::unbounded;
use rayon::ThreadPool;
use wtile::{Complex32, Polarization};
use wtile_io::measurement_set::{Block, ModelColumns, Row, RowReader, Window};

use super::cells::{join, responses};
use super::cursor::Cursor;
use super::load::{Load, Share};
use super::{BatchMut, Chunk, Format, Group, file_threads};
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
    withheld: Withheld,
}

/// Samples that cannot be predicted are zero, and must not replace a column unless others can be.
/// So nothing is written while every value so far has been zero.
#[derive(Default)]
struct Withheld {
    has_seen_flux: bool,
    /// For each group, the sets and rows that are still to become zero.
    rows: Vec<(Group, Vec<SetRows>)>,
}

type SetRows = (usize, Range<u64>);

impl Withheld {
    fn begin(&mut self, group: &Group) {
        if !self.has_seen_flux {
            self.rows.push((group.clone(), Vec::new()));
        }
    }

    /// Whether a load of the group that was begun last is to be written now.
    fn lets_pass(&mut self, load: &mut Load) -> bool {
        let mut batches = load.chunks.values_mut().flat_map(Chunk::batches);
        let has_flux =
            |lanes: BatchMut| (lanes.gridded().values.iter()).any(|its| *its != Complex32::ZERO);
        self.has_seen_flux = self.has_seen_flux || batches.any(has_flux);
        if let Some((_, rows)) = self.rows.last_mut().filter(|_| !self.has_seen_flux) {
            rows.push((load.set, load.rows.clone()));
        }
        self.has_seen_flux
    }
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
            withheld: Withheld::default(),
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
        let mut predict = |load: &mut Load<'a>| {
            let (set, Some(chunk)) = (load.set, load.chunks.get_mut(&band)) else {
                return Ok(());
            };
            timed(&mut seconds.gridding, || {
                predict(chunk, &|| writer.reader(set))
            })?;
            *samples += &chunk.counts;
            bar.inc(chunk.counts.selected);
            anyhow::Ok(())
        };
        if band == 0 {
            self.withheld.begin(group);
        }
        if group.len() == 1 {
            let fill = |load: &mut Load<'a>| predict(load).map(|()| self.withheld.lets_pass(load));
            return writer.stream(
                group,
                limit,
                [&mut seconds.reading, &mut seconds.writing],
                fill,
            );
        }

        for &set in group.tracks.keys().filter(|_| band == 0) {
            let mut cursor = writer.cursor(set, group, limit)?;
            while !cursor.is_done() {
                let load = self.kept.push_mut(Load::default());
                timed(&mut seconds.reading, || cursor.advance(load, skip_row))?;
            }
        }
        self.kept.iter_mut().try_for_each(predict)?;
        if band + 1 == group.len() {
            for mut load in self.kept.drain(..) {
                if self.withheld.lets_pass(&mut load) {
                    timed(&mut seconds.writing, || writer.write(&mut load))?;
                }
            }
        }
        Ok(())
    }

    /// Writes the zeros that have waited, and makes the column part of each set.
    pub fn finish(self, budget: u64) -> Result<()> {
        let writer = self.writer;
        for (group, ranges) in &self.withheld.rows {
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

    /// Has `fill` predict one load after another, and say whether to write it while it does the next.
    fn stream(
        &self,
        group: &Group,
        limit: u64,
        [reading, writing]: [&mut f64; 2],
        mut fill: impl FnMut(&mut Load<'a>) -> Result<bool>,
    ) -> Result<()> {
        std::thread::scope(|scope| {
            let ((give_back, empty), (full, filled)) = (unbounded(), unbounded());
            (0..LOADS).for_each(|_| drop(give_back.send(Load::default())));
            let thread = scope.spawn(move || {
                for (mut load, is_wanted) in filled {
                    if is_wanted {
                        timed(writing, || self.write(&mut load))?;
                    }
                    let _ = give_back.send(load);
                }
                anyhow::Ok(())
            });
            for &set in group.tracks.keys() {
                let mut cursor = self.cursor(set, group, limit)?;
                // The channels close when the thread has failed.
                while let Some(mut load) = (!cursor.is_done()).then(|| empty.recv().ok()).flatten()
                {
                    timed(reading, || cursor.advance(&mut load, skip_row))?;
                    let is_wanted = fill(&mut load)?;
                    let _ = full.send((load, is_wanted));
                }
            }
            drop(full);
            joined(thread)
        })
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
