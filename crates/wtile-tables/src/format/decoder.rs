//! Reads numbers, strings and objects from a header. No count is trusted beyond the bytes left.

use std::ops::RangeInclusive;
use std::path::Path;

use super::MAGIC;
use crate::kind::{Buffer, Kind, Order};
use crate::{Error, Result};

/// The most values in a shape, so that positions in bits cannot overflow.
const MAX_VALUES: u64 = 1 << 48;
/// The most axes in a shape.
const MAX_AXES: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct Decoder<'a> {
    /// What is still to be read.
    pub rest: &'a [u8],
    order: Order,
    path: &'a Path,
}

/// A header's unit: a length, a name, a version and a body.
pub(crate) struct Object<'a> {
    pub name: String,
    pub version: u32,
    pub body: Decoder<'a>,
}

macro_rules! numbers {
    ($($number:ident),*) => {$(
        #[inline]
        pub fn $number(&mut self) -> Result<$number> {
            let bytes = self.take(size_of::<$number>())?.try_into().expect("that many were taken");
            Ok(match self.order {
                Order::Big => $number::from_be_bytes(bytes),
                Order::Little => $number::from_le_bytes(bytes),
            })
        }
    )*};
}

impl<'a> Decoder<'a> {
    pub fn new(rest: &'a [u8], order: Order, path: &'a Path) -> Self {
        Self { rest, order, path }
    }

    pub fn damaged(&self, problem: impl ToString) -> Error {
        Error::damaged(self.path, problem)
    }

    pub fn unsupported(&self, feature: impl ToString) -> Error {
        Error::unsupported(self.path, feature)
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        (self.rest.split_off(..count)).ok_or_else(|| self.damaged("a header ends too early"))
    }

    numbers!(u8, u16, u32, i32, u64, f64);

    pub fn bool(&mut self) -> Result<bool> {
        Ok(self.u8()? != 0)
    }

    /// An unsigned number of 64 bits if `is_wide`, else of 32.
    #[inline]
    pub fn size(&mut self, is_wide: bool) -> Result<u64> {
        match is_wide {
            true => self.u64(),
            false => self.u32().map(u64::from),
        }
    }

    /// A length, and that many bytes.
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.u32()?;
        self.take(length as usize)
    }

    pub fn string(&mut self) -> Result<String> {
        Ok(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// `count` items, each of which takes at least one byte.
    pub fn list<T>(
        &mut self,
        count: u64,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if count > self.rest.len() as u64 {
            return Err(self.damaged(format!("a header counts {count} items that it lacks")));
        }
        (0..count).map(|_| item(self)).collect()
    }

    /// A count, and that many items.
    pub fn counted<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.u32()?;
        self.list(count.into(), item)
    }

    /// `count` values as native bytes. Bools are bits in the file, and bytes in the result.
    pub fn values(&mut self, kind: Kind, count: usize) -> Result<Vec<u8>> {
        let stored = self.take(kind.stored_bytes(count) as usize)?;
        Buffer::collect(kind, count, |mut out| {
            out.part(kind, 0, count).fill(stored, 0);
            out.make_native(kind, self.order);
            Ok(())
        })
    }

    /// What `read` returns, and the bytes that it read.
    pub fn with_bytes<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, &'a [u8])> {
        let before = self.rest;
        let value = read(self)?;
        Ok((value, &before[..before.len() - self.rest.len()]))
    }

    pub fn any_object(&mut self) -> Result<Object<'a>> {
        let length = self.u32()?.saturating_sub(4);
        let mut body = Self::new(self.take(length as usize)?, self.order, self.path);
        Ok(Object {
            name: body.string()?,
            version: body.u32()?,
            body,
        })
    }

    /// The version and the body of the next object, which must have this name.
    pub fn object(&mut self, name: &str, versions: RangeInclusive<u32>) -> Result<(u32, Self)> {
        let object = self.any_object()?;
        if object.name != name {
            return Err(self.damaged(format!("a header lacks its {name}")));
        }
        if !versions.contains(&object.version) {
            let version = object.version;
            return Err(self.unsupported(format!("it has version {version} of {name}")));
        }
        Ok((object.version, object.body))
    }

    /// Passes the mark that precedes an object which no other holds.
    pub fn outermost(&mut self) -> Result<&mut Self> {
        match self.take(MAGIC.len())? == MAGIC {
            true => Ok(self),
            false => Err(self.damaged("a header lacks its opening mark")),
        }
    }

    /// The object that holds a list.
    pub fn block<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.object("Block", 1..=1)?.1.counted(item)
    }

    /// The object that holds a shape.
    pub fn shape(&mut self) -> Result<Vec<usize>> {
        let (version, mut body) = self.object("IPosition", 1..=2)?;
        let lengths = body.counted(|body| body.size(version == 2))?;
        self.checked_shape(lengths)
    }

    /// A shape as a count of axes and their lengths.
    pub fn bare_shape(&mut self) -> Result<Vec<usize>> {
        let lengths = self.counted(|own| own.size(false))?;
        self.checked_shape(lengths)
    }

    /// Files list the fastest axis first.
    pub fn checked_shape(&self, lengths: Vec<u64>) -> Result<Vec<usize>> {
        let values =
            (lengths.iter()).fold(1u64, |values, &length| values.saturating_mul(length.max(1)));
        if lengths.len() > MAX_AXES || values > MAX_VALUES {
            return Err(self.damaged("a header gives an impossible shape"));
        }
        Ok(Vec::from_iter(
            lengths.into_iter().rev().map(|length| length as usize),
        ))
    }
}
