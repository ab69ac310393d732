//! Storage managers: the ways in which a column's cells lie in files.

pub(crate) mod aipsio;
mod compact;
pub(crate) mod dysco;
pub(crate) mod forward;
pub(crate) mod incremental;
mod indirect;
pub(crate) mod standard;
pub(crate) mod tiled;

use std::path::{Path, PathBuf};

use crate::cells::{Cells, Shapes};
use crate::file::{DataFile, Meter};
use crate::format::column::Column;
use crate::format::record::Value;
use crate::format::table_file::{Manager, PlainFile, TABLE_FILE};
use crate::kind::{Buffer, Kind, Order};
use crate::plain::Plain;
use crate::{Error, Result};

/// One column in its manager's files. Rows have been checked against the table's count.
pub(crate) trait Store: Send + Sync {
    /// Adds the shapes of these rows' cells to `shapes`. No cell is larger than its file could hold.
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()>;

    /// Reads numbers in the column's own kind. The cells have the stated shape, and are not empty.
    fn read(&self, cells: &Cells, table: &Plain, out: Buffer) -> Result<()>;

    /// A cell of strings. Managers of numbers alone refuse such a column when they open it.
    fn texts(&self, _row: u64) -> Result<Option<Value>> {
        Ok(None)
    }

    /// The rows that the manager holds, if it keeps an exact count.
    fn rows(&self) -> Option<u64> {
        None
    }
}

/// A column that can be changed where it lies, with no change to any other byte.
pub(crate) trait Overwrite: Store {
    /// The reverse of [`Store::read`].
    fn write(&self, cells: &Cells, values: &[u8]) -> Result<()>;
}

/// Where a column is stored.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub folder: &'a Path,
    pub header: &'a PlainFile,
    pub manager: &'a Manager,
    pub column: &'a Column,
    /// The column's place among those of its manager.
    pub ordinal: usize,
    pub writable: bool,
    meter: &'a Meter,
}

impl<'a> Site<'a> {
    /// The site of the table's column `index`.
    pub fn new(
        folder: &'a Path,
        header: &'a PlainFile,
        index: usize,
        meter: &'a Meter,
    ) -> Result<Self> {
        let bound = &header.columns[index];
        let manager = (header.managers.iter()).find(|its| its.number == bound.manager);
        let earlier = header.columns[..index].iter();
        Ok(Self {
            folder,
            header,
            manager: manager.ok_or_else(|| {
                let problem = format!("the column {} has no manager", bound.column.name);
                Error::damaged(&folder.join(TABLE_FILE), problem)
            })?,
            column: &bound.column,
            ordinal: earlier.filter(|its| its.manager == bound.manager).count(),
            writable: false,
            meter,
        })
    }

    pub fn open(self) -> Result<Box<dyn Store>> {
        Ok(match &self.manager.class[..] {
            standard::CLASS => Box::new(standard::Standard::open(self)?),
            incremental::CLASS => Box::new(incremental::Incremental::open(self)?),
            aipsio::CLASS => Box::new(aipsio::AipsIo::open(self)?),
            dysco::CLASS => Box::new(dysco::Dysco::open(self)?),
            "AntennaPairStMan" => Box::new(compact::AntennaPairs::open(self)?),
            "UvwStMan" => Box::new(compact::Uvw::open(self)?),
            "StokesIStMan" => Box::new(compact::StokesI::open(self)?),
            class if tiled::CLASSES.contains(&class) => tiled::open(self)?,
            _ => return Err(self.unsupported()),
        })
    }

    /// The manager's file `table.fN` with this ending.
    pub fn file(&self, ending: &str) -> Result<DataFile> {
        let path = manager_file(self.folder, self.manager.number, ending);
        DataFile::open(path, self.writable, self.meter)
    }

    /// The manager's columns.
    pub fn columns(&self) -> impl Iterator<Item = &'a Column> + use<'a> {
        self.header.columns_of(self.manager.number)
    }

    pub fn order(&self) -> Order {
        self.header.order
    }

    pub fn unsupported(&self) -> Error {
        let (name, class) = (&self.column.name, &self.manager.class);
        Error::unsupported(
            self.folder,
            format!("its column {name} is stored by {class}"),
        )
    }

    /// Refuses a column of any other kind.
    pub fn expect_kind(&self, kinds: &[Kind]) -> Result<()> {
        match kinds.contains(&self.column.kind) {
            true => Ok(()),
            false => Err(self.unsupported()),
        }
    }

    /// The shape of a column that must have one.
    pub fn fixed_shape(&self, column: &Column) -> Result<Vec<usize>> {
        column.shape.clone().ok_or_else(|| {
            let problem = format!("the column {} lacks its shape", column.name);
            Error::damaged(&self.folder.join(TABLE_FILE), problem)
        })
    }
}

pub(crate) fn manager_file(folder: &Path, number: u32, ending: &str) -> PathBuf {
    folder.join(format!("table.f{number}{ending}"))
}

/// The error for a row that a manager's index does not reach.
fn lacks_row(file: &DataFile, row: u64) -> Error {
    file.damaged(format!("it does not hold row {row}"))
}

/// The rows of the entry that holds `row`, and its index. `ends` has the row after each entry's last.
fn entry_of(ends: &[u64], row: u64) -> Option<(std::ops::Range<u64>, usize)> {
    let entry = ends.partition_point(|&end| end <= row);
    let rows = entry.checked_sub(1).map_or(0, |before| ends[before])..*ends.get(entry)?;
    rows.contains(&row).then_some((rows, entry))
}
