//! Sets that select from the same table on disk must not give a row twice.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use wtile_io::measurement_set::RowReader;

use crate::selection::{Observation, SelectedSet};

/// For each table on disk, the index of the set that has taken each row.
#[derive(Default)]
struct Takers(BTreeMap<PathBuf, Vec<Option<u32>>>);

impl Takers {
    /// Returns the set that had the row before.
    fn take(&mut self, table: &Path, row: usize, set: u32) -> Option<u32> {
        let rows = match self.0.get_mut(table) {
            Some(rows) => rows,
            None => self.0.entry(table.to_owned()).or_default(),
        };
        rows.resize(rows.len().max(row + 1), None);
        rows[row].replace(set)
    }
}

pub fn refuse_repeated_rows(observation: &Observation, column: &str) -> Result<()> {
    let is_view = |selected: &&SelectedSet| {
        let own = selected.set.path.canonicalize().unwrap_or_default();
        selected.set.tables != [own.display().to_string()]
    };
    let views = observation.sets.iter().filter(is_view);
    let viewed = BTreeSet::from_iter(views.flat_map(|selected| &selected.set.tables));
    let mut takers = Takers::default();
    for (selected, index) in observation.sets.iter().zip(0..) {
        if !(selected.set.tables.iter()).any(|table| viewed.contains(table)) {
            continue;
        }
        let reader = RowReader::open(&selected.set)?;
        reader.scan(0..selected.set.rows, |rows| {
            let taken = rows.iter().filter(|row| selected.selects(row));
            for (table, row) in taken.filter_map(|row| reader.origin(column, row.number)) {
                if let Some(earlier) = takers.take(table, row as usize, index) {
                    bail!(
                        "row {row} of {} would count twice: {} has it, and {} has it again",
                        table.display(),
                        observation.sets[earlier as usize].set.path.display(),
                        selected.set.path.display()
                    );
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
