//! Between the grid and the image, a band of image rows at a time. One band crosses the bus while
//! the next is transformed, so no whole image is ever on the device.

use std::ops::Range;

use cudarc::driver::CudaEvent;
use wtile_core::backend::{Direction, PIECE_BYTES, Pieces, Sink, Source};
use wtile_core::report::Stage;
use wtile_core::{Complex32, Result};

use crate::DeviceImage;
use crate::arguments::GridFftArguments;
use crate::device::InStage;
use crate::engine::{Engine, order};
use crate::fft::Sign;
use crate::fft_split::Shape;
use crate::kernels::Kernel;
use crate::memory::DevicePointer;

const STAGE: &str = "the grid's FFT";
/// The side of the square that a block turns, and the rows of threads that do it.
const SQUARE: usize = 32;
const SQUARE_STEP: usize = 8;
/// The most values in a band's lines. Larger bands only delay the first copy.
const MAX_BAND_VALUES: usize = 16 << 20;
/// The most pairs of rows in a band, which is the most blocks along y in a launch.
const MAX_BAND_PAIRS: usize = 65535;

impl Engine {
    pub fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>) -> Result<()> {
        self.transform_along_v(Direction::Image, plane)?;
        let mut pending: Option<(GridFftArguments, CudaEvent)> = None;
        for (index, rows) in self.bands().enumerate() {
            let band = self.band_arguments(plane, index, rows, scale);
            self.timed(Stage::GridFft, |engine| engine.lines_to_rows(band))?;
            let made = self.streams.compute.record_event(None).in_stage(STAGE)?;
            if let Some((band, made)) = pending.replace((band, made)) {
                self.download_band(band, &made, sink)?;
            }
        }
        pending.map_or(Ok(()), |(band, made)| self.download_band(band, &made, sink))
    }

    pub fn image_to_grid(&mut self, plane: usize, source: Source<f32>) -> Result<()> {
        let mut previous = self.streams.compute.record_event(None).in_stage(STAGE)?;
        self.streams.upload.wait(&previous).in_stage(STAGE)?;
        for (index, rows) in self.bands().enumerate() {
            let band = self.band_arguments(plane, index, rows, 1.0);
            let (pieces, piece_rows) = band_pieces(&band);
            self.bulk.upload(
                &self.streams.upload,
                band.pixels,
                &pieces,
                &|piece, pixels| {
                    let rows = pixels.chunks_exact_mut(band.image_size[0] as usize);
                    (band.first_row as usize + piece * piece_rows..)
                        .zip(rows)
                        .for_each(|(y, row)| source(y, row));
                },
            )?;
            order(&self.streams.upload, &self.streams.compute)?;
            // The next band takes the half of the buffer that the previous one had.
            self.streams.upload.wait(&previous).in_stage(STAGE)?;
            self.timed(Stage::GridFft, |engine| engine.rows_to_lines(band))?;
            previous = self.streams.compute.record_event(None).in_stage(STAGE)?;
        }
        self.transform_along_v(Direction::Predict, plane)
    }

    /// Returns the first row with a pixel that is not finite. The pipeline has checked the shape.
    pub fn device_image(
        &mut self,
        direction: Direction,
        plane: usize,
        scale: f32,
        image: &DeviceImage,
    ) -> Result<Option<usize>> {
        let [_, height, width] = self.layout.image_shape();
        // The caller's own streams may still be using the image.
        self.streams
            .compute
            .context()
            .synchronize()
            .in_stage(STAGE)?;
        self.buffers.faulty_rows.zero(&self.streams.compute, 1)?;
        if direction == Direction::Image {
            self.transform_along_v(direction, plane)?;
        }
        for rows in self.bands() {
            let pixels = image.pointer.add((plane * height + rows.start) * width);
            let band = GridFftArguments {
                pixels,
                ..self.band_arguments(plane, 0, rows, scale)
            };
            self.timed(Stage::GridFft, |engine| match direction {
                Direction::Image => engine.lines_to_rows(band),
                Direction::Predict => engine.rows_to_lines(band),
            })?;
        }
        if direction == Direction::Predict {
            self.transform_along_v(direction, plane)?;
        }
        let faulty_rows = self.buffers.faulty_rows.read(0, 1)?[0] as usize;
        Ok((faulty_rows > 0).then_some(height - faulty_rows))
    }

    fn transform_along_v(&mut self, direction: Direction, plane: usize) -> Result<()> {
        self.timed(Stage::GridFft, |engine| {
            let (rows, sign) = match direction {
                Direction::Image => (engine.used_rows, Sign::Forward),
                Direction::Predict => engine
                    .zero_padding(plane)
                    .map(|()| (engine.layout.grid_rows(), Sign::Inverse))?,
            };
            let shape = Shape::Line(engine.layout.field.grid[1]);
            // SAFETY: these rows lie within the plane, which `grid_plane` checks.
            unsafe {
                engine
                    .ffts
                    .transform(engine.grid_plane(plane), shape, rows, sign)
            }
        })
    }

    fn grid_plane(&self, plane: usize) -> DevicePointer<Complex32> {
        let values = self.layout.grid_rows() * self.layout.field.grid[1];
        self.buffers.grid.span(plane * values, values)
    }

    /// Zeroes the cells of each grid row that no image row fills.
    fn zero_padding(&self, plane: usize) -> Result<()> {
        let (length, height) = (self.layout.field.grid[1], self.layout.field.image.height);
        let first = self.grid_plane(plane).add(height - height / 2);
        let bytes = |values: usize| values * size_of::<Complex32>();
        let (rows, stream) = (self.layout.grid_rows(), self.streams.compute.cu_stream());
        // SAFETY: the stretch lies within each row of the plane.
        let outcome = unsafe {
            cudarc::driver::sys::cuMemsetD2D32Async(
                first.0,
                bytes(length),
                0,
                2 * (length - height),
                rows,
                stream,
            )
        };
        outcome.result().in_stage(STAGE)
    }

    fn bands(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let pairs = (self.window_values / 2).min(MAX_BAND_VALUES) / self.layout.field.grid[0];
        let (step, height) = (
            2 << pairs.min(MAX_BAND_PAIRS).ilog2(),
            self.layout.field.image.height,
        );
        (0..height)
            .step_by(step)
            .map(move |first| first..height.min(first + step))
    }

    fn band_arguments(
        &self,
        plane: usize,
        index: usize,
        rows: Range<usize>,
        scale: f32,
    ) -> GridFftArguments {
        let (buffers, field) = (&self.buffers, &self.layout.field);
        let values = rows.len().div_ceil(2) * field.grid[0];
        GridFftArguments {
            grid: self.grid_plane(plane),
            lines: buffers.member_windows.span(0, values),
            pixels: buffers
                .column_windows
                .span(index % 2 * (self.window_values / 2), values)
                .cast(),
            corrections: buffers
                .tables
                .corrections
                .each_ref()
                .map(|table| table.pointer()),
            visible: buffers.tables.visible.pointer(),
            faulty_rows: buffers.faulty_rows.pointer(),
            grid_size: field.grid.map(|size| size as u32),
            image_size: [field.image.width as u32, field.image.height as u32],
            first_row: rows.start as u32,
            rows: rows.len() as u32,
            scale,
        }
    }

    fn turn(&self, kernel: &Kernel<GridFftArguments>, band: GridFftArguments) -> Result<()> {
        let blocks =
            [band.rows as usize, self.layout.grid_rows()].map(|count| count.div_ceil(SQUARE));
        // SAFETY: `band_arguments` has checked the plane and the lines.
        unsafe { kernel.launch(&self.streams.compute, blocks, [SQUARE, SQUARE_STEP], band) }
    }

    fn lines_to_rows(&mut self, band: GridFftArguments) -> Result<()> {
        let (pairs, length) = ((band.rows as usize).div_ceil(2), self.layout.field.grid[0]);
        self.turn(&self.kernels.entangle, band)?;
        // SAFETY: `band_arguments` has checked the lines and the rows.
        unsafe {
            self.ffts
                .transform(band.lines, Shape::Line(length), pairs, Sign::Forward)?;
            self.kernels.extract_rows.launch_each(
                &self.streams.compute,
                self.layout.field.image.width,
                pairs,
                band,
            )
        }
    }

    fn rows_to_lines(&mut self, band: GridFftArguments) -> Result<()> {
        let (pairs, length) = ((band.rows as usize).div_ceil(2), self.layout.field.grid[0]);
        // SAFETY: `band_arguments` has checked the lines and the rows.
        unsafe {
            self.kernels
                .insert_rows
                .launch_each(&self.streams.compute, length, pairs, band)?;
            self.ffts
                .transform(band.lines, Shape::Line(length), pairs, Sign::Inverse)?;
        }
        self.turn(&self.kernels.disentangle, band)
    }

    fn download_band(
        &self,
        band: GridFftArguments,
        made: &CudaEvent,
        sink: Sink<f32>,
    ) -> Result<()> {
        self.streams.download.wait(made).in_stage(STAGE)?;
        let (pieces, piece_rows) = band_pieces(&band);
        self.bulk.download(
            &self.streams.download,
            band.pixels,
            &pieces,
            &|piece, pixels| {
                let rows = pixels.chunks_exact(band.image_size[0] as usize);
                (band.first_row as usize + piece * piece_rows..)
                    .zip(rows)
                    .for_each(|(y, row)| sink(y, row));
            },
        )
    }
}

/// The pieces that a band is moved in, and the rows in each.
fn band_pieces(band: &GridFftArguments) -> (Pieces, usize) {
    let width = band.image_size[0] as usize;
    let rows = (PIECE_BYTES / (width * size_of::<f32>())).max(1);
    (Pieces::even(band.rows as usize * width, rows * width), rows)
}
