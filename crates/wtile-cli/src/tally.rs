//! Applies the imaging weights, and counts what headers say about the samples of each plane.

use anyhow::Result;
use ndarray::parallel::prelude::*;
use ndarray::{ArrayViewMut3, Axis};
use serde::{Deserialize, Serialize};
use wtile::weighting::{Dropped, ImagingWeights};

use crate::stream::Batch;

/// The samples that a thread weighs at a time, which stay in its cache.
const TASK_SAMPLES: usize = 1 << 14;

/// The samples of one plane that have weight.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub samples: u64,
    /// The sum of their weights without the imaging weights.
    pub data_weight: f64,
    /// The largest weight with them.
    pub heaviest: f64,
}

impl Tally {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.data_weight += other.data_weight;
        self.heaviest = self.heaviest.max(other.heaviest);
    }

    pub fn add_each(all: &mut [Self], others: &[Self]) {
        (all.iter_mut().zip(others)).for_each(|(tally, &other)| tally.add(other));
    }
}

/// Multiplies a batch's weights by the imaging weights, and adds to the tally of each plane.
pub fn weigh(
    cells: &ImagingWeights,
    batch: &Batch,
    mut weights: ArrayViewMut3<f32>,
    tallies: &mut [Tally],
) -> Result<Dropped> {
    let (_, channels, planes) = weights.dim();
    let (uvw, rows) = (batch.uvw(), TASK_SAMPLES.div_ceil(channels));
    let tasks = (uvw.axis_chunks_iter(Axis(0), rows).into_par_iter())
        .zip(weights.axis_chunks_iter_mut(Axis(0), rows));
    let outcomes = tasks.map(|(uvw, mut weights)| {
        let given = weights.to_owned();
        let dropped = cells.apply(uvw, batch.frequencies(), weights.view_mut())?;
        let [given, weights] = [given.as_slice(), weights.as_slice()]
            .map(|flat| flat.expect("lanes are in standard layout"));
        let of_plane = |plane: usize| {
            let mut tally = Tally::default();
            for (&given, &weight) in (given[plane..].iter().zip(&weights[plane..])).step_by(planes)
            {
                tally.add(Tally {
                    samples: (weight > 0.0).into(),
                    data_weight: if weight > 0.0 { given.into() } else { 0.0 },
                    heaviest: weight.into(),
                });
            }
            tally.heaviest /= cells.scale();
            tally
        };
        Ok((dropped, Vec::from_iter((0..planes).map(of_plane))))
    });
    let mut all = Dropped::default();
    for (dropped, own) in outcomes.collect::<Result<Vec<_>>>()? {
        all = all + dropped;
        Tally::add_each(tallies, &own);
    }
    Ok(all)
}
