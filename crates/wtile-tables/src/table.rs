//! An open table of any form, and the way from its rows to the tables that hold them.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cells::{Cells, Shapes};
use crate::file::Meter;
use crate::format::column::Column;
use crate::format::record::{Record, Value};
use crate::format::table_file::{ReferenceFile, TABLE_FILE};
use crate::kind::Element;
use crate::lock::Locking;
use crate::open::{Opener, resolve};
use crate::plain::Plain;
use crate::runs::count_within;
use crate::{Error, Result};

/// An open table. Any number of threads may read it at once.
#[derive(Clone)]
pub struct Table(Arc<Node>);

struct Node {
    path: PathBuf,
    real_path: PathBuf,
    /// The row after each part's last, or just the row count.
    ends: Vec<u64>,
    columns: Vec<Column>,
    body: Body,
}

pub(crate) enum Body {
    Plain(Box<Plain>),
    Reference {
        parent: Table,
        header: ReferenceFile,
    },
    Concatenation {
        parts: Vec<Table>,
        subtables: Vec<String>,
    },
}

/// Some adjacent rows of a request, as the plain table that holds them knows them.
pub(crate) struct Held<'a> {
    pub plain: &'a Plain,
    pub column: &'a str,
    pub rows: &'a [u64],
    /// The index of the first among the request's rows.
    pub first: usize,
}

impl Held<'_> {
    /// Its share of `cells`, and the place of that among their values.
    pub fn share<'a>(&'a self, cells: &Cells<'a>) -> (Cells<'a>, Range<usize>) {
        let own = Cells {
            column: self.column,
            rows: self.rows,
            ..cells.clone()
        };
        let start = self.first * cells.values().len();
        let place = start..start + own.count();
        (own, place)
    }
}

impl Table {
    /// Opens a table and keeps writers out. It needs no write access.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, Locking::Read, &Meter::default())
    }

    /// Opens a table with the given lock, and counts what it reads on `meter`.
    pub fn open_with(path: &Path, locking: Locking, meter: &Meter) -> Result<Self> {
        Opener::new(locking, meter).open(path)
    }

    pub(crate) fn new(path: PathBuf, real_path: PathBuf, body: Body) -> Result<Self> {
        let (columns, ends) = match &body {
            Body::Plain(plain) => {
                let columns = plain.header.columns.iter().map(|its| its.column.clone());
                (columns.collect(), vec![plain.header.rows])
            }
            Body::Reference { parent, header } => {
                let renamed = |[own, theirs]: &[String; 2]| {
                    let mut column = parent.column(theirs)?.clone();
                    column.name.clone_from(own);
                    Some(column)
                };
                let columns = header.names.iter().filter_map(renamed).collect();
                (columns, vec![header.rows.len() as u64])
            }
            Body::Concatenation { parts, .. } => {
                let Some(first) = parts.first() else {
                    return Err(Error::damaged(&path.join(TABLE_FILE), "it joins no tables"));
                };
                let ends = parts.iter().scan(0u64, |end, part| {
                    *end = end.saturating_add(part.rows());
                    Some(*end)
                });
                (first.columns().to_vec(), ends.collect())
            }
        };
        Ok(Self(Arc::new(Node {
            path,
            real_path,
            ends,
            columns,
            body,
        })))
    }

    /// Where it lies.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The number of rows.
    pub fn rows(&self) -> u64 {
        self.0.ends[self.0.ends.len() - 1]
    }

    /// Its columns.
    pub fn columns(&self) -> &[Column] {
        &self.0.columns
    }

    /// The column of that name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns().iter().find(|column| column.name == name)
    }

    /// Its keywords.
    pub fn keywords(&self) -> &Record {
        match self.body() {
            Body::Plain(plain) => &plain.header.keywords,
            _ => self.sources()[0].keywords(),
        }
    }

    /// The canonical paths of the tables that hold its cells: its own, or those that it selects
    /// from or joins.
    pub fn holders(&self) -> Vec<PathBuf> {
        let all = Self::with_sources(std::slice::from_ref(self), &|_| true);
        let plain = all.iter().filter(|table| table.sources().is_empty());
        plain.map(|table| table.0.real_path.clone()).collect()
    }

    /// The holder of a cell, by its canonical path, and the row's number there.
    pub fn origin(&self, column: &str, row: u64) -> Option<(&Path, u64)> {
        match self.body() {
            Body::Plain(plain) if let Some(other) = plain.forwards.get(column) => {
                other.origin(column, row)
            }
            Body::Plain(_) => (row < self.rows()).then_some((&self.0.real_path, row)),
            Body::Reference { parent, header } => {
                parent.origin(column, *header.rows.get(row as usize)?)
            }
            Body::Concatenation { parts, .. } => {
                let index = self.0.ends.partition_point(|&end| end <= row);
                let start = index.checked_sub(1).map_or(0, |last| self.0.ends[last]);
                parts.get(index)?.origin(column, row - start)
            }
        }
    }

    /// Opens the table that the keyword `name` refers to. It takes no lock, since programs
    /// leave subtables open long after they have changed them.
    pub fn subtable(&self, name: &str) -> Result<Self> {
        match self.body() {
            Body::Plain(plain) => {
                let Some(Value::Table(stored)) = plain.header.keywords.get(name) else {
                    return Err(plain.mismatch(format!("it has no subtable {name}")));
                };
                let is_inside = stored.starts_with("././");
                let folder = [&self.0.real_path, &self.0.path][usize::from(is_inside)];
                Self::open_with(&resolve(folder, stored), Locking::None, &plain.meter)
            }
            Body::Concatenation { parts, subtables } if subtables.iter().any(|its| its == name) => {
                let parts = parts.iter().map(|part| part.subtable(name));
                let body = Body::Concatenation {
                    parts: parts.collect::<Result<_>>()?,
                    subtables: Vec::new(),
                };
                Self::new(self.path().join(name), self.0.real_path.join(name), body)
            }
            _ => self.sources()[0].subtable(name),
        }
    }

    /// One cell of any type, unless it is undefined.
    pub fn cell(&self, column: &str, row: u64) -> Result<Option<Value>> {
        let mut cell = None;
        self.each_holder(column, &[row], &mut |held| {
            cell = held.plain.cell(held.column, held.rows[0])?;
            Ok(())
        })?;
        Ok(cell)
    }

    /// Calls `visit` with each run of `rows` whose cells have one shape, or are undefined.
    /// The run is given by its indices in `rows`.
    pub fn shapes(
        &self,
        column: &str,
        rows: &[u64],
        mut visit: impl FnMut(Range<usize>, Option<&[usize]>),
    ) -> Result<()> {
        let mut shapes = Shapes::default();
        self.each_holder(column, rows, &mut |held| {
            held.plain.shapes(held.column, held.rows, &mut shapes)
        })?;
        shapes.iter().for_each(|(run, shape)| visit(run, shape));
        Ok(())
    }

    /// Reads cells into `values`, row after row. Floats may be stored in either precision.
    ///
    /// # Panics
    ///
    /// If the part lies outside the shape, or `values` has another length than the cells.
    pub fn read_into<T: Element>(&self, cells: &Cells, values: &mut [T]) -> Result<()> {
        assert_fits(cells, values.len());
        self.each_holder(cells.column, cells.rows, &mut |held| {
            let (own, place) = held.share(cells);
            (held.plain).read(&own, T::KIND, T::buffer(&mut values[place]))
        })
    }

    /// Reads cells, row after row.
    pub fn read<T: Element>(&self, cells: &Cells) -> Result<Vec<T>> {
        let mut values = vec![T::default(); cells.count()];
        self.read_into(cells, &mut values).map(|()| values)
    }

    /// Reads one cell of numbers. It is empty if the cell is undefined.
    pub fn read_cell<T: Element>(&self, column: &str, row: u64) -> Result<Vec<T>> {
        let mut found = None;
        self.shapes(column, &[row], |_, shape| found = shape.map(<[_]>::to_vec))?;
        found.map_or(Ok(Vec::new()), |shape| {
            self.read(&Cells::whole(column, &[row], &shape))
        })
    }

    pub(crate) fn body(&self) -> &Body {
        &self.0.body
    }

    /// The tables that it selects from or joins.
    fn sources(&self) -> &[Table] {
        match self.body() {
            Body::Plain(_) => &[],
            Body::Reference { parent, .. } => std::slice::from_ref(parent),
            Body::Concatenation { parts, .. } => parts,
        }
    }

    /// These tables and all behind them, each once and after its sources. `follows` says which
    /// forwarded columns count.
    pub(crate) fn with_sources(tables: &[Table], follows: &dyn Fn(&str) -> bool) -> Vec<Table> {
        let (mut seen, mut all) = (HashSet::new(), Vec::new());
        (tables.iter()).for_each(|table| table.add_after_sources(follows, &mut seen, &mut all));
        all
    }

    fn add_after_sources(
        &self,
        follows: &dyn Fn(&str) -> bool,
        seen: &mut HashSet<*const Node>,
        all: &mut Vec<Table>,
    ) {
        if !seen.insert(Arc::as_ptr(&self.0)) {
            return;
        }
        let mut sources = Vec::from_iter(self.sources());
        if let Body::Plain(plain) = self.body() {
            sources.extend(
                plain
                    .forwards
                    .iter()
                    .filter(|its| follows(its.0))
                    .map(|its| its.1),
            );
        }
        (sources.iter()).for_each(|source| source.add_after_sources(follows, seen, all));
        all.push(self.clone());
    }

    /// Divides a request among the plain tables that hold its rows.
    pub(crate) fn each_holder(
        &self,
        column: &str,
        rows: &[u64],
        visit: &mut dyn FnMut(Held) -> Result<()>,
    ) -> Result<()> {
        if let Some(row) = rows.get(count_within(rows, &(0..self.rows()))) {
            let problem = format!("there is no row {row}");
            return Err(Error::mismatch(self.path(), problem));
        }
        match self.body() {
            Body::Plain(plain) if let Some(other) = plain.forwards.get(column) => {
                other.each_holder(column, rows, visit)
            }
            Body::Plain(plain) => visit(Held {
                plain,
                column,
                rows,
                first: 0,
            }),
            Body::Reference { parent, header } => {
                // A column that a writer is adding has one name in both.
                let names = header.names.iter().find(|[own, _]| own == column);
                let rows = Vec::from_iter(rows.iter().map(|&row| header.rows[row as usize]));
                parent.each_holder(names.map_or(column, |[_, theirs]| theirs), &rows, visit)
            }
            Body::Concatenation { parts, .. } => {
                let (ends, mut before) = (&self.0.ends, 0);
                while let Some(&row) = rows.get(before) {
                    let index = ends.partition_point(|&end| end <= row);
                    let its = index.checked_sub(1).map_or(0, |last| ends[last])..ends[index];
                    let inside = &rows[before..][..count_within(&rows[before..], &its)];
                    let own = Vec::from_iter(inside.iter().map(|row| row - its.start));
                    parts[index].each_holder(column, &own, &mut |held| {
                        let first = before + held.first;
                        visit(Held { first, ..held })
                    })?;
                    before += own.len();
                }
                Ok(())
            }
        }
    }
}

pub(crate) fn assert_fits(cells: &Cells, values: usize) {
    let length = cells.shape.first().copied().unwrap_or(1);
    assert!(
        cells.part.start <= cells.part.end && cells.part.end <= length && values == cells.count(),
        "{values} values do not fit {cells:?}"
    );
}

impl fmt::Debug for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Table").field(&self.path()).finish()
    }
}
