//! Running the command in a scratch folder, and looking at what it wrote.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use ndarray::{Array2, ArrayView2};
use num_complex::Complex32;
use serde_json::Value;
use tempfile::TempDir;
use wtile_io::fits::ImageFile;
use wtile_tables::{Cells, ColumnWriter, Element, Meter, Table, Wanted};

/// The agreement asked of two images or columns that are each good to 1e-4.
pub const TOLERANCE: f64 = 2e-4;

/// Keeps Open MPI on this machine, and a lone process from starting a daemon.
const LOCAL_MPI: [(&str, &str); 5] = [
    ("OMPI_MCA_pml", "ob1"),
    ("OMPI_MCA_btl", "self,vader"),
    ("OMPI_MCA_plm", "isolated"),
    ("OMPI_MCA_oob_tcp_if_include", "lo"),
    ("OMPI_MCA_ess_singleton_isolated", "1"),
];

pub fn binary() -> PathBuf {
    std::env::var_os("WTILE_BINARY").map_or(env!("CARGO_BIN_EXE_wtile").into(), PathBuf::from)
}

pub struct Folder {
    files: TempDir,
    /// Lone processes that shared Open MPI's own folder would remove it under each other.
    for_mpi: TempDir,
}

impl Folder {
    pub fn new() -> Self {
        let [files, for_mpi] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        Self { files, for_mpi }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.files.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.files.path()).envs(LOCAL_MPI);
        command.env("OMPI_MCA_orte_tmpdir_base", self.for_mpi.path());
        command
    }

    /// The command with arguments split at spaces, by default on the backend that
    /// WTILE_TEST_BACKEND names.
    pub fn wtile(&self, arguments: &str) -> Command {
        let mut command = self.command(binary());
        command.args(arguments.split_whitespace());
        if ["image", "predict", "demo"]
            .iter()
            .any(|name| arguments.starts_with(name))
            && !arguments.contains("--backend")
        {
            command
                .arg("--backend")
                .arg(std::env::var("WTILE_TEST_BACKEND").unwrap_or("cpu".into()));
        }
        command
    }

    /// Runs the command, which must succeed, and returns what it printed.
    pub fn run(&self, arguments: &str) -> String {
        succeeds(&mut self.wtile(arguments))
    }

    pub fn summary(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    /// Runs the command, which must fail with one line that holds each of `causes`.
    pub fn refuses(&self, arguments: &str, causes: &[&str]) {
        refused(self.wtile(arguments).output().unwrap(), causes);
    }

    /// Runs a line of the shell, in which "$0" is the command.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = self.command("sh");
        command.arg("-c").arg(line).arg(binary());
        command
    }

    pub fn header(&self, name: &str) -> ImageFile {
        ImageFile::open(&self.path(name)).unwrap()
    }

    pub fn image(&self, name: &str) -> Array2<f32> {
        self.header(name).plane(0, 0).unwrap()
    }

    /// Every value of a column, row after row.
    pub fn column(&self, set: &str, column: &str) -> Vec<Complex32> {
        let table = Table::open(&self.path(set)).unwrap();
        (0..table.rows())
            .flat_map(|row| table.read_cell::<Complex32>(column, row).unwrap())
            .collect()
    }

    /// Changes one cell of a column that exists.
    pub fn put<T: Element>(&self, set: &str, (name, row): (&str, u64), shape: &[usize], value: T) {
        let (kind, like, path) = (T::KIND, name, self.path(set));
        let wanted = Wanted { name, kind, like };
        let nothing = |_| Ok::<_, wtile_tables::Error>(Vec::new());
        let writer = ColumnWriter::open(&[&path], wanted, &Meter::default(), nothing).unwrap();
        let values = vec![value; shape.iter().product()];
        (writer.write(0, &Cells::whole(name, &[row], shape), &values)).unwrap();
        writer.finish().unwrap();
    }

    /// Every cell of every column but MODEL_DATA.
    pub fn other_cells(&self, set: &str) -> Vec<Option<wtile_tables::Value>> {
        let table = &Table::open(&self.path(set)).unwrap();
        let others = table
            .columns()
            .iter()
            .filter(|its| its.name != "MODEL_DATA");
        others
            .flat_map(|its| (0..table.rows()).map(|row| table.cell(&its.name, row).unwrap()))
            .collect()
    }

    pub fn copy(&self, set: &str, to: &str) {
        succeeds(self.command("cp").args(["-R", set, to]));
    }

    /// The lock file may differ, since it counts the writers that have come.
    pub fn assert_same_files(&self, set: &str, other: &str) {
        succeeds(
            self.command("diff")
                .args(["-r", "-x", "table.lock", set, other]),
        );
    }

    pub fn fits_files(&self) -> Vec<String> {
        names_in(self.files.path(), ".fits")
    }
}

pub fn names_in(folder: &Path, ending: &str) -> Vec<String> {
    let names = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name.ends_with(ending)).collect();
    names.sort();
    names
}

pub fn succeeds(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn refused(output: Output, causes: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        (output.status.code(), message.lines().count()),
        (Some(1), 1),
        "{message}"
    );
    assert!(
        causes.iter().all(|cause| message.contains(cause)),
        "{message} lacks one of {causes:?}"
    );
}

fn relative_error(pairs: impl Iterator<Item = (Complex32, Complex32)>) -> f64 {
    let squared = |value: Complex32| f64::from(value.re).powi(2) + f64::from(value.im).powi(2);
    let sums = pairs.fold((0.0, 0.0), |(error, norm), (found, expected)| {
        (error + squared(found - expected), norm + squared(expected))
    });
    (sums.0 / sums.1).sqrt()
}

pub fn image_error(found: ArrayView2<f32>, expected: ArrayView2<f32>) -> f64 {
    assert_eq!(found.dim(), expected.dim());
    relative_error(
        found
            .iter()
            .zip(expected)
            .map(|(found, expected)| (found.into(), expected.into())),
    )
}

#[track_caller]
pub fn assert_same_image(found: &Array2<f32>, expected: &Array2<f32>) {
    let error = image_error(found.view(), expected.view());
    assert!(error <= TOLERANCE, "the images differ by {error:e}");
}

pub fn column_error(found: &[Complex32], expected: &[Complex32]) -> f64 {
    assert_eq!(found.len(), expected.len());
    relative_error(found.iter().copied().zip(expected.iter().copied()))
}

#[track_caller]
pub fn assert_same_column(found: &[Complex32], expected: &[Complex32]) {
    let error = column_error(found, expected);
    println!("the columns differ by {error:.1e}");
    assert!(error <= TOLERANCE);
}
