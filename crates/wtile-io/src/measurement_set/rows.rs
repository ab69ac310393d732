//! Reading the main table in blocks of rows.

use std::ops::Range;
use std::path::Path;

use ndarray::Array3;
use rayon::prelude::*;
use wtile_tables::{Cells, Locking, Table};

use super::{MeasurementSet, Samples, Window};
use crate::{Error, Result};

/// Rows that a thread describes at a time: half a megabyte.
const SCAN_ROWS: u64 = 1 << 13;
/// A scan gives each thread this many such pieces before it looks at them.
const PIECES_PER_THREAD: u64 = 2;

/// What a row says about its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Row {
    /// Its number in the main table.
    pub number: u64,
    /// FIELD_ID, an index into [`MeasurementSet::fields`].
    pub field: usize,
    /// DATA_DESC_ID, an index into [`MeasurementSet::windows`].
    pub window: usize,
    /// ANTENNA1 and ANTENNA2.
    pub antennas: [u32; 2],
    /// TIME, in MJD seconds.
    pub time: f64,
    /// UVW, in metres.
    pub uvw: [f64; 3],
}

/// Some channels of some rows of one window.
#[derive(Clone, Debug)]
pub struct Block<'a> {
    /// The window that all the rows belong to.
    pub window: &'a Window,
    /// The row numbers. Ascending ones are read fastest.
    pub rows: &'a [u64],
    /// The channels.
    pub channels: Range<usize>,
}

impl Block<'_> {
    /// [row, channel, correlation].
    pub fn shape(&self) -> [usize; 3] {
        [
            self.rows.len(),
            self.channels.len(),
            self.window.correlations.len(),
        ]
    }

    /// The block's cells in one column. `shape` is that of the window.
    pub(super) fn cells<'a>(&'a self, column: &'a str, shape: &'a [usize; 2]) -> Cells<'a> {
        Cells {
            column,
            rows: self.rows,
            shape,
            part: self.channels.clone(),
        }
    }
}

/// Reads a set's main table, from any number of threads at once.
pub struct RowReader<'a> {
    set: &'a MeasurementSet,
    table: Table,
}

impl<'a> RowReader<'a> {
    /// Opens the main table, and keeps writers out while it lasts.
    pub fn open(set: &'a MeasurementSet) -> Result<Self> {
        Self::open_with(set, Locking::Read)
    }

    pub(super) fn open_with(set: &'a MeasurementSet, locking: Locking) -> Result<Self> {
        let table = Table::open_with(&set.path, locking, &set.meter)?;
        Ok(Self { set, table })
    }

    /// Calls `visit` on the rows of a range in their order, some thousands at a time. All threads
    /// read them, and go on reading while it runs.
    pub fn scan<E: From<Error>>(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[Row]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let step = SCAN_ROWS * PIECES_PER_THREAD * rayon::current_num_threads() as u64;
        let read = |start: u64| {
            let firsts = (start..range.end.min(start + step)).step_by(SCAN_ROWS as usize);
            let piece = |first: u64| self.rows(first..range.end.min(first + SCAN_ROWS));
            (Vec::from_iter(firsts).into_par_iter().map(piece)).collect::<Vec<_>>()
        };
        let (mut start, mut pieces) = (range.start, read(range.start));
        while !pieces.is_empty() {
            let mut next = Vec::new();
            start += step;
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| next = read(start));
                pieces.into_iter().try_for_each(|rows| visit(&rows?))
            })?;
            pieces = next;
        }
        Ok(())
    }

    /// Describes a range of rows.
    pub fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let numbers = Vec::from_iter(range);
        let indices = |column, count: usize| {
            let values = self
                .table
                .read::<i32>(&Cells::whole(column, &numbers, &[]))?;
            match values
                .iter()
                .position(|&value| value < 0 || value as usize >= count)
            {
                None => Ok(values),
                Some(at) => Err(Error::content(
                    &self.set.path,
                    format!(
                        "{column} is {} in row {}, but the set describes only {count}",
                        values[at], numbers[at]
                    ),
                )),
            }
        };
        let fields = indices("FIELD_ID", self.set.fields.len())?;
        let windows = indices("DATA_DESC_ID", self.set.windows.len())?;
        let first = indices("ANTENNA1", self.set.diameters.len())?;
        let second = indices("ANTENNA2", self.set.diameters.len())?;
        let times = self.table.read(&Cells::whole("TIME", &numbers, &[]))?;
        let uvw = self.table.read(&Cells::whole("UVW", &numbers, &[3]))?;
        let row = |(i, &uvw): (usize, &[f64; 3])| Row {
            number: numbers[i],
            field: fields[i] as usize,
            window: windows[i] as usize,
            antennas: [first[i] as u32, second[i] as u32],
            time: times[i],
            uvw,
        };
        Ok(uvw.as_chunks().0.iter().enumerate().map(row).collect())
    }

    /// The table on disk that holds a row's cell, and the row's number there.
    pub fn origin(&self, column: &str, row: u64) -> Option<(&Path, u64)> {
        self.table.origin(column, row)
    }

    /// Reads the flags of a block, as [row, channel, correlation], with FLAG_ROW applied.
    pub fn read_flags(&self, block: &Block) -> Result<Array3<bool>> {
        match self.set.joined_in(block) {
            Some(joined) => joined.read_flags(self, block),
            None => self.stored_flags(block),
        }
    }

    pub(super) fn stored_flags(&self, block: &Block) -> Result<Array3<bool>> {
        let mut flags = Array3::default(block.shape());
        let values = flags
            .as_slice_mut()
            .expect("it was made in standard layout");
        self.read_flags_into(block, values).map(|()| flags)
    }

    /// Reads the visibilities in `column` with their weights and flags.
    pub fn read_samples(&self, column: &str, block: &Block, samples: &mut Samples) -> Result<()> {
        match self.set.joined_in(block) {
            Some(joined) => joined.read_samples(self, column, block, samples),
            None => self.stored_samples(column, block, samples),
        }
    }

    pub(super) fn stored_samples(
        &self,
        column: &str,
        block: &Block,
        samples: &mut Samples,
    ) -> Result<()> {
        let (cell, count) = (block.window.shape(), block.shape().iter().product());
        let (data, weights) = (samples.data.room(count), samples.weights.room(count));
        let flags = samples.flags.room(count);
        samples.shape = block.shape();
        self.table.read_into(&block.cells(column, &cell), data)?;
        self.read_weights(block, weights)?;
        self.read_flags_into(block, flags)
    }

    fn read_flags_into(&self, block: &Block, flags: &mut [bool]) -> Result<()> {
        let shape = block.window.shape();
        self.table.read_into(&block.cells("FLAG", &shape), flags)?;
        let flagged_rows = (self.table).read(&Cells::whole("FLAG_ROW", block.rows, &[]))?;
        let cells = flags.chunks_mut((block.channels.len() * shape[1]).max(1));
        for (flags, flagged) in cells.zip(flagged_rows) {
            if flagged {
                flags.fill(true);
            }
        }
        Ok(())
    }

    fn read_weights(&self, block: &Block, weights: &mut [f32]) -> Result<()> {
        let shape @ [_, correlations] = block.window.shape();
        let (spectrum, mut runs) = (block.cells("WEIGHT_SPECTRUM", &shape), Vec::new());
        if self.set.has_column(spectrum.column) {
            (self.table).shapes(spectrum.column, block.rows, |run, its| {
                runs.push((run, its == Some(&shape)))
            })?;
        } else {
            runs.push((0..block.rows.len(), false));
        }
        let cell = block.channels.len() * correlations;
        for (run, is_defined) in runs.into_iter().filter(|_| cell > 0) {
            let (weights, rows) = (
                &mut weights[run.start * cell..run.end * cell],
                &block.rows[run],
            );
            if is_defined {
                let cells = Cells {
                    rows,
                    ..spectrum.clone()
                };
                self.table.read_into(&cells, weights)?;
                continue;
            }
            let by_row = (self.table).read::<f32>(&Cells::whole("WEIGHT", rows, &shape[1..]))?;
            for (weights, row) in weights.chunks_mut(cell).zip(by_row.chunks(correlations)) {
                repeat(row, weights);
            }
        }
        Ok(())
    }
}

/// Fills `out` with copies of `pattern`, twice as many with each step.
fn repeat(pattern: &[f32], out: &mut [f32]) {
    out[..pattern.len()].copy_from_slice(pattern);
    let mut filled = pattern.len();
    while filled < out.len() {
        out.copy_within(..filled.min(out.len() - filled), filled);
        filled *= 2;
    }
}
