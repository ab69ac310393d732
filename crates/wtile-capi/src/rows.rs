//! Views of the caller's arrays.

use std::ptr::NonNull;

use wtile::ndarray::{ArrayView, ArrayViewMut, ArrayViewMut3, Dimension, IntoDimension};
use wtile::{Coordinates, Error, Result, SampleCounts, Visibilities};

use crate::status::needed;

/// A complex number, laid out as `float _Complex` and `std::complex<float>` are.
#[repr(C)]
pub struct WtileComplex {
    re: f32,
    im: f32,
}

/// Rows of an observation, laid out as in a Measurement Set. Leave null what is not needed.
#[repr(C)]
pub struct WtileRows {
    rows: usize,
    channels: usize,
    /// `[row, 3]`, in metres.
    uvw: *const f64,
    /// `[channel]`, in Hz.
    frequencies: *const f64,
    /// `[row, channel, correlation]`. Predicting does not read it, nor the weights or flags.
    data: *const WtileComplex,
    /// As the data; 1 if null.
    weights: *const f32,
    /// As the data; true for each value to leave out.
    flags: *const bool,
    /// `[row]`. A-terms need the antennas, and they tell the autocorrelations.
    antenna1: *const i32,
    /// `[row]`.
    antenna2: *const i32,
    /// `[row]`, in seconds. Only A-terms need it.
    times: *const f64,
}

/// The fate of the samples of one image plane.
#[repr(C)]
pub struct WtileSampleCounts {
    used: u64,
    /// Flagged, or of weight zero.
    flagged: u64,
    /// With a value or weight that is not finite, or a negative weight.
    invalid_data: u64,
    invalid_uvw: u64,
    invalid_aterm: u64,
    /// Of the used samples, when imaging.
    weight_sum: f64,
    /// In autocorrelations that were left out of an image.
    autocorrelations: u64,
}

/// Writes each plane's counts, unless `counts` is null.
pub(crate) unsafe fn store_counts(samples: &[SampleCounts], counts: *mut WtileSampleCounts) {
    for (plane, samples) in samples.iter().enumerate().filter(|_| !counts.is_null()) {
        let value = WtileSampleCounts {
            used: samples.used,
            flagged: samples.flagged,
            invalid_data: samples.invalid_data,
            invalid_uvw: samples.invalid_uvw,
            invalid_aterm: samples.invalid_aterm,
            weight_sum: samples.weight_sum,
            autocorrelations: samples.autocorrelations,
        };
        // SAFETY: the caller gives one entry for each plane.
        unsafe { counts.add(plane).write(value) };
    }
}

/// The start of an array of this shape. That of an empty one may be null.
fn start<T>(name: &'static str, pointer: *mut T, shape: &[usize]) -> Result<*mut T> {
    let mut sizes = shape.iter().map(|&size| size.max(1));
    let bytes = sizes.try_fold(size_of::<T>(), usize::checked_mul);
    if bytes.is_none_or(|bytes| bytes > isize::MAX as usize) {
        return Err(Error::invalid(
            name,
            format!("of shape {shape:?}"),
            "addressable",
        ));
    }
    if !pointer.is_aligned() {
        return Err(Error::invalid(name, format!("at {pointer:p}"), "aligned"));
    }
    let empty = shape.contains(&0).then(NonNull::dangling);
    needed(name, empty.or(NonNull::new(pointer))).map(NonNull::as_ptr)
}

pub(crate) unsafe fn view<'a, T, S: IntoDimension>(
    name: &'static str,
    pointer: *const T,
    shape: S,
) -> Result<ArrayView<'a, T, S::Dim>> {
    let shape = shape.into_dimension();
    let start = start(name, pointer.cast_mut(), shape.slice())?;
    // SAFETY: the caller's array has this shape, which was just checked.
    Ok(unsafe { ArrayView::from_shape_ptr(shape, start) })
}

pub(crate) unsafe fn view_mut<'a, T>(
    name: &'static str,
    pointer: *mut T,
    shape: [usize; 3],
) -> Result<ArrayViewMut3<'a, T>> {
    let start = start(name, pointer, &shape)?;
    // SAFETY: as in `view`, and an output overlaps no input.
    Ok(unsafe { ArrayViewMut::from_shape_ptr(shape, start) })
}

impl WtileRows {
    pub(crate) fn shape(&self, correlations: usize) -> [usize; 3] {
        [self.rows, self.channels, correlations]
    }

    pub(crate) unsafe fn coordinates(&self) -> Result<Coordinates<'_>> {
        // SAFETY: these are the shapes that the header states.
        unsafe {
            let plain = Coordinates::new(
                view("uvw", self.uvw, [self.rows, 3])?,
                view("the list of frequencies", self.frequencies, self.channels)?,
            );
            if self.rows > 0 && self.antenna1.is_null() && self.antenna2.is_null() {
                return Ok(plain);
            }
            let first = view("antenna1", self.antenna1, self.rows)?;
            let second = view("antenna2", self.antenna2, self.rows)?;
            if self.times.is_null() {
                return Ok(plain.with_antennas(first, second));
            }
            let times = view("the list of times", self.times, self.rows)?;
            Ok(plain.with_baselines(first, second, times))
        }
    }
}

/// The coordinates and the values of rows that must be given.
pub(crate) unsafe fn samples(
    rows: Option<&WtileRows>,
    correlations: usize,
) -> Result<(Coordinates<'_>, Visibilities<'_>)> {
    let rows = needed("the pointer to the rows", rows)?;
    let shape = rows.shape(correlations);
    // SAFETY: these are the shapes that the header states, and the complex types have one layout.
    unsafe {
        let weights = (!rows.weights.is_null()).then(|| view("the weights", rows.weights, shape));
        let flags = (!rows.flags.is_null()).then(|| view("the flags", rows.flags, shape));
        let visibilities = Visibilities {
            data: view("the array of data", rows.data.cast(), shape)?,
            weights: weights.transpose()?,
            flags: flags.transpose()?,
        };
        Ok((rows.coordinates()?, visibilities))
    }
}
