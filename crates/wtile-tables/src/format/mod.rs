//! The headers of a table, decoded and encoded.

pub(crate) mod column;
pub(crate) mod decoder;
pub(crate) mod encoder;
pub(crate) mod record;
pub(crate) mod table_file;

/// What precedes an object that no other holds.
const MAGIC: [u8; 4] = [0xBE; 4];
