//! The rows and channels of one call of the gridder.

use std::borrow::Cow;
use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use ndarray::{ArrayView2, ArrayViewMut3, Zip, aview1};
use wtile::{Complex32, Coordinates, LIGHT_SPEED};
use wtile_io::measurement_set::{Block, Row, RowReader, Window};

/// Some rows of one window. The batches of all its channels share them.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Rows {
    pub numbers: Vec<u64>,
    uvw: Vec<[f64; 3]>,
    antennas: [Vec<i32>; 2],
    times: Vec<f64>,
}

impl Rows {
    pub(super) fn push(&mut self, row: &Row) {
        self.numbers.push(row.number);
        self.uvw.push(row.uvw);
        self.antennas[0].push(row.antennas[0] as i32);
        self.antennas[1].push(row.antennas[1] as i32);
        self.times.push(row.time);
    }

    pub fn len(&self) -> usize {
        self.numbers.len()
    }
}

/// Rows that share a set, a window and adjacent channels.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Batch<'a> {
    /// An index into the observation's sets.
    pub set: usize,
    pub window: Cow<'a, Window>,
    pub channels: Range<usize>,
    pub rows: Arc<Rows>,
}

impl Batch<'_> {
    /// The batch of some of its rows.
    pub fn piece(&self, range: Range<usize>) -> Self {
        let (all, mut piece) = (&self.rows, self.clone());
        if range.len() < all.len() {
            piece.rows = Arc::new(Rows {
                numbers: all.numbers[range.clone()].to_vec(),
                uvw: all.uvw[range.clone()].to_vec(),
                antennas: (all.antennas.each_ref()).map(|its| its[range.clone()].to_vec()),
                times: all.times[range].to_vec(),
            });
        }
        piece
    }

    pub fn samples(&self) -> usize {
        self.rows.len() * self.channels.len()
    }

    pub fn uvw(&self) -> ArrayView2<'_, f64> {
        ArrayView2::from(&self.rows.uvw[..])
    }

    pub fn frequencies(&self) -> &[f64] {
        &self.window.frequencies[self.channels.clone()]
    }

    pub fn coordinates(&self) -> Coordinates<'_> {
        let [first, second] = &self.rows.antennas;
        Coordinates::new(self.uvw(), aview1(self.frequencies())).with_baselines(
            aview1(first),
            aview1(second),
            aview1(&self.rows.times),
        )
    }

    /// Multiplies its values by exp(2πi(ul + vm)), which moves the sky by (l, m).
    pub fn shift_phases(&self, [l, m]: [f64; 2], mut values: ArrayViewMut3<Complex32>) {
        if [l, m] == [0.0; 2] {
            return;
        }
        Zip::from(values.outer_iter_mut())
            .and(self.uvw().rows())
            .par_for_each(|mut row, uvw| {
                let turns_per_hz = (uvw[0] * l + uvw[1] * m) / LIGHT_SPEED;
                if turns_per_hz.is_finite() {
                    for (mut sample, hz) in row.outer_iter_mut().zip(self.frequencies()) {
                        sample *= Complex32::cis((TAU * (turns_per_hz * hz).fract()) as f32);
                    }
                }
            });
    }

    /// Makes the uvw of wholly flagged rows NaN where `axis` passes `limit` wavelengths, so that the
    /// gridder passes over them. Returns whether there were any.
    pub fn blank_flagged_beyond(
        &mut self,
        reader: &RowReader,
        axis: usize,
        limit: f64,
    ) -> Result<bool> {
        let per_metre = self.frequencies().iter().copied().fold(0.0, f64::max) / LIGHT_SPEED;
        let (Rows { uvw, numbers, .. }, mut any) = (Arc::make_mut(&mut self.rows), false);
        let rows = uvw.iter_mut().zip(&*numbers);
        for (uvw, &row) in rows.filter(|(uvw, _)| uvw[axis].abs() * per_metre > limit) {
            let flags = reader.read_flags(&Block {
                window: &self.window,
                rows: &[row],
                channels: self.channels.clone(),
            })?;
            if flags.iter().all(|&flagged| flagged) {
                (*uvw, any) = ([f64::NAN; 3], true);
            }
        }
        Ok(any)
    }
}
