//! Reading, held against python-casacore.
//!
//! `WTILE_PYTHON` names an interpreter that has it, and `WTILE_DATA` the folder that holds the
//! archives of real sets in `ms/` and `released/`. Tables that Python cannot make need `g++` and
//! casacore's headers.

mod compare;
mod report;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use compare::assert_equal;
use tempfile::TempDir;
use wtile_tables::{Cells, Error, Table};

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
    // casacore fails to make about one table in 200.
    let seeds: usize = seeds.parse().unwrap();
    assert!(tally.tables >= seeds - seeds / 100 && tally.cells > 0);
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

/// The folder that has the tables, and the reports on them.
fn special_tables(kind: &str) -> (TempDir, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let reports = python("special_tables.py", &[kind.as_ref(), folder.path()]);
    (folder, reports)
}

fn assert_special_tables_equal(kind: &str) -> TempDir {
    let (folder, reports) = special_tables(kind);
    let tally = assert_equal(&reports);
    assert!(tally.cells > 0 && tally.refused_columns == 0);
    folder
}

#[test]
#[ignore = "needs python-casacore"]
fn partly_filled_dysco_blocks_read_as_in_casacore() {
    assert_special_tables_equal("partial_blocks");
}

/// One after another, so that the disk needs room for only one.
#[test]
#[ignore = "needs python-casacore"]
fn files_too_large_for_32_bits_read_as_in_casacore() {
    for (kind, file, least) in [
        ("large_shape", "TiledShapeStMan/table.f0_TSM1", 1 << 32),
        ("large_cell", "TiledCellStMan/table.f0_TSM0", 1 << 32),
        ("large_standard", "StandardStMan/table.f0i", 1 << 32),
        ("large_aipsio", "StManAipsIO/table.f0i", 1 << 31),
    ] {
        let folder = assert_special_tables_equal(kind);
        assert!(folder.path().join(file).metadata().unwrap().len() > least);
    }
}

fn assert_only_one_column_is_refused(folder: &Path, manager: &str) {
    let table = Table::open(&folder.join(format!("refused-{manager}"))).unwrap();
    let plain = table.read::<i32>(&Cells::whole("PLAIN", &[0, 1, 2], &[]));
    assert_eq!(plain.unwrap(), [0, 977, 1954]);
    let error = table.cell("LACKED", 0).unwrap_err();
    assert!(matches!(error, Error::Unsupported { .. }), "{error}");
    let reason = format!("its column LACKED is stored by {manager}");
    assert!(error.to_string().contains(&reason), "{error}");
}

#[test]
#[ignore = "needs python-casacore"]
fn sisco_is_refused_by_name() {
    assert_only_one_column_is_refused(special_tables("sisco").0.path(), "SiscoStMan");
}

#[test]
#[ignore = "needs python-casacore"]
fn rare_tables_read_as_in_casacore_or_are_refused_by_name() {
    let temporary = tempfile::tempdir().unwrap();
    let (folder, program) = (temporary.path(), temporary.path().join("program"));
    let mut compiler = Command::new("g++");
    compiler
        .arg(beside("rare_tables.cc"))
        .arg("-o")
        .arg(&program);
    run(compiler.args(["-std=c++17", "-lcasa_tables", "-lcasa_casa"]));
    run(Command::new(program).current_dir(folder));

    let mut tables = tables_in(folder);
    let named = |start| {
        move |path: &mut PathBuf| {
            path.file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .starts_with(start)
        }
    };
    assert_eq!(tables.extract_if(.., named("refused")).count(), 3);
    let unsigned = Vec::from_iter(tables.extract_if(.., named("ushort")));
    assert_eq!(unsigned.len(), 6);
    for table in unsigned.iter().map(|path| Table::open(path).unwrap()) {
        assert_eq!(table.read_cell::<u16>("SCALAR", 2).unwrap(), [1954]);
        assert_eq!(table.read_cell::<u16>("ARRAY", 1).unwrap(), [131, 138]);
    }
    let tally = assert_equal(&python("report.py", &tables));
    assert_eq!((tally.tables, tally.refused_columns), (12, 0));

    assert_only_one_column_is_refused(folder, "CompressComplex");
    assert_only_one_column_is_refused(folder, "VirtualTaQLColumn");
    let error = Table::open(&folder.join("refused-container")).unwrap_err();
    assert!(matches!(&error, Error::Unsupported { feature, .. } if feature.contains("table.mf")));
}
