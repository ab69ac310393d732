//! What the caller asks of a plan.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::ControlFlow;
use std::sync::Arc;

use wtile::aterm::{ATermQuery, ATermSettings, ATerms, JonesKind};
use wtile::ndarray::{Array3, ArrayViewMut3};
use wtile::{
    BoxError, Complex32, Correlation, Error, ImageGeometry, Polarization, ProgressCallback, Result,
    Settings,
};

use crate::rows::{WtileComplex, view};
use crate::status::needed;

/// The correlations and the image planes, by the CORR_TYPE codes of a Measurement Set.
#[repr(C)]
#[allow(
    dead_code,
    reason = "they name the codes for C, which passes any integer"
)]
pub enum WtileStokes {
    WtileI = 1,
    WtileQ,
    WtileU,
    WtileV,
    WtileRr,
    WtileRl,
    WtileLr,
    WtileLl,
    WtileXx,
    WtileXy,
    WtileYx,
    WtileYy,
}

/// Where and when an A-term is wanted: at every pair of one l and one m.
#[repr(C)]
pub struct WtileATermQuery {
    antenna: usize,
    /// In seconds.
    time: f64,
    /// In Hz.
    frequency: f64,
    /// Direction cosines from the phase centre, unevenly spaced.
    l: *const f64,
    l_count: usize,
    m: *const f64,
    m_count: usize,
}

/// A-terms, and the slots in which they are taken as constant.
#[repr(C)]
pub struct WtileATerms {
    /// Writes a term to `values`, which is `[element, m, l]`, and returns 0; anything else fails the
    /// call. It runs on many threads at once, and must not throw.
    evaluate: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            query: *const WtileATermQuery,
            values: *mut WtileComplex,
        ) -> c_int,
    >,
    /// It must outlive the handle.
    context: *mut c_void,
    /// 1 for a scalar term, 2 for a diagonal one, 4 for a full Jones matrix, row by row.
    elements: usize,
    antennas: usize,
    /// Ascending, in seconds. Each sample uses the nearest.
    times: *const f64,
    time_count: usize,
    /// Ascending, in Hz. Each sample uses the nearest.
    frequencies: *const f64,
    frequency_count: usize,
    /// In uv cells. The plan measures it if it is 0, and otherwise checks it.
    support: usize,
}

/// The image, and how it is made. Start from `wtile_default_settings`.
#[repr(C)]
pub struct WtileSettings {
    width: usize,
    height: usize,
    /// In radians, along x and y.
    pixel_size: [f64; 2],
    /// The (l, m) of the centre pixel.
    shift: [f64; 2],
    /// The relative L2 error allowed, from 1e-5 to 1e-2.
    epsilon: f64,
    /// "auto", "cpu", "cuda" or "hybrid".
    backend: *const c_char,
    /// What lies along the data's last axis, as `WtileStokes` codes. Unused entries are 0.
    correlations: [i32; 4],
    /// The image's planes, in the same way: Stokes parameters, or one parallel hand.
    polarizations: [i32; 4],
    /// Null for none.
    aterms: *const WtileATerms,
    /// Whether images are divided by the sum of their weights.
    normalize: bool,
    /// The number of the GPU.
    device: usize,
    /// A budget in bytes; 0 for most of what is free.
    device_memory: u64,
    /// A budget in bytes; 0 for most of what is free.
    host_memory: u64,
    /// 0 for one for each core.
    threads: usize,
    /// Null, or called between the steps of a run, on any thread. Returning other than 0 cancels it.
    progress: Option<
        unsafe extern "C" fn(context: *mut c_void, samples_done: u64, samples_given: u64) -> c_int,
    >,
    /// It must outlive the handle.
    progress_context: *mut c_void,
    /// Whether autocorrelations are imaged: rows whose antennas are equal or, if no antennas are
    /// given, whose uvw is zero. By default they are skipped and counted. They are always predicted.
    keep_autocorrelations: bool,
}

/// Settings for a Stokes I image of Stokes I data, with square pixels of `pixel_size` radians.
#[unsafe(no_mangle)]
pub extern "C" fn wtile_default_settings(
    width: usize,
    height: usize,
    pixel_size: f64,
) -> WtileSettings {
    let defaults = Settings::default();
    let stokes_i = [WtileStokes::WtileI as i32, 0, 0, 0];
    WtileSettings {
        width,
        height,
        pixel_size: [pixel_size; 2],
        shift: [0.0; 2],
        epsilon: defaults.epsilon,
        backend: c"auto".as_ptr(),
        correlations: stokes_i,
        polarizations: stokes_i,
        aterms: std::ptr::null(),
        normalize: defaults.normalize,
        device: defaults.device,
        device_memory: 0,
        host_memory: 0,
        threads: 0,
        progress: None,
        progress_context: std::ptr::null_mut(),
        keep_autocorrelations: defaults.keep_autocorrelations,
    }
}

/// The shapes of a handle's arrays.
#[derive(Clone, Copy)]
pub(crate) struct Shapes {
    pub image: [usize; 3],
    pub correlations: usize,
}

pub(crate) unsafe fn read(
    given: Option<&WtileSettings>,
) -> Result<(ImageGeometry, Settings, Shapes)> {
    let given = needed("the pointer to the settings", given)?;
    let geometry = ImageGeometry {
        width: given.width,
        height: given.height,
        pixel_size: given.pixel_size,
        shift: given.shift,
    };
    // SAFETY: a pointer that is not null is a C string, or the A-terms.
    let (backend, aterms) = unsafe {
        let backend = (!given.backend.is_null()).then(|| CStr::from_ptr(given.backend));
        (backend, given.aterms.as_ref().map(|aterms| aterms.read()))
    };
    let progress = given.progress.map(|callback| {
        let context = Context(given.progress_context);
        Arc::new(move |at: wtile::Progress| {
            // SAFETY: the context is the one that the caller gave for this function.
            match unsafe { callback(context.pointer(), at.samples_done, at.samples_given) } {
                0 => ControlFlow::Continue(()),
                _ => ControlFlow::Break(()),
            }
        }) as ProgressCallback
    });
    let settings = Settings {
        epsilon: given.epsilon,
        backend: needed("the backend", backend)?.to_string_lossy().parse()?,
        correlations: decode(
            "a correlation",
            given.correlations,
            Correlation::from_corr_type,
        )?,
        polarizations: decode("a polarization", given.polarizations, polarization)?,
        aterms: aterms.transpose()?,
        normalize: given.normalize,
        keep_autocorrelations: given.keep_autocorrelations,
        device: given.device,
        device_memory: Some(given.device_memory).filter(|&bytes| bytes > 0),
        host_memory: Some(given.host_memory).filter(|&bytes| bytes > 0),
        threads: Some(given.threads).filter(|&threads| threads > 0),
        progress,
        ..Settings::default()
    };
    let shapes = Shapes {
        image: [settings.polarizations.len(), given.height, given.width],
        correlations: settings.correlations.len(),
    };
    Ok((geometry, settings, shapes))
}

fn decode<T>(name: &'static str, codes: [i32; 4], of_code: fn(i32) -> Option<T>) -> Result<Vec<T>> {
    let used = codes
        .iter()
        .rposition(|&code| code != 0)
        .map_or(0, |last| last + 1);
    let each = codes[..used].iter().map(|&code| {
        of_code(code)
            .ok_or_else(|| Error::invalid(name, code, "a `WtileStokes` code that suits it"))
    });
    each.collect()
}

fn polarization(code: i32) -> Option<Polarization> {
    Some(match Correlation::from_corr_type(code)? {
        Correlation::StokesI => Polarization::I,
        Correlation::StokesQ => Polarization::Q,
        Correlation::StokesU => Polarization::U,
        Correlation::StokesV => Polarization::V,
        Correlation::RR => Polarization::RR,
        Correlation::LL => Polarization::LL,
        Correlation::XX => Polarization::XX,
        Correlation::YY => Polarization::YY,
        _ => return None,
    })
}

/// What the caller wants handed to a callback.
struct Context(*mut c_void);

// SAFETY: the header says that callbacks run on any thread.
unsafe impl Send for Context {}
// SAFETY: and that A-terms are evaluated on several at once.
unsafe impl Sync for Context {}

impl Context {
    fn pointer(&self) -> *mut c_void {
        self.0
    }
}

impl WtileATerms {
    unsafe fn read(&self) -> Result<ATermSettings> {
        let source = Callback {
            evaluate: needed("the A-terms' function", self.evaluate)?,
            context: Context(self.context),
            kind: match self.elements {
                1 => JonesKind::Scalar,
                2 => JonesKind::Diagonal,
                4 => JonesKind::Full,
                other => return Err(Error::invalid("the number of elements", other, "1, 2 or 4")),
            },
        };
        // SAFETY: each list has its count.
        let (times, frequencies) = unsafe {
            (
                view("the list of A-term times", self.times, self.time_count)?,
                view(
                    "the list of A-term frequencies",
                    self.frequencies,
                    self.frequency_count,
                )?,
            )
        };
        Ok(ATermSettings {
            support: Some(self.support).filter(|&cells| cells > 0),
            ..ATermSettings::new(source, self.antennas, times.to_vec(), frequencies.to_vec())
        })
    }
}

struct Callback {
    evaluate: unsafe extern "C" fn(*mut c_void, *const WtileATermQuery, *mut WtileComplex) -> c_int,
    context: Context,
    kind: JonesKind,
}

impl ATerms for Callback {
    fn kind(&self) -> JonesKind {
        self.kind
    }

    fn evaluate(
        &self,
        at: &ATermQuery,
        mut values: ArrayViewMut3<Complex32>,
    ) -> Result<(), BoxError> {
        let query = WtileATermQuery {
            antenna: at.antenna,
            time: at.time,
            frequency: at.frequency,
            l: at.l.as_ptr(),
            l_count: at.l.len(),
            m: at.m.as_ptr(),
            m_count: at.m.len(),
        };
        let mut in_c_order = Array3::<Complex32>::zeros(values.dim());
        // SAFETY: the buffer has the shape that the header promises the function.
        match unsafe {
            (self.evaluate)(
                self.context.pointer(),
                &query,
                in_c_order.as_mut_ptr().cast(),
            )
        } {
            0 => values.assign(&in_c_order),
            code => return Err(format!("the function returned {code}").into()),
        }
        Ok(())
    }
}
