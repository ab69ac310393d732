//! A file that many threads read or write at once.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use crate::{Error, Result};

/// Counts the bytes that tables read from their files. Its clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<AtomicU64>);

impl Meter {
    /// The bytes read so far.
    pub fn bytes(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug)]
pub(crate) struct DataFile {
    pub path: PathBuf,
    pub length: u64,
    file: File,
    meter: Meter,
    /// Held alone by a thread that writes back bytes which it has read, and shared by other writers.
    patching: RwLock<()>,
}

/// Opens a file without waiting, should it be a pipe.
pub(crate) fn open(path: &Path, writable: bool) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).write(writable);
    options.custom_flags(libc::O_NONBLOCK).open(path)
}

impl DataFile {
    pub fn open(path: PathBuf, writable: bool, meter: &Meter) -> Result<Self> {
        let file = open(&path, writable).map_err(|cause| match writable {
            true => Error::write(&path)(cause),
            false => Error::read(&path)(cause),
        })?;
        Self::new(path, file, meter.clone())
    }

    /// Makes a file of zeros in place of any other, and claims its space on the disk.
    pub fn create(path: PathBuf, length: u64) -> Result<Self> {
        let create = || {
            // An old file may have other names, whose content must stay.
            let _ = std::fs::remove_file(&path);
            let file = File::create_new(&path)?;
            file.set_len(length).map(|()| file)
        };
        let file = create().map_err(Error::write(&path))?;
        let file = Self::new(path, file, Meter::default())?;
        file.claim().map(|()| file)
    }

    fn new(path: PathBuf, file: File, meter: Meter) -> Result<Self> {
        Ok(Self {
            length: file.metadata().map_err(Error::read(&path))?.len(),
            path,
            file,
            meter,
            patching: RwLock::default(),
        })
    }

    /// Gives its holes space on the disk, where the file system can promise that.
    pub fn claim(&self) -> Result<()> {
        match fallocate(&self.file, FallocateFlags::empty(), 0, self.length) {
            // An empty file gives INVAL, and so do some file systems that lack the call.
            Ok(()) | Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => Ok(()),
            Err(cause) => Err(Error::write(&self.path)(cause.into())),
        }
    }

    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::damaged(&self.path, problem)
    }

    /// Refuses bytes that lie past the end.
    pub fn check(&self, offset: u64, length: u64) -> Result<()> {
        let end = offset.saturating_add(length);
        if end > self.length {
            let held = self.length;
            return Err(self.damaged(format!("it has {held} bytes, but needs at least {end}")));
        }
        Ok(())
    }

    pub fn read_into(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.check(offset, bytes.len() as u64)?;
        self.meter.0.fetch_add(bytes.len() as u64, Relaxed);
        (self.file.read_exact_at(bytes, offset)).map_err(Error::read(&self.path))
    }

    pub fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.check(offset, length)?;
        let mut bytes = vec![0; length as usize];
        self.read_into(offset, &mut bytes).map(|()| bytes)
    }

    /// Reads `length` bytes, or as many as there are.
    pub fn read_up_to(&self, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.read(offset, length.min(self.length.saturating_sub(offset)))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let _shared = self.patching.read().unwrap_or_else(PoisonError::into_inner);
        self.write_unguarded(offset, bytes)
    }

    /// Reads `bytes`, has `change` alter some, and writes them back.
    pub fn patch(
        &self,
        offset: u64,
        bytes: &mut [u8],
        change: impl FnOnce(&mut [u8]),
    ) -> Result<()> {
        let _alone = (self.patching.write()).unwrap_or_else(PoisonError::into_inner);
        self.read_into(offset, bytes)?;
        change(bytes);
        self.write_unguarded(offset, bytes)
    }

    fn write_unguarded(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.check(offset, bytes.len() as u64)?;
        (self.file.write_all_at(bytes, offset)).map_err(Error::write(&self.path))
    }
}

/// Makes a file with this content, in place of any other.
pub(crate) fn write_new(path: PathBuf, bytes: &[u8]) -> Result<DataFile> {
    let file = DataFile::create(path, bytes.len() as u64)?;
    file.write(0, bytes).map(|()| file)
}
