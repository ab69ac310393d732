//! The Python side's records, read by their attributes' names.

use numpy::ndarray::Dimension;
use numpy::{
    Element, PyArray, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3,
    PyReadwriteArray,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wtile::{Complex32, Coordinates, ImageGeometry, Visibilities};

#[derive(FromPyObject)]
pub struct Geometry {
    width: usize,
    height: usize,
    pixel_sizes: [f64; 2],
    shift: [f64; 2],
}

impl From<Geometry> for ImageGeometry {
    fn from(geometry: Geometry) -> Self {
        Self {
            width: geometry.width,
            height: geometry.height,
            pixel_size: geometry.pixel_sizes,
            shift: geometry.shift,
        }
    }
}

#[derive(FromPyObject)]
pub struct Rows<'py> {
    uvw: PyReadonlyArray2<'py, f64>,
    frequencies: PyReadonlyArray1<'py, f64>,
    data: Option<PyReadonlyArray3<'py, Complex32>>,
    weights: Option<PyReadonlyArray3<'py, f32>>,
    flags: Option<PyReadonlyArray3<'py, bool>>,
    antenna1: Option<PyReadonlyArray1<'py, i32>>,
    antenna2: Option<PyReadonlyArray1<'py, i32>>,
    times: Option<PyReadonlyArray1<'py, f64>>,
}

impl Rows<'_> {
    pub fn coordinates(&self) -> Coordinates<'_> {
        let plain = Coordinates::new(self.uvw.as_array(), self.frequencies.as_array());
        match (&self.antenna1, &self.antenna2, &self.times) {
            (Some(p), Some(q), Some(times)) => {
                plain.with_baselines(p.as_array(), q.as_array(), times.as_array())
            }
            (Some(p), Some(q), None) => plain.with_antennas(p.as_array(), q.as_array()),
            _ => plain,
        }
    }

    pub fn samples(&self) -> PyResult<(Coordinates<'_>, Visibilities<'_>)> {
        let data = self.data.as_ref();
        let data = data.ok_or_else(|| PyValueError::new_err("the rows have no data"))?;
        let visibilities = Visibilities {
            data: data.as_array(),
            weights: self.weights.as_ref().map(|array| array.as_array()),
            flags: self.flags.as_ref().map(|array| array.as_array()),
        };
        Ok((self.coordinates(), visibilities))
    }
}

pub fn writable<'py, T: Element, D: Dimension>(
    array: &Bound<'py, PyArray<T, D>>,
) -> PyResult<PyReadwriteArray<'py, T, D>> {
    array.try_readwrite().map_err(|_| {
        PyValueError::new_err("the output must be writable, and share no memory with an input")
    })
}
