//! The table format of casacore, in which Measurement Sets are stored.
//!
//! A table is a folder. `table.dat` describes its columns and gives each to a *storage manager*,
//! which keeps the column's *cells*, one for each row, in files called `table.fN…`.
//!
//! A [`Table`] is read by any number of threads at once. A [`ColumnWriter`] fills one column of
//! existing tables, and a [`NewTable`] makes a table. Shapes list the slowest axis first, as in
//! ndarray and NumPy.

mod cells;
mod error;
mod file;
mod format;
mod kind;
mod lock;
mod managers;
mod open;
mod pieces;
mod plain;
mod runs;
mod table;
mod write;

pub use cells::Cells;
pub use error::{Error, Result};
pub use file::Meter;
pub use format::column::Column;
pub use format::record::{Record, Value};
pub use kind::{Element, Kind};
pub use lock::Locking;
pub use table::Table;
pub use write::{ColumnWriter, NewTable, TableWriter, Wanted};
