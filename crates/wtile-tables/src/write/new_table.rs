//! Makes a table. Small cells are given beforehand, and all threads then write the bulk.

use std::path::{Path, PathBuf};

use super::standard::{self, Given};
use super::{Target, tiled};
use crate::cells::{Cells, Shapes};
use crate::file::{Meter, write_new};
use crate::format::column::Column;
use crate::format::record::{Record, Value};
use crate::format::table_file::{MAX_ROWS, PlainFile, TABLE_FILE};
use crate::kind::{Element, Kind};
use crate::managers::standard::Standard;
use crate::managers::tiled::Tiled;
use crate::managers::{Overwrite, Site};
use crate::table::assert_fits;
use crate::{Error, Result, lock};

/// A table to be made.
#[derive(Default)]
pub struct NewTable {
    /// The number of rows.
    pub rows: u64,
    /// What the table is, such as `Measurement Set`, or nothing.
    pub purpose: &'static str,
    /// Its keywords.
    pub keywords: Record,
    small: Vec<Column>,
    given: Vec<Given>,
    tiled: Vec<(Column, Shapes)>,
}

impl NewTable {
    /// A table with so many rows, and no columns yet.
    pub fn new(rows: u64) -> Self {
        Self {
            rows,
            ..Self::default()
        }
    }

    /// Adds a column to the file that the small ones share.
    pub fn add_column(&mut self, column: Column) {
        self.small.push(column);
    }

    /// Adds a column of numbers in files of its own. `runs` gives the shapes of its cells: so
    /// many rows with one, or undefined.
    pub fn add_tiled_column<'a>(
        &mut self,
        column: Column,
        runs: impl IntoIterator<Item = (usize, Option<&'a [usize]>)>,
    ) {
        let mut shapes = Shapes::default();
        (runs.into_iter()).for_each(|(rows, shape)| shapes.push(rows, shape));
        let rows: usize = shapes.runs.iter().map(|run| run.0).sum();
        assert_eq!(rows as u64, self.rows, "{} needs every row", column.name);
        self.tiled.push((column, shapes));
    }

    /// Lists the table of this name inside its folder as a subtable.
    pub fn add_subtable(&mut self, name: &str) {
        (self.keywords).push(name, Value::Table(format!("././{name}")));
    }

    /// Gives a cell of a small column its value.
    ///
    /// # Panics
    ///
    /// If there is no such cell, or it is of another kind or shape.
    pub fn put(&mut self, column: &str, row: u64, value: impl Into<Value>) {
        let value = value.into();
        let kind = match value {
            Value::Numbers { kind, .. } => kind,
            Value::Texts { .. } => Kind::Text,
            _ => Kind::Record,
        };
        let fits = |its: &Column| {
            let has_shape = its.shape.as_ref().is_none_or(|own| own == value.shape());
            its.name == column && its.kind == kind && has_shape && row < self.rows
        };
        let Some(column) = self.small.iter().position(fits) else {
            panic!("row {row} of {column} cannot hold {value:?}");
        };
        self.given.push(Given { column, row, value });
    }

    /// Makes the folder and its files, and claims all their space. Cells that have a shape and
    /// are not written hold zeros.
    pub fn create(self, path: &Path) -> Result<TableWriter> {
        if self.rows > MAX_ROWS {
            let problem = format!(
                "it would have {} rows, and the limit is {MAX_ROWS}",
                self.rows
            );
            return Err(Error::mismatch(path, problem));
        }
        std::fs::create_dir(path).map_err(Error::write(path))?;
        let mut header = PlainFile::new(self.rows, self.keywords);
        let small = self.small.len();
        if small > 0 {
            standard::add(path, &mut header, self.small, &self.given)?;
        }
        for (column, shapes) in self.tiled {
            tiled::add(path, &mut header, column, &shapes)?;
        }
        let info = format!("Type = {}\nSubType = \n\n", self.purpose);
        write_new(path.join("table.info"), info.as_bytes())?;
        write_new(path.join(TABLE_FILE), &header.encode())?;
        let lock_file = path.join(lock::LOCK_FILE);
        lock::create(&lock_file).map_err(Error::write(&lock_file))?;

        let (meter, mut targets) = (Meter::default(), Vec::new());
        for index in 0..header.columns.len() {
            let mut site = Site::new(path, &header, index, &meter)?;
            site.writable = true;
            let store: Box<dyn Overwrite> = match site.column {
                _ if index >= small => Box::new(Tiled::open(site)?),
                its if its.is_direct && its.kind != Kind::Text => Box::new(Standard::open(site)?),
                _ => continue,
            };
            targets.push(Target {
                folder: path.to_owned(),
                column: site.column.clone(),
                store,
            });
        }
        Ok(TableWriter {
            path: path.to_owned(),
            rows: self.rows,
            targets,
        })
    }
}

/// A new table, whose tiled columns and small numbers of fixed shape any thread may write.
pub struct TableWriter {
    path: PathBuf,
    rows: u64,
    targets: Vec<Target>,
}

impl TableWriter {
    /// Writes cells from `values`, row after row.
    ///
    /// # Panics
    ///
    /// As [`crate::Table::read_into`] does.
    pub fn write<T: Element>(&self, cells: &Cells, values: &[T]) -> Result<()> {
        assert_fits(cells, values.len());
        let target = (self.targets.iter()).find(|target| target.column.name == cells.column);
        match target.filter(|_| cells.rows.iter().all(|&row| row < self.rows)) {
            Some(target) => target.write(cells, values),
            None => {
                let problem = format!("it has no such cells of {} to write", cells.column);
                Err(Error::mismatch(&self.path, problem))
            }
        }
    }
}
