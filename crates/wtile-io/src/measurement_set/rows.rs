//! Reading the main table in blocks of rows.

use std::ops::Range;

use ndarray::{Array3, Axis};
use num_complex::Complex32;

use super::{MeasurementSet, Window};
use crate::casacore::{Cells, Element, Table};
use crate::{Error, Result};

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

    /// The block's cells in one column. `shape` is [`Block::shape`].
    pub(super) fn cells<'a>(&'a self, column: &'a str, shape: &'a [usize; 3]) -> Cells<'a> {
        let whole = self.channels.len() == self.window.frequencies.len();
        Cells {
            column,
            rows: self.rows,
            shape: &shape[1..],
            start: (!whole).then_some(self.channels.start),
        }
    }
}

/// The samples of a block, each as [row, channel, correlation] in standard layout. Reading into
/// one that was used before reuses its memory.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    /// The visibilities.
    pub data: Array3<Complex32>,
    /// WEIGHT_SPECTRUM in the rows that define it, else WEIGHT. Where no row of the block does,
    /// the channel axis has length one.
    pub weights: Array3<f32>,
    /// FLAG, and every sample of a row with FLAG_ROW.
    pub flags: Array3<bool>,
}

/// Reads a set's main table.
pub struct RowReader<'a> {
    set: &'a MeasurementSet,
    table: Table,
}

impl<'a> RowReader<'a> {
    /// Opens the main table for reading.
    pub fn open(set: &'a MeasurementSet) -> Result<Self> {
        let table = Table::open(&set.path)?;
        Ok(Self { set, table })
    }

    /// Describes a range of rows.
    pub fn rows(&self, range: Range<u64>) -> Result<Vec<Row>> {
        let numbers = Vec::from_iter(range);
        let indices = |column, count: usize| {
            let values = self
                .table
                .read::<i32>(Cells::whole(column, &numbers, &[]))?;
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
        let times = self.table.read(Cells::whole("TIME", &numbers, &[]))?;
        let uvw = self.table.read(Cells::whole("UVW", &numbers, &[3]))?;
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

    /// Reads the flags of a block, as [row, channel, correlation], with FLAG_ROW applied.
    pub fn read_flags(&self, block: &Block, flags: &mut Array3<bool>) -> Result<()> {
        let shape = block.shape();
        read_reusing(&self.table, block.cells("FLAG", &shape), shape, flags)?;
        let flagged_rows = self
            .table
            .read::<bool>(Cells::whole("FLAG_ROW", block.rows, &[]))?;
        for (mut flags, flagged) in flags.outer_iter_mut().zip(flagged_rows) {
            if flagged {
                flags.fill(true);
            }
        }
        Ok(())
    }

    /// Reads the visibilities in `column` with their weights and flags.
    pub fn read_samples(&self, column: &str, block: &Block, samples: &mut Samples) -> Result<()> {
        let shape = block.shape();
        read_reusing(
            &self.table,
            block.cells(column, &shape),
            shape,
            &mut samples.data,
        )?;
        self.read_weights(block, &mut samples.weights)?;
        self.read_flags(block, &mut samples.flags)
    }

    fn read_weights(&self, block: &Block, weights: &mut Array3<f32>) -> Result<()> {
        let shape @ [rows, _, correlations] = block.shape();
        let spectrum = block.cells("WEIGHT_SPECTRUM", &shape);
        let mut defined = Vec::new();
        if self.set.has_weight_spectrum {
            let shapes = self.table.shapes(spectrum.column, block.rows)?;
            defined.extend((0..rows).filter(|&row| shapes[row] == block.window.shape()));
        }
        if defined.len() == rows {
            return read_reusing(&self.table, spectrum, shape, weights);
        }

        let by_row = Cells::whole("WEIGHT", block.rows, &shape[2..]);
        read_reusing(&self.table, by_row, [rows, 1, correlations], weights)?;
        if !defined.is_empty() {
            *weights = Array3::from_shape_fn(shape, |(row, _, c)| weights[[row, 0, c]]);
        }
        for row in defined {
            let values = self.table.read(Cells {
                rows: &block.rows[row..=row],
                ..spectrum
            })?;
            let mut weights = weights.index_axis_mut(Axis(0), row);
            weights
                .iter_mut()
                .zip(values)
                .for_each(|(weight, value)| *weight = value);
        }
        Ok(())
    }
}

/// Reads cells into `array`, which takes `shape` and keeps its allocation.
fn read_reusing<T: Element>(
    table: &Table,
    cells: Cells,
    shape: [usize; 3],
    array: &mut Array3<T>,
) -> Result<()> {
    let (mut values, _) = std::mem::take(array).into_raw_vec_and_offset();
    values.resize(shape.iter().product(), T::default());
    table.read_into(cells, &mut values)?;
    *array = Array3::from_shape_vec(shape, values).expect("the length was set from the shape");
    Ok(())
}
