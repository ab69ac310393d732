//! The uv grid in host memory, and the transform between it and the image.
//!
//! The grid keeps the rows with u ≥ 0. Along v only rows that are used are transformed. Along u two
//! real image rows travel as one complex line, and the padding's rows are never computed.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use rustfft::{FftDirection, FftPlanner};
use wtile_core::Complex32;
use wtile_core::backend::{HostGrid, Sink, Source};
use wtile_core::layout::Layout;

use crate::aligned::Aligned;
use crate::fft::{
    BLOCK, Lines, Plan, add_wrapped, padded, read_wrapped, stretches, transpose_block,
};

/// Image rows that are gathered at once: two cache lines of each grid row.
const GATHERED_ROWS: usize = 2 * BLOCK;
/// Image rows for each thread that are transformed before they are written to the grid.
const BAND_ROWS_PER_THREAD: usize = 32;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Empty,
    /// It holds the image's rows, and has yet to be transformed along v.
    HalfTransformed,
    Cells,
}

#[derive(Default)]
struct Row {
    values: Aligned<Complex32>,
    state: State,
}

struct Reserved {
    layout: Arc<Layout>,
    /// Forward and inverse, each along u and v.
    plans: [[Plan; 2]; 2],
}

/// A grid in host memory. Rows take memory when they are first used.
pub struct CpuGrid {
    level: Level,
    reserved: Option<Reserved>,
    /// `[plane, u]`.
    rows: Vec<Mutex<Row>>,
}

impl CpuGrid {
    /// A grid that uses these vector instructions.
    pub fn new(level: Level) -> Self {
        Self {
            level,
            reserved: None,
            rows: Vec::new(),
        }
    }

    fn reserved(&self) -> &Reserved {
        self.reserved.as_ref().expect("the pipeline reserves first")
    }

    /// The stored row for `u`, and whether that is its mirror image.
    fn lock_row(&self, plane: usize, u: usize) -> (MutexGuard<'_, Row>, bool) {
        let layout = &self.reserved().layout;
        let (period, rows) = (layout.field.grid[0], layout.grid_rows());
        let mirrored = u % period >= rows;
        let stored = if mirrored {
            period - u % period
        } else {
            u % period
        };
        (
            self.rows[plane * rows + stored]
                .lock()
                .expect("no thread panics"),
            mirrored,
        )
    }

    fn plane_rows(&mut self, plane: usize) -> (&Reserved, Vec<&mut Row>) {
        let reserved = self.reserved.as_ref().expect("the pipeline reserves first");
        let rows = reserved.layout.grid_rows();
        let rows = self.rows[plane * rows..][..rows].iter_mut();
        (
            reserved,
            rows.map(|row| row.get_mut().expect("no thread panics"))
                .collect(),
        )
    }
}

/// The image's pixels along an axis, in stretches of at most `longest`, each with its place in the
/// periodic line.
fn image_stretches(
    layout: &Layout,
    axis: usize,
    longest: usize,
) -> impl Iterator<Item = (Range<usize>, usize)> {
    let (pixels, period) = (layout.taper_correction[axis].len(), layout.field.grid[axis]);
    stretches(period - pixels / 2, pixels, period, longest)
}

/// The stretches of a row at −v, for `length` cells from `v` on: each to be taken in reverse.
fn mirrored_stretches(
    v: usize,
    length: usize,
    period: usize,
) -> impl Iterator<Item = (Range<usize>, usize)> {
    let start = period - (v + length - 1) % period;
    stretches(start, length, period, usize::MAX)
        .map(move |(range, at)| (length - range.end..length - range.start, at))
}

fn band_rows() -> usize {
    BAND_ROWS_PER_THREAD * rayon::current_num_threads()
}

impl HostGrid for CpuGrid {
    fn footprint(&self, layout: &Layout) -> u64 {
        let [u, v] = layout.field.grid;
        let grid = layout.mixing.planes() * layout.grid_rows() * padded(v);
        let lines =
            band_rows() * padded(layout.grid_rows()) + 4 * rayon::current_num_threads() * u.max(v);
        ((grid + lines) * size_of::<Complex32>()) as u64
    }

    fn reserve(&mut self, layout: &Arc<Layout>) {
        if self
            .reserved
            .as_ref()
            .is_some_and(|reserved| Arc::ptr_eq(&reserved.layout, layout))
        {
            return;
        }
        let mut planner = FftPlanner::new();
        let plans = [FftDirection::Forward, FftDirection::Inverse].map(|direction| {
            layout
                .field
                .grid
                .map(|size| planner.plan_fft(size, direction))
        });
        self.rows.clear();
        self.rows
            .resize_with(layout.mixing.planes() * layout.grid_rows(), Mutex::default);
        let layout = layout.clone();
        self.reserved = Some(Reserved { layout, plans });
    }

    fn clear(&mut self) {
        for row in &mut self.rows {
            row.get_mut().expect("no thread panics").state = State::Empty;
        }
    }

    fn add_row(&self, plane: usize, [u, v]: [usize; 2], values: &[Complex32]) {
        let period = self.reserved().layout.field.grid[1];
        let (mut row, mirrored) = self.lock_row(plane, u);
        if std::mem::replace(&mut row.state, State::Cells) == State::Empty {
            row.values.at_least(padded(period)).fill(Complex32::ZERO);
        }
        let line = &mut row.values[..period];
        if !mirrored {
            return dispatch!(self.level, _ => add_wrapped(line, v, values));
        }
        for (range, at) in mirrored_stretches(v, values.len(), period) {
            let pairs = line[at..].iter_mut().zip(values[range].iter().rev());
            pairs.for_each(|(cell, value)| *cell += value.conj());
        }
    }

    fn read_row(&self, plane: usize, [u, v]: [usize; 2], values: &mut [Complex32]) {
        let Reserved { layout, plans } = self.reserved();
        let (period, height) = (layout.field.grid[1], layout.field.image.height);
        let (mut row, mirrored) = self.lock_row(plane, u);
        if std::mem::replace(&mut row.state, State::Cells) == State::HalfTransformed {
            row.values[height - height / 2..period - height / 2].fill(Complex32::ZERO);
            Lines::new(&plans[1][1], 0).transform(&mut row.values[..period]);
        }
        let line = &row.values[..period];
        if !mirrored {
            return read_wrapped(line, v, values);
        }
        for (range, at) in mirrored_stretches(v, values.len(), period) {
            let pairs = values[range].iter_mut().rev().zip(&line[at..]);
            pairs.for_each(|(value, cell)| *value = cell.conj());
        }
    }

    fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>) {
        let level = self.level;
        let (Reserved { layout, plans }, mut rows) = self.plane_rows(plane);
        let [along_u, along_v] = &plans[0];
        let used = rows.par_iter_mut().filter(|row| row.state == State::Cells);
        used.for_each_init(
            || Lines::new(along_v, 0),
            |fft, row| fft.transform(&mut row.values[..along_v.len()]),
        );

        let zeros = vec![Complex32::ZERO; padded(along_v.len())];
        let rows: Vec<&[Complex32]> = rows
            .iter()
            .map(|row| {
                if row.state == State::Cells {
                    &row.values[..]
                } else {
                    &zeros[..]
                }
            })
            .collect();
        let (count, stride) = (rows.len(), padded(rows.len()));
        let blocks: Vec<_> = image_stretches(layout, 1, GATHERED_ROWS).collect();
        let scratch = || {
            let pixels = vec![0.0; layout.field.image.width];
            (
                Aligned::new(GATHERED_ROWS * stride),
                Lines::new(along_u, along_u.len()),
                pixels,
            )
        };
        let each = blocks.into_par_iter().with_min_len(2);
        each.for_each_init(scratch, |(halves, fft, pixels), (block, column)| {
            let mut lines: Vec<&mut [Complex32]> = halves.chunks_exact_mut(stride).collect();
            for (index, lines) in lines.chunks_exact_mut(BLOCK).enumerate() {
                transpose_block(level, (|u| rows[u], count), column + index * BLOCK, lines);
            }
            for (pair, y) in lines.chunks_exact(2).zip(block.clone().step_by(2)) {
                // Beside an odd row lies padding, which may be far larger than the image.
                let second = if y + 1 < block.end { &pair[1][..count] } else { &pair[0][..count] };
                dispatch!(level, _ => entangle(&pair[0][..count], second, &mut fft.values[..along_u.len()]));
                let line = fft.transform_own(0);
                for (part, y) in (y..block.end).take(2).enumerate() {
                    dispatch!(level, _ => extract_row(layout, (y, part), scale, line, pixels));
                    sink(y, pixels);
                }
            }
        });
    }

    fn image_to_grid(&mut self, plane: usize, source: Source<f32>) {
        let level = self.level;
        let (Reserved { layout, plans }, mut rows) = self.plane_rows(plane);
        let (along_u, row_length) = (&plans[1][0], padded(layout.field.grid[1]));
        rows.par_iter_mut().for_each(|row| {
            row.values.at_least(row_length);
            row.state = State::HalfTransformed;
        });
        let (count, stride) = (rows.len(), padded(rows.len()));
        let mut band = Aligned::new(band_rows() * stride);
        for (ys, column) in image_stretches(layout, 1, band_rows()) {
            let scratch = || {
                (
                    Lines::new(along_u, along_u.len()),
                    vec![0.0; layout.field.image.width],
                )
            };
            let pairs = band
                .par_chunks_exact_mut(2 * stride)
                .zip(ys.clone().into_par_iter().step_by(2));
            pairs.with_min_len(4).for_each_init(scratch, |(fft, pixels), (pair, y)| {
                fft.values.fill(Complex32::ZERO);
                for (part, y) in (y..ys.end).take(2).enumerate() {
                    source(y, pixels);
                    dispatch!(level, _ => insert_row(layout, (y, part), pixels, &mut fft.values));
                }
                let (line, (first, second)) = (fft.transform_own(0), pair.split_at_mut(stride));
                dispatch!(level, _ => disentangle(line, &mut first[..count], &mut second[..count]));
            });
            let band = &band[..];
            rows.par_chunks_mut(BLOCK)
                .enumerate()
                .for_each(|(block, rows)| {
                    let mut targets: Vec<_> = rows
                        .iter_mut()
                        .map(|row| &mut row.values[column..])
                        .collect();
                    transpose_block(
                        level,
                        (|y| &band[y * stride..], ys.len()),
                        block * BLOCK,
                        &mut targets,
                    );
                });
        }
    }
}

/// The line whose transform is twice the real part of that of `a`, plus i times the same of `b`.
#[inline(always)]
fn entangle(a: &[Complex32], b: &[Complex32], line: &mut [Complex32]) {
    let half = line.len() / 2;
    let (positive, negative) = line.split_at_mut(half);
    for ((value, a), b) in positive.iter_mut().zip(a).zip(b) {
        *value = Complex32::new(a.re - b.im, a.im + b.re);
    }
    for ((value, a), b) in negative.iter_mut().rev().zip(&a[1..]).zip(&b[1..]) {
        *value = Complex32::new(a.re + b.im, b.re - a.im);
    }
    for k in [0, half] {
        line[k] = Complex32::new(2.0 * a[k].re, 2.0 * b[k].re);
    }
}

/// Twice the transforms of the real and of the imaginary part, from the transform of both.
#[inline(always)]
fn disentangle(line: &[Complex32], a: &mut [Complex32], b: &mut [Complex32]) {
    (a[0], b[0]) = ((2.0 * line[0].re).into(), (2.0 * line[0].im).into());
    let pairs = line[1..].iter().zip(line.iter().rev());
    for ((a, b), (ahead, behind)) in a[1..].iter_mut().zip(&mut b[1..]).zip(pairs) {
        *a = Complex32::new(ahead.re + behind.re, ahead.im - behind.im);
        *b = Complex32::new(ahead.im + behind.im, behind.re - ahead.re);
    }
}

/// Takes image row `y` from the real (0) or imaginary (1) `part` of a line, and divides out the taper.
#[inline(always)]
fn extract_row(
    layout: &Layout,
    (y, part): (usize, usize),
    scale: f32,
    line: &[Complex32],
    pixels: &mut [f32],
) {
    let scale = 0.5 * scale * layout.taper_correction[1][y];
    for (range, at) in image_stretches(layout, 0, usize::MAX) {
        let inputs = line[at..]
            .iter()
            .zip(&layout.taper_correction[0][range.clone()]);
        for (pixel, (value, correction)) in pixels[range].iter_mut().zip(inputs) {
            *pixel = if part == 0 { value.re } else { value.im } * (correction * scale);
        }
    }
    blank_below_horizon(layout, y, pixels);
}

/// The adjoint of [`extract_row`].
#[inline(always)]
fn insert_row(
    layout: &Layout,
    (y, part): (usize, usize),
    pixels: &mut [f32],
    line: &mut [Complex32],
) {
    blank_below_horizon(layout, y, pixels);
    let scale = 0.5 * layout.taper_correction[1][y];
    for (range, at) in image_stretches(layout, 0, usize::MAX) {
        let inputs = pixels[range.clone()]
            .iter()
            .zip(&layout.taper_correction[0][range]);
        for (value, (pixel, correction)) in line[at..].iter_mut().zip(inputs) {
            let corrected = pixel * (correction * scale);
            *value = if part == 0 {
                corrected.into()
            } else {
                Complex32::new(value.re, corrected)
            };
        }
    }
}

#[inline(always)]
fn blank_below_horizon(layout: &Layout, y: usize, pixels: &mut [f32]) {
    let [first, end] = layout.visible[y];
    pixels[..first as usize].fill(0.0);
    pixels[end as usize..].fill(0.0);
}
