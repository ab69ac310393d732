//! What a run did, and how far it has come.

use std::ops::{AddAssign, ControlFlow};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::memory::Footprint;

/// The fate of the samples of one image plane. A sample is one row and channel.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SampleCounts {
    /// Imaged or predicted.
    pub used: u64,
    /// Flagged, or of weight zero.
    pub flagged: u64,
    /// Unflagged, with NaN or infinity in the value or the weight, or with a negative weight.
    pub invalid_data: u64,
    /// In a row whose uvw is not finite.
    pub invalid_uvw: u64,
    /// Seen through an A-term that is not finite.
    pub invalid_aterm: u64,
    /// In an autocorrelation that was left out of an image.
    pub autocorrelations: u64,
    /// The sum of the used samples' weights, when imaging.
    pub weight_sum: f64,
}

impl SampleCounts {
    /// The samples left out for any reason.
    pub fn skipped(&self) -> u64 {
        self.flagged
            + self.invalid_data
            + self.invalid_uvw
            + self.invalid_aterm
            + self.autocorrelations
    }
}

impl AddAssign for SampleCounts {
    fn add_assign(&mut self, other: Self) {
        self.used += other.used;
        self.flagged += other.flagged;
        self.invalid_data += other.invalid_data;
        self.invalid_uvw += other.invalid_uvw;
        self.invalid_aterm += other.invalid_aterm;
        self.autocorrelations += other.autocorrelations;
        self.weight_sum += other.weight_sum;
    }
}

/// The stages that a run is timed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Sorting rows into boxes, on the host.
    Planning,
    /// Evaluating A-terms, on the host.
    ATerms,
    /// Moving samples to or from the backend, and patches to or from a grid on the host,
    /// waiting included. Where this runs beside planning, each gets its share of the threads' time.
    Transfer,
    /// Between the channels and the knots of data that stay on a GPU. On the host it is part of `Transfer`.
    Compression,
    /// Between samples and subgrids. On the CPU it includes `Subgrids`.
    Gridding,
    /// Between subgrids and tiles: A-terms, the adder and the splitter.
    Subgrids,
    /// Between tiles and the grid.
    WTiles,
    /// Between the grid and the image.
    GridFft,
}

impl Stage {
    /// Every stage, in the order of imaging.
    pub const ALL: [Self; 8] = [
        Self::Planning,
        Self::ATerms,
        Self::Transfer,
        Self::Compression,
        Self::Gridding,
        Self::Subgrids,
        Self::WTiles,
        Self::GridFft,
    ];
}

/// The time in each stage. On a GPU the stages overlap, so they add up to more than the run took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings([Duration; Stage::ALL.len()]);

impl Timings {
    /// The time in one stage.
    pub fn of(&self, stage: Stage) -> Duration {
        self.0[stage as usize]
    }

    /// Adds time to a stage.
    pub fn add(&mut self, stage: Stage, time: Duration) {
        self.0[stage as usize] += time;
    }

    /// Runs `work`, and adds the time that it took to a stage.
    pub fn time<T>(&mut self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.add(stage, start.elapsed());
        result
    }
}

impl AddAssign for Timings {
    fn add_assign(&mut self, other: Self) {
        Stage::ALL
            .into_iter()
            .for_each(|stage| self.add(stage, other.of(stage)));
    }
}

/// How much work the plan made of the data.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkCounts {
    /// Chunks of rows.
    pub chunks: u64,
    /// Samples of each lane after track compression.
    pub samples: u64,
    /// Stretches of adjacent samples within one box.
    pub runs: u64,
    /// Work items of the gridder.
    pub items: u64,
    /// Subgrids added to or split from tiles.
    pub subgrids: u64,
    /// Pixels of FFT spent on shifting leaves, and branches.
    pub tile_pixels: [u64; 2],
}

/// The account of a finished run.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// One entry for each image plane.
    pub samples: Vec<SampleCounts>,
    /// The time in each stage.
    pub timings: Timings,
    /// The most memory that the run held, besides the caller's arrays.
    pub memory: Footprint,
    /// The size of the plan.
    pub work: WorkCounts,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Samples handed to the backend since the run began.
    pub samples_done: u64,
    /// Samples given to the run so far, those of the present call included.
    pub samples_given: u64,
    /// While a plan is made: the slots of A-terms whose support has been checked. It starts again
    /// whenever one needs more.
    pub slots_done: u64,
    /// While a plan is made: the slots to check. Zero in a run.
    pub slots_given: u64,
}

impl Progress {
    /// Tells any callback, and fails if that cancels.
    pub(crate) fn tell(self, callback: Option<&ProgressCallback>) -> crate::Result<()> {
        match callback {
            Some(callback) if callback(self).is_break() => Err(crate::Error::Cancelled),
            _ => Ok(()),
        }
    }
}

/// Called between the steps of a run. Returning `Break` cancels the run.
pub type ProgressCallback = Arc<dyn Fn(Progress) -> ControlFlow<()> + Send + Sync>;
