//! Times the reader alone: every row's coordinates, DATA, weights and flags, on all threads.
//! Beside it stands a plain parallel read of the main table's files, which no reader can beat.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::prelude::*;
use wtile_io::measurement_set::{Block, MeasurementSet, RowReader, Samples};

type Outcome = Result<u64, Box<dyn Error + Send + Sync>>;

/// Blocks of this many samples, and pieces of this many bytes, stay in a core's cache.
const BLOCK_SAMPLES: usize = 1 << 13;
const PIECE_BYTES: u64 = 1 << 19;
/// The blocks that a thread takes at a time.
const TASK_BLOCKS: usize = 256;

fn read_columns(path: &Path) -> Outcome {
    let set = MeasurementSet::open(path)?;
    let reader = RowReader::open(&set)?;
    let widest = (set.windows.iter()).fold(1, |most, window| window.frequencies.len().max(most));
    let block_rows = BLOCK_SAMPLES.div_ceil(widest);
    let task_rows = (TASK_BLOCKS * block_rows).min(1 << 14);
    let firsts = Vec::from_iter((0..set.rows).step_by(task_rows));
    let read = |samples: &mut Samples, first: u64| {
        let mut by_window = BTreeMap::<_, Vec<_>>::new();
        for row in reader.rows(first..set.rows.min(first + task_rows as u64))? {
            by_window.entry(row.window).or_default().push(row.number);
        }
        for (index, rows) in by_window {
            let window = &set.windows[index];
            for rows in rows.chunks(block_rows) {
                let channels = 0..window.frequencies.len();
                let block = Block {
                    window,
                    rows,
                    channels,
                };
                reader.read_samples("DATA", &block, samples)?;
            }
        }
        Ok::<_, wtile_io::Error>(())
    };
    (firsts.into_par_iter()).try_for_each_init(Samples::default, read)?;
    Ok(set.meter.bytes())
}

fn read_files(path: &Path) -> Outcome {
    let mut total = 0;
    for entry in std::fs::read_dir(path)? {
        let path = entry?.path();
        if path.is_file() {
            let (file, length) = (File::open(&path)?, path.metadata()?.len());
            let buffer = || vec![0u8; PIECE_BYTES as usize + 64];
            let pieces = (0..length.div_ceil(PIECE_BYTES)).into_par_iter();
            pieces.try_for_each_init(buffer, |buffer, piece| {
                let (start, offset) = (buffer.as_ptr().align_offset(64), piece * PIECE_BYTES);
                let count = PIECE_BYTES.min(length - offset) as usize;
                file.read_exact_at(&mut buffer[start..][..count], offset)
            })?;
            total += length;
        }
    }
    Ok(total)
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let path = std::env::args_os().nth(1);
    let path = PathBuf::from(path.ok_or("usage: read_columns SET.ms")?);
    for (name, read) in ["files", "columns"]
        .into_iter()
        .zip([read_files, read_columns])
    {
        let start = Instant::now();
        let gigabytes = read(&path)? as f64 / 1e9;
        let seconds = start.elapsed().as_secs_f64();
        println!("{name}: {gigabytes:.2} GB in {seconds:.3} s");
    }
    Ok(())
}
