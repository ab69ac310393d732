//! The peers' times and our targets: as the workloads' README records them, and ducc0's as run here.

use std::path::Path;
use std::process::Command;

use wtile::BoxError;

use crate::job::{Job, Jones};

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

/// The medians of ducc0's seconds to image and to predict, from the folder's own script.
pub fn time_ducc(
    python: &Path,
    folder: &Path,
    name: &str,
    runs: usize,
) -> Result<[f64; 2], BoxError> {
    let mut command = Command::new(python);
    command
        .arg("-B")
        .arg(folder.join("time_ducc.py"))
        .arg(rayon::current_num_threads().to_string());
    let output = command.args(vec![name; runs]).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let text = String::from_utf8(output.stdout)?;
    let words: Vec<&str> = text.split_whitespace().collect();
    Ok(["image", "predict"].map(|label| {
        let times = words
            .windows(2)
            .filter(|pair| pair[0] == label)
            .filter_map(|pair| pair[1].parse().ok());
        crate::median(times.collect())
    }))
}
