//! Writing a column of predicted visibilities.

use num_complex::Complex32;

use super::{Block, MeasurementSet, Window};
use crate::casacore::{Column, Kind, Shape, Storage, Table};
use crate::{Error, Result};

/// A column of visibilities, open for writing.
///
/// A new column has files of its own, and joins the set only in [`ModelColumn::finish`]. A kill
/// or a full disk before that leaves the set as it was.
pub struct ModelColumn {
    /// `None` once finished.
    table: Option<Table>,
    name: String,
    is_new: bool,
}

impl ModelColumn {
    /// Opens the column `name`. If the set lacks it, it is created, with zeros in every row.
    pub fn open(set: &MeasurementSet, name: &str) -> Result<Self> {
        let mut table = Table::open_writable(&set.path)?;
        let is_new = !table.complex_columns()?.iter().any(|column| column == name);
        if is_new && table.columns()?.iter().any(|column| column == name) {
            table.close()?;
            return Err(Error::content(
                &set.path,
                format!("its column {name} does not hold visibilities"),
            ));
        }
        if is_new {
            let largest = set
                .windows
                .iter()
                .map(Window::shape)
                .max()
                .unwrap_or([1, 1]);
            let shape = match set.windows.iter().all(|window| window.shape() == largest) {
                true => Shape::Fixed(&largest),
                false => Shape::Varying(&largest),
            };
            table.add_column(
                Column::new(name, Kind::Complex)
                    .shaped(shape)
                    .stored(Storage::Tiled),
            )?;
        }
        let mut column = Self {
            table: Some(table),
            name: name.to_owned(),
            is_new,
        };
        column.table().define_cells(name, "FLAG")?;
        Ok(column)
    }

    fn table(&mut self) -> &mut Table {
        self.table.as_mut().expect("only `finish` takes the table")
    }

    /// Writes a block's values, given as [row, channel, correlation].
    pub fn write(&mut self, block: &Block, values: &[Complex32]) -> Result<()> {
        let name = self.name.clone();
        self.table()
            .write(block.cells(&name, &block.shape()), values)
    }

    /// Makes the column part of the set.
    pub fn finish(mut self) -> Result<()> {
        self.table().flush()?;
        self.table.take().map_or(Ok(()), Table::close)
    }
}

impl Drop for ModelColumn {
    fn drop(&mut self) {
        if let (Some(table), true) = (&mut self.table, self.is_new) {
            // This only gives the disk space back: the set on disk never listed the column.
            let _ = table.remove_column(&self.name);
        }
    }
}
