//! The one phase centre that the selected fields of all sets must share.

use anyhow::{Context, Result, ensure};
use wtile_io::measurement_set::PhaseCentre;

use crate::selection::SelectedSet;
use crate::units::ARCSECOND;

/// Phase centres nearer than this many radians (0.2 milliarcseconds) differ only by rounding.
const SAME_CENTRE: f64 = 1e-9;
/// In radians. It lets J2000 pass for ICRS.
const SAME_NORTH: f64 = 1e-5;

/// The centre at the first of `times`. Each set learns how its uv axes lie.
pub fn shared_centre(
    sets: &mut [SelectedSet],
    [start, end]: [f64; 2],
    notes: &mut Vec<String>,
) -> Result<PhaseCentre> {
    let mut shared: Option<(String, PhaseCentre)> = None;
    for selected in sets {
        let (set, mut v_angle) = (&selected.set, None);
        let [own_start, own_end] = selected.survey.times.unwrap_or([start, end]);
        for &field in &selected.survey.selected_fields {
            let name = format!("field {field} of {}", set.path.display());
            let frame = shared.as_ref().map(|(_, first)| first.frame);
            let own = set.phase_centre(field, own_start, frame)?;
            // Sets that follow one body go together, but drift scans of other times see other skies.
            let centre = match set.phase_centre(field, start, frame) {
                Ok(centre) if own_start - start < own.lasts => centre,
                _ => own,
            };
            let (first_name, first) = shared.get_or_insert((name.clone(), centre));
            ensure!(
                first.direction.separation(centre.direction) <= SAME_CENTRE,
                "the phase centres differ: {first_name} is at {}, and {name} at {}, both in {}",
                first.direction,
                centre.direction,
                first.frame
            );
            let first_angle = *v_angle.get_or_insert(centre.v_angle);
            ensure!(
                (centre.v_angle - first_angle).abs() <= SAME_NORTH,
                "{name} has its uv axes in another frame than the set's other selected fields"
            );
            let last = set.phase_centre(field, own_end, Some(own.frame))?;
            let motion = last.direction.separation(first.direction);
            if motion > SAME_CENTRE {
                notes.push(format!(
                    "{name} moves by {:.3}″. The image follows it, and has its position at the first time",
                    motion / ARCSECOND
                ));
            }
        }
        selected.turn_axes(v_angle.unwrap_or(0.0));
    }
    let (name, centre) = shared.context("no Measurement Set was given")?;
    notes.extend(centre.uncertainty.map(|arcseconds| {
        format!("{name} is placed with no tables of the Earth or planets, so it may be {arcseconds}″ off")
    }));
    Ok(centre)
}
