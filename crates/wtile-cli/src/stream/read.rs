//! Reads a group's samples, and reduces them to image planes on the way.

use std::cell::RefCell;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender, unbounded};
use ndarray::{Array3, ArrayView3, ArrayViewMut3};
use wtile::{Complex32, Mixing, Polarization, SampleCounts, Visibilities};
use wtile_io::measurement_set::{Block, Row, RowReader, Samples, Window};

use super::chunk::LanesMut;
use super::cursor::Cursor;
use super::load::{Load, Share};
use super::{Chunk, Format, Group, MAX_CHUNK_SAMPLES, file_threads};
use crate::polarization::correlations;
use crate::progress;
use crate::selection::Observation;
use crate::summary::Skip;
use crate::system::joined;

/// One load is read while the other is gridded.
const LOADS: u64 = 2;
/// A block is reduced in lines of this many samples, however few channels its rows have.
const LINE_SAMPLES: usize = 256;

/// What to read, whatever the band.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub observation: &'a Observation,
    pub column: &'a str,
    pub polarizations: &'a [Polarization],
    pub format: Format,
}

/// How a window's correlations become the planes.
pub fn mixing(window: &Window, polarizations: &[Polarization]) -> Result<Mixing> {
    Ok(Mixing::new(
        &correlations(&window.correlations)?,
        polarizations,
        None,
    )?)
}

/// A group's chunks, for any number of passes. If they all fit in memory, they are read only once.
pub struct Source<'a> {
    request: Request<'a>,
    pub group: Group,
    /// The bytes that all loads may take together.
    budget: u64,
    keeps: bool,
    kept: Vec<Load<'a>>,
    /// How often the sets have been read.
    pub reads: u32,
    /// How long the reader worked, summed over those reads.
    pub seconds: f64,
}

impl<'a> Source<'a> {
    pub fn new(request: Request<'a>, group: Group, budget: u64, several_passes: bool) -> Self {
        Self {
            request,
            keeps: (several_passes || group.len() > 1) && group.bytes <= budget,
            group,
            budget,
            kept: Vec::new(),
            reads: 0,
            seconds: 0.0,
        }
    }

    /// The most memory that its loads take.
    pub fn memory(&self) -> u64 {
        match self.keeps {
            true => self.group.bytes,
            false => self.group.bytes.min(LOADS * self.load_bytes()),
        }
    }

    fn load_bytes(&self) -> u64 {
        let ample = (self.request.format).bytes(MAX_CHUNK_SAMPLES * self.group.len() as u64, 0);
        ample.min(self.budget / LOADS)
    }

    /// Calls `visit` on every chunk of one band of the group. What it changes in a chunk may or
    /// may not last.
    pub fn pass(
        &mut self,
        activity: &'static str,
        band: usize,
        mut visit: impl FnMut(&mut Chunk<'a>) -> Result<()>,
    ) -> Result<()> {
        let bar = progress::bar(activity, self.group.samples[band]);
        let mut visit = |load: &mut Load<'a>| {
            let Some(chunk) = load.chunks.get_mut(&band) else {
                return Ok(());
            };
            visit(chunk).inspect(|()| bar.inc(chunk.counts.selected))
        };
        if self.keeps && self.reads > 0 {
            return self.kept.iter_mut().try_for_each(visit);
        }

        let mut kept = Vec::new();
        self.seconds += std::thread::scope(|scope| {
            let ((give_back, empty), (full, filled)) = (unbounded(), unbounded());
            let reader = scope.spawn(|| file_threads()?.install(|| self.read(empty, full)));
            // A send fails only when the reader has finished.
            (0..LOADS).for_each(|_| drop(give_back.send(Load::default())));
            for mut load in filled {
                visit(&mut load)?;
                if self.keeps {
                    kept.push(std::mem::take(&mut load));
                }
                let _ = give_back.send(load);
            }
            joined(reader)
        })?;
        (self.kept, self.reads) = (kept, self.reads + 1);
        Ok(())
    }

    /// The chunks of each band, if it keeps them all. They are read if they have not been.
    pub fn kept_bands(&mut self) -> Result<Option<Vec<Vec<&mut Chunk<'a>>>>> {
        if !self.keeps {
            return Ok(None);
        }
        self.pass("reading", 0, |_| Ok(()))?;
        let mut bands = Vec::from_iter((0..self.group.len()).map(|_| Vec::new()));
        for load in &mut self.kept {
            (load.chunks.iter_mut()).for_each(|(&band, chunk)| bands[band].push(chunk));
        }
        Ok(Some(bands))
    }

    /// The budget that its loads leave.
    pub fn spare(&self) -> u64 {
        self.budget.saturating_sub(self.memory())
    }

    /// Fills each load that comes. Returns how long it worked.
    fn read(&self, empty: Receiver<Load<'a>>, full: Sender<Load<'a>>) -> Result<f64> {
        let (request, limit, mut busy) = (self.request, self.load_bytes(), 0.0);
        for &set in self.group.tracks.keys() {
            let reader = (set, RowReader::open(&request.observation.sets[set].set)?);
            let mut cursor = Cursor::new(
                request.observation,
                reader,
                &self.group,
                request.format,
                limit,
            );
            while !cursor.is_done() {
                // Both channels close when the visitor has failed.
                let Ok(mut load) = empty.recv() else {
                    return Ok(busy);
                };
                let start = Instant::now();
                cursor.advance(&mut load, skip_row)?;
                fill(&request, &cursor.reader, &mut load)?;
                busy += start.elapsed().as_secs_f64();
                let _ = full.send(load);
            }
        }
        Ok(busy)
    }
}

fn skip_row(row: &Row) -> Option<Skip> {
    if row.antennas[0] == row.antennas[1] {
        Some(Skip::Autocorrelation)
    } else if row.uvw == [0.0; 3] {
        Some(Skip::ZeroUvw)
    } else {
        row.uvw
            .iter()
            .any(|metres| !metres.is_finite())
            .then_some(Skip::NotFinite)
    }
}

/// A thread's memory for one block.
#[derive(Default)]
struct Scratch {
    samples: Samples,
    values: Vec<Complex32>,
    weights: Vec<f32>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

fn fill(request: &Request, reader: &RowReader, load: &mut Load) -> Result<()> {
    let total = Mutex::new((SampleCounts::default(), 0));
    let read = |mixing: &Mixing, block: &Block, shares: &mut [Share]| {
        SCRATCH.with_borrow_mut(|scratch| {
            reader.read_samples(request.column, block, &mut scratch.samples)?;
            let counts = scratch.deal(mixing, shares)?;
            let negative = count_negative(mixing, &scratch.samples, counts.invalid_data)?;
            let mut total = total.lock().expect("nothing panics under this lock");
            total.0 += counts;
            total.1 += negative;
            Ok(())
        })
    };
    load.each_block(|window| mixing(window, request.polarizations), read)?;
    // Only the sum over the bands is reported, so the first one takes all.
    let (total, negative) = total.into_inner()?;
    if let Some(Chunk { counts, .. }) = load.chunks.values_mut().next() {
        counts.skip(Skip::Flagged, total.flagged);
        counts.skip(Skip::NotFinite, total.invalid_data - negative);
        counts.skip(Skip::NegativeWeight, negative);
    }
    let shift = request.observation.sets[load.set].shift();
    for mut lanes in load.chunks.values_mut().flat_map(Chunk::batches) {
        (lanes.batch).shift_phases(shift, lanes.planes.values_mut());
        (lanes.batch).shift_phases(shift, lanes.correlations.values_mut());
    }
    Ok(())
}

/// How many of the first plane's `invalid` samples have no fault but a negative weight.
fn count_negative(mixing: &Mixing, samples: &Samples, invalid: u64) -> Result<u64> {
    if invalid == 0 || !samples.weights().iter().any(|&weight| weight < 0.0) {
        return Ok(0);
    }
    let positive = samples.weights().mapv(f32::abs);
    let visibilities = (Visibilities::new(samples.data()).with_weights(positive.view()))
        .with_flags(samples.flags());
    let (rows, channels, _) = positive.dim();
    let mut weights = Array3::zeros((rows, channels, mixing.planes()));
    let counts = mixing.reduce(&visibilities, weights.view_mut(), None)?;
    Ok(invalid.saturating_sub(counts[0].invalid_data))
}

impl Scratch {
    /// Gives each share its channels of the samples. Returns the counts of the first plane.
    fn deal(&mut self, mixing: &Mixing, shares: &mut [Share]) -> Result<SampleCounts> {
        let samples = &self.samples;
        let (rows, channels, correlations) = samples.data().dim();
        if shares[0].correlations.width() > 0 {
            let unless_flagged = |(&weight, &flagged)| if flagged { 0.0 } else { weight };
            let weights = flat(samples.weights()).iter().zip(flat(samples.flags()));
            self.weights.clear();
            self.weights.extend(weights.map(unless_flagged));
            let lanes = shares.iter_mut().map(|share| &mut share.correlations);
            spread(
                flat(samples.data()),
                &self.weights,
                channels * correlations,
                lanes,
            );
        }
        if let [Share { planes, .. }] = shares {
            return reduce(mixing, samples, planes.values, planes.weights);
        }
        let row_values = channels * mixing.planes();
        self.values.resize(rows * row_values, Complex32::ZERO);
        self.weights.resize(rows * row_values, 0.0);
        let counts = reduce(mixing, samples, &mut self.values, &mut self.weights)?;
        let lanes = shares.iter_mut().map(|share| &mut share.planes);
        spread(&self.values, &self.weights, row_values, lanes);
        Ok(counts)
    }
}

fn flat<T>(array: ArrayView3<'_, T>) -> &[T] {
    array.to_slice().expect("samples are in standard layout")
}

/// Copies rows of `row_values` to lanes that each take the next few channels.
fn spread<'a, 'b: 'a>(
    values: &[Complex32],
    weights: &[f32],
    row_values: usize,
    all_lanes: impl Iterator<Item = &'a mut LanesMut<'b>>,
) {
    fn copy<T: Copy>(from: &[T], stride: usize, to: &mut [T], width: usize) {
        let rows = from.chunks(stride);
        match width {
            1 => (to.iter_mut().zip(rows)).for_each(|(to, row)| *to = row[0]),
            _ => (to.chunks_exact_mut(width).zip(rows))
                .for_each(|(to, row)| to.copy_from_slice(&row[..width])),
        }
    }
    let mut first = 0;
    for lanes in all_lanes {
        let width = lanes.channels() * lanes.width();
        copy(&values[first..], row_values, lanes.values, width);
        copy(&weights[first..], row_values, lanes.weights, width);
        first += width;
    }
}

/// From correlations to planes. Returns the counts of the first plane.
fn reduce(
    mixing: &Mixing,
    samples: &Samples,
    values: &mut [Complex32],
    weights: &mut [f32],
) -> Result<SampleCounts> {
    let (planes, mut counts) = (mixing.planes(), SampleCounts::default());
    let (lines, rest) = (
        values.len() / planes / LINE_SAMPLES,
        values.len() / planes % LINE_SAMPLES,
    );
    for (first, lines, length) in [(0, lines, LINE_SAMPLES), (lines * LINE_SAMPLES, 1, rest)] {
        let (from, shape) = (
            first * mixing.correlations,
            (lines, length, mixing.correlations),
        );
        let visibilities = Visibilities::new(ArrayView3::from_shape(
            shape,
            &flat(samples.data())[from..],
        )?)
        .with_weights(ArrayView3::from_shape(
            shape,
            &flat(samples.weights())[from..],
        )?)
        .with_flags(ArrayView3::from_shape(
            shape,
            &flat(samples.flags())[from..],
        )?);
        let (to, shape) = (first * planes, (lines, length, planes));
        let weights = ArrayViewMut3::from_shape(shape, &mut weights[to..])?;
        let values = ArrayViewMut3::from_shape(shape, &mut values[to..])?;
        counts += mixing.reduce(&visibilities, weights, Some(values))?[0];
    }
    Ok(counts)
}
