//! Keywords, and the value of a keyword or a cell.

use super::decoder::Decoder;
use super::encoder::Encoder;
use crate::Result;
use crate::kind::{Element, Kind};

/// Records nest at most this deep.
const MAX_DEPTH: usize = 64;
const TABLE_CODE: u32 = 12;
/// An array's code is this much more than that of its values, but for one kind.
const ARRAY_CODES: u32 = 13;
const I64_ARRAY_CODE: u32 = 30;

/// The value of a keyword or a cell. A scalar's shape has no axes.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Value {
    /// Numbers or bools, as they lie in memory.
    Numbers {
        kind: Kind,
        shape: Vec<usize>,
        bytes: Vec<u8>,
    },
    Texts {
        shape: Vec<usize>,
        texts: Vec<String>,
    },
    /// The path of a table, as it is stored.
    Table(String),
    Record(Record),
}

/// Named values, in their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record(pub Vec<(String, Value)>);

impl Value {
    /// Numbers of the given shape.
    pub fn array<T: Element>(shape: &[usize], values: &[T]) -> Self {
        assert_eq!(values.len(), shape.iter().product(), "{shape:?}");
        Self::Numbers {
            kind: T::KIND,
            shape: shape.to_vec(),
            bytes: bytemuck::cast_slice(values).to_vec(),
        }
    }

    /// A list of strings.
    pub fn list(texts: &[&str]) -> Self {
        Self::Texts {
            shape: vec![texts.len()],
            texts: texts.iter().map(|&text| text.to_owned()).collect(),
        }
    }

    /// Its shape.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Numbers { shape, .. } | Self::Texts { shape, .. } => shape,
            _ => &[],
        }
    }

    /// Its numbers, if it has some of that type.
    pub fn numbers<T: Element>(&self) -> Option<Vec<T>> {
        let read = |bytes| bytemuck::checked::try_pod_read_unaligned(bytes).ok();
        match self {
            Self::Numbers { kind, bytes, .. } if *kind == T::KIND => {
                bytes.chunks(size_of::<T>()).map(read).collect()
            }
            _ => None,
        }
    }

    /// Its strings, if it has any.
    pub fn texts(&self) -> &[String] {
        match self {
            Self::Texts { texts, .. } => texts,
            _ => &[],
        }
    }

    /// The value of a field, if it is a record that has one.
    pub fn get(&self, name: &str) -> Option<&Value> {
        match self {
            Self::Record(record) => record.get(name),
            _ => None,
        }
    }

    pub(crate) fn decode_values(
        decoder: &mut Decoder,
        kind: Kind,
        shape: Vec<usize>,
    ) -> Result<Self> {
        let count = shape.iter().product();
        Ok(match kind {
            Kind::Text => Self::Texts {
                texts: decoder.list(count as u64, Decoder::string)?,
                shape,
            },
            _ => Self::Numbers {
                bytes: decoder.values(kind, count)?,
                kind,
                shape,
            },
        })
    }

    pub(crate) fn decode_array(decoder: &mut Decoder, kind: Kind) -> Result<Self> {
        let mut array = decoder.any_object()?;
        let body = &mut array.body;
        let axes = body.u32()?.into();
        if array.version < 3 {
            let _origin = body.list(axes, Decoder::i32)?;
        }
        let lengths = body.list(axes, |body| body.size(false))?;
        let shape = body.checked_shape(if axes == 0 { vec![0] } else { lengths })?;
        let _count = body.u32()?;
        Self::decode_values(body, kind, shape)
    }

    pub(crate) fn encode(&self, encoder: &mut Encoder) {
        let values = |encoder: &mut Encoder| match self {
            Self::Numbers { kind, bytes, .. } => _ = encoder.values(*kind, bytes),
            Self::Texts { texts, .. } => texts.iter().for_each(|text| _ = encoder.string(text)),
            Self::Table(path) => _ = encoder.string(path),
            Self::Record(record) => record.encode(encoder, "TableRecord"),
        };
        match self.shape() {
            [] => values(encoder),
            shape => {
                encoder.object("Array", 3, |body| {
                    values(body.bare_shape(shape).count(shape.iter().product()));
                });
            }
        }
    }

    fn encode_type(&self, encoder: &mut Encoder) {
        let kind = match self {
            Self::Numbers { kind, .. } => *kind,
            Self::Texts { .. } => Kind::Text,
            Self::Table(_) => {
                encoder.u32(TABLE_CODE).string("");
                return;
            }
            Self::Record(_) => {
                return Record::default().encode_types(encoder.u32(Kind::Record.code()));
            }
        };
        let any_shape = [u32::MAX as usize];
        match (self.shape(), kind) {
            ([], _) => encoder.u32(kind.code()),
            (_, Kind::I64) => encoder.u32(I64_ARRAY_CODE).shape(&any_shape),
            _ => encoder.u32(kind.code() + ARRAY_CODES).shape(&any_shape),
        };
    }
}

impl<T: Element> From<T> for Value {
    fn from(value: T) -> Self {
        Self::array(&[], &[value])
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Texts {
            shape: Vec::new(),
            texts: vec![text.to_owned()],
        }
    }
}

/// What a record says of a field before its value.
enum Type {
    Scalar(Kind),
    Array(Kind),
    Table,
    /// With no fields, the value brings its own.
    Record(Vec<(String, Type)>),
}

impl Record {
    /// The value of a field.
    pub fn get(&self, name: &str) -> Option<&Value> {
        Some(&self.0.iter().find(|field| field.0 == name)?.1)
    }

    /// Adds a field.
    pub fn push(&mut self, name: &str, value: impl Into<Value>) {
        self.0.push((name.to_owned(), value.into()));
    }

    pub(crate) fn decode(decoder: &mut Decoder) -> Result<Self> {
        Self::decode_at(decoder, 0)
    }

    fn decode_at(decoder: &mut Decoder, depth: usize) -> Result<Self> {
        let mut record = decoder.any_object()?;
        if record.name.ends_with("KeywordSet") {
            return Err(decoder.unsupported(format!("its keywords are a {}", record.name)));
        }
        let types = Self::decode_types(&mut record.body, depth)?;
        let _is_variable = record.body.u32()?;
        Self::decode_fields(&mut record.body, types, depth)
    }

    fn decode_types(decoder: &mut Decoder, depth: usize) -> Result<Vec<(String, Type)>> {
        if depth > MAX_DEPTH {
            return Err(decoder.damaged("its keywords nest too deeply"));
        }
        let (version, mut body) = decoder.object("RecordDesc", 1..=2)?;
        body.counted(|body| {
            let (name, code) = (body.string()?, body.u32()?);
            let element = match code {
                I64_ARRAY_CODE => Some(Kind::I64),
                ..25 => code.checked_sub(ARRAY_CODES).and_then(Kind::from_code),
                _ => None,
            };
            let its = match (Kind::from_code(code), element) {
                (Some(Kind::Record), _) => Type::Record(Self::decode_types(body, depth + 1)?),
                (Some(kind), _) => Type::Scalar(kind),
                (_, Some(kind)) => body.any_object().map(|_shape| Type::Array(kind))?,
                _ if code == TABLE_CODE => body.bytes().map(|_description| Type::Table)?,
                _ => return Err(body.damaged(format!("the keyword {name} has type {code}"))),
            };
            if version > 1 {
                let _comment = body.bytes()?;
            }
            Ok((name, its))
        })
    }

    fn decode_fields(
        decoder: &mut Decoder,
        types: Vec<(String, Type)>,
        depth: usize,
    ) -> Result<Self> {
        let field = |(name, its)| {
            let value = match its {
                Type::Scalar(kind) => Value::decode_values(decoder, kind, Vec::new())?,
                Type::Array(kind) => Value::decode_array(decoder, kind)?,
                Type::Table => Value::Table(decoder.string()?),
                Type::Record(types) => Value::Record(match types.is_empty() {
                    true => Self::decode_at(decoder, depth + 1)?,
                    false => Self::decode_fields(decoder, types, depth + 1)?,
                }),
            };
            Ok((name, value))
        };
        types
            .into_iter()
            .map(field)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// `class` is `Record` or `TableRecord`.
    pub(crate) fn encode(&self, encoder: &mut Encoder, class: &str) {
        encoder.object(class, 1, |body| {
            self.encode_types(body);
            body.u32(1);
            self.0.iter().for_each(|(_, value)| value.encode(body));
        });
    }

    fn encode_types(&self, encoder: &mut Encoder) {
        encoder.object("RecordDesc", 2, |body| {
            body.count(self.0.len());
            for (name, value) in &self.0 {
                value.encode_type(body.string(name));
                body.string("");
            }
        });
    }
}
