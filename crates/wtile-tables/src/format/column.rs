//! The description of a column.

use super::decoder::Decoder;
use super::encoder::Encoder;
use super::record::{Record, Value};
use crate::Result;
use crate::kind::Kind;

const DIRECT: u32 = 1;
const FIXED_SHAPE: u32 = 4;

/// What a table says about a column.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// Its name.
    pub name: String,
    /// The type of its values.
    pub kind: Kind,
    /// The axes of every cell, unless they may differ. A scalar has none.
    pub axes: Option<usize>,
    /// The shape of every cell, unless they may differ.
    pub shape: Option<Vec<usize>>,
    /// Its keywords, such as units.
    pub keywords: Record,
    pub(crate) comment: String,
    /// Whether cells lie among the rows themselves, rather than in a file of arrays.
    pub(crate) is_direct: bool,
    /// The most bytes in a string, or zero for any number.
    pub(crate) longest_text: usize,
    /// The name that its manager takes in a copy of the table.
    pub(crate) group: String,
}

impl Column {
    /// A column whose cells all have one shape. A scalar has no axes.
    pub fn fixed(name: &str, kind: Kind, shape: &[usize]) -> Self {
        Self {
            shape: Some(shape.to_vec()),
            is_direct: true,
            ..Self::varying(name, kind, shape.len())
        }
    }

    /// A column of arrays with so many axes, which may differ in shape or be undefined.
    pub fn varying(name: &str, kind: Kind, axes: usize) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            axes: Some(axes),
            shape: None,
            keywords: Record::default(),
            comment: String::new(),
            is_direct: false,
            longest_text: 0,
            group: String::new(),
        }
    }

    pub(crate) fn is_scalar(&self) -> bool {
        self.axes == Some(0)
    }

    pub(crate) fn decode(decoder: &mut Decoder) -> Result<Self> {
        let (_version, class, _version_too) = (decoder.u32()?, decoder.string()?, decoder.u32()?);
        let (name, comment) = (decoder.string()?, decoder.string()?);
        let (_default_manager, group) = (decoder.bytes()?, decoder.string()?);
        let (code, options, axes) = (decoder.u32()?, decoder.u32()?, decoder.i32()?);
        let Some(kind) = Kind::from_code(code) else {
            return Err(decoder.unsupported(format!("the column {name} is a {class}")));
        };
        let is_scalar = class.starts_with("Scalar");
        let shape = match is_scalar {
            true => Some(Vec::new()),
            false => Some(decoder.shape()?).filter(|shape| !shape.is_empty()),
        };
        let (longest_text, keywords) = (decoder.u32()?, Record::decode(decoder)?);
        let _version = decoder.u32()?;
        match kind {
            Kind::Record => {}
            _ if is_scalar => _ = Value::decode_values(decoder, kind, Vec::new())?,
            _ => _ = decoder.u8()?,
        }
        Ok(Self {
            name,
            kind,
            axes: (is_scalar.then_some(0)).or((axes > 0).then_some(axes as usize)),
            shape: shape.filter(|_| is_scalar || options & FIXED_SHAPE != 0),
            keywords,
            comment,
            is_direct: kind != Kind::Record && (is_scalar || options & DIRECT != 0),
            longest_text: longest_text as usize,
            group,
        })
    }

    pub(crate) fn encode(&self, encoder: &mut Encoder, manager: &str) {
        let form = if self.is_scalar() { "Scalar" } else { "Array" };
        let class = format!("{form}ColumnDesc<{:8}", self.kind.class_name());
        let options = match (&self.shape, self.is_direct) {
            (Some(_), true) if !self.is_scalar() => DIRECT | FIXED_SHAPE,
            (Some(_), false) => FIXED_SHAPE,
            _ => 0,
        };
        encoder.u32(1).string(class).u32(1);
        for text in [&self.name, &self.comment, manager, &self.group] {
            encoder.string(text);
        }
        encoder.u32(self.kind.code()).u32(options);
        encoder.i32(self.axes.map_or(-1, |axes| axes as i32));
        if !self.is_scalar() {
            encoder.shape(self.shape.as_deref().unwrap_or_default());
        }
        (self.keywords).encode(encoder.count(self.longest_text), "TableRecord");
        let default_bytes = match self.kind {
            _ if !self.is_scalar() => 1,
            Kind::Text => size_of::<u32>(),
            kind => kind.bytes(),
        };
        encoder.u32(1).raw(&vec![0; default_bytes]);
    }
}
