//! `table.fNi`: arrays of any shape, which their rows find by an offset. Zero means undefined.

use super::Site;
use crate::Result;
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::format::decoder::Decoder;
use crate::format::record::Value;
use crate::kind::{Buffer, Kind, Order};
use crate::pieces::Pieces;

/// Enough for the head of an array with six axes. Longer ones are read one by one.
const HEAD_BYTES: usize = 32;
const MAX_HEAD_BYTES: u64 = 256;
/// Heads are tiny, so a system call for each would cost more than reading the arrays between.
const MAX_HEAD_GAP: u64 = 1 << 13;

pub(super) struct Arrays {
    file: DataFile,
    kind: Kind,
    order: Order,
    /// The bytes before each array's shape.
    prefix: u64,
}

impl Arrays {
    pub fn open(site: Site, order: Order) -> Result<Self> {
        let file = site.file("i")?;
        let version = Decoder::new(&file.read(0, 4)?, order, &file.path).u32()?;
        if version > 1 {
            return Err(file.damaged("its header is of no known form"));
        }
        Ok(Self {
            file,
            kind: site.column.kind,
            order,
            prefix: 4 * u64::from(version),
        })
    }

    /// Where the values of an array with so many axes start.
    fn start(&self, offset: u64, axes: usize) -> u64 {
        offset + self.prefix + 4 * (1 + axes as u64)
    }

    fn shape_in(&self, head: &[u8]) -> Result<Vec<usize>> {
        let mut head = Decoder::new(head, self.order, &self.file.path);
        head.take(self.prefix as usize)?;
        let shape = Some(head.bare_shape()?).filter(|shape| !shape.is_empty());
        Ok(shape.unwrap_or(vec![0]))
    }

    fn shape_at(&self, offset: u64) -> Result<Vec<usize>> {
        self.shape_in(&self.file.read_up_to(offset, MAX_HEAD_BYTES)?)
    }

    /// Refuses an array that runs past the file's end.
    fn check(&self, offset: u64, shape: &[usize]) -> Result<()> {
        let bytes = self.kind.stored_bytes(shape.iter().product());
        self.file.check(self.start(offset, shape.len()), bytes)
    }

    pub fn shapes(&self, offsets: &[u64], shapes: &mut Shapes) -> Result<()> {
        let mut pieces = Pieces::new(Kind::U8, self.order);
        pieces.max_gap = MAX_HEAD_GAP;
        for (index, &offset) in offsets.iter().enumerate().filter(|its| *its.1 != 0) {
            self.file.check(offset, 1)?;
            let length = (self.file.length - offset).min(HEAD_BYTES as u64);
            pieces.push(8 * offset, index * HEAD_BYTES, length as usize);
        }
        let mut heads = vec![[0; HEAD_BYTES]; offsets.len()];
        pieces.read(&self.file, &mut Buffer::Bytes(heads.as_flattened_mut()))?;
        // The last shape and the bytes that gave it, since most cells repeat them.
        let (mut shape, mut known) = (Vec::new(), None);
        for (head, &offset) in heads.iter().zip(offsets) {
            if offset == 0 {
                shapes.push(1, None);
                continue;
            }
            let own = |axes| head.get(self.prefix as usize..self.start(0, axes) as usize);
            if known.is_none() || known != own(shape.len()) {
                shape = self.shape_in(head).or_else(|_| self.shape_at(offset))?;
                known = own(shape.len());
            }
            self.check(offset, &shape)?;
            shapes.push(1, Some(&shape));
        }
        Ok(())
    }

    pub fn read(&self, offsets: &[u64], cells: &Cells, mut out: Buffer) -> Result<()> {
        let (values, mut pieces) = (cells.values(), Pieces::new(self.kind, self.order));
        for (index, &offset) in offsets.iter().enumerate() {
            self.file.check(offset, 1)?;
            let start = 8 * self.start(offset, cells.shape.len());
            let bit = start + values.start as u64 * self.kind.bits();
            pieces.push(bit, index * values.len(), values.len());
        }
        pieces.read(&self.file, &mut out)
    }

    /// An array of strings, whose values are their offsets.
    pub fn texts(&self, offset: u64) -> Result<Option<Value>> {
        if offset == 0 {
            return Ok(None);
        }
        let (file, shape) = (&self.file, self.shape_at(offset)?);
        let count = shape.iter().product::<usize>() as u64;
        let places = file.read(self.start(offset, shape.len()), 4 * count)?;
        let mut room = file.length;
        let text = |places: &mut Decoder| {
            let place = u64::from(places.u32()?);
            if place == 0 {
                return Ok(String::new());
            }
            let length = Decoder::new(&file.read(place, 4)?, self.order, &file.path).size(false)?;
            room = (room.checked_sub(length)).ok_or_else(|| file.damaged("its strings overlap"))?;
            Ok(String::from_utf8_lossy(&file.read(place + 4, length)?).into_owned())
        };
        let texts = Decoder::new(&places, self.order, &file.path).list(count, text)?;
        Ok(Some(Value::Texts { shape, texts }))
    }
}
