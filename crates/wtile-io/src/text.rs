use std::io::Write;
use std::path::Path;

use fitsio_pure::io::AtomicFile;

use crate::{Error, Result};

pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(Error::system(path))?;
    Ok(encoding_rs::UTF_8
        .decode(&bytes)
        .0
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// Writes a small file, which takes its name only once it is whole.
pub fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = AtomicFile::new(path)?;
        file.write_all(bytes)?;
        file.commit()
    };
    write().map_err(Error::system(path))
}
