//! The rows that are in flight together, and their A-terms.

use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::{Band, Input, Row, Subgrid, Tally, Wedge};
use crate::backend::{PIECE_BYTES, Pieces};
use crate::layout::Layout;
use crate::memory::Capacity;
use crate::report::SampleCounts;
use crate::{Complex32, Result};

/// A row's number, coordinates and tag, and its entry in the planner's sort.
pub(super) const BYTES_PER_ROW: usize =
    size_of::<usize>() + size_of::<Row>() + size_of::<RowTag>() + size_of::<u32>();

/// Whether a row can be gridded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RowState {
    #[default]
    Usable,
    InvalidUvw,
    InvalidATerm,
}

impl RowState {
    /// Counts `samples` of a row that is in this state.
    pub fn count(self, samples: usize, counts: &mut SampleCounts) {
        *match self {
            Self::Usable => &mut counts.used,
            Self::InvalidUvw => &mut counts.invalid_uvw,
            Self::InvalidATerm => &mut counts.invalid_aterm,
        } += samples as u64;
    }
}

/// What the host keeps of a row besides its coordinates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowTag {
    /// The first channel that needs gridding, and one past the last.
    pub live: [u16; 2],
    /// The chunk's A-terms for its antennas.
    pub aterms: [u16; 2],
    pub direction: f32,
    pub mirrored: bool,
    pub state: RowState,
}

/// Rows of one band, planned. Its buffers are reused from chunk to chunk.
#[derive(Debug, Default)]
pub struct Chunk {
    /// The rows' coordinates.
    pub rows: Vec<Row>,
    /// `[term, element, x, y]` at the subgrid's nodes.
    pub aterms: Vec<Complex32>,
    pub(crate) band: Band,
    /// The caller's row numbers, ascending.
    pub(crate) source_rows: Vec<usize>,
    pub(crate) tags: Vec<RowTag>,
    /// The most runs that it can have.
    pub(crate) run_bound: usize,
    /// Its runs, items and subgrids, stretch by stretch.
    pub wedges: Vec<Wedge>,
}

impl Chunk {
    /// The frequency of each channel in Hz, ascending.
    pub fn frequencies(&self) -> &[f64] {
        &self.band.frequencies
    }

    /// The number of its samples in each lane.
    pub fn samples(&self) -> usize {
        self.rows.len() * self.band.channels.len()
    }

    /// The lengths of its lists.
    pub fn totals(&self) -> Tally {
        self.wedges.last().map_or_else(Tally::default, Wedge::end)
    }

    /// The subgrid with this number, and its wedge.
    #[inline]
    pub fn subgrid(&self, number: usize) -> (&Subgrid, &Wedge) {
        let wedge = &self.wedges[self
            .wedges
            .partition_point(|wedge| wedge.start.subgrids <= number)
            - 1];
        (&wedge.subgrids[number - wedge.start.subgrids], wedge)
    }

    /// The host memory that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let wedge = |wedge: &Wedge| {
            size_of_val(&wedge.runs[..])
                + size_of_val(&wedge.items[..])
                + size_of_val(&wedge.subgrids[..])
        };
        self.rows.len() * BYTES_PER_ROW
            + size_of_val(&self.aterms[..])
            + self.wedges.iter().map(wedge).sum::<usize>()
    }

    /// Undoes the trimming of flagged channels, so that one plan serves predictions too. Flagged rows
    /// beyond `limits` in wavelengths are retired instead.
    pub(crate) fn plan_flagged_too(&mut self, input: &Input, limits: [f64; 3]) {
        let channels = self.band.channels.len();
        let per_metre = self.band.frequencies[channels - 1] / crate::LIGHT_SPEED;
        let rows = self.tags.par_iter_mut().zip(&self.source_rows);
        rows.filter(|(tag, _)| tag.state == RowState::Usable)
            .for_each(|(tag, &row)| {
                let within = |axis: usize| {
                    input.coordinates.uvw[[row, axis]].abs() * per_metre <= limits[axis]
                };
                match (0..3).all(within) {
                    true => tag.live = [0, channels as u16],
                    false => tag.state = RowState::InvalidUvw,
                }
            });
    }

    /// The pieces that its samples are moved in, and the rows in each.
    pub(crate) fn pieces(&self, lanes: usize) -> (Pieces, usize) {
        let row_length = lanes * self.band.channels.len();
        let rows = PIECE_BYTES / (row_length * size_of::<Complex32>());
        let pieces = Pieces {
            first: 0,
            total: self.rows.len() * row_length,
            length: rows * row_length,
        };
        (pieces, rows)
    }

    /// Drops its rows, so that those of `band` can be appended.
    pub(crate) fn empty_for(&mut self, band: &Band) {
        self.band.clone_from(band);
        self.rows.clear();
        self.tags.clear();
        self.aterms.clear();
        self.run_bound = 0;
    }

    /// Whether `later` can be appended to it.
    pub(crate) fn has_room_for(&self, later: &Self, layout: &Layout, capacity: &Capacity) -> bool {
        self.band.frequencies == later.band.frequencies
            && self.samples() + later.samples() <= capacity.chunk_samples
            && self.rows.len() + later.rows.len() <= capacity.chunk_rows
            && self.run_bound + later.run_bound <= capacity.chunk_runs
            && self.aterms.len() + later.aterms.len()
                <= capacity.chunk_aterms * layout.aterm_values()
    }

    /// Takes on the rows of `later`, whose samples follow its own. Neither is planned yet.
    pub(crate) fn append(&mut self, later: &Self, layout: &Layout) {
        let earlier_terms = (self.aterms.len() / layout.aterm_values().max(1)) as u16;
        let renumbered = |tag: &RowTag| RowTag {
            aterms: tag.aterms.map(|term| term + earlier_terms),
            ..*tag
        };
        self.rows
            .par_extend(later.rows.par_iter().with_min_len(1 << 13));
        self.tags
            .par_extend(later.tags.par_iter().with_min_len(1 << 13).map(renumbered));
        self.aterms.extend(&later.aterms);
        self.run_bound += later.run_bound;
    }

    /// Fills the coordinates and tags of `source_rows`.
    pub(crate) fn project(&mut self, input: &Input, band: &Band) {
        self.band.clone_from(band);
        let each = self.source_rows.par_iter().with_min_len(1 << 11);
        each.map(|&source| match input.project(source) {
            Some((row, mirrored)) => {
                let tag = RowTag {
                    live: [0, band.channels.len() as u16],
                    direction: row.direction(),
                    mirrored,
                    ..RowTag::default()
                };
                (row, tag)
            }
            None => {
                let state = RowState::InvalidUvw;
                (
                    Row::default(),
                    RowTag {
                        state,
                        ..RowTag::default()
                    },
                )
            }
        })
        .unzip_into_vecs(&mut self.rows, &mut self.tags);
    }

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
        rows.for_each(|(tag, &row)| {
            let first = (input.time_slot(row) - first_slot) * settings.antennas;
            tag.aterms = [baselines.antenna1[row], baselines.antenna2[row]].map(|antenna| {
                let term = first + antenna as usize;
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
