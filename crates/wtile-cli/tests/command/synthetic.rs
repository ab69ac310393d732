//! Small sets of any structure, and their images and predictions by a direct transform.

use std::f64::consts::TAU;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use ndarray::{Array2, ArrayView2};
use num_complex::{Complex32, Complex64};
use wtile_io::fits::{Beam, ImageHeader, SkyGrid, write_image};
use wtile_io::layout::Antenna;
use wtile_io::measurement_set::{NewRows, NewSet, Row, SetWriter, Window};
use wtile_io::{Direction, Frame};

use crate::support::Folder;

pub const CENTRE: Direction = Direction { ra: 1.0, dec: -0.5 };
pub const LINEAR: [i32; 4] = [9, 10, 11, 12];
pub const CIRCULAR: [i32; 4] = [5, 6, 7, 8];
/// The grid that `GRID_OPTIONS` ask for. It holds every sample of a `Synthetic`.
pub const GRID: SkyGrid = SkyGrid {
    width: 32,
    height: 24,
    pixel: [1e-3; 2],
    shift: [0.0; 2],
    centre: CENTRE,
};
pub const GRID_OPTIONS: &str = "--size 32 24 --scale 0.001rad";
pub const FIRST_TIME: f64 = 5e9;

/// A number in [−1, 1) that depends only on its key.
fn noise(key: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish() as f64 / 2f64.powi(63) - 1.0
}

pub fn window(megahertz: &[f64], correlations: &[i32]) -> Window {
    Window {
        spectral_window: 0,
        frequencies: megahertz.iter().map(|megahertz| megahertz * 1e6).collect(),
        widths: vec![1e6; megahertz.len()],
        correlations: correlations.to_vec(),
    }
}

/// Values and weights follow from a sample's time, antennas, frequency and correlation, so they
/// stay the same however the rows are ordered or shared out.
#[derive(Clone)]
pub struct Synthetic {
    pub windows: Vec<Window>,
    pub fields: Vec<Direction>,
    pub rows: Vec<Row>,
    pub flagged: fn(&Row, f64) -> bool,
}

impl Synthetic {
    /// Five antennas and six time steps, with the windows interleaved.
    pub fn new(windows: &[Window]) -> Self {
        let mut rows = Vec::new();
        for step in 0..6 {
            for antennas in (0..5).flat_map(|p| (p + 1..5).map(move |q| [p, q])) {
                let uvw = [0, 1, 2].map(|axis| 500.0 * noise((step, antennas, axis)));
                let time = FIRST_TIME + 10.0 * f64::from(step);
                rows.extend((0..windows.len()).map(|window| Row {
                    number: 0,
                    field: 0,
                    window,
                    antennas,
                    time,
                    uvw,
                }));
            }
        }
        Self {
            windows: windows.to_vec(),
            fields: vec![CENTRE],
            rows,
            flagged: |_, _| false,
        }
    }

    /// One window of six channels from 150 MHz, with linear feeds.
    pub fn plain() -> Self {
        Self::new(&[window(&[150.0, 151.0, 152.0, 153.0, 154.0, 155.0], &LINEAR)])
    }

    fn sample(row: &Row, hz: f64, code: i32) -> (Complex32, f32) {
        let part =
            |part: u8| noise((row.time.to_bits(), row.antennas, hz.to_bits(), code, part)) as f32;
        (Complex32::new(part(0), part(1)), 1.5 + part(2))
    }

    /// The frequency and correlation code of each value in a row.
    fn cell(&self, row: &Row) -> impl Iterator<Item = (f64, i32)> {
        let window = &self.windows[row.window];
        window
            .frequencies
            .iter()
            .flat_map(|&hz| window.correlations.iter().map(move |&code| (hz, code)))
    }

    pub fn write(&self, path: &Path) {
        let antenna = Antenna {
            name: "a".into(),
            position: [6.37e6, 0.0, 0.0],
            diameter: 25.0,
        };
        let set = NewSet {
            telescope: "test",
            antennas: &vec![antenna; 5],
            fields: &Vec::from_iter(self.fields.iter().map(|&centre| ("target", centre))),
            windows: &self.windows,
            times: FIRST_TIME..FIRST_TIME + 60.0,
            step: 10.0,
            runs: &Vec::from_iter(self.rows.iter().map(|row| (1, row.window))),
        };
        let writer = SetWriter::create(path, &set).unwrap();
        for (row, number) in self.rows.iter().zip(0..) {
            let (data, weights): (Vec<_>, Vec<_>) = self
                .cell(row)
                .map(|(hz, code)| Self::sample(row, hz, code))
                .unzip();
            let flags: Vec<_> = self
                .cell(row)
                .map(|(hz, _)| (self.flagged)(row, hz))
                .collect();
            writer
                .write(NewRows {
                    rows: &[Row { number, ..*row }],
                    data: &data,
                    weights: &weights,
                    flags: &flags,
                })
                .unwrap();
        }
        writer.finish().unwrap();
    }

    /// The naturally weighted image of one Stokes parameter (0 for I) from the samples that `takes`.
    pub fn dirty(
        &self,
        grid: &SkyGrid,
        stokes: usize,
        takes: impl Fn(&Row, f64) -> bool,
    ) -> Array2<f32> {
        let (mut sums, mut total) = (Array2::<f64>::zeros((grid.height, grid.width)), 0.0);
        for row in &self.rows {
            let window = &self.windows[row.window];
            for &hz in window
                .frequencies
                .iter()
                .filter(|&&hz| takes(row, hz) && !(self.flagged)(row, hz))
            {
                let (mut value, mut weight) = (Complex64::ZERO, f64::INFINITY);
                for &code in window
                    .correlations
                    .iter()
                    .filter(|&&code| response(code)[stokes] != Complex64::ZERO)
                {
                    let (sample, its_weight) = Self::sample(row, hz, code);
                    value += response(code)[stokes].conj()
                        * Complex64::new(sample.re.into(), sample.im.into())
                        / 2.0;
                    weight = weight.min(its_weight.into());
                }
                total += weight;
                for ((y, x), sum) in sums.indexed_iter_mut() {
                    *sum += weight * (value * phasor(row, hz, grid.cosines(x, y)).conj()).re;
                }
            }
        }
        sums.mapv(|sum| (sum / total) as f32)
    }

    /// The column that `sky` gives: for a frequency, each source's pixel [x, y] and I, Q, U, V.
    pub fn predicted(
        &self,
        grid: &SkyGrid,
        sky: impl Fn(&Row, f64) -> Vec<([usize; 2], [f64; 4])>,
    ) -> Vec<Complex32> {
        let value = |row: &Row, hz: f64, code: i32| {
            let seen = |([x, y], stokes): ([usize; 2], [f64; 4])| {
                let brightness: Complex64 = response(code)
                    .iter()
                    .zip(stokes)
                    .map(|(response, flux)| response * flux)
                    .sum();
                brightness * phasor(row, hz, grid.cosines(x, y))
            };
            let sum: Complex64 = sky(row, hz).into_iter().map(seen).sum();
            Complex32::new(sum.re as f32, sum.im as f32)
        };
        let cells = self
            .rows
            .iter()
            .flat_map(|row| self.cell(row).map(move |(hz, code)| (row, hz, code)));
        cells.map(|(row, hz, code)| value(row, hz, code)).collect()
    }
}

/// What a correlation sees of I, Q, U and V.
fn response(code: i32) -> [Complex64; 4] {
    let (zero, one, i) = (Complex64::ZERO, Complex64::ONE, Complex64::I);
    match code {
        5 => [one, zero, zero, one],
        6 => [zero, one, i, zero],
        7 => [zero, one, -i, zero],
        8 => [one, zero, zero, -one],
        9 => [one, one, zero, zero],
        10 => [zero, zero, one, i],
        11 => [zero, zero, one, -i],
        12 => [one, -one, zero, zero],
        _ => panic!("{code} is no correlation"),
    }
}

fn phasor(row: &Row, hz: f64, [l, m]: [f64; 2]) -> Complex64 {
    let [u, v, w] = row.uvw;
    Complex64::cis(
        TAU * hz / 299_792_458.0 * (u * l + v * m + w * ((1.0 - l * l - m * m).sqrt() - 1.0)),
    )
}

/// Writes a model plane for a band given as its centre and width in MHz.
pub fn write_model(
    path: &Path,
    grid: SkyGrid,
    megahertz: [f64; 2],
    stokes: i32,
    pixels: ArrayView2<f32>,
) {
    let header = ImageHeader {
        grid,
        frame: Frame::J2000,
        frequency: megahertz[0] * 1e6,
        bandwidth: megahertz[1] * 1e6,
        stokes,
        unit: "JY/PIXEL",
        beam: Beam::default(),
        weight: 1.0,
        start_time: FIRST_TIME,
        telescope: String::new(),
        observer: String::new(),
        object: String::new(),
        provenance: Default::default(),
    };
    write_image(path, &header, pixels).unwrap();
}

/// An image with one pixel [x, y] set.
pub fn point(grid: &SkyGrid, [x, y]: [usize; 2], flux: f64) -> Array2<f32> {
    Array2::from_shape_fn((grid.height, grid.width), |at| {
        if at == (y, x) { flux as f32 } else { 0.0 }
    })
}

/// The pixel of the source in `write_point`'s models.
pub const AT: [usize; 2] = [5, 20];

pub fn stokes_i(flux: f64) -> Vec<([usize; 2], [f64; 4])> {
    vec![(AT, [flux, 0.0, 0.0, 0.0])]
}

pub fn write_point(folder: &Folder, file: &str, megahertz: [f64; 2], flux: f64) {
    write_model(
        &folder.path(file),
        GRID,
        megahertz,
        1,
        point(&GRID, AT, flux).view(),
    );
}
