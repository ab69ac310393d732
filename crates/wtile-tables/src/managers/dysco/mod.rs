//! Dysco, the lossy compression of most LOFAR sets (Offringa 2016, A&A 595, A99).
//!
//! A block holds the rows of one time step. Each part of a visibility is a symbol of a few bits,
//! and stands for a level times factors that the block lists first. Weights have one symbol for
//! each channel.

mod header;
mod levels;

use num_complex::Complex32;

use super::{Site, Store};
use crate::cells::{Cells, Shapes};
use crate::file::DataFile;
use crate::kind::{Buffer, Kind, Order};
use crate::pieces::Pieces;
use crate::plain::Plain;
use crate::runs::each_run;
use crate::{Error, Result};
use header::{Header, Normalisation, Section};
pub(crate) use header::{copy_without, written_rows};

pub(crate) const CLASS: &str = "DyscoStMan";
/// Symbols are taken from words of this many bytes, which may reach past the last one.
const WORD: usize = 8;

pub(crate) struct Dysco {
    file: DataFile,
    header: Header,
    shape: Vec<usize>,
    /// `None` if nothing has been written.
    section: Option<Section>,
    /// Empty for weights.
    levels: Vec<f64>,
}

/// The symbols of some rows, each from the byte in which its first one starts.
struct Symbols {
    bytes: Vec<u8>,
    /// For each row, the bit at which it starts among those.
    starts: Vec<usize>,
}

impl Symbols {
    /// At least 56 bits from this one on.
    #[inline(always)]
    fn word(&self, bit: usize) -> u64 {
        let bytes = self.bytes[bit / 8..].first_chunk::<WORD>();
        u64::from_le_bytes(*bytes.expect("the bytes are padded by a word")) >> (bit % 8)
    }
}

/// Some rows of one block.
struct Rows<'a> {
    /// Where the column's section of the block starts.
    start: u64,
    /// Counted from the block's first.
    rows: Vec<u64>,
    cells: Cells<'a>,
}

impl Dysco {
    pub fn open(site: Site) -> Result<Self> {
        site.expect_kind(&[Kind::Complex32, Kind::F32])?;
        let file = site.file("")?;
        let header = Header::read(&file)?;
        let section = (header.block_rows > 0).then(|| header.section(site, &file));
        let section = section.transpose()?;
        let mut levels = Vec::new();
        if section.is_some() && site.column.kind == Kind::Complex32 {
            let (number, degrees, limit) = (header.distribution, header.degrees, header.limit);
            let feature = format!("it has distribution {number} (ν {degrees:?}, limit {limit:?})");
            levels = levels::levels(header.data_bits, number, degrees, limit)
                .ok_or_else(|| Error::unsupported(&file.path, feature))?;
        }
        Ok(Self {
            file,
            header,
            shape: site.fixed_shape(site.column)?,
            section,
            levels,
        })
    }

    /// `count` factors of a block, from the factor `first` on.
    fn factors(&self, rows: &Rows, first: usize, count: usize) -> Result<Vec<f64>> {
        let bytes = (self.file).read(rows.start + 4 * first as u64, 4 * count as u64)?;
        let factor = |&bytes| f64::from(f32::from_le_bytes(bytes));
        Ok(bytes.as_chunks().0.iter().map(factor).collect())
    }

    /// The symbols of the wanted channels, each of which has `channel_bits`.
    fn symbols(&self, rows: &Rows, factors: u64, channel_bits: u64) -> Result<Symbols> {
        let (part, mut pieces) = (&rows.cells.part, Pieces::new(Kind::U8, Order::Little));
        let (mut starts, mut length, mut last_end) = (Vec::new(), 0, u64::MAX);
        for row in &rows.rows {
            let channel = row * self.shape[0] as u64 + part.start as u64;
            let bit = 8 * (rows.start + 4 * factors) + channel * channel_bits;
            let end = (bit + part.len() as u64 * channel_bits).div_ceil(8);
            // A row may start in the last byte of the one before.
            let shared = usize::from(bit / 8 + 1 == last_end);
            let count = (end - bit / 8) as usize - shared;
            pieces.push(8 * (end - count as u64), length, count);
            starts.push(8 * (length - shared) + bit as usize % 8);
            (length, last_end) = (length + count, end);
        }
        let mut bytes = vec![0; length + WORD];
        pieces.read(&self.file, &mut Buffer::Bytes(&mut bytes))?;
        Ok(Symbols { bytes, starts })
    }

    fn read_weights(&self, rows: &Rows, section: &Section, out: &mut [[u8; 4]]) -> Result<()> {
        let (bits, correlations) = (self.header.weight_bits as usize, self.shape[1]);
        let (mask, symbols) = (
            (1 << bits) - 1,
            self.symbols(rows, section.factors, bits as u64)?,
        );
        let step = self.factors(rows, 0, 1)?[0] / mask as f64;
        let cells = out.chunks_exact_mut(rows.cells.values().len());
        for (cell, &start) in cells.zip(&symbols.starts) {
            let weight = |channel: usize| {
                let symbol = (symbols.word(start + channel * bits) & mask) as u32;
                ((f64::from(symbol) * step) as f32).to_ne_bytes()
            };
            match correlations {
                4 => (cell.as_chunks_mut().0.iter_mut().zip(0..))
                    .for_each(|(sample, channel)| *sample = [weight(channel); 4]),
                _ => (cell.chunks_exact_mut(correlations).zip(0..))
                    .for_each(|(sample, channel)| sample.fill(weight(channel))),
            }
        }
        Ok(())
    }

    /// The factor that each row has for each correlation.
    fn row_factors(&self, rows: &Rows, table: &Plain) -> Result<Vec<[f64; 4]>> {
        let (correlations, cell) = (self.shape[1], self.shape[0] * self.shape[1]);
        let by_correlation = |factor: &dyn Fn(usize) -> f64| {
            std::array::from_fn(|correlation| factor(correlation.min(correlations - 1)))
        };
        if self.header.normalisation == Normalisation::Antenna {
            let count = self.header.antennas;
            let factors = self.factors(rows, cell, correlations * count)?;
            let antennas = |column| {
                let numbers = table.antennas(column, rows.cells.rows)?;
                match numbers.iter().find(|&&number| number as usize >= count) {
                    Some(number) => Err((self.file).damaged(format!(
                        "it has {count} antennas, and {column} has become {number} since it was compressed"
                    ))),
                    None => Ok(numbers),
                }
            };
            let pairs = antennas("ANTENNA1")?.into_iter().zip(antennas("ANTENNA2")?);
            let product = |(p, q): (i32, i32)| {
                by_correlation(&|at| {
                    factors[at * count + p as usize] * factors[at * count + q as usize]
                })
            };
            return Ok(pairs.map(product).collect());
        }
        let (first, last) = (rows.rows.iter()).fold((usize::MAX, 0), |(first, last), &row| {
            (first.min(row as usize), last.max(row as usize))
        });
        let (before, each) = match self.header.normalisation {
            Normalisation::Row => (0, 1),
            _ => (cell, correlations),
        };
        let factors = self.factors(rows, before + first * each, (last + 1 - first) * each)?;
        let of_row =
            |&row: &u64| by_correlation(&|at| factors[(row as usize - first) * each + at % each]);
        Ok(rows.rows.iter().map(of_row).collect())
    }

    fn read_visibilities(
        &self,
        rows: &Rows,
        section: &Section,
        table: &Plain,
        out: &mut [[u8; 8]],
    ) -> Result<()> {
        let (values, correlations) = (rows.cells.values(), self.shape[1]);
        let channel_bits = 2 * correlations as u64 * u64::from(self.header.data_bits);
        let symbols = self.symbols(rows, section.factors, channel_bits)?;
        let channel_factors = match self.header.normalisation {
            Normalisation::Row => vec![1.0; values.len()],
            _ => self.factors(rows, values.start, values.len())?,
        };
        let decode = match correlations {
            1 => Self::decode::<1>,
            2 => Self::decode::<2>,
            3 => Self::decode::<3>,
            _ => Self::decode::<4>,
        };
        let cells = out.chunks_exact_mut(values.len()).zip(&symbols.starts);
        for ((cell, &start), row_factors) in cells.zip(self.row_factors(rows, table)?) {
            decode(self, &symbols, start, &channel_factors, row_factors, cell);
        }
        Ok(())
    }

    /// One row of `P` correlations. The products are taken in Dysco's order, to match it to the bit.
    fn decode<const P: usize>(
        &self,
        symbols: &Symbols,
        mut bit: usize,
        channel_factors: &[f64],
        row_factors: [f64; 4],
        cell: &mut [[u8; 8]],
    ) {
        let (bits, mask) = (self.header.data_bits as usize, self.levels.len() - 1);
        let levels = &self.levels[..=mask];
        let samples = cell.as_chunks_mut::<P>().0.iter_mut();
        for (sample, factors) in samples.zip(channel_factors.as_chunks::<P>().0) {
            for correlation in 0..P {
                let word = symbols.word(bit) as usize;
                let factor = factors[correlation] * row_factors[correlation];
                let [re, im] = [word, word >> bits].map(|symbol| levels[symbol & mask] * factor);
                sample[correlation] = bytemuck::cast(Complex32::new(re as f32, im as f32));
                bit += 2 * bits;
            }
        }
    }
}

impl Store for Dysco {
    fn shapes(&self, rows: &[u64], shapes: &mut Shapes) -> Result<()> {
        shapes.push(rows.len(), self.section.as_ref().and(Some(&self.shape)));
        Ok(())
    }

    fn read(&self, cells: &Cells, table: &Plain, out: Buffer) -> Result<()> {
        let (Some(section), Buffer::Bytes(mut out)) = (&self.section, out) else {
            unreachable!("the cells' kind and shapes have been checked");
        };
        let (block_rows, cell_bytes) = (self.header.block_rows, out.len() / cells.rows.len());
        let block_of = |row: u64| {
            let block = row / block_rows;
            (self.file).check(self.header.block_start(block), self.header.block_bytes)?;
            Ok((block * block_rows..(block + 1) * block_rows, block))
        };
        each_run(cells.rows, block_of, |block, _, numbers| {
            let rows = Rows {
                start: self.header.block_start(block) + section.offset,
                rows: numbers.iter().map(|row| row - block * block_rows).collect(),
                cells: Cells {
                    rows: numbers,
                    ..cells.clone()
                },
            };
            let out = out.split_off_mut(..numbers.len() * cell_bytes);
            let out = out.expect("the runs make up the rows");
            match self.levels.is_empty() {
                true => self.read_weights(&rows, section, out.as_chunks_mut().0),
                false => self.read_visibilities(&rows, section, table, out.as_chunks_mut().0),
            }
        })
    }
}
