//! A backend that passes every call on, and records what each step wrote.

use std::sync::{Arc, Mutex};

use ndarray::{Array1, Array2, Array3, ArrayViewMut3};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use wtile::aterm::{ATermQuery, ATermSettings, ATerms, JonesKind};
use wtile::{
    BoxError, Bytes, Complex32, Coordinates, Correlation, Error, Footprint, ImageGeometry,
    InstructionSet, Mixing, Polarization, Result, Timings, Visibilities,
};
use wtile_core::backend::{Backend, Direction, Pieces, Preferences, ShiftBatch, Sink, Source};
use wtile_core::layout::{Layout, SubgridCosts, TileLevel};
use wtile_core::memory::Capacity;
use wtile_core::pipeline::{Options, Pipeline};
use wtile_core::plan::{Batch, Chunk};
use wtile_cpu::CpuBackend;

const COSTS: SubgridCosts = SubgridCosts {
    least_nodes: 24,
    one_term_aspect: 0.5,
};

/// The values that each step wrote, after the step's name.
pub type Log = Vec<(&'static str, Vec<Complex32>)>;

pub struct Spy<B> {
    pub inner: B,
    pub read_tile: fn(&B, TileLevel, usize) -> Vec<Complex32>,
    /// Counts the backend's memory as the device's, and refuses to allocate more than this.
    pub real_memory: Option<u64>,
    pub planes: usize,
    pub log: Arc<Mutex<Log>>,
}

impl<B> Spy<B> {
    pub fn new(inner: B, read_tile: fn(&B, TileLevel, usize) -> Vec<Complex32>) -> Self {
        Self {
            inner,
            read_tile,
            real_memory: None,
            planes: 0,
            log: Arc::default(),
        }
    }

    fn record(&self, step: &'static str, level: TileLevel, tiles: impl Iterator<Item = usize>) {
        let tiles: std::collections::BTreeSet<usize> = tiles.collect();
        let values = tiles
            .into_iter()
            .flat_map(|tile| (self.read_tile)(&self.inner, level, tile));
        self.log.lock().unwrap().push((step, values.collect()));
    }
}

pub fn cpu() -> Spy<CpuBackend> {
    Spy::new(
        CpuBackend::new(InstructionSet::Best.level()),
        CpuBackend::read_tile,
    )
}

impl<B: Backend> Backend for Spy<B> {
    /// The same for every backend, so that all get the same steps.
    fn preferences(&self) -> Preferences {
        Preferences {
            subgrids: COSTS,
            slots: 1,
            chunk_values: 1 << 20,
            batch_items: 1 << 18,
            window_pixels: 4 << 20,
            least_gathered_bytes: usize::MAX,
        }
    }

    fn device_memory(&self) -> Result<u64> {
        Ok(1 << 40)
    }

    fn footprint(&self, layout: &Layout, capacity: &Capacity) -> Footprint {
        let Footprint { device, host } = self.inner.footprint(layout, capacity);
        Footprint {
            device: device + host,
            host: 0,
        }
    }

    fn reserve(&mut self, layout: &Arc<Layout>, capacity: &Capacity) -> Result<()> {
        let bytes = self.footprint(layout, capacity).device;
        if self.real_memory.is_some_and(|real| bytes > real) {
            return Err(Error::Allocation(Bytes(bytes)));
        }
        self.planes = layout.mixing.planes();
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
        self.inner.write_samples(slot, pieces, source)
    }

    fn read_samples(&mut self, slot: usize, pieces: &Pieces, sink: Sink<Complex32>) -> Result<()> {
        self.inner.read_samples(slot, pieces, sink)
    }

    fn load_chunk(&mut self, direction: Direction, slot: usize, chunk: &Chunk) -> Result<()> {
        self.inner.load_chunk(direction, slot, chunk)
    }

    fn run_batch(
        &mut self,
        direction: Direction,
        slot: usize,
        chunk: &Chunk,
        batch: &Batch,
    ) -> Result<()> {
        self.inner.run_batch(direction, slot, chunk, batch)?;
        if direction == Direction::Image {
            let leaves = batch.leaves.iter().map(|&leaf| leaf as usize * self.planes);
            self.record(
                "gridder, A-terms and adder",
                TileLevel::Leaf,
                leaves.flat_map(|first| first..first + self.planes),
            );
        }
        Ok(())
    }

    fn clear_tiles(&mut self, level: TileLevel, slots: &[u32]) -> Result<()> {
        self.inner.clear_tiles(level, slots)
    }

    fn shift_tiles(&mut self, direction: Direction, batch: &ShiftBatch) -> Result<()> {
        self.inner.shift_tiles(direction, batch)?;
        let members = batch.members.iter().map(|member| member.tile as usize);
        let targets = batch.columns.iter().map(|column| column.target as usize);
        match (direction, batch.level) {
            (Direction::Image, TileLevel::Leaf) => {
                self.record("leaves to branches", TileLevel::Branch, targets)
            }
            (Direction::Image, TileLevel::Branch) => {}
            (Direction::Predict, TileLevel::Branch) => {
                self.record("model to branches", batch.level, members)
            }
            (Direction::Predict, TileLevel::Leaf) => {
                self.record("branches to leaves", batch.level, members)
            }
        }
        Ok(())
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

/// Gains that differ by element and antenna, and change gently across the image.
struct Slopes(JonesKind);

impl ATerms for Slopes {
    fn kind(&self) -> JonesKind {
        self.0
    }

    fn evaluate(
        &self,
        query: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        for ((element, y, x), value) in values.indexed_iter_mut() {
            let phase = (query.antenna + element) as f64 + query.l[x] - 2.0 * query.m[y];
            *value = Complex32::from_polar(1.0 / (1 + element) as f32, phase as f32);
        }
        Ok(())
    }
}

/// Random rows for a layout.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub geometry: ImageGeometry,
    pub nodes: usize,
    pub jones: Option<JonesKind>,
    pub antennas: i32,
    pub rows: usize,
    pub channels: usize,
    /// The largest |u| and |v|, and |w|, as shares of the grid's half-width.
    pub reach: [f64; 2],
}

impl Job {
    pub fn new(pixels: usize, degrees: f64) -> Self {
        let geometry = ImageGeometry::new(pixels, pixels + 3, degrees.to_radians() / pixels as f64);
        Self {
            geometry,
            nodes: 24,
            jones: None,
            antennas: 5,
            rows: 150,
            channels: 20,
            reach: [0.5, 0.2],
        }
    }

    /// Images and predicts on the spy. Its log then ends each direction with that direction's result.
    pub fn run<B: Backend + 'static>(&self, spy: Spy<B>) -> Result<Log> {
        let mixing = match self.jones {
            None => Mixing::new(&[Correlation::StokesI], &[Polarization::I], None)?,
            jones => Mixing::new(&Correlation::LINEAR, &Polarization::IQUV, jones)?,
        };
        let layout = Arc::new(Layout::new(
            self.geometry,
            1e-4,
            mixing,
            SubgridCosts {
                least_nodes: self.nodes,
                ..COSTS
            },
            0,
        )?);
        let options = Options {
            aterms: self.jones.map(|kind| {
                Arc::new(ATermSettings::new(
                    Slopes(kind),
                    self.antennas as usize,
                    vec![0.0],
                    vec![1.0],
                ))
            }),
            device_budget: None,
            host_budget: u64::MAX,
            normalize: true,
            keep_autocorrelations: true,
            level: InstructionSet::Best.level(),
            progress: None,
        };
        let mut rng = StdRng::seed_from_u64(0);
        let half_width = 0.5 / self.geometry.pixel_size[0];
        let uvw = Array2::from_shape_fn((self.rows, 3), |(_, axis)| {
            half_width * self.reach[axis / 2] * rng.random_range(-1.0..1.0)
        });
        let frequencies = Array1::linspace(3e8, 2e8, self.channels);
        let [p, q] = [(); 2].map(|()| {
            Array1::from_shape_simple_fn(self.rows, || rng.random_range(0..self.antennas))
        });
        let times = Array1::zeros(self.rows);
        let coordinates = Coordinates::new(uvw.view(), frequencies.view()).with_baselines(
            p.view(),
            q.view(),
            times.view(),
        );
        let shape = (self.rows, self.channels, layout.mixing.correlations);
        let mut data = Array3::from_shape_simple_fn(shape, || {
            Complex32::new(rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0))
        });
        let mut image = Array3::zeros(layout.image_shape());
        let model = Array3::from_shape_simple_fn(image.dim(), || rng.random_range(-1.0..1.0));

        let log = spy.log.clone();
        let mut pipeline = Pipeline::new(layout, Box::new(spy), options);
        pipeline.image(
            &coordinates,
            &Visibilities::new(data.view()),
            image.view_mut(),
        )?;
        log.lock().unwrap().push((
            "branches to image",
            image.iter().map(|&pixel| pixel.into()).collect(),
        ));
        pipeline.predict(&coordinates, model.view(), data.view_mut())?;
        log.lock().unwrap().push((
            "splitter, A-terms and degridder",
            data.into_iter().collect(),
        ));
        Ok(std::mem::take(&mut log.lock().unwrap()))
    }
}

pub fn difference(actual: &[Complex32], expected: &[Complex32]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let error: f64 = actual
        .iter()
        .zip(expected)
        .map(|(a, b)| f64::from((a - b).norm()).powi(2))
        .sum();
    let norm: f64 = expected
        .iter()
        .map(|value| f64::from(value.norm()).powi(2))
        .sum();
    if error == 0.0 {
        0.0
    } else {
        (error / norm).sqrt()
    }
}
