//! Data that stay on the device for every major cycle.

use wtile::{Plan, Resident, Workload};

use crate::rows::{WtileRows, WtileSampleCounts, samples, store_counts, view, view_mut};
use crate::settings::{Shapes, WtileSettings, read};
use crate::status::{WtileStatus, create, destroy, guard, needed};

const RESIDENT: &str = "the resident data";

/// A plan with data that are weighted, planned and uploaded once.
pub struct WtileResident {
    resident: Resident,
    shapes: Shapes,
}

/// Makes a plan that will hold its data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_resident_new(
    settings: Option<&WtileSettings>,
    resident: Option<&mut *mut WtileResident>,
) -> WtileStatus {
    create(resident, || {
        // SAFETY: the crate's rule.
        let (geometry, settings, shapes) = unsafe { read(settings)? };
        let resident = Plan::new(geometry, &settings)?.into_resident(&Workload::default())?;
        Ok(WtileResident { resident, shapes })
    })
}

/// Frees the plan and its data, unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_resident_free(resident: Option<Box<WtileResident>>) {
    destroy(resident);
}

/// Takes a copy of these rows. It may be called again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_resident_add(
    resident: Option<&mut WtileResident>,
    rows: Option<&WtileRows>,
) -> WtileStatus {
    guard(|| {
        let WtileResident { resident, shapes } = needed(RESIDENT, resident)?;
        // SAFETY: the crate's rule.
        let (coordinates, visibilities) = unsafe { samples(rows, shapes.correlations)? };
        resident.add(&coordinates, &visibilities)
    })
}

/// Makes the dirty image of the data less the visibilities of `model`, or of the data alone if that
/// is null. `counts` is null, or has an entry for each plane.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_resident_residual(
    resident: Option<&mut WtileResident>,
    model: *const f32,
    image: *mut f32,
    counts: *mut WtileSampleCounts,
) -> WtileStatus {
    // SAFETY: the crate's rule.
    guard(|| unsafe {
        let WtileResident { resident, shapes } = needed(RESIDENT, resident)?;
        let image = view_mut("the image", image, shapes.image)?;
        let report = match model.is_null() {
            true => resident.image(image),
            false => resident.residual(view("the model", model, shapes.image)?, image),
        };
        store_counts(&report?.samples, counts);
        Ok(())
    })
}

/// Makes the dirty image of 1 Jy at the centre pixel, seen through any A-terms.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_resident_psf(
    resident: Option<&mut WtileResident>,
    image: *mut f32,
) -> WtileStatus {
    guard(|| {
        let WtileResident { resident, shapes } = needed(RESIDENT, resident)?;
        // SAFETY: the crate's rule.
        let image = unsafe { view_mut("the image", image, shapes.image)? };
        resident.psf(image).map(drop)
    })
}
