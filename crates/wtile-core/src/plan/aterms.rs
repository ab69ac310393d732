//! Evaluates the A-terms of a chunk.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::{Chunk, Input, RowState};
use crate::{Complex32, Result};

impl Chunk {
    /// Evaluates the A-terms that the rows use, and retires the rows of those that are not finite.
    pub(crate) fn evaluate_aterms(&mut self, input: &Input) -> Result<()> {
        let Some((settings, baselines)) = input.aterms else {
            return Ok(());
        };
        let times = self
            .source_rows
            .par_iter()
            .map(|&row| (baselines.times[row], baselines.times[row]));
        let (earliest, latest) =
            times.reduce(|| (f64::MAX, f64::MIN), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        let first_slot = settings.time_slot(earliest);
        let terms = (settings.time_slot(latest) + 1 - first_slot) * settings.antennas;

        let used: Vec<AtomicBool> = (0..terms).map(|_| AtomicBool::new(false)).collect();
        let rows = self
            .tags
            .par_iter_mut()
            .zip(&self.source_rows)
            .with_min_len(1 << 11);
        // Adjacent rows mostly share their time, and so their first term.
        rows.for_each_with((f64::NAN, 0), |(time, first), (tag, &row)| {
            if std::mem::replace(time, baselines.times[row]) != *time {
                *first = (input.time_slot(row) - first_slot) * settings.antennas;
            }
            tag.aterms = [baselines.antenna1[row], baselines.antenna2[row]].map(|antenna| {
                let term = *first + antenna as usize;
                // Reading first keeps the cache line shared among the threads.
                if !used[term].load(Ordering::Relaxed) {
                    used[term].store(true, Ordering::Relaxed);
                }
                term as u16
            });
        });

        let layout = input.layout;
        let [l, m] = [0, 1].map(|axis| -> Vec<f64> {
            let nodes = layout.subgrid.basis[axis].nodes.iter();
            nodes
                .map(|&position| layout.field.direction_cosine(axis, position))
                .collect()
        });
        self.aterms
            .resize(terms * layout.aterm_values(), Complex32::ZERO);
        let each = self
            .aterms
            .par_chunks_mut(layout.aterm_values())
            .enumerate();
        let finite = each.map(|(term, values)| {
            let slot = [first_slot + term / settings.antennas, self.band.aterm_slot];
            Ok(!used[term].load(Ordering::Relaxed)
                || settings.evaluate(term % settings.antennas, slot, [&l, &m], values)?)
        });
        let finite: Vec<bool> = finite.collect::<Result<_>>()?;
        if finite.contains(&false) {
            for tag in self
                .tags
                .iter_mut()
                .filter(|tag| tag.state == RowState::Usable)
            {
                if !tag.aterms.iter().all(|&term| finite[usize::from(term)]) {
                    (tag.state, tag.live) = (RowState::InvalidATerm, [0, 0]);
                }
            }
        }
        Ok(())
    }
}
