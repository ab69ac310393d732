//! The pipeline with chunks in flight in several slots, as on a GPU, but on the CPU.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use ndarray::{Array2, Array3, s};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use wtile::{
    Complex32, Coordinates, Correlation, Footprint, ImageGeometry, InstructionSet, Mixing,
    Polarization, Result, Timings, Visibilities, Workload,
};
use wtile_core::backend::{Backend, Direction, Pieces, Preferences, ShiftBatch, Sink, Source};
use wtile_core::layout::{Layout, TileLevel};
use wtile_core::memory::Capacity;
use wtile_core::pipeline::{Options, Pipeline, Resident};
use wtile_core::plan::{Batch, Chunk};
use wtile_cpu::{CpuBackend, SUBGRID_COSTS};

use crate::spy::difference;

const SLOTS: usize = 3;
const PLANES: [Polarization; 2] = [Polarization::I, Polarization::Q];

/// Lends the CPU's one slot to each of several. A slot's samples become NaN once they are used, so
/// that reading the wrong slot shows.
struct Slotted {
    inner: CpuBackend,
    slots: Vec<Vec<Complex32>>,
}

fn whole(chunk: &Chunk) -> Pieces {
    let values = chunk.compressed_samples() * PLANES.len();
    Pieces::even(values, values)
}

impl Backend for Slotted {
    fn preferences(&self) -> Preferences {
        Preferences {
            slots: SLOTS,
            chunk_values: 1 << 15,
            least_gathered_bytes: 4096,
            ..self.inner.preferences()
        }
    }

    fn device_memory(&self) -> Result<u64> {
        self.inner.device_memory()
    }

    fn footprint(&self, layout: &Layout, capacity: &Capacity) -> Footprint {
        self.inner.footprint(layout, capacity)
    }

    fn reserve(&mut self, layout: &Arc<Layout>, capacity: &Capacity) -> Result<()> {
        self.slots = vec![vec![f32::NAN.into(); capacity.chunk_samples * PLANES.len()]; SLOTS];
        self.inner.reserve(layout, capacity)
    }

    fn begin(&mut self, direction: Direction) -> Result<()> {
        self.inner.begin(direction)
    }

    fn write_samples(
        &mut self,
        slot: usize,
        pieces: &Pieces,
        source: Source<Complex32>,
    ) -> Result<()> {
        pieces.fill(&mut self.slots[slot], source);
        Ok(())
    }

    fn read_samples(&mut self, slot: usize, pieces: &Pieces, sink: Sink<Complex32>) -> Result<()> {
        for (piece, values) in pieces.split(&mut self.slots[slot]).into_iter().enumerate() {
            sink(piece, values);
        }
        Ok(())
    }

    fn load_chunk(&mut self, direction: Direction, slot: usize, chunk: &Chunk) -> Result<()> {
        let held = &mut self.slots[slot];
        let lend = |_, lent: &mut [Complex32]| lent.copy_from_slice(&held[..lent.len()]);
        self.inner.write_samples(0, &whole(chunk), &lend)?;
        held.fill(f32::NAN.into());
        self.inner.load_chunk(direction, 0, chunk)
    }

    fn run_batch(
        &mut self,
        direction: Direction,
        slot: usize,
        chunk: &Chunk,
        batch: &Batch,
    ) -> Result<()> {
        self.inner.run_batch(direction, 0, chunk, batch)?;
        if direction == Direction::Image {
            return Ok(());
        }
        let held = Mutex::new(&mut self.slots[slot]);
        self.inner.read_samples(0, &whole(chunk), &|_, lent| {
            held.lock().unwrap()[..lent.len()].copy_from_slice(lent)
        })
    }

    fn clear_tiles(&mut self, level: TileLevel, slots: &[u32]) -> Result<()> {
        self.inner.clear_tiles(level, slots)
    }

    fn shift_tiles(&mut self, direction: Direction, batch: &ShiftBatch) -> Result<()> {
        self.inner.shift_tiles(direction, batch)
    }

    fn grid_to_image(&mut self, plane: usize, scale: f32, sink: Sink<f32>) -> Result<()> {
        self.inner.grid_to_image(plane, scale, sink)
    }

    fn image_to_grid(&mut self, plane: usize, source: Source<f32>) -> Result<()> {
        self.inner.image_to_grid(plane, source)
    }

    fn finish(&mut self, timings: &mut Timings) -> Result<()> {
        self.inner.finish(timings)
    }
}

fn pipeline(slotted: bool) -> Pipeline {
    let level = InstructionSet::Best.level();
    let mixing = Mixing::new(&Correlation::LINEAR, &PLANES, None).unwrap();
    let geometry = ImageGeometry::new(200, 200, 1e-3);
    let layout = Layout::new(geometry, 1e-4, mixing, SUBGRID_COSTS, 0).unwrap();
    let (inner, slots) = (CpuBackend::new(level), Vec::new());
    let backend: Box<dyn Backend> = match slotted {
        true => Box::new(Slotted { inner, slots }),
        false => Box::new(inner),
    };
    let options = Options {
        aterms: None,
        device_budget: None,
        host_budget: u64::MAX,
        normalize: true,
        keep_autocorrelations: true,
        level,
        progress: None,
    };
    Pipeline::new(Arc::new(layout), backend, options)
}

#[track_caller]
fn assert_same<T: Copy + Into<Complex32>>(actual: &Array3<T>, expected: &Array3<T>) {
    let [actual, expected] = [actual, expected]
        .map(|values| values.iter().map(|&value| value.into()).collect::<Vec<_>>());
    let difference = difference(&actual, &expected);
    assert!(difference < 3e-5, "{difference}");
}

/// Calls of very unequal lengths, some of them empty.
fn calls(rows: usize, rng: &mut StdRng) -> Vec<Range<usize>> {
    let (mut calls, mut start) = (Vec::new(), 0);
    while start < rows {
        let length = [0, 1, 3, rows / 20, rows / 3][rng.random_range(0..5)];
        calls.push(start..rows.min(start + length));
        start += length;
    }
    calls
}

#[test]
fn three_slots_give_what_one_gives() {
    let mut rng = StdRng::seed_from_u64(9);
    // Rows that are too short to compress, compressed, swept, and cut into two bands.
    for (rows, channels) in [(8000, 3), (2000, 45), (300, 600), (60, 2049)] {
        let mut uvw = Array2::from_shape_simple_fn((rows, 3), || rng.random_range(-400.0..400.0));
        for (index, mut row) in uvw.rows_mut().into_iter().enumerate() {
            row *= if index % 37 == 5 {
                f64::NAN
            } else {
                [1.0, 0.3, 0.02][index % 3]
            };
        }
        let frequencies = ndarray::Array1::linspace(2.4e8, 3e8, channels);
        let coordinates =
            |rows: Range<usize>| Coordinates::new(uvw.slice(s![rows, ..]), frequencies.view());
        let all = coordinates(0..rows);
        let data = Array3::from_shape_simple_fn((rows, channels, 4), || {
            Complex32::new(rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0))
        });
        let part = |rows: Range<usize>| Visibilities::new(data.slice(s![rows, .., ..]));
        let model = Array3::from_shape_simple_fn((2, 200, 200), || rng.random_range(-1.0..1.0));
        let image_of = |pipeline: &mut Pipeline, data: &Array3<Complex32>| {
            let mut image = model.clone();
            let report = pipeline.image(&all, &Visibilities::new(data.view()), image.view_mut());
            (image, report.unwrap())
        };
        let predicted_by = |pipeline: &mut Pipeline| {
            let mut output = data.clone();
            pipeline
                .predict(&all, model.view(), output.view_mut())
                .unwrap();
            output
        };
        let (mut plain, mut slotted) = (pipeline(false), pipeline(true));
        let (dirty, predicted) = (image_of(&mut plain, &data).0, predicted_by(&mut plain));

        let (mut image, report) = image_of(&mut slotted, &data);
        assert!(report.work.chunks > SLOTS as u64);
        assert_same(&image, &dirty);
        assert_same(&predicted_by(&mut slotted), &predicted);

        let (workload, calls) = (Workload::default(), calls(rows, &mut rng));
        let mut imaging = slotted.start_imaging(&workload).unwrap();
        for rows in calls.clone() {
            imaging
                .add(&coordinates(rows.clone()), &part(rows))
                .unwrap();
        }
        imaging.finish(image.view_mut().into()).unwrap();
        assert_same(&image, &dirty);

        let mut predicting = slotted.start_predicting(&workload, model.view()).unwrap();
        let (mut output, mut requested) = (data.clone(), 0);
        for (index, rows) in calls.iter().cloned().enumerate() {
            while requested < calls.len() && (requested == index || rng.random_bool(0.55)) {
                predicting
                    .request(&coordinates(calls[requested].clone()))
                    .unwrap();
                requested += 1;
            }
            predicting
                .receive(output.slice_mut(s![rows, .., ..]))
                .unwrap();
        }
        predicting.finish().unwrap();
        assert_same(&output, &predicted);

        let mut resident = Resident::new(slotted, &workload).unwrap();
        for rows in calls {
            resident
                .add(&coordinates(rows.clone()), &part(rows))
                .unwrap();
        }
        resident
            .residual(model.view().into(), image.view_mut().into())
            .unwrap();
        assert_same(&image, &image_of(&mut plain, &(&data - &predicted)).0);
    }
}
