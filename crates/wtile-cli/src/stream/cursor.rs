//! Walks through a set's rows, and sorts them into one load after another.

use std::ops::Range;

use anyhow::Result;
use wtile_io::measurement_set::{Row, RowReader};

use super::Format;
use super::batch::Rows;
use super::group::{Group, Track};
use super::load::{Found, Load};
use crate::selection::{Observation, SelectedSet};
use crate::summary::Skip;

/// Each scan takes at least this many rows, so that a load that is nearly full is soon finished.
const LEAST_SCAN_ROWS: u64 = 1 << 12;

pub struct Cursor<'a, 'b> {
    pub reader: RowReader<'a>,
    set: usize,
    selected: &'a SelectedSet,
    group: &'b Group,
    format: Format,
    load_bytes: u64,
    /// What a row of the table adds to a load, on average.
    mean_bytes: f64,
    pub remaining: Range<u64>,
}

impl<'a, 'b> Cursor<'a, 'b> {
    /// Loads take at most `limit` bytes, give or take a row.
    pub fn new(
        observation: &'a Observation,
        (set, reader): (usize, RowReader<'a>),
        group: &'b Group,
        format: Format,
        limit: u64,
    ) -> Self {
        let tracks = &group.tracks[&set];
        let bytes = |track: &Track| format.bytes(track.channels(), 1) * track.selected_rows;
        let bytes: u64 = tracks.iter().map(bytes).sum();
        let ranges = tracks.iter().map(|track| track.rows.clone());
        let remaining = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let remaining = remaining.expect("a group lists only the sets that it has tracks in");
        Self {
            reader,
            set,
            selected: &observation.sets[set],
            group,
            format,
            // Equal loads, since a small last one would be gridded at a loss.
            load_bytes: bytes.div_ceil(bytes.div_ceil(limit.max(1)).max(1)).max(1),
            mean_bytes: bytes.max(1) as f64 / (remaining.end - remaining.start) as f64,
            remaining,
        }
    }

    pub fn is_done(&self) -> bool {
        self.remaining.is_empty()
    }

    /// Gives `load` the next rows, but for those that `skip` has a reason against.
    pub fn advance(
        &mut self,
        load: &mut Load<'a>,
        skip: impl Fn(&Row) -> Option<Skip>,
    ) -> Result<()> {
        let (tracks, windows) = (&self.group.tracks[&self.set], &self.selected.set.windows);
        let mut by_window = vec![Vec::new(); windows.len()];
        for (index, track) in tracks.iter().enumerate() {
            by_window[track.window].push((index, self.format.bytes(track.channels(), 1)));
        }
        let mut found = Vec::from_iter(tracks.iter().map(|track| Found {
            track,
            rows: Rows::default(),
            counts: Default::default(),
        }));

        let (first, mut bytes) = (self.remaining.start, 0);
        while !self.is_done() && bytes < self.load_bytes {
            let Range { start, end } = self.remaining;
            let expected = ((self.load_bytes - bytes) as f64 / self.mean_bytes) as u64;
            let scanned = start..end.min(start.saturating_add(expected.max(LEAST_SCAN_ROWS)));
            self.reader.scan(scanned, |rows| {
                for row in rows {
                    if bytes >= self.load_bytes {
                        break;
                    }
                    self.remaining.start += 1;
                    for &(index, row_bytes) in &by_window[row.window] {
                        let its = &mut found[index];
                        if its.track.rows.contains(&row.number) && self.selected.selects(row) {
                            its.counts.selected += 1;
                            bytes += row_bytes;
                            match skip(row) {
                                Some(reason) => its.counts.skip(reason, 1),
                                None => its.rows.push(&self.selected.oriented(row)),
                            }
                        }
                    }
                }
                anyhow::Ok(())
            })?;
        }
        (load.set, load.rows) = (self.set, first..self.remaining.start);
        load.reset(self.format, windows, found);
        Ok(())
    }
}
