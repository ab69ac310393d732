//! Bands that one pass over the sets serves.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Format;
use crate::bands::Band;

/// Rows of one window that some bands have channels of.
#[derive(Clone, Debug)]
pub(super) struct Track {
    pub window: usize,
    /// The range in which the selected ones lie, and their number.
    pub rows: Range<u64>,
    pub selected_rows: u64,
    /// Adjacent channels, each with the index of their band in the group. They ascend.
    pub spans: Vec<(Range<usize>, usize)>,
}

impl Track {
    pub fn channels(&self) -> u64 {
        self.spans.iter().map(|span| span.0.len() as u64).sum()
    }
}

#[derive(Clone, Debug)]
pub struct Group {
    /// The samples of each band.
    pub samples: Vec<u64>,
    /// The memory of all its samples at once.
    pub bytes: u64,
    /// By the index of their set.
    pub(super) tracks: BTreeMap<usize, Vec<Track>>,
}

impl Group {
    /// The first of `bands`, and as many of the next as fit in `budget` with it. Unless
    /// `takes_any`, it ends at one that shares no set with it, since nothing would be saved.
    pub fn starting(bands: &[Band], format: Format, budget: u64, takes_any: bool) -> Self {
        let (mut tracks, mut sets) = (BTreeMap::new(), BTreeSet::new());
        let (mut samples, mut bytes) = (Vec::new(), 0);
        for (index, band) in bands.iter().enumerate() {
            let keyed = || {
                band.parts.iter().flat_map(|part| {
                    let key = |window| (part.set, window, part.rows.start, part.rows.end);
                    part.spans.iter().map(move |span| (key(span.window), span))
                })
            };
            let new_rows = keyed().filter(|(key, _)| !tracks.contains_key(key));
            let more = format.bytes(band.samples(), new_rows.map(|its| its.1.rows).sum());
            let saves = takes_any || band.parts.iter().any(|part| sets.contains(&part.set));
            if index > 0 && !(saves && bytes + more <= budget) {
                break;
            }
            for (key @ (set, window, start, end), span) in keyed() {
                let track = tracks.entry(key).or_insert_with(|| Track {
                    window,
                    rows: start..end,
                    selected_rows: span.rows,
                    spans: Vec::new(),
                });
                track.spans.push((span.channels.clone(), index));
                sets.insert(set);
            }
            samples.push(band.samples());
            bytes += more;
        }
        let mut by_set = BTreeMap::<_, Vec<_>>::new();
        for ((set, ..), mut track) in tracks {
            track.spans.sort_by_key(|span| span.0.start);
            by_set.entry(set).or_default().push(track);
        }
        Self {
            samples,
            bytes,
            tracks: by_set,
        }
    }

    /// A remark for the summary, if it ended for want of memory before a band that lies in its sets.
    pub fn note(&self, next: Option<&Band>) -> Option<String> {
        let is_shared = next?
            .parts
            .iter()
            .any(|part| self.tracks.contains_key(&part.set));
        is_shared.then(|| {
            "a set took several passes, since its channels do not all fit in --host-memory".into()
        })
    }

    /// The number of its bands.
    pub fn len(&self) -> usize {
        self.samples.len()
    }
}
