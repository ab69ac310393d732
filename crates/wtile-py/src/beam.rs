//! The average beam.

use numpy::{IntoPyArray, PyArray2, PyArray3};
use pyo3::prelude::*;
use wtile::aterm::Blanking;

use crate::error::Raise;
use crate::plan::Plan;
use crate::rows::{Rows, writable};
use crate::task::Stop;

#[pyclass(module = "wtile._wtile")]
pub struct AverageBeam {
    beam: wtile::aterm::AverageBeam,
    stop: Stop,
}

#[pymethods]
impl AverageBeam {
    #[new]
    fn new(plan: PyRef<Plan>) -> PyResult<Self> {
        Ok(Self {
            beam: wtile::aterm::AverageBeam::new(plan.geometry, &plan.settings).raise()?,
            stop: plan.stop.clone(),
        })
    }

    fn add(&mut self, py: Python, rows: Rows) -> PyResult<()> {
        let ((coordinates, visibilities), beam) = (rows.samples()?, &mut self.beam);
        self.stop
            .run(py, || beam.add(&coordinates, &visibilities))?
            .raise()
    }

    fn power(&self, py: Python, out: Bound<PyArray3<f32>>) -> PyResult<()> {
        let mut out = writable(&out)?;
        let out = out.as_array_mut();
        self.stop.run(py, || self.beam.power(out))?.raise()
    }

    fn correct(&self, image: Bound<PyArray3<f32>>, limit: f64, value: f32) -> PyResult<()> {
        let (py, mut image) = (image.py(), writable(&image)?);
        let (image, blanking) = (image.as_array_mut(), Blanking { limit, value });
        self.stop
            .run(py, || self.beam.correct(image, blanking))?
            .raise()
    }

    fn mueller<'py>(
        &self,
        py: Python<'py>,
        x: usize,
        y: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(self.beam.mueller(x, y).raise()?.into_pyarray(py))
    }
}
