//! The account that `image` and `predict` close with.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::ranks::Ranks;
use crate::units::show_bytes;

/// Why a sample was left out.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Skip {
    Autocorrelation,
    ZeroUvw,
    Flagged,
    NotFinite,
    NegativeWeight,
    OutsideUvGrid,
    UvCut,
    BadAterm,
}

impl Skip {
    fn words(self) -> &'static str {
        match self {
            Self::Autocorrelation => "in autocorrelations",
            Self::ZeroUvw => "with a uvw of zero",
            Self::Flagged => "flagged or of weight zero",
            Self::NotFinite => "not finite",
            Self::NegativeWeight => "with a negative weight",
            Self::OutsideUvGrid => "outside the uv grid (a smaller --scale takes them in)",
            Self::UvCut => "cut or tapered away",
            Self::BadAterm => "with an A-term that is not finite",
        }
    }
}

/// Samples, each one row and channel, as the first polarisation sees them.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub selected: u64,
    skipped: BTreeMap<Skip, u64>,
}

impl Counts {
    pub fn skip(&mut self, reason: Skip, samples: u64) {
        if samples > 0 {
            *self.skipped.entry(reason).or_default() += samples;
        }
    }

    /// The counts of rows that each have so many samples.
    pub fn times(&self, samples: u64) -> Self {
        let scaled = |(&reason, &rows): (&Skip, &u64)| (reason, rows * samples);
        Self {
            selected: self.selected * samples,
            skipped: self.skipped.iter().map(scaled).collect(),
        }
    }

    pub fn used(&self) -> u64 {
        self.selected.saturating_sub(self.skipped.values().sum())
    }

    /// A phrase for each reason.
    pub fn reasons(&self) -> Vec<String> {
        self.skipped
            .iter()
            .map(|(reason, samples)| format!("{samples} {}", reason.words()))
            .collect()
    }
}

impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Counts) {
        self.selected += other.selected;
        other
            .skipped
            .iter()
            .for_each(|(&reason, &samples)| self.skip(reason, samples));
    }
}

impl Serialize for Counts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Counts", 3)?;
        fields.serialize_field("selected", &self.selected)?;
        fields.serialize_field("used", &self.used())?;
        fields.serialize_field("skipped", &self.skipped)?;
        fields.end()
    }
}

/// File work overlaps the other stages, so they can add up to more than the total.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Seconds {
    pub reading: f64,
    pub weighting: f64,
    pub gridding: f64,
    pub writing: f64,
    pub total: f64,
}

/// Runs `work`, and adds the time that it took to `seconds`.
pub fn timed<T>(seconds: &mut f64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    *seconds += start.elapsed().as_secs_f64();
    result
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Summary {
    pub backend: String,
    /// The GPU's name, or why there is none.
    pub backend_note: String,
    pub size: [usize; 2],
    pub scale_arcsec: f64,
    pub column: String,
    pub samples: Counts,
    /// The most times that any sample was read.
    pub reads: u32,
    /// What was read from the sets' files, their descriptions included.
    pub bytes_read: u64,
    pub seconds: Seconds,
    pub notes: Vec<String>,
    #[serde(serialize_with = "lossy_paths")]
    pub written: Vec<PathBuf>,
    pub ranks: Vec<RankSummary>,
    /// Only in a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

/// What one rank did.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct RankSummary {
    backend: String,
    /// The samples that it gridded or predicted.
    samples: u64,
    seconds: Seconds,
}

fn lossy_paths<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

impl Summary {
    /// Its counts become those of the whole run.
    pub fn join_samples(&mut self, world: &Ranks) -> Result<()> {
        let Counts { selected, skipped } = std::mem::take(&mut self.samples);
        for (selected, skipped) in world.gather(&(selected, skipped))? {
            self.samples += &Counts { selected, skipped };
        }
        Ok(())
    }

    /// The rest becomes the account of the whole run. This rank's `share` is a number of samples.
    pub fn join(&mut self, world: &Ranks, share: u64) -> Result<()> {
        self.ranks = world.gather(&RankSummary {
            backend: self.backend_text(),
            samples: share,
            seconds: self.seconds,
        })?;
        let longest = |stage: fn(Seconds) -> f64| {
            (self.ranks.iter().map(|rank| stage(rank.seconds))).fold(0.0, f64::max)
        };
        self.seconds = Seconds {
            reading: longest(|seconds| seconds.reading),
            weighting: longest(|seconds| seconds.weighting),
            gridding: longest(|seconds| seconds.gridding),
            writing: longest(|seconds| seconds.writing),
            total: longest(|seconds| seconds.total),
        };
        self.reads = world.gather(&self.reads)?.into_iter().fold(0, u32::max);
        self.bytes_read = world.gather(&self.bytes_read)?.into_iter().sum();
        self.written = world.gather(&self.written)?.concat();
        let mut seen = BTreeSet::new();
        self.notes = world.gather(&self.notes)?.concat();
        self.notes.retain(|note| seen.insert(note.clone()));
        let headed = |plan: String| match world.count() {
            1 => plan,
            _ => format!("rank      {}\n{plan}", world.rank()),
        };
        let plans: Option<Vec<_>> = world
            .gather(&self.plan.take().map(headed))?
            .into_iter()
            .collect();
        self.plan = plans.map(|plans| plans.join("\n\n"));
        Ok(())
    }

    pub fn backend_text(&self) -> String {
        match self.backend_note.as_str() {
            "" => self.backend.clone(),
            note => format!("{} ({note})", self.backend),
        }
    }

    pub fn text(&self, json: bool) -> String {
        if json {
            return serde_json::to_string_pretty(self).expect("a summary is plain data") + "\n";
        }
        let mut lines = Vec::from_iter(self.notes.iter().map(|note| format!("note      {note}")));
        if let Some(plan) = &self.plan {
            lines.push(plan.clone());
        } else {
            let Seconds {
                reading,
                weighting,
                gridding,
                writing,
                total,
            } = self.seconds;
            match &self.ranks[..] {
                [_] => lines.push(format!("backend   {}", self.backend_text())),
                ranks => lines.extend(ranks.iter().enumerate().map(|(index, rank)| {
                    format!(
                        "rank {index:<4} {} samples on {}",
                        rank.samples, rank.backend
                    )
                })),
            }
            lines.push(format!(
                "samples   {} used of {}, column {}",
                self.samples.used(),
                self.samples.selected,
                self.column
            ));
            lines.extend(
                self.samples
                    .reasons()
                    .iter()
                    .map(|reason| format!("skipped   {reason}")),
            );
            lines.push(format!("read      {}", show_bytes(self.bytes_read)));
            lines.push(format!(
                "time      {total:.2} s: reading {reading:.2}, weighting {weighting:.2}, gridding {gridding:.2}, writing {writing:.2}"
            ));
            lines.extend(
                self.written
                    .iter()
                    .map(|path| format!("wrote     {}", path.display())),
            );
        }
        lines.join("\n") + "\n"
    }
}
