//! Writing a new Measurement Set.

use std::ops::Range;
use std::path::{Path, PathBuf};

use num_complex::Complex32;
use tempfile::TempDir;
use wtile_tables::{Cells, Column, Element, Kind, NewTable, TableWriter, Value};

use super::{Row, Window, schema, subtables};
use crate::layout::Antenna;
use crate::{Direction, Error, Result};

/// The description of a set to create.
#[derive(Clone, Debug)]
pub struct NewSet<'a> {
    /// The telescope's name.
    pub telescope: &'a str,
    /// The antennas.
    pub antennas: &'a [Antenna],
    /// The name and J2000 phase centre of each field.
    pub fields: &'a [(&'a str, Direction)],
    /// The windows. Each gets a row of its own in SPECTRAL_WINDOW and in POLARIZATION.
    pub windows: &'a [Window],
    /// The start and end of the observation, in MJD seconds.
    pub times: Range<f64>,
    /// The length of a time step, in seconds.
    pub step: f64,
    /// The rows in their order, in runs: a number of rows, and the index of their window.
    pub runs: &'a [(usize, usize)],
}

/// Rows of one window, with their samples as [row, channel, correlation].
#[derive(Clone, Copy, Debug)]
pub struct NewRows<'a> {
    /// The rows.
    pub rows: &'a [Row],
    /// DATA.
    pub data: &'a [Complex32],
    /// WEIGHT_SPECTRUM. WEIGHT takes the first channel's.
    pub weights: &'a [f32],
    /// FLAG.
    pub flags: &'a [bool],
}

/// A set that any thread may write. It takes its name in [`SetWriter::finish`].
pub struct SetWriter {
    table: TableWriter,
    cell_shapes: Vec<[usize; 2]>,
    step: f64,
    path: PathBuf,
    scratch: TempDir,
}

impl SetWriter {
    /// Starts a set, and claims its disk space. Nothing may exist at `path`.
    pub fn create(path: &Path, set: &NewSet) -> Result<Self> {
        if path.symlink_metadata().is_ok() {
            return Err(Error::content(
                path,
                "it exists already; remove it or choose another name",
            ));
        }
        let cell_shapes: Vec<_> = set.windows.iter().map(Window::shape).collect();
        if cell_shapes.is_empty() {
            return Err(Error::content(
                path,
                "a set needs at least one spectral window",
            ));
        }
        let scratch = tempfile::Builder::new()
            .prefix(".wtile-")
            .tempdir_in(path.parent().unwrap_or(path))
            .map_err(Error::system(path))?;

        let rows = set.runs.iter().map(|run| run.0).sum();
        let mut table = NewTable::new(rows as u64);
        table.purpose = "Measurement Set";
        table.keywords.push("MS_VERSION", 2f32);
        let mut categories = schema::FLAG_CATEGORY.column();
        categories.keywords.push("CATEGORY", Value::list(&[]));
        table.add_column(categories);
        (schema::MAIN_SCALARS.iter()).for_each(|spec| table.add_column(spec.column()));
        table.add_tiled_column(schema::UVW.column(), [(rows, Some(&[3][..]))]);
        for (name, kind, axes) in [
            ("DATA", Kind::Complex32, 2),
            ("FLAG", Kind::Bool, 2),
            ("WEIGHT_SPECTRUM", Kind::F32, 2),
            ("WEIGHT", Kind::F32, 1),
            ("SIGMA", Kind::F32, 1),
        ] {
            let shaped =
                |&(rows, window): &(usize, usize)| (rows, Some(&cell_shapes[window][2 - axes..]));
            table.add_tiled_column(
                Column::varying(name, kind, axes),
                set.runs.iter().map(shaped),
            );
        }
        let subtables = subtables::of(set);
        (subtables.iter()).for_each(|(name, _)| table.add_subtable(name));
        let folder = scratch.path().join("set");
        let table = table.create(&folder)?;
        for (name, subtable) in subtables {
            subtable.create(&folder.join(name))?;
        }
        Ok(Self {
            table,
            cell_shapes,
            step: set.step,
            path: path.to_owned(),
            scratch,
        })
    }

    /// Writes rows, which must all belong to one window.
    pub fn write(&self, new: NewRows) -> Result<()> {
        let Some(first) = new.rows.first() else {
            return Ok(());
        };
        let shape = self.cell_shapes[first.window];
        let rows: Vec<_> = new.rows.iter().map(|row| row.number).collect();
        let cells = Filler {
            table: &self.table,
            rows,
        };
        cells.each("UVW", &[3], new.rows.iter().flat_map(|row| row.uvw))?;
        cells.each(
            "ANTENNA1",
            &[],
            new.rows.iter().map(|row| row.antennas[0] as i32),
        )?;
        cells.each(
            "ANTENNA2",
            &[],
            new.rows.iter().map(|row| row.antennas[1] as i32),
        )?;
        cells.each("FIELD_ID", &[], new.rows.iter().map(|row| row.field as i32))?;
        cells.all("DATA_DESC_ID", &[], &[first.window as i32])?;
        for column in ["TIME", "TIME_CENTROID"] {
            cells.each(column, &[], new.rows.iter().map(|row| row.time))?;
        }
        for column in ["EXPOSURE", "INTERVAL"] {
            cells.all(column, &[], &[self.step])?;
        }
        for (column, value) in [("PROCESSOR_ID", -1), ("STATE_ID", -1), ("SCAN_NUMBER", 1)] {
            cells.all(column, &[], &[value])?;
        }
        let row_weights =
            (new.weights.chunks(shape[0] * shape[1])).flat_map(|cell| &cell[..shape[1]]);
        cells.each("WEIGHT", &shape[1..], row_weights.clone().copied())?;
        cells.each(
            "SIGMA",
            &shape[1..],
            row_weights.map(|weight| weight.sqrt().recip()),
        )?;
        cells.write("DATA", &shape, new.data)?;
        cells.write("WEIGHT_SPECTRUM", &shape, new.weights)?;
        cells.write("FLAG", &shape, new.flags)
    }

    /// Gives the set its name.
    pub fn finish(self) -> Result<()> {
        std::fs::rename(self.scratch.path().join("set"), &self.path)
            .map_err(Error::system(&self.path))
    }
}

/// Writes the same rows of several columns. Cells that nobody writes hold zeros.
struct Filler<'a> {
    table: &'a TableWriter,
    rows: Vec<u64>,
}

impl Filler<'_> {
    fn write<T: Element>(&self, column: &str, shape: &[usize], values: &[T]) -> Result<()> {
        let cells = Cells::whole(column, &self.rows, shape);
        Ok(self.table.write(&cells, values)?)
    }

    fn each<T: Element>(
        &self,
        column: &str,
        shape: &[usize],
        values: impl Iterator<Item = T>,
    ) -> Result<()> {
        self.write(column, shape, &values.collect::<Vec<_>>())
    }

    fn all<T: Element>(&self, column: &str, shape: &[usize], cell: &[T]) -> Result<()> {
        self.write(column, shape, &cell.repeat(self.rows.len()))
    }
}
