//! Lays an input out as the files of tables, and reads the first table.
//!
//! From the crate's folder, with an interpreter that has python-casacore:
//!
//! ```sh
//! PYTHONPATH=tests/oracle python fuzz/seed.py fuzz/corpus/read
//! TMPDIR=/dev/shm RUSTC_BOOTSTRAP=1 cargo fuzz run -s none -O -a read -- \
//!     -malloc_limit_mb=64 -timeout=5 -max_total_time=900
//! ```

#![no_main]

#[path = "../tests/damage/exercise.rs"]
mod exercise;

use std::path::Path;

/// Starts each file, so that an insertion moves no other. Its path and a line's end follow.
const MARK: &[u8] = b"\xF1\xE2\xD3\xC4";

fn files(mut rest: &[u8]) -> impl Iterator<Item = (&Path, &[u8])> {
    std::iter::from_fn(move || {
        rest = rest.strip_prefix(MARK)?;
        let end = rest.windows(MARK.len()).position(|its| its == MARK);
        let file = rest.split_off(..end.unwrap_or(rest.len()))?;
        let (name, bytes) = file.split_at(file.iter().position(|&byte| byte == b'\n')?);
        let name = str::from_utf8(name).ok()?;
        let is_inside = (name.split('/')).all(|part| part.starts_with(char::is_alphabetic));
        is_inside.then_some((Path::new(name), &bytes[1..]))
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (folder, mut first) = (tempfile::tempdir().unwrap(), None);
    for (name, bytes) in files(input) {
        let path = folder.path().join(name);
        let table = path.parent().unwrap();
        if (std::fs::create_dir_all(table).and_then(|()| std::fs::write(&path, bytes))).is_err() {
            return;
        }
        first.get_or_insert(table.to_owned());
    }
    if let Some(table) = first {
        exercise::refusals(&table, folder.path());
    }
});
