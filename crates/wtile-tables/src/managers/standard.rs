//! `StandardStMan`: buckets of equal size, each with some rows of several columns.

use super::indirect::Arrays;
use super::{Overwrite, Site, Store, entry_of, lacks_row};
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::format::decoder::Decoder;
use crate::format::encoder::Encoder;
use crate::format::record::Value;
use crate::format::table_file::TABLE_FILE;
use crate::kind::{Buffer, Kind, Order};
use crate::pieces::Pieces;
use crate::plain::Plain;
use crate::runs::{consecutive, each_run};
use crate::{Error, Result};

pub(crate) const CLASS: &str = "StandardStMan";
/// The buckets of this manager and of the incremental one follow a header of this size.
pub(crate) const HEADER_BYTES: u64 = 512;
/// Before the content of a bucket of the index, and of one of strings.
pub(crate) const INDEX_PREFIX: u64 = 8;
pub(crate) const TEXT_PREFIX: u64 = 16;
/// A string's place is a bucket, an offset and a length. A short one stands for the first two.
pub(crate) const TEXT_PLACE_BYTES: usize = 12;
pub(crate) const SHORT_TEXT_BYTES: usize = 8;

/// What the manager keeps in `table.dat`.
pub(crate) struct Placement {
    pub name: Vec<u8>,
    /// For each column, its byte in a bucket and the index that lists its buckets.
    pub offsets: Vec<u32>,
    pub indices: Vec<u32>,
}

impl Placement {
    pub fn of(site: Site) -> Result<Self> {
        let path = site.folder.join(TABLE_FILE);
        let mut private = Decoder::new(&site.manager.private, Order::Big, &path);
        let (_, mut body) = private.outermost()?.object("SSM", 2..=2)?;
        let placement = Self {
            name: body.bytes()?.to_vec(),
            offsets: body.block(Decoder::u32)?,
            indices: body.block(Decoder::u32)?,
        };
        match site.ordinal < placement.offsets.len().min(placement.indices.len()) {
            true => Ok(placement),
            false => Err(body.damaged(format!("it does not place {}", site.column.name))),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        Encoder::outermost(Order::Big, "SSM", 2, |body| {
            (body.string(&self.name).block(&self.offsets)).block(&self.indices);
        })
    }
}

enum Form {
    Direct(Vec<usize>),
    Indirect(Arrays),
    /// Strings that take so many bytes each.
    PaddedText(usize),
    /// With the shape of every cell, if they have one.
    Texts(Option<Vec<usize>>),
}

pub(crate) struct Standard {
    buckets: Buckets,
    kind: Kind,
    order: Order,
    form: Form,
    /// The column's byte in a bucket.
    offset: u64,
    /// For each entry of the index, the row after its last and its bucket.
    ends: Vec<u64>,
    numbers: Vec<u32>,
}

struct Buckets {
    file: DataFile,
    size: u64,
}

impl Buckets {
    fn start(&self, number: u32) -> Result<u64> {
        let start = (u64::from(number) * self.size).saturating_add(HEADER_BYTES);
        self.file.check(start, self.size).map(|()| start)
    }

    /// `length` bytes from `offset` of a bucket on. They go on after the `prefix` of the next
    /// bucket, whose number is that prefix's last word.
    fn chain(&self, mut number: u32, mut offset: u64, length: u64, prefix: u64) -> Result<Vec<u8>> {
        self.file.check(0, length)?;
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < length {
            if offset > self.size || prefix >= self.size {
                return Err(self.file.damaged("a place lies outside its bucket"));
            }
            let (start, left) = (self.start(number)?, length - bytes.len() as u64);
            bytes.extend((self.file).read(start + offset, left.min(self.size - offset))?);
            let next = self.file.read(start + prefix - 4, 4)?;
            number = Decoder::new(&next, Order::Big, &self.file.path).u32()?;
            offset = prefix;
        }
        Ok(bytes)
    }
}

impl Standard {
    pub fn open(site: Site) -> Result<Self> {
        let (placement, file, order) = (Placement::of(site)?, site.file("")?, site.order());
        let (head, path) = (file.read(0, HEADER_BYTES)?, file.path.clone());
        let (version, mut header) =
            (Decoder::new(&head, order, &path).outermost()?).object(CLASS, 1..=3)?;
        header.take(usize::from(version >= 3))?;
        let buckets = Buckets {
            file,
            size: header.size(false)?,
        };
        // The count of buckets, the cache's size, the free buckets, and the index's count of them.
        header.take(5 * size_of::<u32>())?;
        let first_index_bucket = header.u32()?;
        let index_offset = if version >= 2 { header.size(false)? } else { 0 };
        let (_last_text_bucket, index_bytes) = (header.u32()?, header.size(false)?);
        let index_offset = index_offset.max(INDEX_PREFIX);
        let indices = buckets.chain(first_index_bucket, index_offset, index_bytes, INDEX_PREFIX)?;

        let mut indices = Decoder::new(&indices, order, &path);
        for _ in 0..placement.indices[site.ordinal] {
            indices.outermost()?.any_object()?;
        }
        let (version, mut index) = indices.outermost()?.object("SSMIndex", 1..=2)?;
        let entries = index.u32()? as usize;
        let (_bucket_rows, _columns, _free) = (index.u32()?, index.u32()?, index.any_object()?);
        let mut ends = index.block(|block| Ok(block.size(version == 2)?.saturating_add(1)))?;
        let numbers = index.block(Decoder::u32)?;
        ends.truncate(entries.min(numbers.len()));

        let column = site.column;
        let form = match column.kind {
            Kind::Text if column.is_scalar() && column.longest_text > 0 => {
                Form::PaddedText(column.longest_text)
            }
            Kind::Text => Form::Texts(column.shape.clone()),
            kind if column.is_direct => {
                let shape = site.fixed_shape(column)?;
                if kind.stored_bytes(shape.iter().product()) > buckets.size.min(buckets.file.length)
                {
                    return Err(header.damaged("a cell is larger than a bucket"));
                }
                Form::Direct(shape)
            }
            _ => Form::Indirect(Arrays::open(site, order)?),
        };
        Ok(Self {
            buckets,
            kind: column.kind,
            order,
            form,
            offset: placement.offsets[site.ordinal].into(),
            ends,
            numbers,
        })
    }

    /// Where these cells of `kind` lie in the buckets.
    fn pieces(&self, kind: Kind, cells: &Cells) -> Result<Pieces> {
        let (file, values) = (&self.buckets.file, cells.values());
        let cell_bits = cells.shape.iter().product::<usize>() as u64 * kind.bits();
        let mut pieces = Pieces::new(kind, self.order);
        let locate = |row| {
            let (rows, entry) = entry_of(&self.ends, row).ok_or_else(|| lacks_row(file, row))?;
            let bytes = (rows.end - rows.start)
                .saturating_mul(cell_bits)
                .div_ceil(8);
            if self.offset + bytes > self.buckets.size {
                return Err(file.damaged("its index gives a bucket too many rows"));
            }
            let start = self.buckets.start(self.numbers[entry])? + self.offset;
            Ok((rows.clone(), (rows.start, start)))
        };
        each_run(cells.rows, locate, |(first_row, start), first, rows| {
            let start = 8 * start + values.start as u64 * kind.bits();
            let mut push = |index: usize, row: u64, count: usize| {
                let bit = start + (row - first_row) * cell_bits;
                pieces.push(bit, (first + index) * values.len(), count * values.len());
            };
            if values.len() as u64 * kind.bits() == cell_bits {
                consecutive(rows).for_each(|(run, row)| push(run.start, row, run.len()));
            } else {
                (rows.iter().enumerate()).for_each(|(index, &row)| push(index, row, 1));
            }
            Ok(())
        })?;
        Ok(pieces)
    }

    fn offsets(&self, rows: &[u64]) -> Result<Vec<u64>> {
        let mut offsets = vec![0; rows.len()];
        let out = &mut Buffer::Bytes(bytemuck::cast_slice_mut(&mut offsets));
        (self.pieces(Kind::I64, &Cells::whole("", rows, &[]))?).read(&self.buckets.file, out)?;
        Ok(offsets)
    }

    fn cell_bytes(&self, row: u64, length: usize) -> Result<Vec<u8>> {
        let pieces = self.pieces(Kind::U8, &Cells::whole("", &[row], &[length]))?;
        Buffer::collect(Kind::U8, length, |mut out| {
            pieces.read(&self.buckets.file, &mut out)
        })
    }

    /// The bytes that a row's place stands for.
    fn text_bytes(&self, row: u64, may_be_short: bool) -> Result<Vec<u8>> {
        let stored = self.cell_bytes(row, TEXT_PLACE_BYTES)?;
        let mut place = Decoder::new(&stored, self.order, &self.buckets.file.path);
        let (bucket, offset, length) = (place.u32()?, place.size(false)?, place.size(false)?);
        match may_be_short && length <= SHORT_TEXT_BYTES as u64 {
            true => Ok(stored[..length as usize].to_vec()),
            false => (self.buckets).chain(bucket, TEXT_PREFIX + offset, length, TEXT_PREFIX),
        }
    }

    fn text_array(&self, row: u64, fixed: Option<&[usize]>) -> Result<Option<Value>> {
        let (file, bytes) = (&self.buckets.file, self.text_bytes(row, false)?);
        let mut stored = Decoder::new(&bytes, Order::Big, &file.path);
        let (shape, is_filled) = match fixed {
            Some(shape) => (shape.to_vec(), !bytes.is_empty()),
            None if bytes.is_empty() => return Ok(None),
            None => (stored.bare_shape()?, stored.u32()? != 0),
        };
        let shape = if shape.is_empty() { vec![0] } else { shape };
        if is_filled {
            return Value::decode_values(&mut stored, Kind::Text, shape).map(Some);
        }
        let count = shape.iter().product();
        file.check(0, count as u64)?;
        let texts = vec![String::new(); count];
        Ok(Some(Value::Texts { shape, texts }))
    }

    fn holds_no_numbers(&self) -> Error {
        Error::mismatch(&self.buckets.file.path, "strings cannot be read as numbers")
    }
}

impl Store for Standard {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        match &self.form {
            Form::Direct(shape) => shapes.push(rows.len(), Some(shape)),
            Form::Indirect(arrays) => arrays.shapes(&self.offsets(rows)?, shapes)?,
            _ => {
                for &row in rows {
                    shapes.push(1, self.texts(row)?.as_ref().map(Value::shape));
                }
            }
        }
        Ok(())
    }

    fn read(&self, cells: &Cells, _: &Plain, mut out: Buffer) -> Result<()> {
        match &self.form {
            Form::Direct(_) => (self.pieces(self.kind, cells)?).read(&self.buckets.file, &mut out),
            Form::Indirect(arrays) => arrays.read(&self.offsets(cells.rows)?, cells, out),
            _ => Err(self.holds_no_numbers()),
        }
    }

    fn texts(&self, row: u64) -> Result<Option<Value>> {
        let text = |bytes: &[u8]| Some(Value::from(&*String::from_utf8_lossy(bytes)));
        Ok(match &self.form {
            &Form::PaddedText(length) => (self
                .cell_bytes(row, length)?
                .split(|&byte| byte == 0)
                .next())
            .and_then(text),
            Form::Texts(Some(shape)) if shape.is_empty() => text(&self.text_bytes(row, true)?),
            Form::Texts(shape) => self.text_array(row, shape.as_deref())?,
            _ => None,
        })
    }

    fn rows(&self) -> Option<u64> {
        self.ends.last().copied()
    }
}

/// For direct cells alone. An interrupted casacore can leave indirect ones that overlap.
impl Overwrite for Standard {
    fn write(&self, cells: &Cells, values: &[u8]) -> Result<()> {
        assert!(matches!(self.form, Form::Direct(_)), "{cells:?}");
        (self.pieces(self.kind, cells)?).write(&self.buckets.file, values)
    }
}
