//! Writing a column of predicted visibilities.

use num_complex::Complex32;
use wtile_tables::{ColumnWriter, Kind, Locking, Wanted};

use super::{Block, MeasurementSet, Row, RowReader};
use crate::{Error, Result};

/// One column of visibilities in each of some sets, which any thread may write. It locks the sets.
///
/// Wherever the writing stops, every other column and every cell that was not to be written is
/// whole. A column that is new, or that cannot be changed safely where it lies, joins its set only
/// in [`ModelColumns::finish`].
pub struct ModelColumns<'a> {
    sets: Vec<&'a MeasurementSet>,
    name: &'a str,
    writer: ColumnWriter,
}

impl<'a> ModelColumns<'a> {
    /// Opens the column `name`, and claims its disk space. Cells that it lacks become zeros.
    ///
    /// `overwrites` says whether a row of the set with some index will be wholly written.
    pub fn open(
        sets: Vec<&'a MeasurementSet>,
        name: &'a str,
        overwrites: impl Fn(usize, &Row) -> bool,
    ) -> Result<Self> {
        let holds_other =
            |set: &&&MeasurementSet| set.has_column(name) && !set.has_data_column(name);
        if let Some(set) = sets.iter().find(holds_other) {
            let problem = format!("its column {name} does not hold visibilities");
            return Err(Error::content(&set.path, problem));
        }
        let wanted = Wanted {
            name,
            kind: Kind::Complex32,
            like: "FLAG",
        };
        let overwritten = |index: usize| {
            let (set, mut numbers) = (sets[index], Vec::new());
            RowReader::open_with(set, Locking::None)?.scan(0..set.rows, |rows| {
                let written = rows.iter().filter(|row| overwrites(index, row));
                numbers.extend(written.map(|row| row.number));
                Ok::<_, Error>(())
            })?;
            Ok::<_, Error>(numbers)
        };
        let paths = Vec::from_iter(sets.iter().map(|set| set.path.as_path()));
        let meter = sets.first().map(|set| set.meter.clone());
        Ok(Self {
            writer: ColumnWriter::open(&paths, wanted, &meter.unwrap_or_default(), overwritten)?,
            sets,
            name,
        })
    }

    /// A reader of the set with that index. Any other would wait for the lock that this holds.
    pub fn reader(&self, set: usize) -> Result<RowReader<'a>> {
        RowReader::open_with(self.sets[set], Locking::None)
    }

    /// Writes a block of the set with that index, given as [row, channel, correlation].
    pub fn write(&self, set: usize, block: &Block, values: &[Complex32]) -> Result<()> {
        let shape = block.window.shape();
        Ok((self.writer).write(set, &block.cells(self.name, &shape), values)?)
    }

    /// Makes the column part of each set.
    pub fn finish(self) -> Result<()> {
        Ok(self.writer.finish()?)
    }
}
