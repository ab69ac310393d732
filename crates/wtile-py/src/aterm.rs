//! A-terms: the ready-made ones, arrays and Python functions.

use std::sync::Arc;

use numpy::ndarray::{ArrayView, ArrayViewMut3, Dimension, RawArrayView, s};
use numpy::{
    Element, PyArray, PyArray1, PyArray3, PyArray4, PyArray6, PyArrayMethods, PyReadonlyArray3,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use wtile::aterm::{
    ATermQuery, ATermSettings, ATerms, AiryBeam, GaussianBeam, JonesKind, Product, Screen,
    ScreenAxes, TecScreen,
};
use wtile::{BoxError, Complex32, Error, ImageGeometry};

use crate::error::Raise;
use crate::rows::Geometry;
use crate::task::Stop;

#[pyclass(frozen, module = "wtile._wtile")]
pub struct Term(Arc<dyn ATerms>);

#[pymethods]
impl Term {
    #[staticmethod]
    fn gaussian(fwhm: f64, frequency: f64, pointing: [f64; 2]) -> PyResult<Self> {
        let beam = GaussianBeam::new(fwhm, frequency).raise()?;
        Ok(Self(Arc::new(beam.with_pointing(pointing[0], pointing[1]))))
    }

    #[staticmethod]
    fn airy(diameter: f64, pointing: [f64; 2]) -> PyResult<Self> {
        let beam = AiryBeam::new(diameter).raise()?;
        Ok(Self(Arc::new(beam.with_pointing(pointing[0], pointing[1]))))
    }

    #[staticmethod]
    fn screen(
        values: Bound<PyArray6<Complex32>>,
        geometry: Geometry,
        times: Vec<f64>,
        frequencies: Vec<f64>,
    ) -> PyResult<Self> {
        let axes = ScreenAxes {
            geometry: geometry.into(),
            antennas: values.shape()[2],
            times,
            frequencies,
        };
        let (kind, values) = (axes.kind_of(values.shape()).raise()?, Held::new(values));
        let screen = Screen::lazy(axes, kind, move |at, mut plane| {
            plane.assign(
                &values
                    .view()
                    .slice(s![at.time, at.frequency, at.antenna, .., .., ..]),
            );
            Ok(())
        });
        Ok(Self(Arc::new(screen.raise()?)))
    }

    #[staticmethod]
    fn tec_screen(
        tec: Bound<PyArray4<f32>>,
        geometry: Geometry,
        times: Vec<f64>,
    ) -> PyResult<Self> {
        let (geometry, antennas) = (ImageGeometry::from(geometry), tec.shape()[1]);
        let expected = [times.len(), antennas, geometry.height, geometry.width];
        check_shape("the TEC screen", tec.shape(), &expected).raise()?;
        let tec = Held::new(tec);
        let screen = TecScreen::lazy(geometry, times, antennas, move |at, mut plane| {
            plane.assign(&tec.view().slice(s![at.time, at.antenna, .., ..]));
            Ok(())
        });
        Ok(Self(Arc::new(screen.raise()?)))
    }

    #[staticmethod]
    fn function(function: Py<PyAny>, kind: &str) -> PyResult<Self> {
        let kind = match kind {
            "scalar" => JonesKind::Scalar,
            "diagonal" => JonesKind::Diagonal,
            "full" => JonesKind::Full,
            _ => return Err(Error::invalid("the kind", kind, "scalar, diagonal or full")).raise(),
        };
        Ok(Self(Arc::new(Function { function, kind })))
    }

    #[staticmethod]
    fn product(terms: Vec<PyRef<Self>>) -> Self {
        let product: Product = terms.iter().map(|term| term.0.clone()).collect();
        Self(Arc::new(product))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        antenna: usize,
        time: f64,
        frequency: f64,
        l: Vec<f64>,
        m: Vec<f64>,
    ) -> PyResult<Bound<'py, PyArray3<Complex32>>> {
        let values = PyArray3::zeros(py, [self.0.kind().elements(), m.len(), l.len()], false);
        let query = ATermQuery {
            antenna,
            time,
            frequency,
            l: &l,
            m: &m,
        };
        let outcome = self.0.evaluate(&query, values.readwrite().as_array_mut());
        outcome
            .map_err(|cause| Error::ATerm {
                antenna,
                time,
                frequency,
                cause,
            })
            .raise()?;
        Ok(values)
    }
}

fn check_shape(name: &'static str, actual: &[usize], expected: &[usize]) -> wtile::Result<()> {
    let (actual, expected) = (actual.to_vec(), expected.to_vec());
    match actual == expected {
        true => Ok(()),
        false => Err(Error::Shape {
            name,
            actual,
            expected,
        }),
    }
}

/// An array that is read in place, from any thread, without the GIL.
struct Held<T, D> {
    view: RawArrayView<T, D>,
    _array: Py<PyArray<T, D>>,
}

// SAFETY: the view is only read, and its owner may be dropped on any thread.
unsafe impl<T: Sync, D> Send for Held<T, D> {}
// SAFETY: as above.
unsafe impl<T: Sync, D> Sync for Held<T, D> {}

impl<T: Element, D: Dimension> Held<T, D> {
    fn new(array: Bound<PyArray<T, D>>) -> Self {
        Self {
            view: array.as_raw_array(),
            _array: array.unbind(),
        }
    }

    fn view(&self) -> ArrayView<'_, T, D> {
        // SAFETY: the reference keeps the buffer, and stops NumPy from resizing it.
        unsafe { self.view.clone().deref_into_view() }
    }
}

struct Function {
    function: Py<PyAny>,
    kind: JonesKind,
}

impl ATerms for Function {
    fn kind(&self) -> JonesKind {
        self.kind
    }

    fn evaluate(
        &self,
        at: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        Python::attach(|py| {
            let [l, m] = [at.l, at.m].map(|cosines| PyArray1::from_slice(py, cosines));
            let returned =
                self.function
                    .bind(py)
                    .call1((at.antenna, at.time, at.frequency, l, m))?;
            let returned: PyReadonlyArray3<Complex32> = returned.extract()?;
            check_shape("the term", returned.shape(), values.shape())?;
            values.assign(&returned.as_array());
            Ok(())
        })
    }
}

/// Terms that fail once the plan is told to stop, since evaluating them can take long.
struct Stoppable(Arc<dyn ATerms>, Stop);

impl ATerms for Stoppable {
    fn kind(&self) -> JonesKind {
        self.0.kind()
    }

    fn evaluate(&self, at: &ATermQuery, values: ArrayViewMut3<Complex32>) -> Result<(), BoxError> {
        match self.1.is_set() {
            true => Err(Error::Cancelled.into()),
            false => self.0.evaluate(at, values),
        }
    }

    fn pixel_size(&self) -> Option<[f64; 2]> {
        self.0.pixel_size()
    }

    fn check_time(&self, time: f64) -> Result<(), BoxError> {
        self.0.check_time(time)
    }
}

#[derive(FromPyObject)]
pub struct Slots<'py> {
    #[pyo3(attribute("_native"))]
    native: PyRef<'py, Term>,
    antennas: usize,
    times: Vec<f64>,
    frequencies: Vec<f64>,
    support: Option<usize>,
    /// The antennas, times and frequencies of the only rows that will be given.
    #[pyo3(attribute("_used"))]
    used: Option<(Vec<usize>, Vec<f64>, Vec<f64>)>,
}

impl Slots<'_> {
    pub fn into_settings(self, stop: &Stop) -> wtile::Result<ATermSettings> {
        let source = Stoppable(self.native.0.clone(), stop.clone());
        let settings = ATermSettings {
            support: self.support,
            ..ATermSettings::new(source, self.antennas, self.times, self.frequencies)
        };
        match self.used {
            Some((antennas, times, frequencies)) => settings.only_for(antennas, times, frequencies),
            None => Ok(settings),
        }
    }
}
