use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The result of reading or writing a table.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a table could not be read or written. Each message is one line that names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to open or read a file.
    #[error("{path}: {cause}")]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The operating system refused to make or change a file.
    #[error("{path}: cannot write it: {cause}{}", hint(cause))]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A file breaks the format.
    #[error("{path} is damaged: {problem}")]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// The table uses a part of the format that this crate lacks.
    #[error(
        "{path}: {feature}, which wtile cannot read; copy the set with DP3, or as docs/sets.md shows"
    )]
    Unsupported {
        /// The table or file.
        path: PathBuf,
        /// What it uses.
        feature: String,
    },
    /// Another process keeps the table.
    #[error("{path}: {holder} {activity}; close it there, or wait until it has finished")]
    InUse {
        /// The table.
        path: PathBuf,
        /// The process.
        holder: String,
        /// What it is doing.
        activity: &'static str,
    },
    /// The table does not have what was asked for.
    #[error("{path}: {problem}")]
    Mismatch {
        /// The table.
        path: PathBuf,
        /// What it has instead.
        problem: String,
    },
}

fn hint(cause: &std::io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "; is the disk full?"
        }
        _ => "",
    }
}

/// Messages quote names from files, which may hold anything.
fn one_line(text: impl ToString) -> String {
    text.to_string().replace(char::is_control, "?")
}

impl Error {
    pub(crate) fn read(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Read {
            path: one_line(path.display()).into(),
            cause,
        }
    }

    pub(crate) fn write(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::Write {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn damaged(path: &Path, problem: impl ToString) -> Self {
        Self::Damaged {
            path: path.to_owned(),
            problem: one_line(problem),
        }
    }

    pub(crate) fn unsupported(path: &Path, feature: impl ToString) -> Self {
        Self::Unsupported {
            path: path.to_owned(),
            feature: one_line(feature),
        }
    }

    pub(crate) fn mismatch(path: &Path, problem: impl ToString) -> Self {
        Self::Mismatch {
            path: path.to_owned(),
            problem: one_line(problem),
        }
    }
}
