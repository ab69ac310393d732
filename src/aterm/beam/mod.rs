//! The weighted average beam: how the A-terms scale and mix the planes of a dirty image.

mod chebyshev;
mod correct;
mod mueller;
mod survey;

pub use correct::Blanking;
use mueller::{Recipe, Sums};
use ndarray::{Array3, Axis};
use rayon::prelude::*;
use wtile_core::layout::Accuracy;

use super::ATermSettings;
use crate::host::Threads;
use crate::{Baselines, Coordinates, Error, ImageGeometry, Mixing, Result, Settings, Visibilities};

/// The orders of series that are tried. The last holds the roughest terms that a plan accepts.
const ORDERS: [usize; 10] = [16, 24, 32, 48, 64, 96, 128, 192, 256, 384];
/// The series' last coefficients may be this share of epsilon times the beam's peak. It is small
/// because correcting divides by far less than the peak.
const TAIL_SHARE: f64 = 0.01;
/// Their sum may be this share, which leaves room for the terms' own rounding.
const TAIL_SUM_SHARE: f64 = 0.2;
/// Samples whose weights are worked out at once, so that they stay in the cache.
const BLOCK_SAMPLES: usize = 1 << 14;

/// The weighted average beam of an image that is made through A-terms.
///
/// At its own pixel, a source appears in the dirty image as a Mueller matrix times its true planes.
/// The matrix is the weighted mean over the samples, so give [`add`](Self::add) the rows that the
/// image got. With scalar terms it is diagonal, and is the mean square of the power beam. It covers
/// only the image's planes: what leaks in from other Stokes parameters is not corrected.
///
/// The beam is held as a short Chebyshev series, whose size does not depend on the image's. The
/// [module's example](super) shows it in use.
#[derive(Clone)]
pub struct AverageBeam {
    geometry: ImageGeometry,
    aterms: ATermSettings,
    mixing: Mixing,
    recipe: Recipe,
    epsilon: f64,
    normalized: bool,
    keeps_autocorrelations: bool,
    threads: Threads,
    sums: Sums,
}

impl AverageBeam {
    /// The beam of no rows yet, for the plan with this geometry and these settings.
    pub fn new(geometry: ImageGeometry, settings: &Settings) -> Result<Self> {
        geometry.check()?;
        let aterms = settings.aterms.clone().ok_or_else(|| {
            Error::invalid("`Settings::aterms`", "absent", "given for an average beam")
        })?;
        aterms.check()?;
        let kind = aterms.source.kind();
        let mixing = Mixing::new(&settings.correlations, &settings.polarizations, Some(kind))?;
        let recipe = Recipe::new(&mixing, &settings.correlations, kind);
        Ok(Self {
            geometry,
            aterms,
            mixing,
            epsilon: Accuracy::new(settings.epsilon)?.epsilon,
            normalized: settings.normalize,
            keeps_autocorrelations: settings.keep_autocorrelations,
            threads: Threads::new(settings.threads)?,
            sums: Sums::zeros(&recipe, ORDERS[0]),
            recipe,
        })
    }

    /// Adds rows, with the weights and flags that they were imaged with. A call that fails adds
    /// nothing.
    pub fn add(&mut self, coordinates: &Coordinates, visibilities: &Visibilities) -> Result<()> {
        coordinates.check()?;
        let (rows, channels) = (coordinates.rows(), coordinates.channels());
        visibilities.check([rows, channels, self.mixing.correlations])?;
        self.aterms.check_rows(&coordinates.for_aterms())?;
        let baselines = coordinates
            .baselines
            .as_ref()
            .expect("the rows have been checked");
        let sums = self.threads.run(|| {
            let slots = Slots::new(self, coordinates, baselines, visibilities)?;
            self.converged_series(&slots)
        })?;
        self.sums_mut(sums.entries.dim().1);
        self.sums.add(&sums);
        Ok(())
    }

    /// The number of terms along each axis of the series. It grows as the rows need it to.
    pub fn order(&self) -> usize {
        self.sums.entries.dim().1
    }

    /// All that the beam has summed, with the series lengthened to at least `order`.
    ///
    /// To join the beams of several processes, take the largest [`order`](Self::order) among them,
    /// and then add these numbers element by element.
    pub fn sums_mut(&mut self, order: usize) -> [&mut [f64]; 2] {
        if order > self.order() {
            let mut longer = Sums::zeros(&self.recipe, order);
            longer.add(&self.sums);
            self.sums = longer;
        }
        let series = self.sums.entries.as_slice_mut();
        [series.expect("it is contiguous"), &mut self.sums.weights]
    }

    /// The shortest series, from the present order up, that holds the beam of these slots.
    fn converged_series(&self, slots: &Slots) -> Result<Sums> {
        let least = self.order().max(survey::least_order(self, slots)?);
        let shortest = ORDERS.iter().rposition(|&order| order <= least);
        for &order in &ORDERS[shortest.unwrap_or(0)..] {
            let mut sums = slots.sum(self, order)?;
            let peak = sums.entries.fold(0.0, |peak, value| value.max(peak));
            sums.entries = chebyshev::fit(sums.entries.view());
            let ([largest, sum], unit) =
                (chebyshev::tail(sums.entries.view()), self.epsilon * peak);
            if largest <= TAIL_SHARE * unit && sum <= TAIL_SUM_SHARE * unit {
                return Ok(sums);
            }
        }
        Err(Error::invalid(
            "the average beam",
            "too rough",
            "smooth over the image",
        ))
    }
}

/// The rows of one call, gathered by slot.
struct Slots<'a> {
    baselines: &'a Baselines<'a>,
    /// The time slot and the number of each row that is imaged, in that order.
    rows: Vec<(usize, usize)>,
    /// The frequency slots that the channels fall in.
    bands: Vec<usize>,
    /// `[row, band, plane]`.
    weights: Array3<f64>,
}

impl<'a> Slots<'a> {
    fn new(
        beam: &AverageBeam,
        coordinates: &Coordinates,
        baselines: &'a Baselines<'a>,
        visibilities: &Visibilities,
    ) -> Result<Self> {
        let of_channel = coordinates
            .frequencies
            .mapv(|hz| beam.aterms.frequency_slot(hz));
        let mut bands = of_channel.to_vec();
        bands.sort_unstable();
        bands.dedup();
        let band_of = of_channel.mapv(|slot| bands.partition_point(|&other| other < slot));

        let (channels, planes) = (coordinates.channels(), beam.mixing.planes());
        let mut weights = Array3::zeros((coordinates.rows(), bands.len(), planes));
        let factor = f64::from(beam.mixing.weight_factor());
        let block_rows = BLOCK_SAMPLES.div_ceil(channels.max(1));
        let blocks = weights.axis_chunks_iter_mut(Axis(0), block_rows);
        let blocks = blocks.into_par_iter().enumerate();
        blocks.try_for_each(|(block, mut sums)| {
            let (first, rows) = (block * block_rows, sums.dim().0);
            let part = (first..first + rows).into();
            let part = Visibilities {
                data: visibilities.data.slice_axis(Axis(0), part),
                weights: visibilities
                    .weights
                    .map(|view| view.slice_axis_move(Axis(0), part)),
                flags: visibilities
                    .flags
                    .map(|view| view.slice_axis_move(Axis(0), part)),
            };
            let mut samples = Array3::zeros((rows, planes, channels));
            let by_channel = samples.view_mut().permuted_axes([0, 2, 1]);
            beam.mixing.least_weights(&part, by_channel)?;
            for (row, plane) in ndarray::indices((rows, planes)) {
                for (channel, &band) in band_of.iter().enumerate() {
                    sums[[row, band, plane]] += factor * f64::from(samples[[row, plane, channel]]);
                }
            }
            Ok::<_, Error>(())
        })?;

        let usable = (0..coordinates.rows()).filter(|&row| {
            coordinates.finite_uvw(row).is_some()
                && (beam.keeps_autocorrelations || !coordinates.is_autocorrelation(row))
        });
        let mut rows: Vec<_> = usable
            .map(|row| (beam.aterms.time_slot(baselines.times[row]), row))
            .collect();
        rows.par_sort_unstable();
        Ok(Self {
            baselines,
            rows,
            bands,
            weights,
        })
    }

    /// The sums over all slots, at the points of a series of this order.
    fn sum(&self, beam: &AverageBeam, order: usize) -> Result<Sums> {
        let points = chebyshev::points(&beam.geometry, order);
        let times = self.rows.par_chunk_by(|a, b| a.0 == b.0);
        let slots = times.flat_map(|rows| {
            (0..self.bands.len())
                .into_par_iter()
                .map(move |band| (rows, band))
        });
        let sums = slots.map(|(rows, band)| {
            let lines = rows.iter().map(|&(_, row)| {
                let pair = [self.baselines.antenna1[row], self.baselines.antenna2[row]];
                let weights = self
                    .weights
                    .index_axis(Axis(0), row)
                    .index_axis_move(Axis(0), band);
                (pair.map(|antenna| antenna as usize), weights)
            });
            let lines: Vec<_> = lines
                .filter(|(_, weights)| weights.iter().any(|&weight| weight > 0.0))
                .collect();
            let slot = [rows[0].0, self.bands[band]];
            beam.recipe.sum_slot(&beam.aterms, slot, &points, &lines)
        });
        sums.try_reduce(
            || Sums::zeros(&beam.recipe, order),
            |mut total, sums| {
                total.add(&sums);
                Ok(total)
            },
        )
    }
}
