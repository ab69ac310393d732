//! `StManAipsIO`, the oldest manager: one big-endian object for each column, read whole.
//!
//! A column's object holds runs of rows. Each is a row count, a count of values unless they are
//! offsets into the file of arrays, and the values.

use std::ops::Range;

use super::incremental::copy_arrays;
use super::indirect::Arrays;
use super::{Site, Store, lacks_row, manager_file};
use crate::Result;
use crate::cells::{Cells, Shapes};
use crate::file::{DataFile, write_new};
use crate::format::decoder::Decoder;
use crate::format::encoder::Encoder;
use crate::format::record::Value;
use crate::kind::{Buffer, Kind, Order};
use crate::plain::Plain;

pub(crate) const CLASS: &str = "StManAipsIO";
/// In place of an offset, this says that one of 64 bits follows.
const WIDE_OFFSET: u64 = (1 << 31) + 1;
/// Enough for the header, unless the manager's name is longer.
const HEAD_BYTES: u64 = 1 << 12;

enum Form {
    /// With the values of all rows.
    Direct(Vec<usize>, Vec<u8>),
    Texts(Vec<usize>, Vec<String>),
    Indirect(Arrays, Vec<u64>),
}

pub(crate) struct AipsIo {
    file: DataFile,
    kind: Kind,
    rows: u64,
    form: Form,
}

/// The file's header, and where each column's object lies.
struct Contents {
    version: u32,
    name: Vec<u8>,
    /// The last number that it gave to a column of arrays, and the rows.
    counts: [u32; 2],
    kinds: Vec<u32>,
    objects: Vec<Range<u64>>,
}

impl Contents {
    fn of(file: &DataFile, site: Site) -> Result<Self> {
        let columns = site.columns().count();
        let head = file.read_up_to(0, HEAD_BYTES + 4 * columns as u64)?;
        let mut header = Decoder::new(&head, Order::Big, &file.path);
        let (_length, class, version) =
            (header.outermost()?.u32()?, header.bytes()?, header.u32()?);
        let name = if version > 1 { header.bytes()? } else { &[] };
        let (_number, counts) = (header.u32()?, [header.u32()?, header.u32()?]);
        let kinds = header.counted(Decoder::u32)?;
        if class != CLASS.as_bytes() || kinds.len() != columns {
            return Err(file.damaged("its header does not list its columns"));
        }
        let mut end = (head.len() - header.rest.len()) as u64;
        let object = |_| {
            let length = Decoder::new(&file.read(end, 4)?, Order::Big, &file.path).size(false)?;
            end += length;
            Ok(end - length..end)
        };
        Ok(Self {
            version,
            name: name.to_vec(),
            counts,
            kinds,
            objects: (0..columns).map(object).collect::<Result<_>>()?,
        })
    }
}

impl AipsIo {
    pub fn open(site: Site) -> Result<Self> {
        let (file, column) = (site.file("")?, site.column);
        let place = Contents::of(&file, site)?.objects.swap_remove(site.ordinal);
        let bytes = file.read(place.start, place.end - place.start)?;
        let mut object = Decoder::new(&bytes, Order::Big, &file.path);
        let mut form = if !column.is_direct {
            object = object.object("StManColumnIndArrayAipsIO", 2..=2)?.1;
            let (_kind, _number) = (object.u32()?, object.u32()?);
            Form::Indirect(Arrays::open(site, Order::Big)?, Vec::new())
        } else {
            if !column.is_scalar() {
                object = object.object("StManColumnArrayAipsIO", 2..=2)?.1;
            }
            let shape = site.fixed_shape(column)?;
            file.check(0, column.kind.stored_bytes(shape.iter().product()))?;
            match column.kind {
                Kind::Text => Form::Texts(shape, Vec::new()),
                _ => Form::Direct(shape, Vec::new()),
            }
        };
        let (_, mut body) = object.object("StManColumnAipsIO", 2..=2)?;
        let (rows, mut done) = (body.size(false)?, 0);
        while done < rows {
            let count = body.size(false)?;
            form.extend(&mut body, column.kind, count)?;
            done += count;
        }
        Ok(Self {
            file,
            kind: column.kind,
            rows,
            form,
        })
    }

    fn index(&self, row: u64) -> Result<usize> {
        match row < self.rows {
            true => Ok(row as usize),
            false => Err(lacks_row(&self.file, row)),
        }
    }

    fn offsets(&self, all: &[u64], rows: &[u64]) -> Result<Vec<u64>> {
        rows.iter().map(|&row| Ok(all[self.index(row)?])).collect()
    }
}

impl Form {
    fn extend(&mut self, body: &mut Decoder, kind: Kind, rows: u64) -> Result<()> {
        match self {
            Self::Indirect(_, offsets) => {
                offsets.extend(body.list(rows, |body| match body.size(false)? {
                    WIDE_OFFSET => body.u64(),
                    offset => Ok(offset),
                })?)
            }
            Self::Texts(shape, texts) => {
                let count = rows.saturating_mul(shape.iter().product::<usize>() as u64);
                let _count = body.u32()?;
                texts.extend(body.list(count, Decoder::string)?);
            }
            Self::Direct(shape, values) => {
                let _count = body.u32()?;
                // Bools start a byte with each array, but run on through scalars.
                let [cells, count] = match shape.iter().product() {
                    0 => [0, 0],
                    _ if shape.is_empty() => [1, rows as usize],
                    count => [rows as usize, count],
                };
                for _ in 0..cells {
                    values.extend(body.values(kind, count)?);
                }
            }
        }
        Ok(())
    }
}

impl Store for AipsIo {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        match &self.form {
            Form::Direct(shape, _) | Form::Texts(shape, _) => shapes.push(rows.len(), Some(shape)),
            Form::Indirect(arrays, all) => arrays.shapes(&self.offsets(all, rows)?, shapes)?,
        }
        Ok(())
    }

    fn read(&self, cells: &Cells, _: &Plain, mut out: Buffer) -> Result<()> {
        let (values, size) = (cells.values(), self.kind.bytes());
        match &self.form {
            Form::Indirect(arrays, all) => arrays.read(&self.offsets(all, cells.rows)?, cells, out),
            Form::Texts(..) => Err(self.file.damaged("it holds strings, not numbers")),
            Form::Direct(shape, all) => {
                for (index, &row) in cells.rows.iter().enumerate() {
                    let start = self.index(row)? * shape.iter().product::<usize>() + values.start;
                    (out.part(self.kind, index * values.len(), values.len()))
                        .fill_from_memory(&all[start * size..]);
                }
                Ok(())
            }
        }
    }

    fn texts(&self, row: u64) -> Result<Option<Value>> {
        let index = self.index(row)?;
        match &self.form {
            Form::Indirect(arrays, offsets) => arrays.texts(offsets[index]),
            Form::Direct(..) => Ok(None),
            Form::Texts(shape, all) => {
                let count: usize = shape.iter().product();
                Ok(Some(Value::Texts {
                    shape: shape.clone(),
                    texts: all[index * count..][..count].to_vec(),
                }))
            }
        }
    }

    fn rows(&self) -> Option<u64> {
        Some(self.rows)
    }
}

/// Copies the manager's files to those of the manager `number`, without the column.
pub(crate) fn copy_without(site: Site, number: u32) -> Result<()> {
    let file = site.file("")?;
    let mut contents = Contents::of(&file, site)?;
    if contents.version != 2 {
        return Err(site.unsupported());
    }
    contents.kinds.remove(site.ordinal);
    contents.objects.remove(site.ordinal);
    let objects = (contents.objects.iter()).map(|its| file.read(its.start, its.end - its.start));
    let objects = objects.collect::<Result<Vec<_>>>()?;
    let bytes = Encoder::outermost(Order::Big, CLASS, 2, |body| {
        body.string(&contents.name).u32(number);
        body.u32(contents.counts[0]).u32(contents.counts[1]);
        body.count(contents.kinds.len());
        body.values(Kind::U32, bytemuck::cast_slice(&contents.kinds));
        objects.iter().for_each(|object| _ = body.raw(object));
    });
    write_new(manager_file(site.folder, number, ""), &bytes)?;
    copy_arrays(site, number)
}
