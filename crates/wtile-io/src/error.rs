use std::path::{Path, PathBuf};

/// The result of reading or writing a file.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be read or written. Each message is one line that names the file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused.
    #[error("{path}: {cause}")]
    System {
        /// The file at fault.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The file's content is not what its format asks for, or cannot be written in that format.
    #[error("{path}: {problem}")]
    Content {
        /// The file at fault.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A table is damaged, in use, or lacks what was asked for.
    #[error(transparent)]
    Table(#[from] wtile_tables::Error),
}

impl Error {
    pub(crate) fn content(path: &Path, problem: impl ToString) -> Self {
        Self::Content {
            path: path.to_owned(),
            problem: problem.to_string(),
        }
    }

    pub(crate) fn system(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |cause| Self::System {
            path: path.to_owned(),
            cause,
        }
    }
}
