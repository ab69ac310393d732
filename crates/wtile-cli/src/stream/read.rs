//! Reads a band's samples, and reduces them to image planes on the way.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, unbounded};
use ndarray::Zip;
use rayon::{ThreadPool, ThreadPoolBuilder};
use wtile::{Mixing, Polarization, SampleCounts, Visibilities};
use wtile_io::measurement_set::{Row, Samples, Window};

use super::chunk::{BatchMut, LanesMut};
use super::cursor::Cursor;
use super::{Chunk, Format, MAX_CHUNK_SAMPLES};
use crate::bands::Band;
use crate::polarization::correlations;
use crate::progress;
use crate::selection::Observation;
use crate::summary::Skip;

/// More sets at once would make the chunks small, and disks slow.
const MAX_READERS: usize = 8;
/// Threads that reduce one reader's blocks, on a machine that has them to spare.
const REDUCERS_PER_READER: usize = 4;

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

/// A band's chunks, for any number of passes. If they all fit in memory, they are read only once.
pub struct Source<'a> {
    request: Request<'a>,
    band: &'a Band,
    /// The bytes that all chunks may take together.
    budget: u64,
    keeps: bool,
    kept: Vec<Chunk<'a>>,
    /// How often the sets have been read.
    pub reads: u32,
    /// How long the busiest reader worked, summed over those reads.
    pub seconds: f64,
}

impl<'a> Source<'a> {
    pub fn new(request: Request<'a>, band: &'a Band, budget: u64, several_passes: bool) -> Self {
        let keeps = several_passes && band.bytes(request.format) <= budget;
        Self {
            request,
            band,
            budget,
            keeps,
            kept: Vec::new(),
            reads: 0,
            seconds: 0.0,
        }
    }

    /// The most memory that its chunks take.
    pub fn memory(&self) -> u64 {
        let all = self.band.bytes(self.request.format);
        if self.keeps {
            all
        } else {
            all.min(self.chunk_bytes() * (self.readers() + 1) as u64)
        }
    }

    fn readers(&self) -> usize {
        self.band
            .parts
            .len()
            .min(rayon::current_num_threads())
            .min(MAX_READERS)
    }

    fn chunk_bytes(&self) -> u64 {
        let share = self.budget / (self.readers() + 1) as u64;
        share.min(self.request.format.bytes(MAX_CHUNK_SAMPLES, 0))
    }

    /// Calls `visit` on every chunk. What it changes in a chunk may or may not last.
    pub fn pass(
        &mut self,
        activity: &'static str,
        mut visit: impl FnMut(&mut Chunk<'a>) -> Result<()>,
    ) -> Result<()> {
        let bar = progress::bar(activity, self.band.samples());
        let mut visit =
            |chunk: &mut Chunk<'a>| visit(chunk).inspect(|()| bar.inc(chunk.counts.selected));
        if self.keeps && self.reads > 0 {
            return self.kept.iter_mut().try_for_each(visit);
        }

        let (readers, chunk_bytes) = (self.readers(), self.chunk_bytes());
        let reducers = (REDUCERS_PER_READER * readers)
            .min(rayon::current_num_threads() - 1)
            .max(readers);
        // A pool of their own, or the blocks would queue behind the gridder's long jobs.
        let reducers = ThreadPoolBuilder::new().num_threads(reducers).build()?;
        let (request, parts) = (self.request, Mutex::new(self.band.parts.iter()));
        let next_part = || parts.lock().expect("nothing panics under this lock").next();
        let read_parts = |empty: Receiver<Chunk<'a>>, full: &Sender<Result<(Chunk<'a>, f64)>>| {
            let mut busy = 0.0;
            while let Some(part) = next_part() {
                let mut cursor =
                    Cursor::open(request.observation, part, request.format, chunk_bytes)?;
                while !cursor.is_done() {
                    // Both channels close when the visitor has failed.
                    let Ok(mut chunk) = empty.recv() else {
                        return Ok(());
                    };
                    let start = Instant::now();
                    cursor.advance(&mut chunk, skip_row)?;
                    fill(&request, &cursor, &reducers, &mut chunk)?;
                    busy += start.elapsed().as_secs_f64();
                    let _ = full.send(Ok((chunk, busy)));
                }
            }
            Ok(())
        };

        let busiest = std::thread::scope(|scope| {
            let ((give_back, empty), (full, filled)) = (unbounded(), unbounded());
            for (empty, full) in vec![(empty, full); readers] {
                scope.spawn(move || {
                    read_parts(empty, &full).map_err(|error| full.send(Err(error)).is_ok())
                });
            }
            // A send fails only when the readers have finished.
            (0..=readers).for_each(|_| drop(give_back.send(Chunk::default())));
            let mut busiest = 0f64;
            for message in filled {
                let (mut chunk, busy) = message?;
                busiest = busiest.max(busy);
                visit(&mut chunk)?;
                if self.keeps {
                    self.kept.push(std::mem::take(&mut chunk));
                }
                let _ = give_back.send(chunk);
            }
            anyhow::Ok(busiest)
        })?;
        self.reads += 1;
        self.seconds += busiest;
        Ok(())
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

/// This thread only reads. Each block is reduced in the pool, while the next is being read.
fn fill(
    request: &Request,
    cursor: &Cursor,
    reducers: &ThreadPool,
    chunk: &mut Chunk,
) -> Result<()> {
    let total = Mutex::new(SampleCounts::default());
    let (give_back, spare) = unbounded();
    for _ in 0..=reducers.current_num_threads().min(REDUCERS_PER_READER) {
        give_back.send(Ok(Samples::default()))?;
    }
    for BatchMut {
        batch,
        mut planes,
        mut correlations,
    } in chunk.batches()
    {
        let mixing = &mixing(&batch.window, request.polarizations)?;
        let (total, give_back) = (&total, &give_back);
        reducers.in_place_scope(|scope| {
            for block in batch.blocks() {
                let mut samples = spare.recv()??;
                cursor
                    .reader
                    .read_samples(request.column, &block, &mut samples)?;
                let (its_planes, its_correlations);
                (its_planes, planes) = planes.split(block.rows.len());
                (its_correlations, correlations) = correlations.split(block.rows.len());
                scope.spawn(move |_| {
                    let counts = reduce(mixing, &samples, its_planes, its_correlations);
                    let count =
                        |counts| *total.lock().expect("nothing panics under this lock") += counts;
                    let _ = give_back.send(counts.map(count).map(|()| samples));
                });
            }
            anyhow::Ok(())
        })?;
    }
    spare.try_iter().try_for_each(|outcome| outcome.map(drop))?;
    let total = total.into_inner().expect("nothing panics under this lock");
    chunk.counts.skip(Skip::Flagged, total.flagged);
    chunk.counts.skip(Skip::NotFinite, total.invalid_data);
    Ok(())
}

/// Returns the counts of the first plane.
fn reduce(
    mixing: &Mixing,
    samples: &Samples,
    planes: LanesMut,
    mut correlations: LanesMut,
) -> Result<SampleCounts> {
    let weights = samples
        .weights
        .broadcast(samples.data.dim())
        .context("the weights do not fit the data")?;
    if correlations.width() > 0 {
        correlations.values.assign(&samples.data);
        let unless_flagged = |out: &mut f32, &weight: &f32, &flagged: &bool| {
            *out = if flagged { 0.0 } else { weight }
        };
        Zip::from(correlations.weights)
            .and(weights)
            .and(&samples.flags)
            .for_each(unless_flagged);
    }
    let visibilities = Visibilities::new(samples.data.view())
        .with_weights(weights)
        .with_flags(samples.flags.view());
    Ok(mixing.reduce(&visibilities, planes.weights, Some(planes.values))?[0])
}
