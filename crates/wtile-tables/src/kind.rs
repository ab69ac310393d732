//! The types of a column's values, and their forms in memory and on disk.

use num_complex::{Complex32, Complex64};

/// The type of a column's or a keyword's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Bool,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    F32,
    F64,
    Complex32,
    Complex64,
    Text,
    Record,
}

/// Each kind's code in files, and its name in the class of a column.
const NAMES: [(Kind, u32, &str); 13] = [
    (Kind::Bool, 0, "Bool"),
    (Kind::U8, 2, "uChar"),
    (Kind::I16, 3, "Short"),
    (Kind::U16, 4, "uShort"),
    (Kind::I32, 5, "Int"),
    (Kind::U32, 6, "uInt"),
    (Kind::I64, 29, "Int64"),
    (Kind::F32, 7, "float"),
    (Kind::F64, 8, "double"),
    (Kind::Complex32, 9, "Complex"),
    (Kind::Complex64, 10, "DComplex"),
    (Kind::Text, 11, "String"),
    (Kind::Record, 25, "Record"),
];

impl Kind {
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        Some(NAMES.iter().find(|entry| entry.1 == code)?.0)
    }

    pub(crate) fn code(self) -> u32 {
        NAMES[self as usize].1
    }

    pub(crate) fn class_name(self) -> &'static str {
        NAMES[self as usize].2
    }

    /// Whether the values are complex numbers, of either precision.
    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex32 | Self::Complex64)
    }

    /// The bytes of a value in memory. A record is stored as an array of bytes.
    pub(crate) fn bytes(self) -> usize {
        self.word() << usize::from(self.is_complex())
    }

    /// The bits of a value on disk.
    pub(crate) fn bits(self) -> u64 {
        match self {
            Self::Bool => 1,
            _ => 8 * self.bytes() as u64,
        }
    }

    /// The bytes that so many values take on disk.
    pub(crate) fn stored_bytes(self, count: usize) -> u64 {
        (count as u64).saturating_mul(self.bits()).div_ceil(8)
    }

    /// The bytes that the byte order reverses.
    fn word(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::Text | Self::Record => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 | Self::Complex32 => 4,
            Self::I64 | Self::F64 | Self::Complex64 => 8,
        }
    }

    /// Whether the two differ at most in precision.
    pub(crate) fn converts_to(self, other: Self) -> bool {
        let single = |kind| match kind {
            Self::F64 => Self::F32,
            Self::Complex64 => Self::Complex32,
            kind => kind,
        };
        single(self) == single(other)
    }
}

/// Copies floats of one precision to as many of the other.
pub(crate) fn change_precision(from: &[u8], to: &mut [u8]) {
    if from.len() > to.len() {
        for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
            *to = (f64::from_ne_bytes(*from) as f32).to_ne_bytes();
        }
    } else {
        for (to, from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
            *to = f64::from(f32::from_ne_bytes(*from)).to_ne_bytes();
        }
    }
}

/// The order of a number's bytes in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    Big,
    Little,
}

impl Order {
    pub const NATIVE: Self = match cfg!(target_endian = "big") {
        true => Self::Big,
        false => Self::Little,
    };

    /// Turns values in this order into native ones, or back.
    pub fn swap(self, kind: Kind, bytes: &mut [u8]) {
        fn reverse<const N: usize>(bytes: &mut [u8]) {
            (bytes.as_chunks_mut::<N>().0.iter_mut()).for_each(|word| word.reverse());
        }
        match kind.word() {
            _ if self == Self::NATIVE => {}
            2 => reverse::<2>(bytes),
            4 => reverse::<4>(bytes),
            8 => reverse::<8>(bytes),
            _ => {}
        }
    }
}

/// Memory that values are read into.
#[derive(Debug)]
pub enum Buffer<'a> {
    Bools(&'a mut [bool]),
    Bytes(&'a mut [u8]),
}

/// The bits of each byte, lowest first.
const BITS: [[bool; 8]; 256] = {
    let (mut table, mut index) = ([[false; 8]; 256], 0);
    while index < 8 * 256 {
        table[index / 8][index % 8] = (index / 8) >> (index % 8) & 1 == 1;
        index += 1;
    }
    table
};

impl Buffer<'_> {
    /// `count` values from the value `at` on.
    #[inline]
    pub(crate) fn part(&mut self, kind: Kind, at: usize, count: usize) -> Buffer<'_> {
        match self {
            Self::Bools(all) => Buffer::Bools(&mut all[at..][..count]),
            Self::Bytes(all) => {
                Buffer::Bytes(&mut all[at * kind.bytes()..][..count * kind.bytes()])
            }
        }
    }

    /// Takes the values that start at `bit` of `stored`, in their stored byte order.
    #[inline]
    pub(crate) fn fill(self, stored: &[u8], bit: u64) {
        let (stored, skipped) = (&stored[(bit / 8) as usize..], (bit % 8) as usize);
        match self {
            Self::Bytes(out) => out.copy_from_slice(&stored[..out.len()]),
            Self::Bools(out) => {
                let (head, rest) = out.split_at_mut(out.len().min((8 - skipped) % 8));
                let (whole, tail) = rest.as_chunks_mut();
                let mut bytes = stored.iter().map(|&byte| &BITS[usize::from(byte)]);
                if let Some(bits) = (skipped > 0).then(|| bytes.next()).flatten() {
                    head.copy_from_slice(&bits[skipped..][..head.len()]);
                }
                (whole.iter_mut().zip(&mut bytes)).for_each(|(out, bits)| *out = *bits);
                if let Some(bits) = bytes.next() {
                    tail.copy_from_slice(&bits[..tail.len()]);
                }
            }
        }
    }

    /// Takes the first of these native values, which have a byte for each bool.
    pub(crate) fn fill_from_memory(self, values: &[u8]) {
        match self {
            Self::Bytes(out) => out.copy_from_slice(&values[..out.len()]),
            Self::Bools(out) => {
                (out.iter_mut().zip(values)).for_each(|(out, &byte)| *out = byte != 0)
            }
        }
    }

    /// Copies the first of its `count` equal parts to the others.
    pub(crate) fn repeat_first(self, count: usize) {
        fn repeat<T: Copy>(all: &mut [T], count: usize) {
            let mut done = all.len() / count;
            while done < all.len() {
                all.copy_within(..done.min(all.len() - done), done);
                done *= 2;
            }
        }
        match self {
            Self::Bools(all) => repeat(all, count),
            Self::Bytes(all) => repeat(all, count),
        }
    }

    /// Turns its values from a file's byte order into the native one.
    pub(crate) fn make_native(self, kind: Kind, order: Order) {
        if let Self::Bytes(bytes) = self {
            order.swap(kind, bytes);
        }
    }

    /// `count` native values that `read` gives, with a byte for each bool.
    pub(crate) fn collect<E>(
        kind: Kind,
        count: usize,
        read: impl FnOnce(Buffer) -> Result<(), E>,
    ) -> Result<Vec<u8>, E> {
        if kind == Kind::Bool {
            let mut bools = vec![false; count];
            read(Buffer::Bools(&mut bools))?;
            return Ok(bools.into_iter().map(u8::from).collect());
        }
        let mut bytes = vec![0; count * kind.bytes()];
        read(Buffer::Bytes(&mut bytes)).map(|()| bytes)
    }
}

/// The reverse of [`Buffer::fill`]. `values` has a byte for each bool.
pub(crate) fn store(kind: Kind, values: &[u8], stored: &mut [u8], bit: u64) {
    if kind != Kind::Bool {
        return stored[(bit / 8) as usize..][..values.len()].copy_from_slice(values);
    }
    let pack = |bools: &[u8]| (bools.iter().rev()).fold(0, |byte, &bool| byte << 1 | bool);
    let (head, rest) = values.split_at(values.len().min((8 - bit as usize % 8) % 8));
    let mut bit = bit as usize;
    for bools in [head].into_iter().chain(rest.chunks(8)) {
        if !bools.is_empty() {
            let (byte, mask) = (&mut stored[bit / 8], u8::MAX >> (8 - bools.len()));
            *byte = *byte & !(mask << (bit % 8)) | pack(bools) << (bit % 8);
            bit += bools.len();
        }
    }
}

/// A type of number that columns hold.
pub trait Element:
    bytemuck::NoUninit + bytemuck::CheckedBitPattern + Default + Send + Sync
{
    /// Its kind.
    const KIND: Kind;

    #[doc(hidden)]
    fn buffer(values: &mut [Self]) -> Buffer<'_>;
}

impl Element for bool {
    const KIND: Kind = Kind::Bool;

    fn buffer(values: &mut [Self]) -> Buffer<'_> {
        Buffer::Bools(values)
    }
}

macro_rules! elements {
    ($($element:ty => $kind:ident),*) => {$(
        impl Element for $element {
            const KIND: Kind = Kind::$kind;

            fn buffer(values: &mut [Self]) -> Buffer<'_> {
                Buffer::Bytes(bytemuck::cast_slice_mut(values))
            }
        }
    )*};
}
elements!(u8 => U8, i16 => I16, u16 => U16, i32 => I32, u32 => U32, i64 => I64);
elements!(f32 => F32, f64 => F64, Complex32 => Complex32, Complex64 => Complex64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_go_to_any_place_and_come_back() {
        for (bit, count) in (0..17usize).flat_map(|bit| (0..28).map(move |count| (bit, count))) {
            let bools = Vec::from_iter((0..count).map(|index| index % 3 == 0));
            let mut stored = vec![0xff; (bit + count).div_ceil(8)];
            store(
                Kind::Bool,
                bytemuck::cast_slice(&bools),
                &mut stored,
                bit as u64,
            );
            for index in 0..8 * stored.len() {
                let expected = !(bit..bit + count).contains(&index) || bools[index - bit];
                assert_eq!(stored[index / 8] >> (index % 8) & 1 == 1, expected);
            }
            let mut read = vec![false; count];
            Buffer::Bools(&mut read).fill(&stored, bit as u64);
            assert_eq!(read, bools);
        }
    }
}
