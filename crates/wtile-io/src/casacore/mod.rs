//! casacore's tables, as far as Measurement Sets need them. Axes are slowest first, as in ndarray.

mod column;
mod ffi;
mod locks;

use std::ffi::{CString, OsStr};
use std::path::{Path, PathBuf};
use std::ptr;

pub use column::{Column, Element, Kind, Shape, Storage};
use ffi::{Handle, Sink};
use locks::{PartLocks, exclusively};

use crate::{Error, Result};

/// Elements in a tile of a new column: 512 KiB of visibilities, which stay in a core's cache.
const TILE_ELEMENTS: usize = 1 << 16;

/// The same part of one column's cell, in each of some rows.
#[derive(Clone, Copy, Debug)]
pub struct Cells<'a> {
    /// The column.
    pub column: &'a str,
    /// The rows.
    pub rows: &'a [u64],
    /// The shape of the part. A scalar has no axes.
    pub shape: &'a [usize],
    /// Where the part starts along the cell's first axis, or `None` if it is the whole cell.
    pub start: Option<usize>,
}

impl<'a> Cells<'a> {
    /// Whole cells of the given shape.
    pub fn whole(column: &'a str, rows: &'a [u64], shape: &'a [usize]) -> Self {
        Self {
            column,
            rows,
            shape,
            start: None,
        }
    }

    fn len(&self) -> usize {
        self.rows.len() * self.shape.iter().product::<usize>()
    }
}

/// An open table.
///
/// Changes are kept by [`Table::close`]. A writable table that is dropped instead is left as a
/// killed program would leave it, and stays open until the process ends: closing would flush,
/// and casacore aborts the process if that fails.
pub struct Table {
    handle: Handle,
    path: PathBuf,
    rows: u64,
    writable: bool,
    locks: PartLocks,
}

// SAFETY: every use of the handle holds the locks of the tables behind it.
unsafe impl Send for Table {}

impl Table {
    /// Opens a table for reading, which needs no write access.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_as(path, false)
    }

    /// Opens a table for writing, and locks it against other processes.
    pub fn open_writable(path: &Path) -> Result<Self> {
        Self::open_as(path, true)
    }

    fn open_as(path: &Path, writable: bool) -> Result<Self> {
        let name = table_name(path)?;
        let action = if writable {
            "open it for writing"
        } else {
            "open it"
        };
        // SAFETY: `name` is a C string, and `handle` may be written.
        Self::adopt(path, writable, action, |handle, error| unsafe {
            ffi::wtile_table_open(name.as_ptr(), writable, handle, error)
        })
    }

    /// Creates a table with rows but no columns. Nothing may exist at `path`.
    pub fn create(path: &Path, rows: u64) -> Result<Self> {
        let name = table_name(path)?;
        // SAFETY: `name` is a C string, and `handle` may be written.
        Self::adopt(path, true, "create it", |handle, error| unsafe {
            ffi::wtile_table_create(name.as_ptr(), rows, handle, error)
        })
    }

    /// Opens, for reading, the table that the keyword `name` refers to.
    pub fn subtable(&self, name: &str) -> Result<Self> {
        let keyword = self.c_string(name)?;
        // SAFETY: the parent is open, `keyword` is a C string, and `handle` may be written.
        Self::adopt(
            &self.path.join(name),
            false,
            "open it",
            |handle, error| unsafe {
                ffi::wtile_table_open_subtable(self.handle, keyword.as_ptr(), handle, error)
            },
        )
    }

    fn adopt(
        path: &Path,
        writable: bool,
        action: &str,
        open: impl FnOnce(*mut Handle, Sink) -> bool,
    ) -> Result<Self> {
        let (mut handle, mut rows, mut parts) = (ptr::null_mut(), 0, Vec::new());
        exclusively(|| {
            checked(path, action, |error| open(&mut handle, error))?;
            // SAFETY: the table has just been opened, and the outputs may be written.
            checked(path, action, |error| unsafe {
                ffi::wtile_table_extent(handle, &mut rows, Sink::new(&mut parts), error)
            })
        })?;
        let (path, locks) = (path.to_owned(), PartLocks::new(parts));
        Ok(Self {
            handle,
            path,
            rows,
            writable,
            locks,
        })
    }

    /// Writes all changes to disk.
    pub fn flush(&mut self) -> Result<()> {
        // SAFETY: the table is open.
        self.call("finish writing it", |error| unsafe {
            ffi::wtile_table_flush(self.handle, error)
        })
    }

    /// Writes all changes to disk, and closes the table.
    pub fn close(mut self) -> Result<()> {
        self.flush()?;
        self.writable = false;
        Ok(())
    }

    /// Where the table lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The names of all columns.
    pub fn columns(&self) -> Result<Vec<String>> {
        self.column_names(false)
    }

    /// The names of the columns of complex numbers.
    pub fn complex_columns(&self) -> Result<Vec<String>> {
        self.column_names(true)
    }

    fn column_names(&self, only_complex: bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        // SAFETY: the table is open.
        self.call("list its columns", |error| unsafe {
            ffi::wtile_table_columns(self.handle, only_complex, Sink::new(&mut names), error)
        })?;
        Ok(names)
    }

    /// The shape of each row's cell; zeros where it is undefined or has other than `AXES` axes.
    pub fn shapes<const AXES: usize>(
        &self,
        column: &str,
        rows: &[u64],
    ) -> Result<Vec<[usize; AXES]>> {
        let name = self.c_string(column)?;
        let mut shapes = vec![[0i64; AXES]; rows.len()];
        // SAFETY: `shapes` has room for `AXES` lengths for each row.
        self.call(&format!("read {column}"), |error| unsafe {
            let out = shapes.as_mut_ptr().cast();
            ffi::wtile_table_shapes(
                self.handle,
                name.as_ptr(),
                rows.as_ptr(),
                rows.len(),
                AXES,
                out,
                error,
            )
        })?;
        let slowest_first =
            |shape: [i64; AXES]| std::array::from_fn(|axis| shape[AXES - 1 - axis] as usize);
        Ok(shapes.into_iter().map(slowest_first).collect())
    }

    /// Reads cells into `values`, row after row.
    pub fn read_into<T: Element>(&self, cells: Cells, values: &mut [T]) -> Result<()> {
        let out = values.as_mut_ptr().cast();
        // SAFETY: `transfer` has checked that `values` has the size that `cells` describes.
        self.transfer::<T>("read", cells, values.len(), |cells, error| unsafe {
            ffi::wtile_table_get(self.handle, cells, out, error)
        })
    }

    /// Reads cells, row after row.
    pub fn read<T: Element>(&self, cells: Cells) -> Result<Vec<T>> {
        let mut values = vec![T::default(); cells.len()];
        self.read_into(cells, &mut values)?;
        Ok(values)
    }

    /// Reads every row of a scalar column.
    pub fn read_column<T: Element>(&self, column: &str) -> Result<Vec<T>> {
        self.read(Cells::whole(column, &Vec::from_iter(0..self.rows), &[]))
    }

    /// Reads one cell of `AXES` axes. It is empty if the cell is undefined.
    pub fn read_cell<T: Element, const AXES: usize>(
        &self,
        column: &str,
        row: u64,
    ) -> Result<Vec<T>> {
        let shape = self.shapes::<AXES>(column, &[row])?[0];
        self.read(Cells::whole(column, &[row], &shape))
    }

    /// Writes cells from `values`, row after row.
    pub fn write<T: Element>(&mut self, cells: Cells, values: &[T]) -> Result<()> {
        // SAFETY: `transfer` has checked that `values` has the size that `cells` describes.
        self.transfer::<T>("write", cells, values.len(), |cells, error| unsafe {
            ffi::wtile_table_put(self.handle, cells, values.as_ptr().cast(), error)
        })
    }

    fn transfer<T: Element>(
        &self,
        verb: &str,
        cells: Cells,
        value_count: usize,
        copy: impl FnOnce(&ffi::Cells, Sink) -> bool,
    ) -> Result<()> {
        assert_eq!(value_count, cells.len(), "the buffer must fit {cells:?}");
        if value_count == 0 {
            return Ok(());
        }
        let column = self.c_string(cells.column)?;
        let shape = fastest_first(cells.shape);
        let mut start = vec![0; shape.len()];
        if let (Some(slowest), Some(first)) = (start.last_mut(), cells.start) {
            *slowest = first as i64;
        }
        let raw = ffi::Cells {
            column: column.as_ptr(),
            kind: T::KIND,
            rows: cells.rows.as_ptr(),
            row_count: cells.rows.len(),
            axes: shape.len(),
            shape: shape.as_ptr(),
            start: cells.start.map_or(ptr::null(), |_| start.as_ptr()),
        };
        self.call(&format!("{verb} {}", cells.column), |error| {
            copy(&raw, error)
        })
    }

    /// Reads one string.
    pub fn read_text(&self, column: &str, row: u64) -> Result<String> {
        let (name, mut text) = (self.c_string(column)?, Vec::new());
        // SAFETY: the table is open, and `name` is a C string.
        self.call(&format!("read {column}"), |error| unsafe {
            ffi::wtile_table_get_text(self.handle, name.as_ptr(), row, Sink::new(&mut text), error)
        })?;
        Ok(text.concat())
    }

    /// Writes one cell of strings: exactly one string in a scalar column.
    pub fn write_text(&mut self, column: &str, row: u64, texts: &[&str]) -> Result<()> {
        let name = self.c_string(column)?;
        let texts: Vec<_> = texts
            .iter()
            .map(|text| self.c_string(text))
            .collect::<Result<_>>()?;
        let pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
        // SAFETY: `pointers` holds that many C strings, which `texts` keeps alive.
        self.call(&format!("write {column}"), |error| unsafe {
            ffi::wtile_table_put_text(
                self.handle,
                name.as_ptr(),
                row,
                pointers.as_ptr(),
                pointers.len(),
                error,
            )
        })
    }

    /// The reference frame of the measure in a cell, if the table gives it.
    pub fn frame(&self, column: &str, row: u64) -> Result<Option<String>> {
        let (name, mut frame) = (self.c_string(column)?, Vec::new());
        // SAFETY: the table is open, and `name` is a C string.
        self.call(&format!("read the frame of {column}"), |error| unsafe {
            ffi::wtile_table_frame(
                self.handle,
                name.as_ptr(),
                row,
                Sink::new(&mut frame),
                error,
            )
        })?;
        Ok(frame.pop())
    }

    /// Adds a column. Other processes see it once the table is closed.
    pub fn add_column(&mut self, column: Column) -> Result<()> {
        let (Shape::Fixed(lengths) | Shape::Varying(lengths)) = column.shape;
        // The cell's shape, followed by the rows of a tile.
        let mut tile = fastest_first(lengths);
        let tile_rows = TILE_ELEMENTS / lengths.iter().product::<usize>().max(1);
        tile.push(tile_rows.min(self.rows as usize).max(1) as i64);
        let (name, unit) = (self.c_string(column.name)?, self.c_string(column.unit)?);
        let (measure, frame) = (
            self.c_string(column.measure[0])?,
            self.c_string(column.measure[1])?,
        );
        let raw = ffi::NewColumn {
            name: name.as_ptr(),
            kind: column.kind,
            storage: column.storage,
            axes: lengths.len(),
            shape: match column.shape {
                Shape::Fixed(_) => tile.as_ptr(),
                Shape::Varying(_) => ptr::null(),
            },
            tile: tile.as_ptr(),
            unit: unit.as_ptr(),
            measure: measure.as_ptr(),
            frame: frame.as_ptr(),
        };
        // SAFETY: `raw` points at C strings and at `axes + 1` lengths, all still alive.
        self.call(&format!("add the column {}", column.name), |error| unsafe {
            ffi::wtile_table_add_column(self.handle, &raw, error)
        })
    }

    /// Removes a column, and the files that held nothing else.
    pub fn remove_column(&mut self, column: &str) -> Result<()> {
        let name = self.c_string(column)?;
        // SAFETY: the table is open, and `name` is a C string.
        self.call(&format!("remove {column}"), |error| unsafe {
            ffi::wtile_table_remove_column(self.handle, name.as_ptr(), error)
        })
    }

    /// Gives a column another name.
    pub fn rename_column(&mut self, column: &str, name: &str) -> Result<()> {
        let (old, new) = (self.c_string(column)?, self.c_string(name)?);
        // SAFETY: the table is open, and both names are C strings.
        self.call(&format!("rename {column}"), |error| unsafe {
            ffi::wtile_table_rename_column(self.handle, old.as_ptr(), new.as_ptr(), error)
        })
    }

    /// Gives each undefined cell of a complex column the shape that it has in the column `like`.
    pub fn define_cells(&mut self, column: &str, like: &str) -> Result<()> {
        let (name, like) = (self.c_string(column)?, self.c_string(like)?);
        // SAFETY: the table is open, and both names are C strings.
        self.call(&format!("write {column}"), |error| unsafe {
            ffi::wtile_table_define_cells(self.handle, name.as_ptr(), like.as_ptr(), error)
        })
    }

    /// The canonical paths of the tables on disk that hold its rows.
    pub(crate) fn parts(&self) -> &[String] {
        &self.locks.paths
    }

    pub(crate) fn attach_subtable(&mut self, name: &str, subtable: &Table) -> Result<()> {
        let keyword = self.c_string(name)?;
        // SAFETY: both tables are open, and `keyword` is a C string.
        let attach = |error| unsafe {
            ffi::wtile_table_attach_subtable(self.handle, keyword.as_ptr(), subtable.handle, error)
        };
        exclusively(|| checked(&self.path, &format!("attach {name}"), attach))
    }

    pub(crate) fn mark_measurement_set(&mut self) -> Result<()> {
        // SAFETY: the table is open.
        self.call("write its keywords", |error| unsafe {
            ffi::wtile_table_mark_measurement_set(self.handle, error)
        })
    }

    fn call(&self, action: &str, bridge: impl FnOnce(Sink) -> bool) -> Result<()> {
        self.locks.holding(|| checked(&self.path, action, bridge))
    }

    fn c_string(&self, text: &str) -> Result<CString> {
        c_string(&self.path, text.as_ref())
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if !self.writable {
            // SAFETY: the table is open, and its handle is never used again.
            exclusively(|| unsafe { ffi::wtile_table_close(self.handle) });
        }
    }
}

/// Runs a bridge function, and turns the message that it may send into an error.
fn checked(path: &Path, action: &str, bridge: impl FnOnce(Sink) -> bool) -> Result<()> {
    let mut messages = Vec::new();
    if bridge(Sink::new(&mut messages)) {
        return Ok(());
    }
    let mut message = Vec::from_iter(messages.concat().split_whitespace()).join(" ");
    if message.contains("write error") {
        // After a short write casacore quotes an errno that nothing has set.
        message = format!(
            "{}; is the disk full?",
            message.trim_end_matches(": Success")
        );
    }
    let path = path.to_owned();
    // casacore names the storage manager, or the library in which it looked for that.
    Err(
        if message.contains("DyscoStMan is not registered")
            || message.contains("library dyscostman")
        {
            Error::Dysco { path }
        } else {
            Error::Casacore {
                path,
                action: action.to_owned(),
                message,
            }
        },
    )
}

/// The path as casacore wants it: absolute, and with no trailing slash.
fn table_name(path: &Path) -> Result<CString> {
    let absolute = std::path::absolute(path).map_err(Error::system(path))?;
    c_string(path, PathBuf::from_iter(absolute.components()).as_os_str())
}

fn c_string(path: &Path, text: &OsStr) -> Result<CString> {
    CString::new(text.as_encoded_bytes())
        .map_err(|_| Error::content(path, format!("{text:?} holds a NUL character")))
}

fn fastest_first(shape: &[usize]) -> Vec<i64> {
    shape.iter().rev().map(|&length| length as i64).collect()
}
