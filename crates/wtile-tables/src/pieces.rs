//! Moves values between a buffer and scattered places in a file, in few system calls.

use std::ops::Range;

use crate::Result;
use crate::file::DataFile;
use crate::kind::{Buffer, Kind, Order, store};

/// A gap of this many bytes costs less to read than a second system call does.
const MAX_GAP: u64 = 1 << 10;
/// Pieces share a system call up to this many bytes, which stay in a core's cache.
const MAX_SPAN: u64 = 1 << 17;

/// Values that are adjacent in the file. In the buffer they are lines of equal length.
#[derive(Clone, Copy, Debug)]
struct Piece {
    /// Where it starts in the file.
    bit: u64,
    /// The index of its first value in the buffer.
    at: usize,
    count: usize,
    /// The values of each line.
    line: usize,
}

impl Piece {
    fn is_one_line(&self) -> bool {
        self.line == self.count
    }

    /// The place of each line among its values, and in a buffer with this `step` between lines.
    fn lines(&self, step: usize) -> impl Iterator<Item = (usize, usize)> {
        let starts = (0..self.count).step_by(self.line.max(1));
        starts.zip((self.at..).step_by(step.max(1)))
    }
}

#[derive(Debug)]
pub(crate) struct Pieces {
    kind: Kind,
    order: Order,
    list: Vec<Piece>,
    /// Pieces that are at most so many bytes apart share a system call.
    pub max_gap: u64,
    /// The values in the buffer from one line of a piece to the next.
    step: usize,
}

impl Pieces {
    pub fn new(kind: Kind, order: Order) -> Self {
        Self {
            kind,
            order,
            list: Vec::new(),
            max_gap: MAX_GAP,
            step: 0,
        }
    }

    /// Adds `count` values, which start at `bit` of the file and at the index `at` of the buffer.
    #[inline]
    pub fn push(&mut self, bit: u64, at: usize, count: usize) {
        let bits = self.kind.bits();
        match self.list.last_mut() {
            Some(last)
                if last.at + last.count == at && end(last, bits) == bit && last.is_one_line() =>
            {
                last.count += count;
                last.line = last.count;
            }
            _ => self.list.push(Piece {
                bit,
                at,
                count,
                line: count,
            }),
        }
    }

    /// As `push`, for `lines` of `line` values that lie `step` apart in the buffer. All pieces
    /// must have the same `step`.
    #[inline]
    pub fn push_lines(&mut self, bit: u64, at: usize, line: usize, lines: usize, step: usize) {
        let count = line * lines;
        if lines == 1 || line == step {
            return self.push(bit, at, count);
        }
        self.step = step;
        self.list.push(Piece {
            bit,
            at,
            count,
            line,
        });
    }

    /// Groups of pieces that lie close together, each with the bytes that it spans.
    fn spans(&mut self) -> impl Iterator<Item = (Range<u64>, &[Piece])> {
        self.list.sort_by_key(|piece| piece.bit);
        let (bits, max_gap, mut rest) = (self.kind.bits(), self.max_gap, &self.list[..]);
        std::iter::from_fn(move || {
            let first = rest.first()?;
            let mut span = first.bit / 8..end(first, bits).div_ceil(8);
            let joins = |piece: &&Piece| {
                let last = span.end.max(end(piece, bits).div_ceil(8));
                let is_near = piece.bit / 8 <= span.end + max_gap && last - span.start <= MAX_SPAN;
                span.end = if is_near { last } else { span.end };
                is_near
            };
            let count = 1 + rest[1..].iter().take_while(joins).count();
            Some((span, rest.split_off(..count)?))
        })
    }

    pub fn read(mut self, file: &DataFile, out: &mut Buffer) -> Result<()> {
        let (kind, order, step) = (self.kind, self.order, self.step);
        let (mut scratch, mut bools) = (Scratch::default(), Vec::new());
        for (span, pieces) in self.spans() {
            if let [piece] = pieces
                && piece.is_one_line()
                && let Buffer::Bytes(bytes) = out.part(kind, piece.at, piece.count)
            {
                file.read_into(span.start, bytes)?;
                order.swap(kind, bytes);
                continue;
            }
            let stored = scratch.of(file, &span)?;
            file.read_into(span.start, stored)?;
            for piece in pieces {
                let bit = piece.bit - 8 * span.start;
                match out {
                    _ if piece.is_one_line() => {
                        (out.part(kind, piece.at, piece.count)).fill(stored, bit)
                    }
                    Buffer::Bytes(out) => {
                        let size = kind.bytes();
                        let values = &stored[(bit / 8) as usize..][..piece.count * size];
                        scatter(
                            values,
                            piece.line * size,
                            &mut out[piece.at * size..],
                            step * size,
                        )
                    }
                    Buffer::Bools(out) => {
                        bools.resize(piece.count, false);
                        Buffer::Bools(&mut bools).fill(stored, bit);
                        scatter(&bools, piece.line, &mut out[piece.at..], step)
                    }
                }
            }
            for piece in pieces.iter().take_while(|_| order != Order::NATIVE) {
                for (_, at) in piece.lines(step) {
                    out.part(kind, at, piece.line).make_native(kind, order);
                }
            }
        }
        Ok(())
    }

    /// `values` are native, with a byte for each bool. Bytes between the pieces keep their values.
    pub fn write(mut self, file: &DataFile, values: &[u8]) -> Result<()> {
        let (kind, order, step) = (self.kind, self.order, self.step);
        let mut scratch = Scratch::default();
        let of = |at: usize, count: usize| &values[at * kind.bytes()..][..count * kind.bytes()];
        for (span, pieces) in self.spans() {
            if let [piece] = pieces
                && piece.is_one_line()
                && kind != Kind::Bool
                && order == Order::NATIVE
            {
                file.write(span.start, of(piece.at, piece.count))?;
                continue;
            }
            let change = |stored: &mut [u8]| {
                for piece in pieces {
                    let bit = piece.bit - 8 * span.start;
                    for (first, at) in piece.lines(step) {
                        store(
                            kind,
                            of(at, piece.line),
                            stored,
                            bit + first as u64 * kind.bits(),
                        );
                    }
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

/// Copies each `line` of the values to `out`, `step` apart.
fn scatter<T: Copy>(values: &[T], line: usize, out: &mut [T], step: usize) {
    let mut copy = |line: usize| {
        for (values, out) in values.chunks_exact(line).zip(out.chunks_mut(step)) {
            out[..line].copy_from_slice(values);
        }
    };
    // One channel of flags, weights or visibilities is copied with no call.
    match line {
        4 => copy(4),
        16 => copy(16),
        32 => copy(32),
        _ => copy(line),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::write_new;

    #[test]
    fn lines_move_as_so_many_pieces_would() {
        let folder = tempfile::tempdir().unwrap();
        for (kind, order, line) in [
            (Kind::Bool, Order::Little, 3),
            (Kind::Bool, Order::Big, 4),
            (Kind::F32, Order::Little, 4),
            (Kind::Complex32, Order::Big, 4),
        ] {
            let (lines, step, bits) = (5, 7, kind.bits());
            let count = lines * step;
            let byte = |at: usize| (at * at % 251) as u8 % if bits == 1 { 2 } else { 251 };
            let values = Vec::from_iter((0..count * kind.bytes()).map(byte));
            let together = || {
                let mut pieces = Pieces::new(kind, order);
                pieces.push_lines(3 * bits, 1, line, lines, step);
                pieces
            };
            let singly = || {
                let mut pieces = Pieces::new(kind, order);
                for index in 0..lines {
                    pieces.push((3 + index * line) as u64 * bits, 1 + index * step, line);
                }
                pieces
            };
            let [found, expected] = [&together as &dyn Fn() -> Pieces, &singly].map(|pieces| {
                let file = write_new(folder.path().join("file"), &[0x55; 256]).unwrap();
                pieces().write(&file, &values).unwrap();
                let read = Buffer::collect(kind, count, |mut out| pieces().read(&file, &mut out));
                (file.read(0, file.length).unwrap(), read.unwrap())
            });
            assert_eq!(found, expected, "{kind:?}");
        }
    }
}
