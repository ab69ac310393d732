//! Finds runs in lists of rows. Scalars cost little else to read, so these loops are vectorised.

use std::ops::Range;

use crate::Result;

/// Rows that are tested together, with no branch.
const BATCH: usize = 32;

/// How many of the first rows have a `fault` of zero, given their index.
#[inline(always)]
fn leading(rows: &[u64], fault: impl Fn(u64, u64) -> u64) -> usize {
    let is_sound = |&(&row, index): &(&u64, u64)| fault(row, index) == 0;
    let singly = |from: usize| {
        let batch = rows[from..].iter().take(BATCH).zip(from as u64..);
        batch.take_while(is_sound).count()
    };
    // Short runs end before the first batch.
    let mut count = singly(0);
    if count < BATCH {
        return count;
    }
    while let Some(batch) = rows[count..].first_chunk::<BATCH>()
        && (0..BATCH).fold(0, |all, at| all | fault(batch[at], (count + at) as u64)) == 0
    {
        count += BATCH;
    }
    count + singly(count)
}

/// How many of the first rows lie in `range`. No row number has its top bit set.
pub(crate) fn count_within(rows: &[u64], range: &Range<u64>) -> usize {
    let last = range.end.min(1 << 63).wrapping_sub(1);
    leading(rows, |row, _| {
        (row | row.wrapping_sub(range.start) | last.wrapping_sub(row)) >> 63
    })
}

/// The runs of rows that follow one another: each one's indices in `rows`, and its first row.
pub(crate) fn consecutive(rows: &[u64]) -> impl Iterator<Item = (Range<usize>, u64)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, &first) = (end, rows.get(end)?);
        end += leading(&rows[start..], |row, index| row ^ first.wrapping_add(index));
        Some((start..end, first))
    })
}

/// Cuts `rows` wherever the range that `locate` finds for one row ends. `visit` gets what else it
/// found, the index of the run's first row, and the run.
pub(crate) fn each_run<T>(
    rows: &[u64],
    mut locate: impl FnMut(u64) -> Result<(Range<u64>, T)>,
    mut visit: impl FnMut(T, usize, &[u64]) -> Result<()>,
) -> Result<()> {
    let mut first = 0;
    while let Some(&row) = rows.get(first) {
        let (range, found) = locate(row)?;
        let count = 1 + count_within(&rows[first + 1..], &range);
        visit(found, first, &rows[first..first + count])?;
        first += count;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_may_end_anywhere() {
        for (end, stray) in (1..140).flat_map(|end| [4, 500, u64::MAX].map(|row| (end, row))) {
            let mut rows = Vec::from_iter(5..145);
            rows[end] = stray;
            assert_eq!(count_within(&rows, &(5..500)), end);
            assert_eq!(count_within(&rows[..end], &(0..u64::MAX)), end);
            assert_eq!(count_within(&rows, &(0..0)), 0);
            let runs = Vec::from_iter(consecutive(&rows).take(2));
            assert_eq!(runs, [(0..end, 5), (end..end + 1, stray)]);
        }
    }
}
