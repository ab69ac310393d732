//! What one range of a set's rows gives to the bands of a group, and its division into blocks.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use wtile_io::measurement_set::{Block, Window};

use super::batch::Rows;
use super::chunk::LanesMut;
use super::group::Track;
use super::{Batch, Chunk, Format, block_rows};
use crate::summary::Counts;

/// Batches share a block up to this many channels, so that it has several rows for each.
const MAX_JOINED_CHANNELS: usize = 512;
/// The blocks that a thread takes at a time.
const TASK_BLOCKS: usize = 16;

/// What a cursor has found of a track.
pub(super) struct Found<'b> {
    pub track: &'b Track,
    pub rows: Rows,
    /// In rows, not samples.
    pub counts: Counts,
}

/// Batches of the same rows whose channels follow each other, and so move to or from a file together.
#[derive(Debug)]
struct Neighbours<'a> {
    window: &'a Window,
    rows: Arc<Rows>,
    channels: Range<usize>,
    /// Each batch's band, and its index in that band's chunk.
    batches: Vec<[usize; 2]>,
}

#[derive(Debug, Default)]
pub struct Load<'a> {
    /// An index into the observation's sets.
    pub set: usize,
    pub rows: Range<u64>,
    /// For the bands of the group that have rows in the set, by their indices.
    pub chunks: BTreeMap<usize, Chunk<'a>>,
    neighbours: Vec<Neighbours<'a>>,
}

/// One batch's memory for the rows of a block.
pub(super) struct Share<'a> {
    pub planes: LanesMut<'a>,
    pub correlations: LanesMut<'a>,
}

/// Takes the first rows of each share.
fn split_off<'a>(shares: &mut [Share<'a>], rows: usize) -> Vec<Share<'a>> {
    let first = |share: &mut Share<'a>| Share {
        planes: share.planes.split_off(rows),
        correlations: share.correlations.split_off(rows),
    };
    shares.iter_mut().map(first).collect()
}

impl<'a> Load<'a> {
    /// Makes room for other rows.
    pub(super) fn reset(&mut self, format: Format, windows: &'a [Window], found: Vec<Found>) {
        let mut contents = BTreeMap::<_, (Vec<_>, Counts)>::new();
        self.neighbours.clear();
        for Found {
            track,
            rows,
            counts,
        } in found
        {
            let (window, rows) = (&windows[track.window], Arc::new(rows));
            for (channels, band) in track.spans.iter().cloned() {
                let (batches, all_counts) = contents.entry(band).or_default();
                *all_counts += &counts.times(channels.len() as u64);
                if rows.len() == 0 {
                    continue;
                }
                match self.neighbours.last_mut() {
                    Some(last)
                        if Arc::ptr_eq(&last.rows, &rows)
                            && last.channels.end == channels.start
                            && last.channels.len() < MAX_JOINED_CHANNELS =>
                    {
                        last.channels.end = channels.end;
                        last.batches.push([band, batches.len()]);
                    }
                    _ => self.neighbours.push(Neighbours {
                        window,
                        rows: rows.clone(),
                        channels: channels.clone(),
                        batches: vec![[band, batches.len()]],
                    }),
                }
                batches.push(Batch {
                    set: self.set,
                    window: Cow::Borrowed(window),
                    channels,
                    rows: rows.clone(),
                });
            }
        }
        self.chunks.retain(|band, _| contents.contains_key(band));
        for (band, (batches, counts)) in contents {
            (self.chunks.entry(band).or_default()).reset(format, batches, counts);
        }
    }

    /// Calls `visit` on each block, in parallel, with its batches' shares in the order of their
    /// channels. `prepare` gives what the blocks of one window have in common.
    pub(super) fn each_block<T>(
        &mut self,
        prepare: impl Fn(&Window) -> Result<T> + Sync,
        visit: impl Fn(&T, &Block, &mut [Share]) -> Result<()> + Sync,
    ) -> Result<()> {
        let shares = |chunk| {
            Vec::from_iter(Chunk::batches(chunk).map(|lanes| {
                Some(Share {
                    planes: lanes.planes,
                    correlations: lanes.correlations,
                })
            }))
        };
        let mut by_band = BTreeMap::from_iter(
            self.chunks
                .iter_mut()
                .map(|(&band, chunk)| (band, shares(chunk))),
        );
        let mut tasks = Vec::new();
        for neighbours in &self.neighbours {
            let take = |&[band, index]: &[usize; 2]| by_band.get_mut(&band)?[index].take();
            let mut shares = Vec::from_iter(neighbours.batches.iter().filter_map(take));
            let task_rows = TASK_BLOCKS * block_rows(neighbours.channels.len());
            for rows in neighbours.rows.numbers.chunks(task_rows) {
                tasks.push((neighbours, rows, split_off(&mut shares, rows.len())));
            }
        }
        let tasks = tasks.into_par_iter().with_max_len(1);
        tasks.try_for_each(|(neighbours, rows, mut shares)| {
            let common = prepare(neighbours.window)?;
            for rows in rows.chunks(block_rows(neighbours.channels.len())) {
                let block = Block {
                    window: neighbours.window,
                    rows,
                    channels: neighbours.channels.clone(),
                };
                visit(&common, &block, &mut split_off(&mut shares, rows.len()))?;
            }
            Ok(())
        })
    }
}
