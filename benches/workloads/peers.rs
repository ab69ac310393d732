//! The peers' times and our targets: as the workloads' README records them, and ducc0's as run here.

use std::path::Path;
use std::process::{Command, Stdio};

use ndarray::Array3;
use wtile::BoxError;

use crate::Arguments;
use crate::job::{Job, Jones};
use crate::observation::Observation;

/// The README's entries for a job, each as its row's label and its text.
pub fn recorded(
    folder: &Path,
    name: &str,
    job: &Job,
    on_cpu: bool,
) -> Result<Vec<(String, String)>, BoxError> {
    let title = match (job.jones, job.iquv) {
        (Jones::None, _) => "Stokes I, no A-terms",
        (Jones::Full, true) => "IQUV",
        (Jones::Diagonal, false) => "Stokes I from XX and YY",
        _ => return Ok(Vec::new()),
    };
    let readme = std::fs::read_to_string(folder.join("README.md"))?;
    let (mut column, mut entries) = (None, Vec::new());
    for line in readme.lines() {
        let cells: Vec<&str> = line
            .split('|')
            .map(|cell| cell.trim_matches([' ', '*']))
            .collect();
        match (&cells[..], column) {
            (["", first, ..], None) if first.starts_with(title) => {
                column = cells
                    .iter()
                    .position(|cell| cell.split(',').next() == Some(name));
            }
            (["", label, ..], Some(column)) => {
                let for_cpu =
                    label.contains("CPU") || label.contains("ducc0") || cells[column].contains('×');
                if !label.starts_with('-') && !cells[column].is_empty() && for_cpu == on_cpu {
                    entries.push((label.to_string(), cells[column].to_owned()));
                }
            }
            _ => column = None,
        }
    }
    Ok(entries)
}

/// ducc0's seconds to image and to predict the same rows with no A-terms, and the bytes that it took.
pub fn time_ducc(
    arguments: &Arguments,
    python: &Path,
    observation: &Observation,
    flags: Option<&Array3<bool>>,
    epsilon: f64,
) -> Result<[f64; 3], BoxError> {
    let folder = tempfile::tempdir()?;
    let write = |name: &str, bytes: Vec<u8>| std::fs::write(folder.path().join(name), bytes);
    write(
        "uvw",
        observation
            .uvw
            .iter()
            .flat_map(|metres| metres.to_ne_bytes())
            .collect(),
    )?;
    write(
        "frequencies",
        observation
            .frequencies
            .iter()
            .flat_map(|hz| hz.to_ne_bytes())
            .collect(),
    )?;
    write(
        "unflagged",
        flags
            .into_iter()
            .flatten()
            .map(|&flag| u8::from(!flag))
            .collect(),
    )?;

    let mut command = Command::new(python);
    command
        .arg("-c")
        .arg(include_str!("time_ducc.py"))
        .arg(folder.path());
    command.args(
        [
            observation.geometry.width,
            rayon::current_num_threads(),
            arguments.ducc_runs.into(),
        ]
        .map(|count| count.to_string()),
    );
    command.args([observation.geometry.pixel_size[0], epsilon].map(|value| value.to_string()));
    if arguments.avx2 {
        command.env("DUCC0_MAX_PSABI_LEVEL", "3");
    }
    let output = command.stderr(Stdio::inherit()).output()?;
    let numbers: Result<Vec<f64>, _> = String::from_utf8(output.stdout)?
        .split_whitespace()
        .map(str::parse)
        .collect();
    numbers?.try_into().map_err(|_| "ducc0 failed".into())
}
