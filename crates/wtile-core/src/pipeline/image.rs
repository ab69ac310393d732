//! Images on their way into and out of a run.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{ArrayView3, ArrayViewMut3, Axis, aview_mut1, aview1};

use super::run::Run;
use crate::backend::{DeviceImage, Direction};
use crate::error::check_shape;
use crate::layout::Layout;
use crate::simd::all_finite;
use crate::{Error, Result};

/// A model, as `[plane, y, x]`.
#[derive(Clone, Copy)]
pub enum Image<'a> {
    /// In host memory.
    Host(ArrayView3<'a, f32>),
    /// In the memory of the plan's GPU.
    Device(&'a dyn DeviceImage),
    /// 1 at the centre pixel of every plane, and 0 elsewhere.
    UnitAtCentre,
}

/// Where an image goes, as `[plane, y, x]`.
pub enum ImageMut<'a> {
    /// Into host memory.
    Host(ArrayViewMut3<'a, f32>),
    /// Into the memory of the plan's GPU.
    Device(&'a mut dyn DeviceImage),
}

impl<'a> From<ArrayView3<'a, f32>> for Image<'a> {
    fn from(view: ArrayView3<'a, f32>) -> Self {
        Self::Host(view)
    }
}

impl<'a, T: DeviceImage> From<&'a T> for Image<'a> {
    fn from(image: &'a T) -> Self {
        Self::Device(image)
    }
}

impl<'a> From<ArrayViewMut3<'a, f32>> for ImageMut<'a> {
    fn from(view: ArrayViewMut3<'a, f32>) -> Self {
        Self::Host(view)
    }
}

impl<'a, T: DeviceImage> From<&'a mut T> for ImageMut<'a> {
    fn from(image: &'a mut T) -> Self {
        Self::Device(image)
    }
}

impl ImageMut<'_> {
    pub(super) fn check(&self, layout: &Layout) -> Result<()> {
        let shape = match self {
            Self::Host(view) => view.dim().into(),
            Self::Device(image) => image.shape(),
        };
        check_shape("the image", &shape, &layout.image_shape())
    }
}

impl Run<'_> {
    pub fn load_model(&mut self, model: Image) -> Result<()> {
        let layout = self.pipeline.layout.clone();
        let shape @ [planes, height, width] = layout.image_shape();
        match model {
            Image::Host(view) => check_shape("the model", view.shape(), &shape)?,
            Image::Device(image) => check_shape("the model", &image.shape(), &shape)?,
            Image::UnitAtCentre => {}
        }
        for plane in 0..planes {
            self.tell_progress()?;
            let faulty_row = FaultyRow::default();
            match model {
                Image::Host(view) => self.backend().image_to_grid(plane, &|y, values| {
                    aview_mut1(values).assign(&view.index_axis(Axis(0), plane).row(y));
                    let [first, end] = layout.visible[y];
                    faulty_row.check(y, &values[first as usize..end as usize]);
                })?,
                Image::UnitAtCentre => self.backend().image_to_grid(plane, &|y, values| {
                    values.fill(0.0);
                    values[width / 2] = f32::from(y == height / 2);
                })?,
                Image::Device(image) => {
                    faulty_row.note(self.backend().device_image(
                        Direction::Predict,
                        plane,
                        1.0,
                        image,
                    )?);
                }
            }
            if let Some(y) = faulty_row.first() {
                let place = format!("NaN or infinite in row {y} of plane {plane}");
                return Err(Error::invalid(
                    "the model",
                    place,
                    "finite above the horizon",
                ));
            }
        }
        Ok(())
    }

    /// The image's shape must have been checked.
    pub fn store_image(&mut self, mut image: ImageMut) -> Result<()> {
        self.flush_tiles()?;
        for plane in 0..self.report.samples.len() {
            self.tell_progress()?;
            let weight_sum = self.report.samples[plane].weight_sum;
            let group = self.pipeline.layout.mixing.plane_groups[plane];
            let normalize = self.pipeline.options.normalize;
            let scale = self.scales.image_factor(group, weight_sum, normalize)?;
            let faulty_row = FaultyRow::default();
            match &mut image {
                ImageMut::Host(view) => {
                    let mut rows = view.index_axis_mut(Axis(0), plane);
                    let rows: Vec<_> = rows.outer_iter_mut().map(Mutex::new).collect();
                    self.backend().grid_to_image(plane, scale, &|y, values| {
                        rows[y]
                            .lock()
                            .expect("each row is written once")
                            .assign(&aview1(values));
                        faulty_row.check(y, values);
                    })?;
                }
                ImageMut::Device(image) => {
                    faulty_row.note(self.backend().device_image(
                        Direction::Image,
                        plane,
                        scale,
                        *image,
                    )?);
                }
            }
            if faulty_row.first().is_some() {
                return Err(Error::Overflow);
            }
        }
        Ok(())
    }
}

/// The first row of an image in which a value is not finite.
struct FaultyRow(AtomicUsize, crate::simd::Level);

impl Default for FaultyRow {
    fn default() -> Self {
        Self(AtomicUsize::new(usize::MAX), crate::simd::Level::new())
    }
}

impl FaultyRow {
    fn check(&self, y: usize, values: &[f32]) {
        let finite = fearless_simd::dispatch!(self.1, _ => all_finite(values));
        self.note((!finite).then_some(y));
    }

    fn note(&self, row: Option<usize>) {
        if let Some(y) = row {
            self.0.fetch_min(y, Ordering::Relaxed);
        }
    }

    fn first(self) -> Option<usize> {
        Some(self.0.into_inner()).filter(|&y| y != usize::MAX)
    }
}
