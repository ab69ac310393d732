//! The rows that are in flight together.

use std::sync::Arc;

use rayon::prelude::*;

use super::order::direction;
use super::{Band, Input, Row, Subgrid, Tally, Wedge};
use crate::Complex32;
use crate::backend::{PIECE_BYTES, Pieces};
use crate::compression::Compression;
use crate::layout::Layout;
use crate::memory::Capacity;
use crate::report::SampleCounts;

/// A row's number, coordinates and tag.
pub(super) const BYTES_PER_ROW: usize = size_of::<usize>() + size_of::<Row>() + size_of::<RowTag>();

/// Whether a row can be gridded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RowState {
    #[default]
    Usable,
    InvalidUvw,
    InvalidATerm,
    Autocorrelation,
}

impl RowState {
    /// Counts `samples` of a row that is in this state.
    pub fn count(self, samples: usize, counts: &mut SampleCounts) {
        *match self {
            Self::Usable => &mut counts.used,
            Self::InvalidUvw => &mut counts.invalid_uvw,
            Self::InvalidATerm => &mut counts.invalid_aterm,
            Self::Autocorrelation => &mut counts.autocorrelations,
        } += samples as u64;
    }
}

/// What the host keeps of a row besides its coordinates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowTag {
    /// The first sample that needs gridding, and one past the last.
    pub live: [u16; 2],
    /// The chunk's A-terms for its antennas.
    pub aterms: [u16; 2],
    pub direction: f32,
    /// Which of the band's grades its samples are.
    pub grade: u8,
    pub mirrored: bool,
    pub state: RowState,
}

/// What a buffer has of each row and lane.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// Every channel.
    Channels,
    /// The samples that are gridded: knots, where the row has any.
    Compressed,
}

impl Form {
    /// The grade that a row's samples have in this form.
    #[inline(always)]
    pub fn grade(self, tag: &RowTag, compression: &Compression) -> usize {
        match self {
            Self::Channels => compression.grades.len() - 1,
            Self::Compressed => tag.grade.into(),
        }
    }
}

/// Rows of one band, planned. Its buffers are reused from chunk to chunk.
#[derive(Debug, Default)]
pub struct Chunk {
    /// The rows' coordinates.
    pub rows: Vec<Row>,
    /// `[term, element, x, y]` at the subgrid's nodes.
    pub aterms: Vec<Complex32>,
    pub(crate) band: Arc<Band>,
    /// The caller's row numbers, ascending.
    pub(crate) source_rows: Vec<usize>,
    pub(crate) tags: Vec<RowTag>,
    /// The most runs that it can have.
    pub(crate) run_bound: usize,
    /// Its runs, items and subgrids, stretch by stretch.
    pub wedges: Vec<Wedge>,
}

impl Chunk {
    /// The frequencies in Hz that its rows and runs refer to.
    pub fn frequencies(&self) -> &[f64] {
        &self.band.frequencies
    }

    /// The tables that take its rows between channels and knots.
    pub fn compression(&self) -> &Arc<Compression> {
        &self.band.compression
    }

    /// The number of its channels.
    pub fn channels(&self) -> usize {
        self.band.channels.len()
    }

    /// The number of the caller's samples in each lane.
    pub fn samples(&self) -> usize {
        self.rows.len() * self.channels()
    }

    /// The number of samples in each lane after compression.
    pub fn compressed_samples(&self) -> usize {
        let end = |last: &Row| last.first_sample as usize + usize::from(last.length);
        self.rows.last().map_or(0, end)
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
            size_of::<Wedge>()
                + size_of_val(&wedge.groups[..])
                + size_of_val(&wedge.runs[..])
                + size_of_val(&wedge.items[..])
                + size_of_val(&wedge.subgrids[..])
        };
        self.rows.len() * BYTES_PER_ROW
            + size_of_val(&self.aterms[..])
            + self.wedges.iter().map(wedge).sum::<usize>()
    }

    /// Retires the rows beyond `limits` in wavelengths, which only flagged rows can be. Other flagged
    /// rows stay, so that one plan serves predictions too.
    pub(crate) fn retire_beyond(&mut self, input: &Input, limits: [f64; 3]) {
        let per_metre = self.band.edges[1] / crate::LIGHT_SPEED;
        let rows = self.tags.par_iter_mut().zip(&self.source_rows);
        rows.filter(|(tag, _)| tag.state == RowState::Usable)
            .for_each(|(tag, &row)| {
                let is_beyond = |axis: usize| {
                    input.coordinates.uvw[[row, axis]].abs() * per_metre > limits[axis]
                };
                if (0..3).any(is_beyond) {
                    (tag.state, tag.live) = (RowState::InvalidUvw, [0, 0]);
                }
            });
    }

    /// Retires the autocorrelations, so that they are not imaged.
    pub(crate) fn retire_autocorrelations(&mut self, input: &Input) {
        let rows = self.tags.par_iter_mut().zip(&self.source_rows);
        rows.with_min_len(1 << 13).for_each(|(tag, &row)| {
            if input.coordinates.is_autocorrelation(row) && tag.state == RowState::Usable {
                (tag.state, tag.live) = (RowState::Autocorrelation, [0, 0]);
            }
        });
    }

    /// Brings them back once they are packed with no weight, so that they can be predicted.
    pub(crate) fn restore_autocorrelations(&mut self) {
        for (tag, row) in self.tags.iter_mut().zip(&self.rows) {
            if tag.state == RowState::Autocorrelation {
                (tag.state, tag.live) = (RowState::Usable, [0, row.length]);
            }
        }
    }

    /// The pieces that its samples are moved in, and the rows in each.
    pub(crate) fn pieces(&self, lanes: usize, form: Form) -> (Pieces, usize) {
        let row_length = lanes * self.channels();
        let rows = PIECE_BYTES / (row_length * size_of::<Complex32>());
        let pieces = match form {
            Form::Channels => Pieces::even(self.samples() * lanes, rows * row_length),
            Form::Compressed => {
                let firsts = self.rows.iter().step_by(rows);
                let starts = firsts.map(|row| row.first_sample as usize * lanes);
                Pieces::new(starts, self.compressed_samples() * lanes)
            }
        };
        (pieces, rows)
    }

    /// Drops its rows, so that those of `band` can be appended.
    pub(crate) fn empty_for(&mut self, band: &Arc<Band>) {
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
        let earlier_samples = self.compressed_samples() as u32;
        let moved = |row: &Row| Row {
            first_sample: row.first_sample + earlier_samples,
            ..*row
        };
        self.rows
            .par_extend(later.rows.par_iter().with_min_len(1 << 13).map(moved));
        self.tags
            .par_extend(later.tags.par_iter().with_min_len(1 << 13).map(renumbered));
        self.aterms.extend(&later.aterms);
        self.run_bound += later.run_bound;
    }

    /// Fills the coordinates and tags of `source_rows`.
    pub(crate) fn project(&mut self, input: &Input, band: &Arc<Band>) {
        const BLOCK: usize = 1 << 11;
        self.band.clone_from(band);
        resize(&mut self.rows, self.source_rows.len());
        resize(&mut self.tags, self.source_rows.len());
        let blocks = (
            self.source_rows.par_chunks(BLOCK),
            self.rows.par_chunks_mut(BLOCK),
            self.tags.par_chunks_mut(BLOCK),
        );
        let blocks = blocks.into_par_iter().enumerate();
        // Each block numbers its samples as if no row before it were compressed.
        let saved = blocks.map(|(index, (sources, rows, tags))| {
            let mut next = (index * BLOCK * band.channels.len()) as u32;
            let uncompressed_end = next + (rows.len() * band.channels.len()) as u32;
            for ((&source, row), tag) in sources.iter().zip(rows).zip(tags) {
                let projected = input.project(source);
                let (per_hz, mirrored) = projected.unwrap_or_default();
                let grade;
                (*row, grade) = band.graded(&input.layout.field, per_hz, next);
                next += u32::from(row.length);
                let (state, live) = match projected {
                    Some(_) => (RowState::Usable, [0, row.length]),
                    None => (RowState::InvalidUvw, [0, 0]),
                };
                *tag = RowTag {
                    live,
                    aterms: [0, 0],
                    direction: direction(per_hz),
                    grade,
                    mirrored,
                    state,
                };
            }
            uncompressed_end - next
        });
        let earlier = |total: &mut u32, saved: u32| Some(std::mem::replace(total, *total + saved));
        let saved: Vec<u32> = saved.collect();
        let saved_earlier: Vec<u32> = saved.into_iter().scan(0, earlier).collect();
        let blocks = self.rows.par_chunks_mut(BLOCK).zip(saved_earlier);
        blocks
            .filter(|&(_, saved)| saved > 0)
            .for_each(|(rows, saved)| rows.iter_mut().for_each(|row| row.first_sample -= saved));
    }
}

/// Grows in parallel, since the first touch of each page is slow.
fn resize<T: Clone + Default + Send>(values: &mut Vec<T>, length: usize) {
    values.truncate(length);
    let added = rayon::iter::repeat_n(T::default(), length - values.len());
    values.par_extend(added.with_min_len(1 << 14));
}
