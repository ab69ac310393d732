//! Where a cube's values lie.
//!
//! Tiles follow one another with the last axis fastest, as do the values in a tile. So a value's
//! position is a sum of one term for each axis. The cube's first axes count cells, and the others
//! are a cell's own.

use std::ops::Range;

use super::header;
use crate::kind::Kind;
use crate::pieces::Pieces;

/// No file is this large, and sums of such positions in bits do not overflow.
const MAX_BYTES: u64 = 1 << 56;

#[derive(Clone, Copy)]
struct Axis {
    length: u64,
    tile: u64,
    /// The bits from one tile to the next along it, and from one value to the next in a tile.
    tile_stride: u64,
    stride: u64,
}

impl Axis {
    /// The bits to the tile of this index, and to its value within that tile.
    #[inline]
    fn position(self, index: u64) -> [u64; 2] {
        [
            index / self.tile * self.tile_stride,
            index % self.tile * self.stride,
        ]
    }
}

pub(super) struct Cube {
    /// An index into the manager's files.
    pub file: usize,
    /// The byte after its last tile.
    pub end: u64,
    /// The bit at which the column starts in the first tile.
    start: u64,
    value_bits: u64,
    row_axes: Vec<Axis>,
    cell_axes: Vec<Axis>,
    cell: Vec<usize>,
}

/// Values of a cell that are adjacent in a tile.
#[derive(Clone, Copy)]
pub(super) struct Stripe {
    /// The bits to its tile, and to its first value within that, from those of the cell's first.
    position: [u64; 2],
    /// The index of its first value among those that are wanted of the cell.
    at: usize,
    count: usize,
}

impl Cube {
    /// The cube as the column `place` sees it, among columns of these `kinds` that share its tiles.
    pub fn new(
        stored: &header::Cube,
        file: usize,
        cell_axes: usize,
        kinds: &[Kind],
        place: usize,
    ) -> Option<Self> {
        let first_cell_axis = stored.shape.len().checked_sub(cell_axes)?;
        let is_empty = stored.shape.contains(&0);
        if stored.tile.len() != stored.shape.len() || (stored.tile.contains(&0) && !is_empty) {
            return None;
        }
        let values = stored.tile.iter().product();
        let bytes_of = |kinds: &[Kind]| {
            let bytes = kinds.iter().map(|kind| kind.stored_bytes(values));
            Some(bytes.fold(0, u64::saturating_add)).filter(|&bytes| bytes < MAX_BYTES)
        };
        let (mut tile_stride, mut stride) = (8 * bytes_of(kinds)?, kinds[place].bits());
        let mut axes = Vec::new();
        for (&length, &tile) in stored.shape.iter().zip(&stored.tile).rev() {
            let (length, tile) = (length as u64, tile.max(1) as u64);
            axes.push(Axis {
                length,
                tile,
                tile_stride,
                stride,
            });
            stride *= tile;
            tile_stride = tile_stride.checked_mul(length.div_ceil(tile).max(1))?;
        }
        if tile_stride / 8 > MAX_BYTES || stored.offset > MAX_BYTES {
            return None;
        }
        axes.reverse();
        Some(Self {
            file,
            end: if is_empty {
                0
            } else {
                stored.offset + tile_stride / 8
            },
            start: 8 * (stored.offset + bytes_of(&kinds[..place])?),
            value_bits: kinds[place].bits(),
            cell_axes: axes.split_off(first_cell_axis),
            row_axes: axes,
            cell: stored.shape[first_cell_axis..].to_vec(),
        })
    }

    /// The shape of its cells.
    pub fn cell(&self) -> &[usize] {
        &self.cell
    }

    /// How many cells it has.
    pub fn cells(&self) -> u64 {
        self.row_axes.iter().map(|axis| axis.length).product()
    }

    /// How many cells share an index along its slowest axis.
    pub fn slab_cells(&self) -> u64 {
        self.row_axes
            .iter()
            .skip(1)
            .map(|axis| axis.length)
            .product()
    }

    /// The index of the cell at `place` along an axis that counts cells, unless `axis` is one of
    /// the cell's own. Axes are counted from the fastest.
    pub fn row_index(&self, place: u64, axis: usize) -> Option<u64> {
        let mut lengths = self.row_axes.iter().rev().map(|axis| axis.length);
        let faster = lengths.by_ref().take(axis.checked_sub(self.cell.len())?);
        let step: u64 = faster.product();
        Some(place / step % lengths.next()?)
    }

    /// The stripes that make up this part of a cell's first axis, tile after tile.
    pub fn stripes(&self, part: Range<usize>) -> Vec<Stripe> {
        let mut stripes = vec![Stripe {
            position: [0; 2],
            at: 0,
            count: 1,
        }];
        // The values of the cell from one index of an axis to the next.
        let mut step = 1;
        for (number, axis) in self.cell_axes.iter().enumerate().rev() {
            let wanted = match number {
                0 => part.clone(),
                _ => 0..axis.length as usize,
            };
            // While a tile spans exactly the faster axes, a stripe runs on along this one.
            let runs_on = stripes.len() == 1 && axis.stride == step as u64 * self.value_bits;
            let (mut next, mut index) = (Vec::new(), wanted.start);
            while index < wanted.end {
                let in_tile = (axis.tile - index as u64 % axis.tile) as usize;
                let indices = if runs_on {
                    in_tile.min(wanted.end - index)
                } else {
                    1
                };
                let [tile, within] = axis.position(index as u64);
                next.extend(stripes.iter().map(|stripe| Stripe {
                    position: [stripe.position[0] + tile, stripe.position[1] + within],
                    at: stripe.at + (index - wanted.start) * step,
                    count: stripe.count * indices,
                }));
                index += indices;
            }
            (stripes, step) = (next, step * wanted.len());
        }
        stripes.sort_by_key(|stripe| stripe.position);
        stripes
    }

    /// The bits to the first tile of the cell at `place`, and to its first value within that.
    #[inline]
    fn cell_position(&self, mut place: u64) -> [u64; 2] {
        if let [axis] = self.row_axes[..] {
            return axis.position(place);
        }
        (self.row_axes.iter().rev()).fold([0, 0], |[tiles, values], axis| {
            let [tile, within] = axis.position(place % axis.length);
            place /= axis.length;
            [tiles + tile, values + within]
        })
    }

    /// Adds the stripes of the cells at `places` to `pieces`. The buffer has `count` values for
    /// each cell, and these cells start with its cell `first`.
    pub fn locate(
        &self,
        places: impl Iterator<Item = u64>,
        stripes: &[Stripe],
        first: usize,
        count: usize,
        pieces: &mut Pieces,
    ) {
        let positions = Vec::from_iter(places.map(|place| self.cell_position(place)).zip(first..));
        let place = |([tile, within], index): ([u64; 2], usize), stripe: &Stripe| {
            let bit = self.start + tile + within + stripe.position[0] + stripe.position[1];
            (bit, index * count + stripe.at)
        };
        let cell_bits = self.row_axes.last().map_or(0, |axis| axis.stride);
        // Tile by tile, so that the pieces are in the order of the file.
        for cells in positions.chunk_by(|a, b| a.0[0] == b.0[0]) {
            let runs = Vec::from_iter(cells.chunk_by(|a, b| a.0[1] + cell_bits == b.0[1]));
            for stripes in stripes.chunk_by(|a, b| a.position[0] == b.position[0]) {
                // A stripe that is all of its cell in the tile runs on into the next cell's.
                if let [stripe] = stripes
                    && stripe.count as u64 * self.value_bits == cell_bits
                {
                    for run in &runs {
                        let (bit, at) = place(run[0], stripe);
                        pieces.push_lines(bit, at, stripe.count, run.len(), count);
                    }
                    continue;
                }
                for &cell in cells {
                    for stripe in stripes {
                        let (bit, at) = place(cell, stripe);
                        pieces.push(bit, at, stripe.count);
                    }
                }
            }
        }
    }
}
