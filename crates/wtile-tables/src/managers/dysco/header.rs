//! The header of a Dysco file, and the sizes of a block's parts.

use crate::Result;
use crate::file::{DataFile, write_new};
use crate::format::column::Column;
use crate::format::decoder::Decoder;
use crate::kind::{Kind, Order};
use crate::managers::{Site, manager_file};

/// Each column has an entry of this size after the header proper.
const ENTRY_BYTES: usize = 12;

/// How visibilities were scaled before they were rounded to levels.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Normalisation {
    /// By channel and by the two antennas.
    Antenna,
    /// By channel and by row, for each correlation.
    RowAndChannel,
    Row,
}

pub(super) struct Header {
    bytes: Vec<u8>,
    /// Where the columns' entries and the size of a block stand among those.
    entries_at: usize,
    block_bytes_at: usize,
    /// Zero until something has been written.
    pub block_rows: u64,
    pub antennas: usize,
    pub block_bytes: u64,
    pub data_bits: u32,
    pub weight_bits: u32,
    pub distribution: u8,
    pub normalisation: Normalisation,
    pub degrees: f64,
    pub limit: f64,
}

/// One column's part of each block: its factors, and then its symbols.
pub(super) struct Section {
    pub offset: u64,
    pub factors: u64,
    pub bytes: u64,
}

impl Header {
    pub fn read(file: &DataFile) -> Result<Self> {
        let length = Decoder::new(&file.read(0, 4)?, Order::Little, &file.path).size(false)?;
        let bytes = file.read_up_to(0, length)?;
        let mut header = Decoder::new(&bytes, Order::Little, &file.path);
        let (_length, entries_at, _columns) = (header.u32()?, header.u32()?, header.u32()?);
        let (_name, block_rows, antennas) = (header.bytes()?, header.u32()?, header.u32()?);
        let block_bytes_at = bytes.len() - header.rest.len();
        let (block_bytes, version) = (header.u32()?, [header.u16()?, header.u16()?]);
        if version != [1, 0] {
            return Err(header.unsupported(format!("it has version {version:?} of Dysco")));
        }
        let [data_bits, weight_bits] = [header.u8()?, header.u8()?].map(u32::from);
        let distribution = header.u8()?;
        let normalisation = match header.u8()? {
            0 => Normalisation::Antenna,
            1 => Normalisation::RowAndChannel,
            2 => Normalisation::Row,
            other => return Err(file.damaged(format!("Dysco has no normalisation {other}"))),
        };
        let (degrees, limit) = (header.f64()?, header.f64()?);
        // Only a file with no block may end within the room that its header claims.
        if block_rows > 0 {
            file.check(0, length)?;
        }
        Ok(Self {
            bytes,
            entries_at: entries_at as usize,
            block_bytes_at,
            block_rows: block_rows.into(),
            antennas: antennas as usize,
            block_bytes: block_bytes.into(),
            data_bits,
            weight_bits,
            distribution,
            normalisation,
            degrees,
            limit,
        })
    }

    pub fn block_start(&self, block: u64) -> u64 {
        (block.saturating_mul(self.block_bytes)).saturating_add(self.bytes.len() as u64)
    }

    /// The factors and the bytes that a column has in a block.
    fn size(&self, column: &Column) -> Option<[u64; 2]> {
        let &[channels, correlations] = column.shape.as_deref()? else {
            return None;
        };
        let [channels, correlations] = [channels, correlations].map(|length| length as u128);
        let (rows, cell) = (u128::from(self.block_rows), channels * correlations);
        let (factors, symbols, bits) = match (column.kind, self.normalisation) {
            (Kind::F32, _) => (1, rows * channels, self.weight_bits),
            (_, normalisation) => {
                let factors = match normalisation {
                    Normalisation::Antenna => cell + correlations * self.antennas as u128,
                    Normalisation::RowAndChannel => cell + correlations * rows,
                    Normalisation::Row => rows,
                };
                (factors, 2 * rows * cell, self.data_bits)
            }
        };
        let bytes = 4 * factors + (symbols * u128::from(bits)).div_ceil(8);
        ((1..=16).contains(&bits) && correlations <= 4 && bytes <= u32::MAX.into())
            .then_some([factors as u64, bytes as u64])
    }

    /// The column's section, if those of all the manager's columns add up to a block.
    pub fn section(&self, site: Site, file: &DataFile) -> Result<Section> {
        let sizes: Option<Vec<_>> = site.columns().map(|column| self.size(column)).collect();
        let bytes = |sizes: &[[u64; 2]]| sizes.iter().map(|size| size[1]).sum();
        let sizes = (sizes.filter(|sizes| self.block_bytes == bytes(sizes)))
            .ok_or_else(|| file.damaged("its columns do not add up to a block"))?;
        file.check(self.block_start(0), self.block_bytes)?;
        Ok(Section {
            offset: bytes(&sizes[..site.ordinal]),
            factors: sizes[site.ordinal][0],
            bytes: sizes[site.ordinal][1],
        })
    }
}

/// The rows up to which a column has been filled. casacore reads later ones as zeros.
pub(crate) fn written_rows(site: Site) -> Result<u64> {
    let file = site.file("")?;
    if file.length == 0 {
        return Ok(0);
    }
    let header = Header::read(&file)?;
    let blocks = (file.length - header.block_start(0)).div_ceil(header.block_bytes.max(1));
    Ok(blocks.saturating_mul(header.block_rows))
}

/// Copies the manager's file to that of the manager `number`, without the column.
pub(crate) fn copy_without(site: Site, number: u32) -> Result<()> {
    let (file, path) = (site.file("")?, manager_file(site.folder, number, ""));
    let header = Header::read(&file)?;
    let mut head = header.bytes.clone();
    let entry = header.entries_at + site.ordinal * ENTRY_BYTES;
    let Some(later_entries) = head.get_mut(entry..).filter(|its| its.len() >= ENTRY_BYTES) else {
        return Err(file.damaged("its header does not list its columns"));
    };
    later_entries.rotate_left(ENTRY_BYTES);
    head[8..12].copy_from_slice(&(site.columns().count() as u32 - 1).to_le_bytes());
    if header.block_rows == 0 {
        return write_new(path, &head).map(drop);
    }

    let section = header.section(site, &file)?;
    let block_bytes = header.block_bytes - section.bytes;
    head[header.block_bytes_at..][..4].copy_from_slice(&(block_bytes as u32).to_le_bytes());
    let blocks = (file.length - header.block_start(0)).div_ceil(header.block_bytes.max(1));
    let copy = DataFile::create(path, head.len() as u64 + blocks * block_bytes)?;
    copy.write(0, &head)?;
    for block in 0..blocks {
        let mut bytes = file.read_up_to(header.block_start(block), header.block_bytes)?;
        bytes.resize(header.block_bytes as usize, 0);
        bytes.drain(section.offset as usize..(section.offset + section.bytes) as usize);
        copy.write(head.len() as u64 + block * block_bytes, &bytes)?;
    }
    Ok(())
}
