//! Moves values between a buffer and scattered places in a file, in few system calls.

use std::ops::Range;

use crate::Result;
use crate::file::DataFile;
use crate::kind::{Buffer, Kind, Order, store};

/// A gap of this many bytes costs less to read than a second system call does.
const MAX_GAP: u64 = 1 << 10;
/// Pieces share a system call up to this many bytes, which stay in a core's cache.
const MAX_SPAN: u64 = 1 << 17;

/// Values that are adjacent both in the file and in the buffer.
#[derive(Clone, Copy, Debug)]
struct Piece {
    /// Where it starts in the file.
    bit: u64,
    /// The index of its first value in the buffer.
    at: usize,
    count: usize,
}

#[derive(Debug)]
pub(crate) struct Pieces {
    kind: Kind,
    order: Order,
    list: Vec<Piece>,
}

impl Pieces {
    pub fn new(kind: Kind, order: Order) -> Self {
        Self {
            kind,
            order,
            list: Vec::new(),
        }
    }

    /// Adds `count` values, which start at `bit` of the file and at the index `at` of the buffer.
    #[inline]
    pub fn push(&mut self, bit: u64, at: usize, count: usize) {
        let bits = self.kind.bits();
        match self.list.last_mut() {
            Some(last) if last.at + last.count == at && end(last, bits) == bit => {
                last.count += count
            }
            _ => self.list.push(Piece { bit, at, count }),
        }
    }

    /// Groups of pieces that lie close together, each with the bytes that it spans.
    fn spans(&mut self) -> impl Iterator<Item = (Range<u64>, &[Piece])> {
        self.list.sort_by_key(|piece| piece.bit);
        let (bits, mut rest) = (self.kind.bits(), &self.list[..]);
        std::iter::from_fn(move || {
            let first = rest.first()?;
            let mut span = first.bit / 8..end(first, bits).div_ceil(8);
            let joins = |piece: &&Piece| {
                let last = span.end.max(end(piece, bits).div_ceil(8));
                let is_near = piece.bit / 8 <= span.end + MAX_GAP && last - span.start <= MAX_SPAN;
                span.end = if is_near { last } else { span.end };
                is_near
            };
            let count = 1 + rest[1..].iter().take_while(joins).count();
            Some((span, rest.split_off(..count)?))
        })
    }

    pub fn read(mut self, file: &DataFile, out: &mut Buffer) -> Result<()> {
        let (kind, order, mut scratch) = (self.kind, self.order, Scratch::default());
        for (span, pieces) in self.spans() {
            if let [piece] = pieces
                && let Buffer::Bytes(bytes) = out.part(kind, piece.at, piece.count)
            {
                file.read_into(span.start, bytes)?;
                order.swap(kind, bytes);
                continue;
            }
            let stored = scratch.of(file, &span)?;
            file.read_into(span.start, stored)?;
            for piece in pieces {
                (out.part(kind, piece.at, piece.count)).fill(stored, piece.bit - 8 * span.start);
                (out.part(kind, piece.at, piece.count)).make_native(kind, order);
            }
        }
        Ok(())
    }

    /// `values` are native, with a byte for each bool. Bytes between the pieces keep their values.
    pub fn write(mut self, file: &DataFile, values: &[u8]) -> Result<()> {
        let (kind, order, mut scratch) = (self.kind, self.order, Scratch::default());
        let of = |piece: &Piece| &values[piece.at * kind.bytes()..][..piece.count * kind.bytes()];
        for (span, pieces) in self.spans() {
            if let [piece] = pieces
                && kind != Kind::Bool
                && order == Order::NATIVE
            {
                file.write(span.start, of(piece))?;
                continue;
            }
            let change = |stored: &mut [u8]| {
                for piece in pieces {
                    let bit = piece.bit - 8 * span.start;
                    store(kind, of(piece), stored, bit);
                    let length = kind.stored_bytes(piece.count) as usize;
                    order.swap(kind, &mut stored[(bit / 8) as usize..][..length]);
                }
            };
            let stored = scratch.of(file, &span)?;
            let bits = kind.bits();
            let is_covered = pieces[0].bit % 8 == 0
                && (pieces.windows(2)).all(|pair| end(&pair[0], bits) == pair[1].bit)
                && end(&pieces[pieces.len() - 1], bits).is_multiple_of(8);
            if is_covered {
                change(stored);
                file.write(span.start, stored)?;
            } else {
                file.patch(span.start, stored, change)?;
            }
        }
        Ok(())
    }
}

#[inline]
fn end(piece: &Piece, bits: u64) -> u64 {
    piece.bit.saturating_add(piece.count as u64 * bits)
}

/// Bytes that start on a cache line. The kernel copies to others up to four times more slowly.
#[derive(Debug, Default)]
pub(crate) struct Scratch(Vec<u8>);

impl Scratch {
    const LINE: usize = 64;

    /// Room for these bytes of a file, if it has them.
    pub fn of(&mut self, file: &DataFile, span: &Range<u64>) -> Result<&mut [u8]> {
        file.check(span.start, span.end - span.start)?;
        let length = (span.end - span.start) as usize;
        if self.0.len() < length + Self::LINE {
            self.0 = vec![0; length + Self::LINE];
        }
        let start = self.0.as_ptr().align_offset(Self::LINE);
        Ok(&mut self.0[start..][..length])
    }
}
