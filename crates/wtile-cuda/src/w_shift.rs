//! Between leaves and branches, and between branches and the grid.

use wtile_core::Result;
use wtile_core::backend::{Direction, HostGrid, MAX_SHIFT_MEMBERS, ShiftBatch};
use wtile_core::layout::TileLevel;
use wtile_core::report::Stage;

use crate::arguments::{ClearArguments, ShiftArguments};
use crate::engine::Engine;
use crate::fft::Sign;
use crate::fft_split::Shape;
use crate::kernels::Kernel;

/// The threads that cover an array: whole warps along v, each thread with a cell in four rows.
fn threads_for(size: [usize; 2]) -> usize {
    size[0].div_ceil(4) * size[1].next_multiple_of(32)
}

impl Engine {
    pub fn clear_tiles(&mut self, level: TileLevel, slots: &[u32]) -> Result<()> {
        let [rows, length] = self.layout.tiles.size(level);
        let size = [self.layout.mixing.planes() * rows, length];
        for slots in slots.chunks(MAX_SHIFT_MEMBERS) {
            self.plans.upload_slices(
                &self.streams.compute,
                &[self.buffers.tile_slots.receiving(slots)],
            )?;
            let arguments = ClearArguments {
                slots: self.buffers.tile_slots.pointer(),
                tiles: self.buffers.tiles[level as usize].pointer(),
                size: size.map(|size| size as u32),
            };
            self.timed(Stage::WTiles, |engine| {
                // SAFETY: the slots are the capacity's.
                unsafe {
                    engine.kernels.clear_tiles.launch_each(
                        &engine.streams.compute,
                        threads_for(size),
                        slots.len(),
                        arguments,
                    )
                }
            })?;
        }
        Ok(())
    }

    /// With a `host_grid`, the patches of branches cross the bus instead of meeting the device's grid.
    pub fn shift_tiles(
        &mut self,
        direction: Direction,
        batch: &ShiftBatch,
        host_grid: Option<&dyn HostGrid>,
    ) -> Result<()> {
        let plan = [
            self.buffers.members.receiving(&batch.members),
            self.buffers.columns.receiving(&batch.columns),
        ];
        self.plans.upload_slices(&self.streams.compute, &plan)?;
        let host_grid = host_grid.filter(|_| batch.level == TileLevel::Branch);
        if direction == Direction::Predict
            && let Some(grid) = host_grid
        {
            self.upload_patches(batch, grid)?;
        }
        self.timed(Stage::WTiles, |engine| match direction {
            Direction::Image => engine.merge(batch, host_grid.is_none()),
            Direction::Predict => engine.split(batch, host_grid.is_none()),
        })?;
        match (direction, host_grid) {
            (Direction::Image, Some(grid)) => self.download_patches(batch, grid),
            _ => Ok(()),
        }
    }

    fn merge(&mut self, batch: &ShiftBatch, target_on_device: bool) -> Result<()> {
        let (kernels, arguments) = (self.kernels.clone(), self.shift_arguments(batch));
        let (size, members, columns) =
            (batch.window.size, batch.members.len(), batch.columns.len());
        self.each_cell(&kernels.load_tiles, size, members, arguments)?;
        if batch.window.transformed {
            // SAFETY: `shift_arguments` has checked the windows.
            unsafe {
                self.ffts.transform(
                    arguments.member_windows,
                    Shape::Plane(size),
                    members,
                    Sign::Forward,
                )?;
                self.each_cell(&kernels.sum_screened, size, columns, arguments)?;
                self.ffts.transform(
                    arguments.column_windows,
                    Shape::Plane(size),
                    columns,
                    Sign::Inverse,
                )?;
            }
        }
        if batch.level == TileLevel::Branch {
            self.note_used_rows(batch);
        }
        match target_on_device {
            true => self.each_cell(&kernels.add_patches, size, columns, arguments),
            false => Ok(()),
        }
    }

    fn split(&mut self, batch: &ShiftBatch, target_on_device: bool) -> Result<()> {
        let (kernels, arguments) = (self.kernels.clone(), self.shift_arguments(batch));
        let (size, members, columns) =
            (batch.window.size, batch.members.len(), batch.columns.len());
        if target_on_device {
            self.each_cell(&kernels.read_patches, size, columns, arguments)?;
        }
        if batch.window.transformed {
            // SAFETY: `shift_arguments` has checked the windows.
            unsafe {
                self.ffts.transform(
                    arguments.column_windows,
                    Shape::Plane(size),
                    columns,
                    Sign::Forward,
                )?;
                self.each_cell(&kernels.spread_screened, size, columns, arguments)?;
                self.ffts.transform(
                    arguments.member_windows,
                    Shape::Plane(size),
                    members,
                    Sign::Inverse,
                )?;
            }
        }
        self.each_cell(
            &kernels.store_tiles,
            self.layout.tiles.size(batch.level),
            members,
            arguments,
        )
    }

    /// Launches the threads for `copies` arrays of `size`.
    fn each_cell(
        &self,
        kernel: &Kernel<ShiftArguments>,
        size: [usize; 2],
        copies: usize,
        arguments: ShiftArguments,
    ) -> Result<()> {
        // SAFETY: `shift_arguments` has checked the windows, tiles have slots of the capacity, and
        // the kernels wrap every cell of a target.
        unsafe { kernel.launch_each(&self.streams.compute, threads_for(size), copies, arguments) }
    }

    fn shift_arguments(&self, batch: &ShiftBatch) -> ShiftArguments {
        let (buffers, layout, window) = (&self.buffers, &self.layout, &batch.window);
        let branch = layout.tiles.size(TileLevel::Branch);
        let (targets, period, target_rows) = match batch.level {
            TileLevel::Leaf => (
                &buffers.tiles[TileLevel::Branch as usize],
                branch,
                branch[0],
            ),
            TileLevel::Branch => (&buffers.grid, layout.field.grid, layout.grid_rows()),
        };
        let column_windows = buffers
            .column_windows
            .span(0, batch.columns.len() * window.pixels());
        let narrow = |sizes: [usize; 2]| sizes.map(|size| size as u32);
        ShiftArguments {
            members: buffers.members.pointer(),
            columns: buffers.columns.pointer(),
            tiles: buffers.tiles[batch.level as usize].pointer(),
            targets: targets.pointer(),
            // A tile that passes straight through is alone in its column, and is its window.
            member_windows: match window.transformed {
                true => buffers
                    .member_windows
                    .span(0, batch.members.len() * window.pixels()),
                false => column_windows,
            },
            column_windows,
            steps: window.size.map(|size| (size as f64).recip()),
            curvature: layout.field.curvature,
            w_kernel: layout.subgrid.w_kernel,
            size: narrow(window.size),
            padding: narrow(window.padding),
            extent: narrow(window.extent),
            tile_size: narrow(layout.tiles.size(batch.level)),
            target_period: narrow(period),
            target_rows: target_rows as u32,
        }
    }

    fn note_used_rows(&mut self, batch: &ShiftBatch) {
        let (period, extent) = (self.layout.field.grid[0], batch.window.extent[0]);
        for column in &batch.columns {
            let first = column.origin[0] as usize;
            let stored = |u: usize| (u % period).min(period - u % period);
            let reaches_last_row = (period + period / 2 - first) % period < extent;
            let highest = if reaches_last_row {
                period / 2
            } else {
                stored(first).max(stored(first + extent - 1))
            };
            self.used_rows = self.used_rows.max(highest + 1);
        }
    }
}
