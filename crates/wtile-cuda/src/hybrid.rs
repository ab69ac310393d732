//! Carries the patches of branches across the bus, to and from a grid in host memory.

use std::ops::Range;

use wtile_core::backend::{HostGrid, PIECE_BYTES, Pieces, ShiftBatch};
use wtile_core::{Complex32, Result};

use crate::engine::{Engine, order};

const PIECE_VALUES: usize = PIECE_BYTES / size_of::<Complex32>();

fn pieces(batch: &ShiftBatch) -> Pieces {
    Pieces::even(batch.columns.len() * batch.window.pixels(), PIECE_VALUES)
}

/// Calls `visit(plane, first cell, values)` for each stretch of a piece that lies along one grid row.
fn each_stretch(
    batch: &ShiftBatch,
    piece: usize,
    length: usize,
    mut visit: impl FnMut(usize, [usize; 2], Range<usize>),
) {
    let window = &batch.window;
    let mut done = 0;
    while done < length {
        let at = piece * PIECE_VALUES + done;
        let column = &batch.columns[at / window.pixels()];
        let in_window = [at % window.pixels() / window.size[1], at % window.size[1]];
        let in_patch =
            [0, 1].map(|axis| (in_window[axis] + window.padding[axis]) % window.size[axis]);
        let count = (window.size[1] - in_window[1].max(in_patch[1])).min(length - done);
        let cell = [0, 1].map(|axis| column.origin[axis] as usize + in_patch[axis]);
        visit(column.target as usize, cell, done..done + count);
        done += count;
    }
}

impl Engine {
    /// Adds the columns' windows to the grid as they arrive.
    pub fn download_patches(&self, batch: &ShiftBatch, grid: &dyn HostGrid) -> Result<()> {
        order(&self.streams.compute, &self.streams.download)?;
        let pieces = pieces(batch);
        let windows = self.buffers.column_windows.span(0, pieces.total());
        self.bulk.download(
            &self.streams.download,
            windows,
            &pieces,
            &|piece, values| {
                each_stretch(batch, piece, values.len(), |plane, cell, range| {
                    grid.add_row(plane, cell, &values[range])
                });
            },
        )
    }

    /// Fills the columns' windows from the grid.
    pub fn upload_patches(&self, batch: &ShiftBatch, grid: &dyn HostGrid) -> Result<()> {
        let pieces = pieces(batch);
        let windows = self.buffers.column_windows.span(0, pieces.total());
        self.bulk
            .upload(&self.streams.compute, windows, &pieces, &|piece, values| {
                each_stretch(batch, piece, values.len(), |plane, cell, range| {
                    grid.read_row(plane, cell, &mut values[range])
                });
            })
    }
}
