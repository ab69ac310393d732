//! What a scan of a set's rows finds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use wtile_io::measurement_set::Row;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// All rows of each field, selected or not.
    pub rows_by_field: BTreeMap<usize, u64>,
    pub selected_fields: BTreeSet<usize>,
    /// The windows with selected rows.
    pub windows: BTreeMap<usize, WindowSurvey>,
    /// The earliest and latest selected time.
    pub times: Option<[f64; 2]>,
    /// The selected rows in order, about as many in each. Ranks share a set by whole stretches.
    pub stretches: Vec<Stretch>,
    /// A full stretch has 2 to this power of selected rows.
    doublings: u32,
    selected_rows: u64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WindowSurvey {
    pub rows: u64,
    /// The largest |u|, |v| and |w|, in metres.
    pub reach: [f64; 3],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// From its first selected row to its last.
    pub rows: Range<u64>,
    /// How many selected rows each window has.
    pub rows_by_window: BTreeMap<usize, u64>,
}

impl Stretch {
    pub fn rows_of(&self, window: usize) -> u64 {
        self.rows_by_window.get(&window).copied().unwrap_or(0)
    }
}

impl Survey {
    /// Adds the next row. There will be between `stretches` and twice as many stretches.
    pub fn add(&mut self, row: &Row, selected: bool, stretches: usize) {
        *self.rows_by_field.entry(row.field).or_default() += 1;
        if !selected {
            return;
        }
        let stretch = self.open_stretch(row.number, stretches);
        stretch.rows.end = row.number + 1;
        *stretch.rows_by_window.entry(row.window).or_default() += 1;
        self.selected_rows += 1;
        self.selected_fields.insert(row.field);
        let [first, last] = self.times.unwrap_or([row.time; 2]);
        self.times = Some([first.min(row.time), last.max(row.time)]);
        let window = self.windows.entry(row.window).or_default();
        window.rows += 1;
        if row.uvw.iter().all(|metres| metres.is_finite()) {
            window.reach = std::array::from_fn(|axis| window.reach[axis].max(row.uvw[axis].abs()));
        }
    }

    /// The stretch that takes the next selected row.
    fn open_stretch(&mut self, row: u64, stretches: usize) -> &mut Stretch {
        if self.selected_rows >> self.doublings == self.stretches.len() as u64 {
            if self.stretches.len() == 2 * stretches {
                self.stretches = self.stretches.as_chunks().0.iter().map(joined).collect();
                self.doublings += 1;
            }
            self.stretches.push(Stretch {
                rows: row..row,
                rows_by_window: BTreeMap::new(),
            });
        }
        self.stretches.last_mut().expect("the first row opens one")
    }
}

fn joined([first, second]: &[Stretch; 2]) -> Stretch {
    let mut both = first.clone();
    both.rows.end = second.rows.end;
    for (&window, rows) in &second.rows_by_window {
        *both.rows_by_window.entry(window).or_default() += rows;
    }
    both
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_divide_the_selected_rows_evenly_wherever_they_lie() {
        let selected = Vec::from_iter((5000..5100).chain((9000..9900).step_by(3)));
        let mut survey = Survey::default();
        for number in 0..10_000 {
            let row = Row {
                number,
                ..Row::default()
            };
            survey.add(&row, selected.contains(&number), 8);
        }
        let found = (survey.stretches.iter()).map(|its| (its.rows.clone(), its.rows_by_window[&0]));
        let expected = (selected.chunks(32))
            .map(|rows| (rows[0]..rows[rows.len() - 1] + 1, rows.len() as u64));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }
}
