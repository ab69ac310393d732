//! Element types, and the description of a new column.

use num_complex::Complex32;

/// The type of a column's elements.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `bool`.
    Bool,
    /// `i32`.
    Int,
    /// `f32`.
    Float,
    /// `f64`.
    Double,
    /// `Complex32`.
    Complex,
    /// Strings, which have accessors of their own.
    Text,
}

/// A type that columns hold.
///
/// # Safety
///
/// The type must have the layout of the C++ type that `KIND` stands for.
pub unsafe trait Element: Copy + Default {
    /// Its name in the bridge.
    const KIND: Kind;
}

macro_rules! elements {
    ($($element:ty => $kind:ident),*) => {$(
        // SAFETY: these are the Rust twins of bool, int, float, double and std::complex<float>.
        unsafe impl Element for $element {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}
elements!(bool => Bool, i32 => Int, f32 => Float, f64 => Double, Complex32 => Complex);

/// How a new column lies on disk.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In one file with the table's other small columns.
    Shared,
    /// In a file of its own, for scalars that are scanned quickly.
    Own,
    /// In tiles of whole cells, in a file of its own.
    Tiled,
}

/// The shape of a column's cells. Axes are slowest first, as in ndarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    /// Every cell has this shape. A scalar has no axes.
    Fixed(&'a [usize]),
    /// Cells have this many axes, of lengths up to about these.
    Varying(&'a [usize]),
}

/// A column to add to a table.
#[derive(Clone, Copy, Debug)]
pub struct Column<'a> {
    /// Its name.
    pub name: &'a str,
    /// The type of its elements.
    pub kind: Kind,
    /// The shape of its cells.
    pub shape: Shape<'a>,
    /// How it lies on disk.
    pub storage: Storage,
    /// Its unit, or nothing.
    pub unit: &'a str,
    /// The kind of measure that it holds and that measure's frame, or nothing.
    pub measure: [&'a str; 2],
}

impl<'a> Column<'a> {
    /// A scalar column with no unit.
    pub const fn new(name: &'a str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            shape: Shape::Fixed(&[]),
            storage: Storage::Shared,
            unit: "",
            measure: ["", ""],
        }
    }

    /// The same column, with cells of this shape.
    pub const fn shaped(self, shape: Shape<'a>) -> Self {
        Self { shape, ..self }
    }

    /// The same column, stored in this way.
    pub const fn stored(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// The same column, in this unit.
    pub const fn in_unit(self, unit: &'a str) -> Self {
        Self { unit, ..self }
    }

    /// The same column, as a measure such as `"epoch"` in a frame such as `"UTC"`.
    pub const fn measuring(self, measure: &'a str, frame: &'a str) -> Self {
        Self {
            measure: [measure, frame],
            ..self
        }
    }
}
