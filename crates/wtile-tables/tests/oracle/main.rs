//! Reading, held against python-casacore.
//!
//! `WTILE_PYTHON` names an interpreter that has it, and `WTILE_DATA` the folder that holds the
//! archives of real sets in `ms/` and `released/`.

mod compare;
mod report;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use compare::assert_equal;

fn variable(name: &str) -> PathBuf {
    (std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set"))).into()
}

fn beside(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/oracle")
        .join(name)
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", output.status);
    output.stdout
}

fn python(script: &str, arguments: &[impl AsRef<OsStr>]) -> Vec<u8> {
    let mut command = Command::new(variable("WTILE_PYTHON"));
    run(command.arg("-B").arg(beside(script)).args(arguments))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The outermost tables in or below a folder.
fn tables_in(folder: &Path) -> Vec<PathBuf> {
    if folder.join("table.dat").exists() {
        return vec![folder.to_owned()];
    }
    let folders = entries(folder).into_iter().filter(|path| path.is_dir());
    folders.flat_map(|path| tables_in(&path)).collect()
}

#[test]
#[ignore = "needs python-casacore"]
fn real_sets_read_as_in_casacore() {
    let (data, folder) = (variable("WTILE_DATA"), tempfile::tempdir().unwrap());
    let mut archives = [entries(&data.join("ms")), entries(&data.join("released"))].concat();
    archives.retain(|path| path.extension().is_some_and(|its| its == "gz"));
    for archive in &archives {
        run((Command::new("tar").arg("-xf").arg(archive).arg("-C")).arg(folder.path()));
    }
    let tally = assert_equal(&python("report.py", &tables_in(folder.path())));
    assert!(tally.tables >= archives.len().max(1) && tally.subtables > tally.tables);
}

/// `WTILE_SEEDS` sets how many tables each of these tests draws.
fn assert_random_tables_equal(family: &str) {
    let seeds = std::env::var("WTILE_SEEDS").unwrap_or("40".into());
    let folder = tempfile::tempdir().unwrap();
    let arguments = [family, &seeds, folder.path().to_str().unwrap()];
    let tally = assert_equal(&python("random_tables.py", &arguments));
    assert!(tally.tables >= seeds.parse().unwrap() && tally.cells > 0);
    assert_eq!(tally.refused_columns, 0);
}

macro_rules! random_tables {
    ($($test:ident: $family:literal,)*) => {$(
        #[test]
        #[ignore = "needs python-casacore"]
        fn $test() {
            assert_random_tables_equal($family);
        }
    )*};
}

random_tables! {
    random_standard_tables_read_as_in_casacore: "standard",
    random_incremental_tables_read_as_in_casacore: "incremental",
    random_aipsio_tables_read_as_in_casacore: "aipsio",
    random_tiled_tables_read_as_in_casacore: "tiled",
    random_dysco_tables_read_as_in_casacore: "dysco",
    random_compact_tables_read_as_in_casacore: "compact",
    random_selections_and_joins_read_as_in_casacore: "derived",
}
