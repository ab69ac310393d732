//! Walks through a part's rows, and sorts them into the batches of one chunk after another.

use std::ops::Range;

use anyhow::Result;
use wtile_io::measurement_set::{Row, RowReader};

use super::{Batch, Chunk, Format};
use crate::bands::Part;
use crate::selection::{Observation, SCAN_ROWS, SelectedSet};
use crate::summary::{Counts, Skip};

pub struct Cursor<'a> {
    pub reader: RowReader<'a>,
    selected: &'a SelectedSet,
    part: &'a Part,
    format: Format,
    chunk_bytes: u64,
    remaining: Range<u64>,
}

impl<'a> Cursor<'a> {
    /// Chunks take at most `limit` bytes, give or take a row.
    pub fn open(
        observation: &'a Observation,
        part: &'a Part,
        format: Format,
        limit: u64,
    ) -> Result<Self> {
        let selected = &observation.sets[part.set];
        // Equal chunks, since a small last one would be gridded at a loss.
        let bytes = format.bytes(part.samples, part.span_rows);
        let chunk_bytes = bytes.div_ceil(bytes.div_ceil(limit.max(1)).max(1));
        Ok(Self {
            reader: RowReader::open(&selected.set)?,
            selected,
            part,
            format,
            chunk_bytes,
            remaining: part.rows.clone(),
        })
    }

    pub fn is_done(&self) -> bool {
        self.remaining.is_empty()
    }

    /// Gives `chunk` the next rows, but for those that `skip` has a reason against.
    pub fn advance(
        &mut self,
        chunk: &mut Chunk<'a>,
        skip: impl Fn(&Row) -> Option<Skip>,
    ) -> Result<()> {
        let (spans, windows) = (&self.part.spans, &self.selected.set.windows);
        let mut batches =
            Vec::from_iter(spans.iter().map(|span| {
                Batch::new(self.part.set, &windows[span.window], span.channels.clone())
            }));
        let mut by_window = vec![Vec::new(); windows.len()];
        spans
            .iter()
            .enumerate()
            .for_each(|(index, span)| by_window[span.window].push(index));

        let (mut counts, mut bytes) = (Counts::default(), 0);
        while !self.is_done() && bytes < self.chunk_bytes {
            let Range { start, end } = self.remaining;
            for row in self.reader.rows(start..end.min(start + SCAN_ROWS))? {
                if bytes >= self.chunk_bytes {
                    break;
                }
                self.remaining.start += 1;
                for &index in by_window[row.window]
                    .iter()
                    .filter(|_| self.selected.selects(&row))
                {
                    let samples = spans[index].channels.len() as u64;
                    counts.selected += samples;
                    bytes += self.format.bytes(samples, 1);
                    match skip(&row) {
                        Some(reason) => counts.skip(reason, samples),
                        None => batches[index].push(&row),
                    }
                }
            }
        }
        batches.retain(|batch| !batch.rows.is_empty());
        chunk.reset(self.format, batches, counts);
        Ok(())
    }
}
