//! `IncrementalStMan`: buckets that hold a value only where it differs from that of the row before.

use std::sync::{Arc, Mutex, PoisonError};

use super::indirect::Arrays;
use super::standard::HEADER_BYTES;
use super::{Site, Store, entry_of, lacks_row, manager_file};
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::format::decoder::Decoder;
use crate::format::record::Value;
use crate::kind::{Buffer, Kind, Order};
use crate::plain::Plain;
use crate::runs::each_run;
use crate::{Error, Result};

pub(crate) const CLASS: &str = "IncrementalStMan";
/// The bits of a bucket's first word that say that its rows have 64 bits.
const WIDE_ROWS: u32 = 0xF000_0000;

enum Form {
    Direct(Vec<usize>),
    Indirect(Arrays),
}

pub(crate) struct Incremental {
    buckets: Buckets,
    kind: Kind,
    form: Form,
}

struct Buckets {
    file: DataFile,
    order: Order,
    ordinal: usize,
    size: u64,
    /// For each entry of the index, the row after its last and its bucket.
    ends: Vec<u64>,
    numbers: Vec<u32>,
    /// The entry that was read last. A column that seldom changes has few, which all reads want.
    latest: Mutex<Option<(usize, Arc<Bucket>)>>,
}

type Bucket = (Vec<u8>, Changes);

/// What a bucket lists for one column.
struct Changes {
    /// Counted from the bucket's first.
    rows: Vec<u64>,
    offsets: Vec<u32>,
    /// Where this list lies in the bucket.
    place: std::ops::Range<usize>,
}

impl Buckets {
    fn open(site: Site) -> Result<Self> {
        let (file, order) = (site.file("")?, site.order());
        let head = file.read(0, HEADER_BYTES)?;
        let (version, mut header) =
            (Decoder::new(&head, order, &file.path).outermost()?).object(CLASS, 1..=5)?;
        header.take(usize::from(version >= 5))?;
        let (size, count) = (header.size(false)?, header.size(false)?);
        let tail = file.read_up_to((size * count).saturating_add(HEADER_BYTES), u64::MAX)?;
        let (version, mut index) =
            (Decoder::new(&tail, order, &file.path).outermost()?).object("ISMIndex", 1..=2)?;
        let entries = index.u32()? as usize;
        let firsts = index.block(|block| block.size(version == 2))?;
        let mut numbers = index.block(Decoder::u32)?;
        numbers.truncate(entries);
        Ok(Self {
            ends: firsts.into_iter().skip(1).take(numbers.len()).collect(),
            file,
            order,
            ordinal: site.ordinal,
            size,
            numbers,
            latest: Mutex::default(),
        })
    }

    fn bucket(&self, entry: usize) -> Result<Arc<Bucket>> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, bucket)) = latest().as_ref().filter(|its| its.0 == entry) {
            return Ok(bucket.clone());
        }
        let bytes = (self.file).read(self.start(self.numbers[entry]), self.size)?;
        let changes = self.changes(&bytes)?;
        Ok(latest()
            .insert((entry, Arc::new((bytes, changes))))
            .1
            .clone())
    }

    fn start(&self, number: u32) -> u64 {
        (u64::from(number) * self.size).saturating_add(HEADER_BYTES)
    }

    fn decoder<'a>(&'a self, bytes: &'a [u8]) -> Decoder<'a> {
        Decoder::new(bytes, self.order, &self.file.path)
    }

    fn changes(&self, bucket: &[u8]) -> Result<Changes> {
        let word = self.decoder(bucket).u32()?;
        let (is_wide, mut lists) = (word & WIDE_ROWS != 0, self.decoder(bucket));
        lists.take((word & !WIDE_ROWS) as usize)?;
        for _ in 0..self.ordinal {
            let count = lists.u32()? as usize;
            lists.take(count * if is_wide { 12 } else { 8 })?;
        }
        let start = bucket.len() - lists.rest.len();
        let rows = lists.counted(|list| list.size(is_wide))?;
        Ok(Changes {
            offsets: lists.list(rows.len() as u64, Decoder::u32)?,
            rows,
            place: start..bucket.len() - lists.rest.len(),
        })
    }

    /// Calls `visit` for each run of rows that share a value: with the index of its first row,
    /// its length, and the bucket from that value on.
    fn each_value(
        &self,
        rows: &[u64],
        mut visit: impl FnMut(usize, usize, Decoder) -> Result<()>,
    ) -> Result<()> {
        let lacks = |row| lacks_row(&self.file, row);
        let bucket_of = |row| {
            let (held, entry) = entry_of(&self.ends, row).ok_or_else(|| lacks(row))?;
            Ok((held.clone(), (held.start, entry)))
        };
        each_run(rows, bucket_of, |(first_row, entry), before, rows| {
            let (bucket, changes) = &*self.bucket(entry)?;
            let change_of = |row: u64| {
                let next = (changes.rows).partition_point(|&from| from <= row - first_row);
                let change = next.checked_sub(1).ok_or_else(|| lacks(row))?;
                let [from, to] = [change, next].map(|index| {
                    (changes.rows.get(index)).map_or(u64::MAX, |row| row.saturating_add(first_row))
                });
                Ok((from..to, changes.offsets[change]))
            };
            each_run(rows, change_of, |offset, first, rows| {
                let mut value = self.decoder(bucket);
                value.take(size_of::<u32>() + offset as usize)?;
                visit(before + first, rows.len(), value)
            })
        })
    }
}

impl Incremental {
    pub fn open(site: Site) -> Result<Self> {
        let (buckets, kind) = (Buckets::open(site)?, site.column.kind);
        let form = if site.column.is_direct {
            let shape = site.fixed_shape(site.column)?;
            (buckets.file).check(0, kind.stored_bytes(shape.iter().product()))?;
            Form::Direct(shape)
        } else {
            Form::Indirect(Arrays::open(site, site.order())?)
        };
        Ok(Self {
            buckets,
            kind,
            form,
        })
    }

    fn offsets(&self, rows: &[u64]) -> Result<Vec<u64>> {
        let mut offsets = vec![0; rows.len()];
        self.buckets.each_value(rows, |first, count, mut value| {
            (value.u64()).map(|offset| offsets[first..first + count].fill(offset))
        })?;
        Ok(offsets)
    }
}

impl Store for Incremental {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        match &self.form {
            Form::Direct(shape) => shapes.push(rows.len(), Some(shape)),
            Form::Indirect(arrays) => arrays.shapes(&self.offsets(rows)?, shapes)?,
        }
        Ok(())
    }

    fn read(&self, cells: &Cells, _: &Plain, mut out: Buffer) -> Result<()> {
        if let Form::Indirect(arrays) = &self.form {
            return arrays.read(&self.offsets(cells.rows)?, cells, out);
        }
        let (kind, values) = (self.kind, cells.values());
        (self.buckets).each_value(cells.rows, |first, count, mut value| {
            let stored = value.take(kind.stored_bytes(values.end) as usize)?;
            let mut run = out.part(kind, first * values.len(), count * values.len());
            (run.part(kind, 0, values.len())).fill(stored, values.start as u64 * kind.bits());
            run.repeat_first(count);
            Ok(())
        })?;
        out.make_native(kind, self.buckets.order);
        Ok(())
    }

    fn texts(&self, row: u64) -> Result<Option<Value>> {
        let shape = match &self.form {
            Form::Indirect(arrays) => return arrays.texts(self.offsets(&[row])?[0]),
            Form::Direct(shape) => shape,
        };
        let mut cell = None;
        self.buckets.each_value(&[row], |_, _, mut value| {
            // The length counts itself, and a lone string has no other.
            let length = value.u32()?.saturating_sub(4) as usize;
            cell = Some(match shape.iter().product() {
                1 => Value::Texts {
                    shape: shape.clone(),
                    texts: vec![String::from_utf8_lossy(value.take(length)?).into_owned()],
                },
                _ => Value::decode_values(&mut value, Kind::Text, shape.clone())?,
            });
            Ok(())
        })?;
        Ok(cell)
    }

    fn rows(&self) -> Option<u64> {
        self.buckets.ends.last().copied()
    }
}

/// Copies the manager's files to those of the manager `number`, without the column.
pub(crate) fn copy_without(site: Site, number: u32) -> Result<()> {
    let buckets = Buckets::open(site)?;
    copy_file(site, number, "")?;
    copy_arrays(site, number)?;
    let copy = DataFile::open(manager_file(site.folder, number, ""), true, site.meter)?;
    for &bucket in &buckets.numbers {
        let mut bytes = buckets.file.read(buckets.start(bucket), buckets.size)?;
        let place = buckets.changes(&bytes)?.place;
        bytes.drain(place);
        copy.write(buckets.start(bucket), &bytes)?;
    }
    Ok(())
}

/// Copies the manager's file of arrays, if it has one.
pub(super) fn copy_arrays(site: Site, number: u32) -> Result<()> {
    match manager_file(site.folder, site.manager.number, "i").exists() {
        true => copy_file(site, number, "i"),
        false => Ok(()),
    }
}

fn copy_file(site: Site, number: u32, ending: &str) -> Result<()> {
    let [from, to] =
        [site.manager.number, number].map(|its| manager_file(site.folder, its, ending));
    std::fs::copy(from, &to)
        .map(drop)
        .map_err(Error::write(&to))
}
