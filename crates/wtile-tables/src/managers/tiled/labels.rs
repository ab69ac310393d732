//! Columns that a tiled manager keeps in its header: a cube's id, and the coordinates along its axes.

use super::Tiled;
use crate::cells::{Cells, Shapes};
use crate::format::record::Value;
use crate::kind::{Buffer, Kind};
use crate::managers::{Site, Store};
use crate::plain::Plain;
use crate::{Error, Result};

pub(super) struct Labels {
    /// A column of data in the same cubes.
    data: Tiled,
    kind: Kind,
    /// The axis of a coordinate, counted from the fastest.
    axis: Option<usize>,
    /// What each cube has for the column.
    values: Vec<Option<Value>>,
}

/// A row's cell, as `count` values from `first` on among those of its cube.
struct Label<'a> {
    all: &'a Value,
    first: usize,
    count: usize,
    shape: &'a [usize],
}

impl Labels {
    pub fn new(site: Site, data: Tiled, axis: Option<usize>, values: Vec<Option<Value>>) -> Self {
        let kind = site.column.kind;
        Self {
            data,
            kind,
            axis,
            values,
        }
    }

    fn damaged(&self) -> Error {
        (self.data.head).damaged("a cube's id or coordinates do not fit it")
    }

    fn label(&self, row: u64) -> Result<Option<Label<'_>>> {
        let (_, (Some(index), shift)) = self.data.locate(row)? else {
            return Ok(None);
        };
        let Some(all) = &self.values[index] else {
            return Ok(None);
        };
        let cube = self.data.cube(index);
        let along_rows = (self.axis).and_then(|axis| cube.row_index(row.wrapping_add(shift), axis));
        let (first, shape) = along_rows.map_or((0, all.shape()), |index| (index as usize, &[]));
        let count = shape.iter().product();
        let is_of_kind = match all {
            Value::Numbers { kind, .. } => *kind == self.kind,
            Value::Texts { .. } => self.kind == Kind::Text,
            _ => false,
        };
        if !is_of_kind || first + count > all.shape().iter().product() {
            return Err(self.damaged());
        }
        Ok(Some(Label {
            all,
            first,
            count,
            shape,
        }))
    }
}

impl Store for Labels {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        for &row in rows {
            shapes.push(1, self.label(row)?.map(|label| label.shape));
        }
        Ok(())
    }

    fn read(&self, cells: &Cells, _: &Plain, mut out: Buffer) -> Result<()> {
        let (kind, values) = (self.kind, cells.values());
        for (index, &row) in cells.rows.iter().enumerate() {
            let label = self.label(row)?.map(|label| (label.all, label.first));
            let Some((Value::Numbers { bytes, .. }, first)) = label else {
                return Err(self.damaged());
            };
            (out.part(kind, index * values.len(), values.len()))
                .fill_from_memory(&bytes[(first + values.start) * kind.bytes()..]);
        }
        Ok(())
    }

    fn texts(&self, row: u64) -> Result<Option<Value>> {
        Ok(self.label(row)?.map(|label| Value::Texts {
            shape: label.shape.to_vec(),
            texts: label.all.texts()[label.first..][..label.count].to_vec(),
        }))
    }
}
