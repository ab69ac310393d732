//! The programs and data from elsewhere that ignored tests need. The environment names them.

use std::path::PathBuf;
use std::process::Command;

use crate::support::{Folder, succeeds};

const HELPERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/python");
/// DP3 and WSClean refuse to start without it.
const SERIAL_BLAS: (&str, &str) = ("OPENBLAS_NUM_THREADS", "1");

fn named_by(variable: &str, what: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    PathBuf::from(path.unwrap_or_else(|| panic!("{variable} must name {what}")))
}

pub fn data(path: &str) -> PathBuf {
    named_by("WTILE_DATA", "the folder that holds ms/ and released/").join(path)
}

impl Folder {
    /// A script that has the helpers' names, and python-casacore as `tables`.
    pub fn python_command(&self, script: &str) -> Command {
        let mut command = self.command(named_by(
            "WTILE_PYTHON",
            "a Python with casacore 3.8 and Astropy",
        ));
        let script = format!("from judge import *\nfrom storages import *\n{script}");
        command.env("PYTHONPATH", HELPERS);
        command.args(["-B", "-u", "-c", &script]);
        command
    }

    pub fn python(&self, script: &str) -> String {
        succeeds(&mut self.python_command(script))
    }

    pub fn dp3(&self, settings: &str) {
        let mut command = self.command(named_by("WTILE_DP3_PYTHON", "a Python with DP3's wheel"));
        command.envs([SERIAL_BLAS]);
        command.args(["-c", "import dp3; raise SystemExit(dp3.entrypoint())"]);
        succeeds(
            command
                .arg("checkparset=1")
                .args(settings.split_whitespace()),
        );
    }

    /// Runs WSClean 3.6 with options spelled as for `wtile`.
    pub fn wsclean(&self, options: &str) {
        let options = format!(
            "-quiet -gridder wgridder -wgridder-accuracy 1e-6 -no-min-grid-resolution {}",
            options.replace("--", "-")
        );
        let mut command = self.command(named_by("WTILE_WSCLEAN", "WSClean 3.6"));
        command.envs([SERIAL_BLAS]);
        succeeds(command.args(options.split_whitespace()));
    }

    /// A scratch folder with the content of an archive of the data.
    pub fn unpacked(archive: &str) -> Self {
        let folder = Self::new();
        let options = ["--no-same-owner", "-xzf"];
        succeeds(folder.command("tar").args(options).arg(data(archive)));
        folder
    }
}
