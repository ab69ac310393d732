//! A damaged table gives one line that names the file: no panic, no hang, and no vast allocation.

mod exercise;

use std::fs;
use std::path::{Path, PathBuf};

use num_complex::Complex32;
use rand::prelude::*;
use tempfile::TempDir;
use wtile_tables::{Column, Kind, NewTable, Value};

const ROWS: u64 = 5;

/// A sound table, alone in a folder.
struct Sample {
    folder: TempDir,
    path: PathBuf,
}

impl Sample {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut table) = (folder.path().join("table"), NewTable::new(ROWS));
        table.keywords.push("NAMES", Value::list(&["a", "b"]));
        table.add_column(Column::fixed("UVW", Kind::F64, &[3]));
        table.add_column(Column::fixed("NAME", Kind::Text, &[]));
        table.add_column(Column::varying("LIST", Kind::Text, 1));
        table.add_column(Column::varying("DATA", Kind::Complex32, 2));
        for row in 0..ROWS {
            table.put("NAME", row, "too long to lie in place");
            table.put("LIST", row, Value::list(&["first", "second"]));
            table.put("DATA", row, Value::array(&[3, 2], &[Complex32::I; 6]));
        }
        let runs = [(2, Some(&[3, 4][..])), (1, None), (2, Some(&[5, 2]))];
        table.add_tiled_column(Column::varying("FLAG", Kind::Bool, 2), runs);
        table.create(&path).unwrap();
        let sample = Self { folder, path };
        assert_eq!(sample.refusals(), [""; 0]);
        sample
    }

    fn refusals(&self) -> Vec<String> {
        exercise::refusals(&self.path, self.folder.path())
    }

    /// Those that hold its description and its cells.
    fn files(&self) -> Vec<PathBuf> {
        let entries = self.path.read_dir().unwrap();
        let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
        files.retain(|path| !path.ends_with("table.info") && !path.ends_with("table.lock"));
        files.sort();
        files
    }

    fn assert_blames(&self, file: &Path, problem: &str) {
        let (refusals, file) = (self.refusals(), file.to_str().unwrap());
        let blames = |its: &String| its.starts_with(file) && its.contains(problem);
        assert!(
            !refusals.is_empty() && refusals.iter().all(blames),
            "{file}: {refusals:?}"
        );
    }

    /// Makes it a table that joins these others.
    fn join(&self, parts: &[&str]) -> PathBuf {
        let number = |number: usize| (number as u32).to_be_bytes().to_vec();
        let text = |text: &str| [number(text.len()), text.into()].concat();
        let object = |name, version, body: &[Vec<u8>]| {
            let rest = [text(name), number(version), body.concat()].concat();
            [number(4 + rest.len()), rest].concat()
        };
        let paths = parts.iter().flat_map(|part| text(part)).collect();
        let subtables = object("Block", 1, &[number(0)]);
        let join = object("ConcatTable", 0, &[number(parts.len()), paths, subtables]);
        let table = object(
            "Table",
            2,
            &[number(0), number(0), text("ConcatTable"), join],
        );
        let file = self.path.join("table.dat");
        fs::write(&file, [vec![0xBE; 4], table].concat()).unwrap();
        file
    }
}

#[test]
fn a_file_that_is_cut_short_or_missing_is_named() {
    let sample = Sample::new();
    for file in sample.files() {
        let sound = fs::read(&file).unwrap();
        fs::write(&file, &sound[..1]).unwrap();
        sample.assert_blames(&file, "is damaged");
        fs::remove_file(&file).unwrap();
        sample.assert_blames(&file, "No such file");
        fs::write(&file, sound).unwrap();
    }
}

#[test]
fn a_table_whose_parts_are_lost_or_lead_back_to_it_is_named() {
    let sample = Sample::new();
    sample.assert_blames(&sample.join(&["/no\nsuch"]), "rows from /no?such");
    sample.assert_blames(&sample.join(&["./table"; 50]), "refers to itself");
    sample.assert_blames(&sample.join(&[]), "joins no tables");
}

#[test]
fn seeded_mutations_are_read_or_refused_in_one_line() {
    let (sample, mut rng, mut refused) = (Sample::new(), StdRng::seed_from_u64(1), 0);
    for file in sample.files() {
        let sound = fs::read(&file).unwrap();
        // Most of a bucket is unused, so changes go near bytes that are not zero.
        let used = Vec::from_iter((0..sound.len()).filter(|&at| sound[at] != 0));
        for _ in 0..used.len().min(600) {
            let mut bytes = sound.clone();
            let at = (used.choose(&mut rng).unwrap()).saturating_sub(rng.random_range(0..4));
            let byte = *[0, 1, 0x7F, 0xFF, rng.random()].choose(&mut rng).unwrap();
            bytes[at..sound.len().min(at + rng.random_range(1..5))].fill(byte);
            fs::write(&file, bytes).unwrap();
            refused += usize::from(!sample.refusals().is_empty());
        }
        fs::write(&file, sound).unwrap();
    }
    assert!(refused > 500, "only {refused} were refused");
}
