//! The average beam.

use wtile::aterm::{AverageBeam, Blanking};

use crate::rows::{WtileRows, samples, view_mut};
use crate::settings::{Shapes, WtileSettings, read};
use crate::status::{WtileStatus, create, destroy, guard, needed};

const BEAM: &str = "the beam";

/// The weighted average beam: how A-terms scale and mix the planes of a dirty image.
pub struct WtileBeam {
    beam: AverageBeam,
    shapes: Shapes,
}

/// Makes the beam of no rows yet, for the plan with these settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_beam_new(
    settings: Option<&WtileSettings>,
    beam: Option<&mut *mut WtileBeam>,
) -> WtileStatus {
    create(beam, || {
        // SAFETY: the crate's rule.
        let (geometry, settings, shapes) = unsafe { read(settings)? };
        let beam = AverageBeam::new(geometry, &settings)?;
        Ok(WtileBeam { beam, shapes })
    })
}

/// Frees a beam, unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_beam_free(beam: Option<Box<WtileBeam>>) {
    destroy(beam);
}

/// Adds rows, with the data, weights and flags that they were imaged with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_beam_add(
    beam: Option<&mut WtileBeam>,
    rows: Option<&WtileRows>,
) -> WtileStatus {
    guard(|| {
        let WtileBeam { beam, shapes } = needed(BEAM, beam)?;
        // SAFETY: the crate's rule.
        let (coordinates, visibilities) = unsafe { samples(rows, shapes.correlations)? };
        beam.add(&coordinates, &visibilities)
    })
}

/// Writes each plane's rms power beam.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_beam_power(
    beam: Option<&WtileBeam>,
    image: *mut f32,
) -> WtileStatus {
    guard(|| {
        let WtileBeam { beam, shapes } = needed(BEAM, beam)?;
        // SAFETY: the crate's rule.
        beam.power(unsafe { view_mut("the image", image, shapes.image)? })
    })
}

/// Turns a dirty image into true fluxes, in place. Pixels where the power beam is under `limit` of
/// its peak, for which 0.05 is usual, become `blank`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wtile_beam_correct(
    beam: Option<&WtileBeam>,
    image: *mut f32,
    limit: f64,
    blank: f32,
) -> WtileStatus {
    guard(|| {
        let WtileBeam { beam, shapes } = needed(BEAM, beam)?;
        // SAFETY: the crate's rule.
        let image = unsafe { view_mut("the image", image, shapes.image)? };
        beam.correct(
            image,
            Blanking {
                limit,
                value: blank,
            },
        )
    })
}
