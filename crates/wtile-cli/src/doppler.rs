//! Files whose frequencies are in another frame than the data's.

use std::path::Path;

use anyhow::{Result, bail};
use wtile_io::fits::spectral_system;

use crate::selection::Observation;

/// The most that a frequency in this frame differs from the barycentre's, as a fraction.
fn largest_shift(system: &str) -> f64 {
    match system {
        "BARYCENT" | "HELIOCEN" => 0.0,
        "LSRK" | "LSRD" => 7e-5,
        "TOPOCENT" | "GEOCENTR" => 1.03e-4,
        "GALACTOC" | "LOCALGRP" | "CMBDIPOL" => 1.3e-3,
        _ => f64::INFINITY,
    }
}

/// Frequencies are never converted. So a file in the frame `system` is refused if the Doppler shift
/// could give any channel another of its planes.
pub fn check(
    observation: &Observation,
    path: &Path,
    system: &str,
    plane_at: impl Fn(f64) -> usize,
) -> Result<()> {
    for selected in &observation.sets {
        for &window in selected.survey.windows.keys() {
            let theirs = selected.set.frequency_frames[window].and_then(spectral_system);
            let Some(theirs) = theirs.filter(|&theirs| theirs != system) else {
                continue;
            };
            let factor = 1.0 + (largest_shift(system) + largest_shift(theirs)).min(10.0);
            let mut used = selected.frequencies(window).iter();
            if let Some(hz) = used.find(|&&hz| plane_at(hz / factor) != plane_at(hz * factor)) {
                bail!(
                    "{} has SPECSYS {system}, but the frequencies of {} are {theirs}, which leaves the plane for {hz} Hz in doubt; regrid it to that frame",
                    path.display(),
                    selected.set.path.display()
                );
            }
        }
    }
    Ok(())
}
