//! Writing a column of existing tables, and making new tables.

mod column_writer;
mod draft;
mod new_table;
mod standard;
mod tiled;

use std::path::PathBuf;

pub use column_writer::{ColumnWriter, Wanted};
pub use new_table::{NewTable, TableWriter};

use crate::Result;
use crate::cells::Cells;
use crate::format::column::Column;
use crate::kind::{Element, change_precision};
use crate::managers::Overwrite;
use crate::plain::check;

/// A column that is open for writing, in the table at `folder`.
struct Target {
    folder: PathBuf,
    column: Column,
    store: Box<dyn Overwrite>,
}

impl Target {
    /// Floats may be stored in the other precision.
    fn write<T: Element>(&self, cells: &Cells, values: &[T]) -> Result<()> {
        check(&self.folder, &self.column, &*self.store, cells, T::KIND)?;
        let (kind, bytes) = (self.column.kind, bytemuck::cast_slice(values));
        if values.is_empty() {
            Ok(())
        } else if kind == T::KIND {
            self.store.write(cells, bytes)
        } else {
            let mut stored = vec![0; values.len() * kind.bytes()];
            change_precision(bytes, &mut stored);
            self.store.write(cells, &stored)
        }
    }
}
