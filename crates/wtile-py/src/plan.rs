//! Plans, and the data that stay with one.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use numpy::{PyArray3, PyReadonlyArray3};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wtile::{
    Complex32, Correlation, Error, Image, ImageGeometry, ImageMut, Polarization, Report, Settings,
    Stage, Workload,
};

use crate::aterm::Slots;
use crate::dlpack::DeviceImage;
use crate::error::Raise;
use crate::rows::{Geometry, Rows, writable};
use crate::task::Stop;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options<'py> {
    epsilon: f64,
    backend: String,
    correlations: Vec<String>,
    polarizations: Vec<String>,
    aterms: Option<Slots<'py>>,
    normalize: bool,
    keep_autocorrelations: bool,
    device: usize,
    device_memory: Option<u64>,
    host_memory: Option<u64>,
    threads: Option<usize>,
}

fn parse<T: Copy + std::fmt::Debug>(
    what: &'static str,
    names: &[String],
    all: &[T],
) -> PyResult<Vec<T>> {
    let label = |value: &T| format!("{value:?}").replace("Stokes", "");
    let each = names.iter().map(|name| {
        let found = all
            .iter()
            .find(|value| label(value).eq_ignore_ascii_case(name));
        let known = || all.iter().map(label).collect::<Vec<_>>().join(", ");
        found
            .copied()
            .ok_or_else(|| Error::invalid(what, name, format!("one of {}", known())))
    });
    each.collect::<wtile::Result<_>>().raise()
}

impl Options<'_> {
    fn into_settings(self, stop: Stop) -> PyResult<Settings> {
        use Polarization::{I, LL, Q, RR, U, V, XX, YY};
        let correlations = [
            Correlation::STOKES,
            Correlation::LINEAR,
            Correlation::CIRCULAR,
        ]
        .concat();
        Ok(Settings {
            epsilon: self.epsilon,
            backend: self.backend.parse::<wtile::Backend>().raise()?,
            correlations: parse("a correlation", &self.correlations, &correlations)?,
            polarizations: parse(
                "a polarization",
                &self.polarizations,
                &[I, Q, U, V, XX, YY, RR, LL],
            )?,
            aterms: self
                .aterms
                .map(|slots| slots.into_settings(&stop))
                .transpose()
                .raise()?,
            normalize: self.normalize,
            keep_autocorrelations: self.keep_autocorrelations,
            device: self.device,
            device_memory: self.device_memory,
            host_memory: self.host_memory,
            threads: self.threads,
            progress: Some(Arc::new(move |_| match stop.is_set() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })),
            ..Settings::default()
        })
    }
}

/// Nobody waits for the mutexes of these classes: they only make the contents shareable, and PyO3
/// refuses a second user.
#[pyclass(module = "wtile._wtile")]
pub struct Plan {
    plan: Mutex<Option<wtile::Plan>>,
    pub geometry: ImageGeometry,
    pub settings: Settings,
    pub stop: Stop,
    /// Where it ran when it became a `Resident`, and why.
    last_backend: (&'static str, String),
    #[pyo3(get)]
    aterm_support: usize,
}

fn moved() -> PyErr {
    PyRuntimeError::new_err("this plan has become a Resident")
}

impl Plan {
    fn parts(&mut self) -> PyResult<(&mut wtile::Plan, &Stop)> {
        let plan = self.plan.get_mut().expect("nothing panics under the lock");
        Ok((plan.as_mut().ok_or_else(moved)?, &self.stop))
    }
}

fn workload(py: Python, stop: &Stop, rows: Option<Rows>) -> PyResult<Workload> {
    let Some(rows) = rows else {
        return Ok(Workload::default());
    };
    let (coordinates, visibilities) = (rows.coordinates(), rows.samples().ok().map(|both| both.1));
    stop.run(py, || Workload::of(&coordinates, visibilities.as_ref()))?
        .raise()
}

#[pymethods]
impl Plan {
    #[new]
    fn new(py: Python, geometry: Geometry, options: Options) -> PyResult<Self> {
        let (geometry, stop) = (geometry.into(), Stop::default());
        let settings = options.into_settings(stop.clone())?;
        let plan = stop
            .run(py, || wtile::Plan::new(geometry, &settings))?
            .raise()?;
        Ok(Self {
            last_backend: (plan.backend().name(), plan.backend_note().to_owned()),
            aterm_support: plan.aterm_support(),
            plan: Mutex::new(Some(plan)),
            geometry,
            settings,
            stop,
        })
    }

    /// Its name and its note.
    fn backend(&self) -> (&'static str, String) {
        match &*self.plan.lock().expect("nothing panics under the lock") {
            Some(plan) => (plan.backend().name(), plan.backend_note().to_owned()),
            None => self.last_backend.clone(),
        }
    }

    fn dry_run(&mut self, py: Python, rows: Option<Rows>) -> PyResult<String> {
        let (plan, stop) = self.parts()?;
        let workload = workload(py, stop, rows)?;
        let outcome = stop.run(py, move || plan.dry_run(&workload))?;
        Ok(outcome.raise()?.to_string())
    }

    fn image<'py>(
        &mut self,
        py: Python<'py>,
        rows: Rows,
        out: Bound<PyArray3<f32>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let ((plan, stop), mut out) = (self.parts()?, writable(&out)?);
        let ((coordinates, visibilities), out) = (rows.samples()?, out.as_array_mut());
        account(
            py,
            stop.run(py, || plan.image(&coordinates, &visibilities, out))?,
        )
    }

    fn image_chunks<'py>(
        &mut self,
        chunks: Bound<'py, PyAny>,
        out: Bound<PyArray3<f32>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, (plan, stop), mut out) = (chunks.py(), self.parts()?, writable(&out)?);
        let mut imager = stop
            .run(py, move || plan.imager(&Workload::default()))?
            .raise()?;
        for chunk in chunks.try_iter()? {
            let rows: Rows = chunk?.extract()?;
            let (coordinates, visibilities) = rows.samples()?;
            stop.run(py, || imager.add(&coordinates, &visibilities))?
                .raise()?;
        }
        let out = out.as_array_mut();
        account(py, stop.run(py, || imager.finish(out))?)
    }

    fn predict<'py>(
        &mut self,
        py: Python<'py>,
        rows: Rows,
        model: PyReadonlyArray3<f32>,
        out: Bound<PyArray3<Complex32>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let ((plan, stop), mut out) = (self.parts()?, writable(&out)?);
        let (coordinates, model, out) = (rows.coordinates(), model.as_array(), out.as_array_mut());
        account(py, stop.run(py, || plan.predict(&coordinates, model, out))?)
    }

    /// `chunks` yields rows, each with its output.
    fn predict_chunks<'py>(
        &mut self,
        chunks: Bound<'py, PyAny>,
        model: PyReadonlyArray3<f32>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, (plan, stop), model) = (chunks.py(), self.parts()?, model.as_array());
        let predictor = stop.run(py, move || plan.predictor(&Workload::default(), model))?;
        let mut predictor = predictor.raise()?;
        for chunk in chunks.try_iter()? {
            let (rows, out): (Rows, Bound<PyArray3<Complex32>>) = chunk?.extract()?;
            let mut out = writable(&out)?;
            let (coordinates, out) = (rows.coordinates(), out.as_array_mut());
            stop.run(py, || predictor.predict(&coordinates, out))?
                .raise()?;
        }
        account(py, stop.run(py, || predictor.finish())?)
    }

    fn make_resident(&mut self, py: Python, rows: Option<Rows>) -> PyResult<Resident> {
        let workload = workload(py, &self.stop, rows)?;
        let plan = self
            .plan
            .get_mut()
            .expect("nothing panics under the lock")
            .take();
        let plan = plan.ok_or_else(moved)?;
        let resident = self
            .stop
            .run(py, || plan.into_resident(&workload))?
            .raise()?;
        self.last_backend = (
            resident.backend().name(),
            resident.backend_note().to_owned(),
        );
        Ok(Resident {
            resident: Mutex::new(resident),
            stop: self.stop.clone(),
        })
    }
}

#[derive(FromPyObject)]
enum Model<'py> {
    Host(PyReadonlyArray3<'py, f32>),
    Device(PyRef<'py, DeviceImage>),
}

impl Model<'_> {
    fn image(&self) -> Image<'_> {
        match self {
            Self::Host(array) => Image::Host(array.as_array()),
            Self::Device(held) => Image::Device(&held.image),
        }
    }
}

#[derive(FromPyObject)]
enum Output<'py> {
    Host(Bound<'py, PyArray3<f32>>),
    Device(PyRefMut<'py, DeviceImage>),
}

#[pyclass(module = "wtile._wtile")]
pub struct Resident {
    resident: Mutex<wtile::Resident>,
    stop: Stop,
}

impl Resident {
    fn run<T: Send>(
        &mut self,
        py: Python,
        work: impl FnOnce(&mut wtile::Resident) -> T + Send,
    ) -> PyResult<T> {
        let resident = self
            .resident
            .get_mut()
            .expect("nothing panics under the lock");
        self.stop.run(py, || work(resident))
    }

    fn write<'py>(
        &mut self,
        py: Python<'py>,
        out: Output,
        work: impl FnOnce(&mut wtile::Resident, ImageMut) -> wtile::Result<Report> + Send,
    ) -> PyResult<Bound<'py, PyDict>> {
        let run = |image: ImageMut| account(py, self.run(py, |resident| work(resident, image))?);
        match out {
            Output::Host(array) => run(ImageMut::Host(writable(&array)?.as_array_mut())),
            Output::Device(mut held) => run(ImageMut::Device(&mut held.image)),
        }
    }
}

#[pymethods]
impl Resident {
    fn add(&mut self, py: Python, rows: Rows) -> PyResult<()> {
        let (coordinates, visibilities) = rows.samples()?;
        self.run(py, |resident| resident.add(&coordinates, &visibilities))?
            .raise()
    }

    fn share_on_device(&mut self, py: Python) -> PyResult<f64> {
        self.run(py, |resident| resident.share_on_device())
    }

    fn image<'py>(&mut self, py: Python<'py>, out: Output) -> PyResult<Bound<'py, PyDict>> {
        self.write(py, out, |resident, image| resident.image(image))
    }

    fn psf<'py>(&mut self, py: Python<'py>, out: Output) -> PyResult<Bound<'py, PyDict>> {
        self.write(py, out, |resident, image| resident.psf(image))
    }

    fn residual<'py>(
        &mut self,
        py: Python<'py>,
        model: Model,
        out: Output,
    ) -> PyResult<Bound<'py, PyDict>> {
        let model = model.image();
        self.write(py, out, |resident, image| resident.residual(model, image))
    }

    fn predict<'py>(
        &mut self,
        py: Python<'py>,
        model: Model,
        outputs: Vec<Bound<PyArray3<Complex32>>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut outputs = outputs.iter().map(writable).collect::<PyResult<Vec<_>>>()?;
        let mut views: Vec<_> = outputs.iter_mut().map(|out| out.as_array_mut()).collect();
        let model = model.image();
        account(
            py,
            self.run(py, |resident| resident.predict(model, &mut views))?,
        )
    }
}

/// The fields of the Python side's `Report`.
fn account(py: Python, outcome: wtile::Result<Report>) -> PyResult<Bound<PyDict>> {
    let (report, fields) = (outcome.raise()?, PyDict::new(py));
    let samples = report.samples.iter().map(|s| {
        (
            s.used,
            s.flagged,
            s.invalid_data,
            s.invalid_uvw,
            s.invalid_aterm,
            s.weight_sum,
            s.autocorrelations,
        )
    });
    let seconds =
        Stage::ALL.map(|stage| (format!("{stage:?}"), report.timings.of(stage).as_secs_f64()));
    fields.set_item("samples", samples.collect::<Vec<_>>())?;
    fields.set_item("seconds", seconds)?;
    fields.set_item("memory", (report.memory.device, report.memory.host))?;
    Ok(fields)
}
