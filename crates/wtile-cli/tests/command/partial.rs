//! A set of which a prediction selects only a part, and the column that must result.

use std::ops::Range;

use num_complex::Complex32;
use wtile_tables::Table;

use crate::support::{Folder, assert_same_column};
use crate::synthetic::{CENTRE, GRID, Synthetic, stokes_i, write_point};

pub const ALL_CHANNELS: Range<usize> = 0..6;
pub const SOME_CHANNELS: Range<usize> = 1..5;

/// Each time step starts with an autocorrelation, and the third is of another field.
pub fn mixed_set() -> Synthetic {
    let mut set = Synthetic::plain();
    set.fields.push(CENTRE);
    set.rows[20..30].iter_mut().for_each(|row| row.field = 1);
    (set.rows.iter_mut().step_by(10)).for_each(|row| row.antennas = [0, 0]);
    set
}

pub struct Prediction {
    /// The command, less the sets.
    pub command: String,
    /// NaN where the old value must stay.
    pub values: Vec<Complex32>,
}

impl Prediction {
    /// Writes the model x for a set of one window, and predicted.bin for the Python judge.
    pub fn new(folder: &Folder, set: &Synthetic, channels: Range<usize>) -> Self {
        write_point(folder, "x-model.fits", [150.0, 1.0], 2.0);
        let frequencies = &set.windows[0].frequencies[channels.clone()];
        let values = set.predicted(&GRID, |row, hz| {
            let is_cross = row.antennas[0] != row.antennas[1];
            let is_selected = is_cross && row.field == 0 && frequencies.contains(&hz);
            stokes_i(if is_selected { 2.0 } else { f64::NAN })
        });
        std::fs::write(folder.path("predicted.bin"), bytemuck::cast_slice(&values)).unwrap();
        let Range { start, end } = channels;
        let command = format!("predict --name x --channel-range {start} {end}");
        Self { command, values }
    }

    #[track_caller]
    pub fn assert_rest_kept(&self, found: &[Complex32], old: &[Complex32]) {
        let mut stay = (0..old.len()).filter(|&index| self.values[index].is_nan());
        assert_eq!(stay.find(|&index| found[index] != old[index]), None);
    }

    #[track_caller]
    pub fn assert_written(&self, found: &[Complex32], old: &[Complex32]) {
        self.assert_rest_kept(found, old);
        let pairs = self.values.iter().zip(found);
        let (expected, found): (Vec<_>, Vec<_>) = pairs.filter(|its| !its.0.is_nan()).unzip();
        assert_same_column(&found, &expected);
    }
}

/// MODEL_DATA, with zeros for the cells that it lacks.
pub fn model_or_zeros(folder: &Folder, set: &str) -> Vec<Complex32> {
    let table = Table::open(&folder.path(set)).unwrap();
    let cell = |row| {
        let held = table
            .column("MODEL_DATA")
            .map(|_| table.read_cell("MODEL_DATA", row));
        let mut cell = held.transpose().unwrap().unwrap_or_default();
        cell.resize(
            table.read_cell::<bool>("FLAG", row).unwrap().len(),
            Complex32::ZERO,
        );
        cell
    };
    (0..table.rows()).flat_map(cell).collect()
}
