//! The model file: a magic, a format version, a checksum, then the model as MessagePack with
//! named fields. A file is data: every length and index in it is checked before it is used.

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::Model;
use crate::learners::Damaged;

const MAGIC: &[u8; 12] = b"MENAGERIE\r\n\x1a";
pub const FORMAT_VERSION: u32 = 1;
/// The magic, then the version (4 bytes) and the body's XXH3 (8 bytes), both little-endian.
const HEADER: usize = MAGIC.len() + 12;
const DEEPEST_NESTING: usize = 48;

#[derive(Debug, thiserror::Error)]
pub enum ModelFileError {
    #[error("this is not a Menagerie model file")]
    NotAModel,
    #[error(
        "the model file has format version {0}, and this release reads version {FORMAT_VERSION}; use a newer release"
    )]
    Version(u32),
    #[error("the model file is damaged or cut short: its checksum does not match")]
    Checksum,
    /// The cause may quote the file, which holds users' text, so it is not part of the message.
    #[error("the model file is damaged: its contents cannot be decoded")]
    Undecodable,
    #[error("the model file is damaged: {0}")]
    Damaged(#[from] Damaged),
}

impl Model {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEADER + self.bytes() * 3 / 2);
        bytes.resize(HEADER, 0);
        rmp_serde::encode::write_named(&mut bytes, self).expect("a model is plain data, written to memory");
        let header =
            [MAGIC.as_slice(), &FORMAT_VERSION.to_le_bytes(), &xxh3_64(&bytes[HEADER..]).to_le_bytes()].concat();
        bytes[..HEADER].copy_from_slice(&header);
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelFileError> {
        let rest = bytes.strip_prefix(MAGIC).ok_or(ModelFileError::NotAModel)?;
        let (version, rest) = rest.split_first_chunk().ok_or(ModelFileError::Checksum)?;
        let (checksum, body) = rest.split_first_chunk().ok_or(ModelFileError::Checksum)?;
        if u32::from_le_bytes(*version) != FORMAT_VERSION {
            return Err(ModelFileError::Version(u32::from_le_bytes(*version)));
        }
        if u64::from_le_bytes(*checksum) != xxh3_64(body) {
            return Err(ModelFileError::Checksum);
        }
        let mut decoder = rmp_serde::Deserializer::from_read_ref(body);
        decoder.set_max_depth(DEEPEST_NESTING);
        let model = Self::deserialize(&mut decoder).map_err(|_| ModelFileError::Undecodable)?;
        model.check()?;
        model.compiled();
        Ok(model)
    }
}
