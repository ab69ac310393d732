//! DP3's three compact managers, which leave out what repeats. Each has one little-endian file of
//! records of equal size.

use std::ops::Range;

use super::{Site, Store};
use crate::Result;
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::format::decoder::Decoder;
use crate::kind::{Buffer, Element, Kind, Order};
use crate::pieces::Pieces;
use crate::plain::Plain;
use crate::runs::{consecutive, each_run};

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

/// The rows of the time step that holds `row`, and its number. The `period` is zero while there
/// has been only one.
fn time_step(row: u64, period: u64) -> (Range<u64>, u64) {
    match row.checked_div(period) {
        Some(step) => (step * period..(step + 1).saturating_mul(period), step),
        None => (0..u64::MAX, 0),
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
        let mut pieces = Pieces::new(Kind::I32, Order::Little);
        let period = self.records.numbers[0];
        each_run(
            cells.rows,
            |row| Ok(time_step(row, period)),
            |step, before, rows| {
                for (run, row) in consecutive(rows) {
                    let bit = self.records.bit(row - step * period)?;
                    pieces.push(bit, 2 * (before + run.start), 2 * run.len());
                }
                Ok(())
            },
        )?;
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

    /// The offset of each antenna in a time step. Those that the file lacks are left out.
    fn offsets(&self, step: u64) -> Result<Vec<[f64; 3]>> {
        let Self(records) = self;
        let [period, reference, antennas] = [0, 1, 2].map(|index| records.numbers[index]);
        let stored = if period > 0 {
            antennas.saturating_sub(1)
        } else {
            u64::MAX
        };
        let bytes = stored.saturating_mul(records.size);
        let start = step.saturating_mul(bytes).saturating_add(records.start);
        let bytes = records.file.read_up_to(start, bytes)?;
        let numbers = bytes.as_chunks().0.as_chunks().0.iter();
        let mut offsets = Vec::from_iter(numbers.map(|its| its.map(f64::from_le_bytes)));
        if reference <= offsets.len() as u64 {
            offsets.insert(reference as usize, [0.0; 3]);
        }
        Ok(offsets)
    }
}

impl Store for Uvw {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        shapes.push(rows.len(), Some(&[3]));
        Ok(())
    }

    fn read(&self, cells: &Cells, table: &Plain, out: Buffer) -> Result<()> {
        let first = table.antennas("ANTENNA1", cells.rows)?;
        let second = table.antennas("ANTENNA2", cells.rows)?;
        let (period, mut uvw) = (self.0.numbers[0], vec![[0.0; 3]; cells.rows.len()]);
        each_run(
            cells.rows,
            |row| Ok(time_step(row, period)),
            |step, before, rows| {
                let offsets = self.offsets(step)?;
                let offset = |antenna: i32| {
                    let lacks = || format!("it lacks antenna {antenna} in time step {step}");
                    (offsets.get(antenna as usize)).ok_or_else(|| self.0.file.damaged(lacks()))
                };
                for index in before..before + rows.len() {
                    let (p, q) = (offset(first[index])?, offset(second[index])?);
                    uvw[index] = std::array::from_fn(|axis| q[axis] - p[axis]);
                }
                Ok(())
            },
        )?;
        match cells.values() {
            Range { start: 0, end: 3 } => out.fill(bytemuck::cast_slice(&uvw), 0),
            axes => {
                let part = Vec::from_iter(uvw.iter().flat_map(|all| &all[axes.clone()]).copied());
                out.fill(bytemuck::cast_slice(&part), 0)
            }
        }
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
