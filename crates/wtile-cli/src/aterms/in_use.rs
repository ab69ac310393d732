//! The antennas and times of the selected rows, for which alone A-terms are needed.

use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wtile_io::measurement_set::RowReader;

use crate::ranks::Ranks;
use crate::selection::{Observation, SelectedSet};

#[derive(Default, Serialize, Deserialize)]
pub struct InUse {
    pub antennas: BTreeSet<usize>,
    /// Distinct and ascending.
    pub times: Vec<f64>,
}

impl InUse {
    /// The ranks take the sets in turn. None has a set open once this returns.
    pub fn scan(observation: &Observation, world: &Ranks) -> Result<Self> {
        let own = (observation.sets.par_iter())
            .skip(world.rank())
            .step_by(world.count());
        let own = own.map(Self::of_set).collect::<Result<Vec<_>>>()?;
        Ok(Self::union(world.gather(&Self::union(own))?))
    }

    fn of_set(selected: &SelectedSet) -> Result<Self> {
        let (mut has_rows, mut times) =
            (vec![false; selected.set.diameters.len()], BTreeSet::new());
        let (reader, mut last) = (RowReader::open(&selected.set)?, None);
        reader.scan(0..selected.set.rows, |rows| {
            for row in rows.iter().filter(|row| selected.selects(row)) {
                for antenna in row.antennas {
                    // The gridder refuses an antenna that the set does not list.
                    if let Some(mark) = has_rows.get_mut(antenna as usize) {
                        *mark = true;
                    }
                }
                if last.replace(row.time) != Some(row.time) {
                    times.insert(row.time.to_bits());
                }
            }
            anyhow::Ok(())
        })?;
        Ok(Self {
            antennas: (0..has_rows.len())
                .filter(|&antenna| has_rows[antenna])
                .collect(),
            times: times.into_iter().map(f64::from_bits).collect(),
        })
    }

    fn union(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.antennas.extend(part.antennas);
            all.times.extend(part.times);
        }
        all.times.sort_by(f64::total_cmp);
        all.times.dedup();
        all
    }
}
