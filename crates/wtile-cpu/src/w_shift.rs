//! Shifts tiles in w: transforms each to the image domain, multiplies by the screen of its w, and
//! transforms back. The tiles of a column are summed in between and share the transform on the
//! side of their parent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, RwLock};

use fearless_simd::{Level, Simd, dispatch, prelude::*};
use rayon::prelude::*;
use rustfft::{FftDirection, FftPlanner};
use wtile_core::Complex32;
use wtile_core::backend::{Column, Direction, HostGrid, Member, ShiftBatch};
use wtile_core::layout::{Layout, TileLevel, Window};

use crate::aligned::Aligned;
use crate::fft::{
    BLOCK, Lines, Plan, add_wrapped, padded, read_wrapped, stretches, transpose_block,
};
use crate::grid_fft::CpuGrid;
use crate::vector::{WIDEST, complex_product, load, load_complex, phasor, store_complex};

/// One plane of a tile, allocated on first use.
pub type Tile = RwLock<Aligned<Complex32>>;

/// Windows up to this size keep ν in a table; larger ones would not find it in the cache.
const TABLE_PIXELS: usize = 1024 * 1024;

/// The buffers and plans that outlive a batch.
pub struct Shifter {
    planner: Mutex<FftPlanner<f32>>,
    memory: Aligned<Complex32>,
    /// ν for a window size, as `[v, u]`.
    table: ([usize; 2], Vec<f64>),
}

impl Shifter {
    pub fn new() -> Self {
        Self {
            planner: Mutex::new(FftPlanner::new()),
            memory: Aligned::default(),
            table: Default::default(),
        }
    }

    /// An upper bound on its size for windows of `pixels` in all.
    pub fn bytes(pixels: usize) -> usize {
        (2 * pixels + pixels / 4) * size_of::<Complex32>()
            + pixels.min(TABLE_PIXELS) * size_of::<f64>()
    }

    pub fn shift(&mut self, direction: Direction, batch: &ShiftBatch, context: Context) {
        let window = batch.window;
        if !window.transformed {
            return batch
                .columns
                .par_iter()
                .for_each(|column| context.pass_straight(direction, batch, column));
        }
        if window.pixels() <= TABLE_PIXELS && self.table.0 != window.size {
            let mut table = vec![0.0; window.pixels()];
            let lines = table.par_chunks_mut(window.size[0]).enumerate();
            lines.for_each(|(line, nu)| context.curvature_line(&window, line, nu));
            self.table = (window.size, table);
        }
        let threads = rayon::current_num_threads();
        let by_column = batch.columns.len() >= threads;
        let planner = self.planner.get_mut().expect("no thread panics");
        let job = Job {
            plans: [FftDirection::Forward, FftDirection::Inverse]
                .map(|direction| window.size.map(|size| planner.plan_fft(size, direction))),
            table: (self.table.0 == window.size).then_some(&self.table.1[..]),
            min_lines: if by_column { usize::MAX } else { 1 },
            context,
            batch,
        };
        // The spectrum, and either axis half transformed.
        let [u, v] = window.size;
        let each = (u * padded(v)).max(v * padded(u));
        let workers = if by_column { threads } else { 1 };
        let next = AtomicUsize::new(0);
        self.memory
            .at_least(2 * each * workers)
            .par_chunks_mut(2 * each)
            .for_each(|memory| {
                let (half, spectrum) = memory.split_at_mut(each);
                let spectrum: Vec<_> = spectrum
                    .chunks_exact_mut(padded(u))
                    .map(Mutex::new)
                    .collect();
                while let Some(column) = batch.columns.get(next.fetch_add(1, Ordering::Relaxed)) {
                    match direction {
                        Direction::Image => job.merge(column, half, &spectrum),
                        Direction::Predict => job.split(column, half, &spectrum),
                    }
                }
            });
    }
}

/// The tiles and the grid.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub layout: &'a Layout,
    pub level: Level,
    pub tiles: &'a [Vec<Tile>; 2],
    pub grid: &'a CpuGrid,
}

fn members<'a>(batch: &'a ShiftBatch, column: &Column) -> &'a [Member] {
    &batch.members[column.first_member as usize..][..column.members as usize]
}

impl Context<'_> {
    fn tile(&self, level: TileLevel, index: u32) -> &Tile {
        &self.tiles[level as usize][index as usize]
    }

    /// Adds `values` to a row of the column's patch, from `first` on.
    fn add_to_patch(
        &self,
        level: TileLevel,
        column: &Column,
        [row, first]: [usize; 2],
        values: &[Complex32],
    ) {
        let cell = [
            column.origin[0] as usize + row,
            column.origin[1] as usize + first,
        ];
        if level == TileLevel::Branch {
            return self.grid.add_row(column.target as usize, cell, values);
        }
        let [rows, length] = self.layout.tiles.size(TileLevel::Branch);
        let mut branch = self
            .tile(TileLevel::Branch, column.target)
            .write()
            .expect("no thread panics");
        let line = &mut branch[cell[0] % rows * length..][..length];
        dispatch!(self.level, _ => add_wrapped(line, cell[1], values));
    }

    fn read_patch(
        &self,
        level: TileLevel,
        column: &Column,
        [row, first]: [usize; 2],
        values: &mut [Complex32],
    ) {
        let cell = [
            column.origin[0] as usize + row,
            column.origin[1] as usize + first,
        ];
        if level == TileLevel::Branch {
            return self.grid.read_row(column.target as usize, cell, values);
        }
        let [rows, length] = self.layout.tiles.size(TileLevel::Branch);
        let branch = self
            .tile(TileLevel::Branch, column.target)
            .read()
            .expect("no thread panics");
        read_wrapped(
            &branch[cell[0] % rows * length..][..length],
            cell[1],
            values,
        );
    }

    fn pass_straight(&self, direction: Direction, batch: &ShiftBatch, column: &Column) {
        let [rows, length] = batch.window.size;
        for member in members(batch, column) {
            let mut tile = self
                .tile(batch.level, member.tile)
                .write()
                .expect("no thread panics");
            for (row, values) in tile
                .at_least(rows * length)
                .chunks_exact_mut(length)
                .enumerate()
            {
                match direction {
                    Direction::Image => self.add_to_patch(batch.level, column, [row, 0], values),
                    Direction::Predict => self.read_patch(batch.level, column, [row, 0], values),
                }
            }
        }
    }

    /// ν along u, for one line of a window's spectrum.
    fn curvature_line(&self, window: &Window, line: usize, nu: &mut [f64]) {
        let position = |index: usize, size: usize| {
            let (index, size) = (index as i32, size as i32);
            f64::from(if 2 * index < size {
                index
            } else {
                index - size
            }) * f64::from(size).recip()
        };
        let (curvature, eta) = (self.layout.field.curvature, position(line, window.size[1]));
        dispatch!(self.level, _ => for (index, nu) in nu.iter_mut().enumerate() {
            *nu = curvature.at(position(index, window.size[0]), eta);
        });
    }
}

/// The lines of a column's image, each along u.
type Spectrum<'a> = [Mutex<&'a mut [Complex32]>];

struct Job<'a> {
    context: Context<'a>,
    batch: &'a ShiftBatch,
    /// Forward and inverse, each along u and v.
    plans: [[Plan; 2]; 2],
    table: Option<&'a [f64]>,
    /// The fewest lines that a thread takes: all of them when threads have their own columns.
    min_lines: usize,
}

/// Which lines of a periodic axis are wanted: where they begin, and how many.
type Wanted = (usize, usize);

impl Job<'_> {
    fn merge(&self, column: &Column, half: &mut [Complex32], spectrum: &Spectrum) {
        let (level, window) = (self.batch.level, &self.batch.window);
        let [rows, length] = self.context.layout.tiles.size(level);
        for (index, member) in members(self.batch, column).iter().enumerate() {
            let tile = self
                .context
                .tile(level, member.tile)
                .read()
                .expect("no thread panics");
            let fill = |row: usize, line: &mut [Complex32]| {
                line.fill(Complex32::ZERO);
                for row in (row..rows).step_by(window.size[0]) {
                    add_wrapped(line, 0, &tile[row * length..][..length]);
                }
            };
            self.forward(
                half,
                (0, rows.min(window.size[0])),
                fill,
                |line, values, screen| {
                    let mut sum = spectrum[line].lock().expect("no thread panics");
                    screen.apply(self, line, -member.w, values, &mut sum, index > 0);
                },
            );
        }
        let fill = |line: usize, values: &mut [Complex32], _: &mut Screen| {
            let length = window.size[0];
            values[..length]
                .copy_from_slice(&spectrum[line].lock().expect("no thread panics")[..length]);
        };
        self.inverse(half, fill, self.patch_lines(0), |row, values| {
            for (range, at) in self.patch_stretches() {
                self.context.add_to_patch(
                    level,
                    column,
                    [row, range.start],
                    &values[at..][..range.len()],
                );
            }
        });
    }

    fn split(&self, column: &Column, half: &mut [Complex32], spectrum: &Spectrum) {
        let (level, window) = (self.batch.level, &self.batch.window);
        let fill = |row: usize, line: &mut [Complex32]| {
            line.fill(Complex32::ZERO);
            for (range, at) in self.patch_stretches() {
                self.context.read_patch(
                    level,
                    column,
                    [row, range.start],
                    &mut line[at..][..range.len()],
                );
            }
        };
        self.forward(half, self.patch_lines(0), fill, |line, values, _| {
            spectrum[line].lock().expect("no thread panics")[..values.len()]
                .copy_from_slice(values);
        });
        let [rows, length] = self.context.layout.tiles.size(level);
        for member in members(self.batch, column) {
            let tile = self.context.tile(level, member.tile);
            tile.write()
                .expect("no thread panics")
                .at_least(rows * length);
            let fill = |line: usize, values: &mut [Complex32], screen: &mut Screen| {
                let image = spectrum[line].lock().expect("no thread panics");
                screen.apply(self, line, member.w, &image, values, false);
            };
            self.inverse(half, fill, (0, rows.min(window.size[0])), |row, values| {
                let mut tile = tile.write().expect("no thread panics");
                for row in (row..rows).step_by(window.size[0]) {
                    read_wrapped(values, 0, &mut tile[row * length..][..length]);
                }
            });
        }
    }

    fn patch_lines(&self, axis: usize) -> Wanted {
        let window = &self.batch.window;
        (
            window.size[axis] - window.padding[axis],
            window.extent[axis],
        )
    }

    fn patch_stretches(&self) -> impl Iterator<Item = (std::ops::Range<usize>, usize)> {
        let (start, length) = self.patch_lines(1);
        stretches(start, length, self.batch.window.size[1], usize::MAX)
    }

    /// Transforms the rows that `fill` gives, the others being zero, and hands each padded line of
    /// the spectrum to `take`.
    fn forward(
        &self,
        half: &mut [Complex32],
        rows: Wanted,
        fill: impl Fn(usize, &mut [Complex32]) + Sync,
        take: impl Fn(usize, &[Complex32], &mut Screen) + Sync,
    ) {
        let [along_u, along_v] = &self.plans[0];
        let fill = |row: usize, line: &mut [Complex32], _: &mut Screen| {
            fill(row, &mut line[..along_v.len()])
        };
        self.first_pass(along_v, half, rows.1, fill);
        self.second_pass(
            along_u,
            (half, along_v.len()),
            rows,
            (0, along_v.len()),
            take,
        );
    }

    /// Transforms back the padded lines that `fill` gives, and hands the wanted rows to `take`.
    fn inverse(
        &self,
        half: &mut [Complex32],
        fill: impl Fn(usize, &mut [Complex32], &mut Screen) + Sync,
        rows: Wanted,
        take: impl Fn(usize, &[Complex32]) + Sync,
    ) {
        let [along_u, along_v] = &self.plans[1];
        self.first_pass(along_u, half, along_v.len(), fill);
        let take =
            |row: usize, line: &[Complex32], _: &mut Screen| take(row, &line[..along_v.len()]);
        self.second_pass(
            along_v,
            (half, along_u.len()),
            (0, along_v.len()),
            rows,
            take,
        );
    }

    fn first_pass(
        &self,
        plan: &Plan,
        half: &mut [Complex32],
        lines: usize,
        fill: impl Fn(usize, &mut [Complex32], &mut Screen) + Sync,
    ) {
        let stride = padded(plan.len());
        let each = half[..lines * stride]
            .par_chunks_exact_mut(stride)
            .enumerate();
        let scratch = || (Lines::new(plan, 0), Screen::new(plan.len()));
        each.with_min_len(self.min_lines.max(BLOCK)).for_each_init(
            scratch,
            |(fft, screen), (index, line)| {
                fill(index, line, screen);
                fft.transform(&mut line[..plan.len()]);
            },
        );
    }

    /// Transforms the `wanted` columns of `half`, whose lines are `width` long and lie at `filled`.
    fn second_pass(
        &self,
        plan: &Plan,
        (half, width): (&[Complex32], usize),
        filled: Wanted,
        wanted: Wanted,
        take: impl Fn(usize, &[Complex32], &mut Screen) + Sync,
    ) {
        let (half_stride, stride) = (padded(width), padded(plan.len()));
        let blocks: Vec<_> = stretches(wanted.0, wanted.1, width, BLOCK).collect();
        let scratch = || (Lines::new(plan, BLOCK * stride), Screen::new(plan.len()));
        let each = blocks.into_par_iter().with_min_len(self.min_lines);
        each.for_each_init(scratch, |(lines, screen), (block, column)| {
            let gap = stretches(
                filled.0 + filled.1,
                plan.len() - filled.1,
                plan.len(),
                usize::MAX,
            );
            for (range, at) in gap {
                for line in lines.values.chunks_exact_mut(stride) {
                    line[at..][..range.len()].fill(Complex32::ZERO);
                }
            }
            for (range, at) in stretches(filled.0, filled.1, plan.len(), usize::MAX) {
                let mut each_line = lines.values.chunks_exact_mut(stride);
                let mut targets =
                    [(); BLOCK].map(|()| &mut each_line.next().expect("sized above")[at..]);
                let row = |index: usize| &half[(range.start + index) * half_stride..];
                transpose_block(self.context.level, (row, range.len()), column, &mut targets);
            }
            for (offset, index) in block.enumerate() {
                lines.transform_own(offset * stride);
                take(index, &lines.values[offset * stride..][..stride], screen);
            }
        });
    }
}

/// One line of a screen.
struct Screen {
    nu: Vec<f64>,
    turns: Aligned<f32>,
    gains: Aligned<f32>,
}

impl Screen {
    fn new(length: usize) -> Self {
        Self {
            nu: vec![0.0; length],
            turns: Aligned::new(length),
            gains: Aligned::new(length),
        }
    }

    /// Sets `to`, or adds to it, `from` times `exp(2πi·w·ν)` and the scale of a transform pair.
    fn apply(
        &mut self,
        job: &Job,
        line: usize,
        w: f64,
        from: &[Complex32],
        to: &mut [Complex32],
        add: bool,
    ) {
        let (window, context) = (&job.batch.window, &job.context);
        let nu = match job.table {
            Some(table) => &table[line * window.size[0]..][..window.size[0]],
            None => {
                context.curvature_line(window, line, &mut self.nu);
                &self.nu[..]
            }
        };
        let (kernel, scale) = (
            context.layout.subgrid.w_kernel,
            (window.pixels() as f32).recip(),
        );
        let (turns, gains) = (&mut self.turns[..], &mut self.gains[..]);
        dispatch!(context.level, simd => {
            for (turns, nu) in turns.iter_mut().zip(nu) {
                *turns = (w * nu - (w * nu).round_ties_even()) as f32;
            }
            gains.fill(scale);
            if kernel.is_used() {
                gains.iter_mut().zip(nu).for_each(|(gain, &nu)| *gain *= kernel.correction(nu));
            }
            multiply(simd, turns, gains, from, to, add);
        });
    }
}

#[inline(always)]
fn multiply<S: Simd>(
    simd: S,
    turns: &[f32],
    gains: &[f32],
    from: &[Complex32],
    to: &mut [Complex32],
    add: bool,
) {
    debug_assert_eq!(turns.len() % WIDEST, 0);
    for at in (0..turns.len()).step_by(S::f32s::LEN) {
        let ([re, im], gain) = (phasor(simd, load(simd, turns, at)), load(simd, gains, at));
        let [mut re, mut im] =
            complex_product::<S>(load_complex(simd, from, at), [re * gain, im * gain]);
        if add {
            let [old_re, old_im] = load_complex(simd, to, at);
            (re, im) = (re + old_re, im + old_im);
        }
        store_complex::<S>([re, im], to, at);
    }
}
