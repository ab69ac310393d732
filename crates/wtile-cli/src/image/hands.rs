//! Which polarisations to image, and from which windows, where windows lack some correlations.

use anyhow::Result;
use wtile::Polarization::{self, I};
use wtile_io::measurement_set::Window;

use crate::polarization;
use crate::selection::{Observation, SelectedSet};
use crate::stream::mixing;

/// Returns `wanted`, or else the first polarisation that every set can give. Windows that give it
/// only together are joined. For a single polarisation, those that cannot give it are left out.
pub fn arrange(
    observation: &mut Observation,
    wanted: Option<&[Polarization]>,
) -> Result<Vec<Polarization>> {
    let all_give = |&polarization: &Polarization| {
        (observation.sets.iter()).all(|set| !sources(set, &[polarization]).is_empty())
    };
    let (stokes, hands): (Vec<_>, Vec<_>) = polarization::all().partition(|its| its.is_stokes());
    let polarizations = match wanted {
        Some(wanted) => wanted.to_vec(),
        None => vec![
            [I].into_iter()
                .chain(hands)
                .chain(stokes)
                .find(all_give)
                .unwrap_or(I),
        ],
    };
    if wanted.is_none() && polarizations != [I] {
        let note = format!(
            "chose --pol {}, since the data cannot give I",
            polarizations[0]
        );
        observation.notes.push(note);
    }
    for selected in &mut observation.sets {
        let sources = sources(selected, &polarizations);
        for window in Vec::from_iter(selected.survey.windows.keys().copied()) {
            match sources.iter().find(|windows| windows.contains(&window)) {
                Some(windows) if windows[0] != window => selected.leave_out(window),
                Some(windows) if windows.len() > 1 => selected.set.join_windows(windows)?,
                None if polarizations.len() == 1 && !sources.is_empty() => {
                    selected.leave_out(window);
                    observation.notes.push(format!(
                        "left out DATA_DESC_ID {window} of {}, which cannot give {}",
                        selected.set.path.display(),
                        polarizations[0]
                    ));
                }
                _ => {}
            }
        }
    }
    observation.check_windows(|window| mixing(window, &polarizations))?;
    Ok(polarizations)
}

/// The windows in use that give the polarisations: each alone, or with others of its channels.
fn sources(selected: &SelectedSet, polarizations: &[Polarization]) -> Vec<Vec<usize>> {
    let windows = &selected.set.windows;
    let gives = |group: &[usize]| {
        let codes = group.iter().flat_map(|&index| &windows[index].correlations);
        let joined = Window {
            correlations: codes.copied().collect(),
            ..windows[group[0]].clone()
        };
        mixing(&joined, polarizations).is_ok()
    };
    let mut groups = Vec::<Vec<usize>>::new();
    for &index in selected.survey.windows.keys() {
        let window = &windows[index];
        let completes = |other: &usize| {
            let codes = &windows[*other].correlations;
            windows[*other].frequencies == window.frequencies
                && !codes.iter().any(|code| window.correlations.contains(code))
        };
        let needs_it = |group: &&mut Vec<usize>| {
            group.iter().all(completes) && !gives(group) && !gives(&[index])
        };
        match groups.iter_mut().find(needs_it) {
            Some(group) => group.push(index),
            None => groups.push(vec![index]),
        }
    }
    groups.retain(|group| gives(group));
    // Only the first window's rows are visited, so it must be one that every sample needs.
    for group in groups.iter_mut().filter(|group| group.len() > 1) {
        let is_needed = |&at: &usize| !gives(&[&group[..at], &group[at + 1..]].concat());
        let first = (0..group.len()).find(is_needed).unwrap_or(0);
        group.swap(0, first);
    }
    groups
}
