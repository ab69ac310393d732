//! DP3's three compact managers, which leave out what repeats. Each has one little-endian file of
//! records of equal size.

use super::{Site, Store};
use crate::Result;
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::format::decoder::Decoder;
use crate::kind::{Buffer, Element, Kind, Order};
use crate::pieces::Pieces;
use crate::plain::Plain;

const OUTER_HEADER_BYTES: u64 = 28;
const TAG_BYTES: usize = 8;

struct Records {
    file: DataFile,
    /// The bytes before the first, and those of each.
    start: u64,
    size: u64,
    /// The numbers that follow the tag in the manager's own header.
    numbers: Vec<u64>,
}

impl Records {
    fn open(site: Site, tag: &[u8; TAG_BYTES], numbers: u64) -> Result<Self> {
        let file = site.file("")?;
        let outer = file.read(0, OUTER_HEADER_BYTES)?;
        let mut outer = Decoder::new(&outer, Order::Little, &file.path);
        let (mark, version, own_start) = (outer.take(4)?, outer.u32()?, outer.size(false)?);
        let (size, own_bytes) = (outer.u64()?, outer.u64()?);
        let own = file.read(own_start, own_bytes)?;
        let mut own = Decoder::new(&own, Order::Little, &file.path);
        if mark != b"Crbf" || own.take(TAG_BYTES)? != tag {
            return Err(file.damaged("its header is of no known form"));
        }
        if version >> 8 != 1 {
            return Err(own.unsupported(format!("it has version {version} of its format")));
        }
        Ok(Self {
            numbers: own.list(numbers, Decoder::u64)?,
            start: own_start + own_bytes,
            size,
            file,
        })
    }

    /// The bit at which a record starts.
    #[inline]
    fn bit(&self, record: u64) -> Result<u64> {
        let start = record.saturating_mul(self.size).saturating_add(self.start);
        self.file.check(start, self.size).map(|()| 8 * start)
    }

    fn expect_size(self, size: u64) -> Result<Self> {
        match self.size == size {
            true => Ok(self),
            false => Err(self.file.damaged("its records do not fit its columns")),
        }
    }
}

/// ANTENNA1 and ANTENNA2, for the rows of one time step.
pub(super) struct AntennaPairs {
    records: Records,
    is_second: bool,
}

impl AntennaPairs {
    pub fn open(site: Site) -> Result<Self> {
        site.expect_kind(&[Kind::I32])?;
        Ok(Self {
            records: Records::open(site, b"AntPair\0", 1)?.expect_size(8)?,
            is_second: site.column.name == "ANTENNA2",
        })
    }
}

impl Store for AntennaPairs {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        shapes.push(rows.len(), Some(&[]));
        Ok(())
    }

    fn read(&self, cells: &Cells, _: &Plain, out: Buffer) -> Result<()> {
        let (period, mut pieces) = (
            self.records.numbers[0],
            Pieces::new(Kind::I32, Order::Little),
        );
        for (index, &row) in cells.rows.iter().enumerate() {
            let record = row.checked_rem(period).unwrap_or(row);
            pieces.push(self.records.bit(record)?, 2 * index, 2);
        }
        let mut pairs = vec![[0i32; 2]; cells.rows.len()];
        pieces.read(
            &self.records.file,
            &mut i32::buffer(pairs.as_flattened_mut()),
        )?;
        let numbers = Vec::from_iter(pairs.iter().map(|pair| pair[usize::from(self.is_second)]));
        out.fill(bytemuck::cast_slice(&numbers), 0);
        Ok(())
    }
}

/// UVW, as each antenna's offset from a reference antenna in each time step.
pub(super) struct Uvw(Records);

impl Uvw {
    pub fn open(site: Site) -> Result<Self> {
        site.expect_kind(&[Kind::F64])?;
        let records = Records::open(site, b"Uvw-col\0", 3)?;
        records.expect_size(size_of::<[f64; 3]>() as u64).map(Self)
    }

    /// The offset of one of each row's antennas.
    fn offsets(&self, rows: &[u64], column: &str, table: &Plain) -> Result<Vec<[f64; 3]>> {
        let Self(records) = self;
        let [block_rows, reference, count] = [0, 1, 2].map(|index| records.numbers[index]);
        let mut antennas = vec![0i32; rows.len()];
        let cells = Cells::whole(column, rows, &[]);
        table.read(&cells, Kind::I32, i32::buffer(&mut antennas))?;
        let antennas = antennas.into_iter().map(|antenna| antenna as u32 as u64);

        // The rows of a time step want the same few records, so the range of them is read once.
        let mut wanted = Vec::with_capacity(rows.len());
        for (&row, antenna) in rows.iter().zip(antennas) {
            if antenna >= count && block_rows > 0 {
                let problem = format!("it has {count} antennas, but {column} is {antenna}");
                return Err(records.file.damaged(problem));
            }
            let before =
                (row.checked_div(block_rows).unwrap_or(0)).saturating_mul(count.saturating_sub(1));
            let record = before.saturating_add(antenna - u64::from(antenna > reference));
            wanted.push((antenna != reference).then_some(record));
        }
        let mut offsets = vec![[0.0; 3]; rows.len()];
        let mut pieces = Pieces::new(Kind::F64, Order::Little);
        for (index, record) in wanted.into_iter().enumerate() {
            if let Some(record) = record {
                pieces.push(records.bit(record)?, 3 * index, 3);
            }
        }
        pieces.read(&records.file, &mut f64::buffer(offsets.as_flattened_mut()))?;
        Ok(offsets)
    }
}

impl Store for Uvw {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        shapes.push(rows.len(), Some(&[3]));
        Ok(())
    }

    fn read(&self, cells: &Cells, table: &Plain, out: Buffer) -> Result<()> {
        let first = self.offsets(cells.rows, "ANTENNA1", table)?;
        let second = self.offsets(cells.rows, "ANTENNA2", table)?;
        let pairs = first.iter().zip(&second);
        let uvw = pairs.flat_map(|(p, q)| cells.values().map(move |axis| q[axis] - p[axis]));
        out.fill(bytemuck::cast_slice(&Vec::from_iter(uvw)), 0);
        Ok(())
    }
}

/// Cells of four correlations, of which one value is kept for each channel.
pub(super) struct StokesI {
    records: Records,
    kind: Kind,
    shape: Vec<usize>,
    /// The column's byte in a record.
    offset: u64,
}

impl StokesI {
    pub fn open(site: Site) -> Result<Self> {
        site.expect_kind(&[
            Kind::Bool,
            Kind::F32,
            Kind::F64,
            Kind::Complex32,
            Kind::Complex64,
        ])?;
        let bytes = |column| match site.fixed_shape(column)?[..] {
            [channels, 4] => Ok(column.kind.stored_bytes(channels)),
            _ => Err(site.unsupported()),
        };
        let sizes = site.columns().map(bytes).collect::<Result<Vec<_>>>()?;
        let sum = |sizes: &[u64]| sizes.iter().copied().fold(0, u64::saturating_add);
        let records = Records::open(site, b"StkIcol\0", 0)?.expect_size(sum(&sizes))?;
        Ok(Self {
            records,
            kind: site.column.kind,
            shape: site.fixed_shape(site.column)?,
            offset: sum(&sizes[..site.ordinal]),
        })
    }
}

impl Store for StokesI {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        // A column that has been added and never filled has no records.
        let is_blank = self.kind.is_complex() && self.records.file.length == self.records.start;
        if !is_blank {
            self.records.bit(0)?;
        }
        shapes.push(rows.len(), (!is_blank).then_some(&self.shape));
        Ok(())
    }

    fn read(&self, cells: &Cells, _: &Plain, out: Buffer) -> Result<()> {
        let (kind, channels) = (self.kind, &cells.part);
        let mut pieces = Pieces::new(kind, Order::Little);
        for (index, &row) in cells.rows.iter().enumerate() {
            let bit =
                self.records.bit(row)? + 8 * self.offset + channels.start as u64 * kind.bits();
            pieces.push(bit, index * channels.len(), channels.len());
        }
        let kept = Buffer::collect(kind, cells.count() / 4, |mut kept| {
            pieces.read(&self.records.file, &mut kept)
        })?;
        match out {
            Buffer::Bools(out) => (out.as_chunks_mut().0.iter_mut().zip(kept))
                .for_each(|(sample, flag)| *sample = [flag != 0; 4]),
            Buffer::Bytes(out) if kind.bytes() == 4 => on_diagonals::<4>(&kept, out),
            Buffer::Bytes(out) if kind.bytes() == 8 => on_diagonals::<8>(&kept, out),
            Buffer::Bytes(out) => on_diagonals::<16>(&kept, out),
        }
        Ok(())
    }
}

/// Turns each value v of `N` bytes into (v, 0, 0, v).
fn on_diagonals<const N: usize>(values: &[u8], out: &mut [u8]) {
    let samples = out.as_chunks_mut::<N>().0.as_chunks_mut().0;
    for (sample, &value) in samples.iter_mut().zip(values.as_chunks().0) {
        *sample = [value, [0; N], [0; N], value];
    }
}
