//! Reads every row's coordinates, DATA, weights and flags once, and prints the seconds it took.
//! No imager can be faster than this, so it is the yardstick of the command's benchmark.

use std::collections::BTreeMap;
use std::time::Instant;

use wtile_io::measurement_set::{Block, MeasurementSet, RowReader, Samples};

/// Blocks of this many samples stay in cache, and so read fastest.
const BLOCK_SAMPLES: usize = 1 << 14;
const SCAN_ROWS: u64 = 1 << 14;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os()
        .nth(1)
        .ok_or("usage: read_columns SET.ms")?;
    let start = Instant::now();
    let set = MeasurementSet::open(path.as_ref())?;
    let (reader, mut samples) = (RowReader::open(&set)?, Samples::default());
    for first in (0..set.rows).step_by(SCAN_ROWS as usize) {
        let mut by_window = BTreeMap::<_, Vec<_>>::new();
        for row in reader.rows(first..set.rows.min(first + SCAN_ROWS))? {
            by_window.entry(row.window).or_default().push(row.number);
        }
        for (index, rows) in by_window {
            let window = &set.windows[index];
            let channels = window.frequencies.len();
            for rows in rows.chunks(BLOCK_SAMPLES.div_ceil(channels.max(1))) {
                reader.read_samples(
                    "DATA",
                    &Block {
                        window,
                        rows,
                        channels: 0..channels,
                    },
                    &mut samples,
                )?;
            }
        }
    }
    println!("{:.2}", start.elapsed().as_secs_f64());
    Ok(())
}
