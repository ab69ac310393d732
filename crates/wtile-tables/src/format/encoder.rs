//! Writes what the decoder reads.

use super::MAGIC;
use crate::kind::{Kind, Order, store};

#[derive(Debug)]
pub(crate) struct Encoder {
    pub bytes: Vec<u8>,
    order: Order,
}

impl Encoder {
    pub fn new(order: Order) -> Self {
        Self {
            bytes: Vec::new(),
            order,
        }
    }

    /// The bytes of an object that no other holds.
    pub fn outermost(
        order: Order,
        name: &str,
        version: u32,
        body: impl FnOnce(&mut Self),
    ) -> Vec<u8> {
        let mut encoder = Self::new(order);
        encoder.raw(&MAGIC).object(name, version, body);
        encoder.bytes
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend(bytes);
        self
    }

    /// `values` are native, with a byte for each bool.
    pub fn values(&mut self, kind: Kind, values: &[u8]) -> &mut Self {
        let start = self.bytes.len();
        let length = kind.stored_bytes(values.len() / kind.bytes());
        self.bytes.resize(start + length as usize, 0);
        store(kind, values, &mut self.bytes[start..], 0);
        self.order.swap(kind, &mut self.bytes[start..]);
        self
    }

    pub fn bool(&mut self, value: bool) -> &mut Self {
        self.raw(&[value.into()])
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.values(Kind::U32, &value.to_ne_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.u32(value as u32)
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.values(Kind::I64, &value.to_ne_bytes())
    }

    /// A count or a length, which takes 32 bits.
    pub fn count(&mut self, value: usize) -> &mut Self {
        self.u32(value as u32)
    }

    /// A length, and that many bytes.
    pub fn string(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.count(text.as_ref().len()).raw(text.as_ref())
    }

    pub fn object(&mut self, name: &str, version: u32, body: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.bytes.len();
        body(self.u32(0).string(name).u32(version));
        let mut length = ((self.bytes.len() - start) as u32).to_ne_bytes();
        self.order.swap(Kind::U32, &mut length);
        self.bytes[start..start + 4].copy_from_slice(&length);
        self
    }

    pub fn block(&mut self, values: &[u32]) -> &mut Self {
        self.object("Block", 1, |body| {
            (body.count(values.len())).values(Kind::U32, bytemuck::cast_slice(values));
        })
    }

    pub fn shape(&mut self, shape: &[usize]) -> &mut Self {
        self.object("IPosition", 1, |body| {
            body.bare_shape(shape);
        })
    }

    pub fn bare_shape(&mut self, shape: &[usize]) -> &mut Self {
        let axes = self.count(shape.len());
        (shape.iter().rev()).fold(axes, |encoder, &length| encoder.count(length))
    }
}
