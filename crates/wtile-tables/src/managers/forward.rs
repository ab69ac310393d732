//! `ForwardColumnEngine`: a column whose cells are those of the same column in another table.
//! python-casacore's `msconcat` makes sets of such columns.

use super::Store;
use crate::Result;
use crate::cells::{Cells, Shapes};
use crate::format::column::Column;
use crate::format::record::Value;
use crate::kind::{Buffer, Kind};
use crate::plain::Plain;
use crate::table::Table;

pub(crate) const CLASS: &str = "ForwardColumnEngine";

/// The path of the other table, as it is stored.
pub(crate) fn stored_path(column: &Column) -> Option<&str> {
    Some(
        column
            .keywords
            .get("_ForwardColumn_TableName")?
            .texts()
            .first()?,
    )
}

pub(crate) struct Forward {
    pub table: Table,
    pub name: String,
    pub kind: Kind,
}

impl Store for Forward {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        (self.table).shapes(&self.name, rows, |run, shape| shapes.push(run.len(), shape))
    }

    fn read(&self, cells: &Cells, _: &Plain, mut out: Buffer) -> Result<()> {
        self.table.each_holder(&self.name, cells.rows, &mut |held| {
            let (own, place) = held.share(cells);
            (held.plain).read(
                &own,
                self.kind,
                out.part(self.kind, place.start, place.len()),
            )
        })
    }

    fn texts(&self, row: u64) -> Result<Option<Value>> {
        self.table.cell(&self.name, row)
    }
}
