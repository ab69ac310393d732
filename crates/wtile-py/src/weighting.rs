//! Imaging weights.

use numpy::PyArray3;
use numpy::ndarray::{Array3, ArrayViewMut3, Axis};
use pyo3::prelude::*;
use wtile::weighting::{self, Density, Scheme, Weighting};
use wtile::{Coordinates, Error, Mixing};

use crate::error::Raise;
use crate::plan::Plan;
use crate::rows::{Rows, writable};
use crate::task::Stop;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    scheme: String,
    robustness: f64,
    super_weight: f64,
    rank_filter: f64,
    taper_gaussian: f64,
    min_uv: f64,
    max_uv: f64,
}

#[pyclass(frozen, module = "wtile._wtile")]
pub struct ImagingWeights {
    cells: weighting::ImagingWeights,
    keeps_autocorrelations: bool,
}

/// Takes the weight from the rows that the plan leaves out.
fn clear_autocorrelations(coordinates: &Coordinates, mut weights: ArrayViewMut3<f32>) {
    for (row, mut weights) in (0..coordinates.rows()).zip(weights.outer_iter_mut()) {
        if coordinates.is_autocorrelation(row) {
            weights.fill(0.0);
        }
    }
}

#[pymethods]
impl ImagingWeights {
    #[new]
    fn new(plan: PyRef<Plan>, chunks: Bound<PyAny>, options: Options) -> PyResult<Self> {
        let scheme = match &options.scheme[..] {
            "natural" => Scheme::Natural,
            "uniform" => Scheme::Uniform,
            "briggs" => Scheme::Briggs(options.robustness),
            other => Err(Error::invalid(
                "the scheme",
                other,
                "natural, uniform or briggs",
            ))
            .raise()?,
        };
        let weighting = Weighting {
            scheme,
            super_weight: options.super_weight,
            rank_filter: options.rank_filter,
            taper_gaussian: options.taper_gaussian,
            min_uv: options.min_uv,
            max_uv: options.max_uv,
        };
        let (py, geometry, settings) = (plan.py(), plan.geometry, &plan.settings);
        let kind = settings.aterms.as_ref().map(|aterms| aterms.source.kind());
        let mixing =
            Mixing::new(&settings.correlations, &settings.polarizations[..1], kind).raise()?;
        let size = [geometry.width, geometry.height];
        let keeps_autocorrelations = settings.keep_autocorrelations;
        // The rows' antennas tell the autocorrelations better than their uvw.
        let mut density = Density::new(weighting, size, geometry.pixel_size)
            .raise()?
            .with_autocorrelations();
        for chunk in chunks.try_iter()?.take_while(|_| weighting.needs_density()) {
            let rows: Rows = chunk?.extract()?;
            let (coordinates, visibilities) = rows.samples()?;
            plan.stop.run(py, || {
                coordinates.check().raise()?;
                let mut weights = Array3::zeros((coordinates.rows(), coordinates.channels(), 1));
                mixing
                    .least_weights(&visibilities, weights.view_mut())
                    .raise()?;
                if !keeps_autocorrelations {
                    clear_autocorrelations(&coordinates, weights.view_mut());
                }
                let frequencies = coordinates.frequencies.to_vec();
                density
                    .add_multiplied(
                        coordinates.uvw,
                        &frequencies,
                        weights.index_axis(Axis(2), 0),
                        mixing.weight_factor().into(),
                    )
                    .raise()
            })??;
        }
        plan.stop.run(py, || Self {
            cells: density.finish(),
            keeps_autocorrelations,
        })
    }

    #[getter]
    fn scale(&self) -> f64 {
        self.cells.scale()
    }

    /// Scales `weights`, and counts the samples outside the weight grid and in the cuts.
    fn apply(&self, py: Python, rows: Rows, weights: Bound<PyArray3<f32>>) -> PyResult<(u64, u64)> {
        let (coordinates, mut weights) = (rows.coordinates(), writable(&weights)?);
        let (frequencies, mut weights) = (coordinates.frequencies.to_vec(), weights.as_array_mut());
        coordinates.check().raise()?;
        let dropped = Stop::default().run(py, || {
            if !self.keeps_autocorrelations {
                clear_autocorrelations(&coordinates, weights.view_mut());
            }
            self.cells.apply(coordinates.uvw, &frequencies, weights)
        })?;
        dropped
            .raise()
            .map(|dropped| (dropped.outside, dropped.cut))
    }
}
