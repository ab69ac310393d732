//! `table.lock`: the locks that casacore honours, and the table's true row count.
//!
//! Byte 0 is locked by readers together or by one writer, and byte 1 by all who have the table
//! open. The file starts with a list of the processes that wait, on seeing which an active
//! casacore program lets go. Then comes the state that processes compare after taking a lock.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::file::{self, DataFile, Meter};
use crate::format::decoder::Decoder;
use crate::format::encoder::Encoder;
use crate::kind::Order;
use crate::{Error, Result};

pub(crate) const LOCK_FILE: &str = "table.lock";
/// Twice as long as an active casacore program takes to notice that another waits.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(20);
const ACCESS_BYTE: i64 = 0;
const OPEN_BYTE: i64 = 1;
/// The list is a count, and room for this many pairs of a process and its host.
const MAX_WAITERS: usize = 32;
const STATE_OFFSET: u64 = 4 + 8 * MAX_WAITERS as u64;

/// Which lock an open table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locking {
    /// Keeps writers out, after waiting some seconds for any that is at work.
    Read,
    /// Keeps all others out, after waiting likewise.
    Write,
    /// None, for a table whose write lock this process holds.
    None,
}

/// What the last writer left in the lock file.
#[derive(Clone, Debug, Default)]
pub(crate) struct State {
    pub rows: u64,
    /// Counts of changes: to anything, to `table.dat`, and to each manager.
    changes: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct Lock {
    table: PathBuf,
    /// `None` where a reader finds no lock file.
    file: Option<Arc<File>>,
}

impl Lock {
    pub fn take(table: &Path, locking: Locking) -> Result<Self> {
        let path = table.join(LOCK_FILE);
        let file = match locking {
            Locking::Write => Some(create(&path).map_err(Error::write(&path))?),
            _ => match file::open(&path, false) {
                Err(cause) if cause.kind() == ErrorKind::NotFound => None,
                opened => Some(opened.map_err(Error::read(&path))?),
            },
        };
        let lock = Self {
            table: table.to_owned(),
            file: file.map(Arc::new),
        };
        let (kind, activity) = match locking {
            Locking::None => return Ok(lock),
            Locking::Read => (libc::F_RDLCK, "has locked it for writing"),
            Locking::Write => (libc::F_WRLCK, "has locked it"),
        };
        if !lock.try_lock(ACCESS_BYTE, kind as _) {
            announce(&path, true);
            let has_lock = lock.queue(ACCESS_BYTE, kind as _);
            announce(&path, false);
            if !has_lock {
                return Err(lock.in_use(ACCESS_BYTE, activity));
            }
        }
        lock.try_lock(OPEN_BYTE, libc::F_RDLCK as _);
        Ok(lock)
    }

    /// Waits until no other process has the table open, and so remembers where its columns were.
    pub fn wait_until_alone(&self) -> Result<()> {
        let start = Instant::now();
        while self.holder(OPEN_BYTE).is_some() {
            if start.elapsed() > PATIENCE {
                return Err(self.in_use(OPEN_BYTE, "has it open, so a column cannot be replaced"));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Waits in the kernel's queue, as an active casacore program lets go too briefly for a poll.
    ///
    /// That wait has no limit, so another thread does it. One that is given up on has the last
    /// handle of the file, and so drops the lock as soon as it gets it.
    fn queue(&self, byte: i64, kind: libc::c_short) -> bool {
        let (table, file) = (self.table.clone(), self.file.clone());
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let same = Self { table, file };
            let is_interrupted = |cause: io::Error| cause.kind() == ErrorKind::Interrupted;
            while (same.control(libc::F_OFD_SETLKW, byte, kind)).is_err_and(is_interrupted) {}
            drop(same);
            sender.send(())
        });
        let _ = receiver.recv_timeout(PATIENCE);
        self.try_lock(byte, kind)
    }

    fn in_use(&self, byte: i64, activity: &'static str) -> Error {
        Error::InUse {
            path: self.table.clone(),
            holder: match self.holder(byte) {
                Some(process @ 1..) => format!("process {process}"),
                _ => "another process".into(),
            },
            activity,
        }
    }

    /// False only if another holds it. Some cluster file systems have no locks, for anybody.
    fn try_lock(&self, byte: i64, kind: libc::c_short) -> bool {
        let cause = self.control(libc::F_OFD_SETLK, byte, kind).err();
        !matches!(
            cause.and_then(|cause| cause.raw_os_error()),
            Some(libc::EAGAIN | libc::EACCES)
        )
    }

    fn holder(&self, byte: i64) -> Option<i32> {
        let found = (self.control(libc::F_OFD_GETLK, byte, libc::F_WRLCK as _)).ok()?;
        (found.l_type != libc::F_UNLCK as libc::c_short).then_some(found.l_pid)
    }

    /// These locks belong to the open file. The older kind ends when a process closes any other.
    fn control(&self, command: i32, byte: i64, kind: libc::c_short) -> io::Result<libc::flock> {
        let file = self.file.as_ref().ok_or(ErrorKind::NotFound)?;
        // SAFETY: `flock` is plain integers.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (kind, byte, 1);
        // SAFETY: the file is open, and each command takes a pointer to one `flock`.
        match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock),
        }
    }

    pub fn state(&self, meter: &Meter) -> Result<Option<State>> {
        if self.file.is_none() {
            return Ok(None);
        }
        let file = DataFile::open(self.table.join(LOCK_FILE), false, meter)?;
        let bytes = file.read(0, file.length)?;
        let Some(rest @ [_, _, _, _, ..]) = bytes.get(STATE_OFFSET as usize..) else {
            return Ok(None);
        };
        let stored = Decoder::new(rest, Order::Big, &file.path).bytes()?;
        if stored.is_empty() {
            return Ok(None);
        }
        let mut stored = Decoder::new(stored, Order::Big, &file.path);
        let (version, mut body) = stored.outermost()?.object("sync", 1..=2)?;
        let (rows, columns) = (body.size(version == 2)?, body.i32()?);
        let mut changes = vec![body.u32()?];
        if columns >= 0 {
            changes.push(body.u32()?);
            changes.extend(body.block(Decoder::u32)?);
        }
        Ok(Some(State { rows, changes }))
    }

    /// Leaves `table.dat` as the only word on the table.
    pub fn clear_state(&self) -> Result<()> {
        self.write_state(&[])
    }

    /// Tells other processes that everything has changed since `old`.
    pub fn renew_state(&self, old: &State, columns: usize, managers: usize) -> Result<()> {
        let count = (old.changes.iter()).fold(0, |most, &count| count.max(most));
        let count = count.wrapping_add(1);
        self.write_state(&Encoder::outermost(Order::Big, "sync", 1, |body| {
            body.u32(old.rows as u32).count(columns);
            body.u32(count).u32(count).block(&vec![count; managers]);
        }))
    }

    /// One write, which a kill cannot divide.
    fn write_state(&self, state: &[u8]) -> Result<()> {
        let file = self.file.as_ref().expect("a writer has made the lock file");
        let mut bytes = Encoder::new(Order::Big);
        (file.write_all_at(&bytes.string(state).bytes, STATE_OFFSET))
            .and_then(|()| file.sync_data())
            .map_err(Error::write(&self.table.join(LOCK_FILE)))
    }
}

impl State {
    pub fn with_rows(self, rows: u64) -> Self {
        Self { rows, ..self }
    }
}

/// Opens a lock file for writing, and makes it if need be.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    let file = options.read(true).write(true).create(true).open(path)?;
    if file.metadata()?.len() == 0 {
        file.set_len(STATE_OFFSET + 4)?;
    }
    Ok(file)
}

/// Joins or leaves the list of those who wait. It is a courtesy, so it may fail.
fn announce(path: &Path, is_waiting: bool) -> Option<()> {
    let (file, mut bytes) = (file::open(path, true).ok()?, [0; STATE_OFFSET as usize]);
    file.read_exact_at(&mut bytes, 0).ok()?;
    let mut list = Decoder::new(&bytes, Order::Big, path);
    let mut waiters = list.counted(|list| Ok([list.u32()?, list.u32()?])).ok()?;
    let own = [std::process::id(), 0];
    waiters.retain(|&waiter| waiter != own);
    waiters.extend(Some(own).filter(|_| is_waiting && waiters.len() < MAX_WAITERS));
    let mut list = Encoder::new(Order::Big);
    list.count(waiters.len());
    (waiters.as_flattened().iter()).for_each(|&word| _ = list.u32(word));
    list.bytes.resize(bytes.len(), 0);
    file.write_all_at(&list.bytes, 0).ok()
}
