//! Writing a column of predicted visibilities.

use num_complex::Complex32;

use super::{Block, MeasurementSet, Window};
use crate::casacore::{Cells, Column, Kind, Shape, Storage, Table};
use crate::{Error, Result};

/// A column of visibilities, open for writing.
///
/// A new column has files of its own, and joins the set only in [`ModelColumn::finish`]. A kill
/// or a full disk before that leaves the set as it was. A column with undefined cells is replaced
/// by a new one, since defining them claims space in a file that other columns share, and an
/// interrupted run would not record that claim.
pub struct ModelColumn {
    /// `None` once finished.
    table: Option<Table>,
    name: String,
    is_new: bool,
    /// The column whose name it takes once finished.
    replaces: Option<String>,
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
        let rows = Vec::from_iter(0..table.rows());
        let old_shapes = match is_new {
            true => Vec::new(),
            false => table.shapes::<2>(name, &rows)?,
        };
        let replaces = old_shapes.contains(&[0; 2]).then(|| name.to_owned());
        let draft = format!("{name}_DRAFT");
        let name = if replaces.is_some() { &draft } else { name };
        let is_new = is_new || replaces.is_some();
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
            replaces: replaces.clone(),
        };
        let table = column.table();
        table.define_cells(name, "FLAG")?;
        if let Some(old) = &replaces {
            for (row, shape) in rows.chunks(1).zip(&old_shapes) {
                let values = table.read::<Complex32>(Cells::whole(old, row, shape))?;
                table.write(Cells::whole(name, row, shape), &values)?;
            }
        }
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
        if let Some(old) = self.replaces.take() {
            let draft = self.name.clone();
            self.table().flush()?;
            self.table().remove_column(&old)?;
            self.table().rename_column(&draft, &old)?;
            self.is_new = false;
        }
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
