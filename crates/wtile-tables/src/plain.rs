//! A table that holds its own cells. A column's files are opened when it is first used.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::cells::{Cells, Shapes};
use crate::file::Meter;
use crate::format::column::Column;
use crate::format::decoder::Decoder;
use crate::format::record::{Record, Value};
use crate::format::table_file::{MAX_ROWS, PlainFile, TABLE_FILE};
use crate::kind::{Buffer, Element, Kind, Order, change_precision};
use crate::lock::{Lock, State};
use crate::managers::forward::Forward;
use crate::managers::{Site, Store};
use crate::table::Table;
use crate::{Error, Result};

/// Rows whose shapes are asked for at a time.
const SHAPE_ROWS: u64 = 1 << 16;

pub(crate) struct Plain {
    pub path: PathBuf,
    /// With the true row count.
    pub header: PlainFile,
    pub lock: Lock,
    pub state: State,
    pub meter: Meter,
    /// The tables that some columns take their cells from, by the columns' names.
    pub forwards: BTreeMap<String, Table>,
    stores: Vec<OnceLock<Box<dyn Store>>>,
}

impl Plain {
    pub fn new(
        path: &Path,
        mut header: PlainFile,
        forwards: BTreeMap<String, Table>,
        lock: Lock,
        meter: &Meter,
    ) -> Result<Self> {
        let state = lock.state(meter)?.unwrap_or_default();
        let is_confirmed = state.rows > 0;
        if is_confirmed {
            header.rows = state.rows;
        }
        if header.rows > MAX_ROWS {
            return Err(Error::unsupported(path, "it counts over 2³¹ rows"));
        }
        let plain = Self {
            path: path.to_owned(),
            stores: header.columns.iter().map(|_| OnceLock::new()).collect(),
            state: state.with_rows(header.rows),
            header,
            forwards,
            lock,
            meter: meter.clone(),
        };
        if !is_confirmed {
            plain.check_row_count()?;
        }
        Ok(plain)
    }

    /// casacore updates the count in `table.dat` only now and then.
    fn check_row_count(&self) -> Result<()> {
        let mut stores = (0..self.stores.len()).filter_map(|index| self.store_at(index).ok());
        let counted = self.header.rows;
        match stores.find_map(Store::rows) {
            Some(held) if held > counted => Err(Error::damaged(
                &self.path.join(TABLE_FILE),
                format!(
                    "it counts {counted} rows and the columns hold {held}, as when table.lock has been left out of a copy"
                ),
            )),
            _ => Ok(()),
        }
    }

    pub fn mismatch(&self, problem: impl ToString) -> Error {
        Error::mismatch(&self.path, problem)
    }

    pub fn position(&self, column: &str) -> Result<usize> {
        (self.header.position(column))
            .ok_or_else(|| self.mismatch(format!("it has no column {column}")))
    }

    fn store_at(&self, index: usize) -> Result<&dyn Store> {
        let store = match self.stores[index].get() {
            Some(store) => store,
            None => {
                let Column { name, kind, .. } = &self.header.columns[index].column;
                let store = match self.forwards.get(name) {
                    Some(table) => Box::new(Forward {
                        table: table.clone(),
                        name: name.clone(),
                        kind: *kind,
                    }),
                    None => Site::new(&self.path, &self.header, index, &self.meter)?.open()?,
                };
                self.stores[index].get_or_init(|| store)
            }
        };
        Ok(&**store)
    }

    fn column(&self, name: &str) -> Result<(&Column, &dyn Store)> {
        let index = self.position(name)?;
        Ok((&self.header.columns[index].column, self.store_at(index)?))
    }

    /// Adds the shapes of these rows' cells to `shapes`.
    pub fn shapes(&self, column: &str, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        self.column(column)?.1.shapes(rows, shapes)
    }

    pub fn all_shapes(&self, column: &str) -> Result<Shapes> {
        all_shapes(self.column(column)?.1, self.header.rows)
    }

    /// Reads values of `kind`, which may differ from the column's in precision.
    pub fn read(&self, cells: &Cells, kind: Kind, mut out: Buffer) -> Result<()> {
        let (column, store) = self.column(cells.column)?;
        check(&self.path, column, store, cells, kind)?;
        match &mut out {
            _ if cells.count() == 0 => {}
            Buffer::Bytes(out) if kind != column.kind => {
                let read = |stored: Buffer| store.read(cells, self, stored);
                change_precision(&Buffer::collect(column.kind, cells.count(), read)?, out);
            }
            _ => store.read(cells, self, out)?,
        }
        Ok(())
    }

    /// The numbers in a column of antennas, which some managers need to decode others.
    pub fn antennas(&self, column: &str, rows: &[u64]) -> Result<Vec<i32>> {
        let (cells, mut numbers) = (Cells::whole(column, rows, &[]), vec![0; rows.len()]);
        (self.read(&cells, Kind::I32, i32::buffer(&mut numbers))).map(|()| numbers)
    }

    pub fn cell(&self, name: &str, row: u64) -> Result<Option<Value>> {
        let (column, store) = self.column(name)?;
        let (kind, mut shapes) = (column.kind, Shapes::default());
        if kind == Kind::Text {
            return store.texts(row);
        }
        store.shapes(&[row], &mut shapes)?;
        let Some(shape) = shapes.distinct.pop() else {
            return Ok((kind == Kind::Record).then(|| Value::Record(Record::default())));
        };
        let rows = [row];
        let cells = Cells::whole(name, &rows, &shape);
        let bytes = Buffer::collect(kind, cells.count(), |out| self.read(&cells, kind, out))?;
        Ok(Some(match kind {
            Kind::Record => {
                let mut stored = Decoder::new(&bytes, Order::Big, &self.path);
                Value::Record(Record::decode(stored.outermost()?)?)
            }
            _ => Value::Numbers { kind, shape, bytes },
        }))
    }
}

pub(crate) fn all_shapes(store: &dyn Store, rows: u64) -> Result<Shapes> {
    let mut shapes = Shapes::default();
    for first in (0..rows).step_by(SHAPE_ROWS as usize) {
        let rows = Vec::from_iter(first..rows.min(first + SHAPE_ROWS));
        store.shapes(&rows, &mut shapes)?;
    }
    Ok(shapes)
}

/// Refuses cells that the column of the table at `path` does not have in that kind and shape.
pub(crate) fn check(
    path: &Path,
    column: &Column,
    store: &dyn Store,
    cells: &Cells,
    kind: Kind,
) -> Result<()> {
    let (name, held, wanted) = (&column.name, column.kind, cells.shape);
    if !held.converts_to(kind) {
        let problem = format!("its column {name} holds {held:?}, not {kind:?}");
        return Err(Error::mismatch(path, problem));
    }
    let mut shapes = Shapes::default();
    store.shapes(cells.rows, &mut shapes)?;
    let Some((at, found)) = shapes.iter().find(|(_, shape)| *shape != Some(wanted)) else {
        return Ok(());
    };
    let row = cells.rows[at.start];
    let problem = match found {
        Some(shape) => format!("{name} has the shape {shape:?} in row {row}, not {wanted:?}"),
        None => format!("{name} has no value in row {row}"),
    };
    Err(Error::mismatch(path, problem))
}
