//! The envelope of every metadata file and object: a magic number, a format version, tagged sections and a CRC32C.
//!
//! An rkyv struct cannot grow, so a format grows by a new section. A reader skips an *optional* section that it does
//! not know, and refuses a *required* one. This crate knows nothing of what the sections mean, nor of I/O.
//!
//! ```text
//! magic [8] | version u16 | section count u16 | length of the whole u32 | sections | CRC32C of all before it u32
//! section: tag u16 | flags u16 (bit 0: required) | length u32 | bytes
//! ```
//! Integers are little-endian. Bytes after the checksum, such as the zeros that fill a disk block, are ignored. Every
//! version keeps the header and the checksum as they are, which is how a reader tells a later version from damage.

use bytes::{Buf, BufMut, Bytes};
use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::util::AlignedVec;

const HEADER_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
const REQUIRED: u16 = 1;

/// A kind of file or object.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// For error messages: "segment index".
    pub name: &'static str,
    pub magic: [u8; 8],
    /// The version that is written, and the newest that is read.
    pub version: u16,
    /// Every section that this release understands.
    pub tags: &'static [Tag],
}

/// Names a section within one format. A number is never given a second meaning.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Tag(pub u16);

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("it is not a firn {format}")]
    Foreign { format: &'static str },
    #[error("its {format} format is version {found} and this firn reads up to version {known}: use a newer release")]
    UnknownVersion { format: &'static str, found: u16, known: u16 },
    #[error("this {format} requires section {tag}, which this firn does not know: use a newer release")]
    UnknownSection { format: &'static str, tag: u16 },
    #[error("this {format} is damaged: {reason}")]
    Damaged { format: &'static str, reason: &'static str },
}

impl FormatError {
    /// What fails so is not damaged, and nothing may be put in its place.
    pub fn needs_newer_release(&self) -> bool {
        matches!(self, Self::UnknownVersion { .. } | Self::UnknownSection { .. })
    }
}

/// A value that rkyv can store in a section.
pub trait Encode: for<'a> rkyv::Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, rancor::Error>> {}

impl<T: for<'a> rkyv::Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, rancor::Error>>> Encode for T {}

/// A value that rkyv can validate and read back.
pub trait Decode: Sized {
    fn decode(bytes: &[u8]) -> Option<Self>;
}

impl<T: rkyv::Archive> Decode for T
where
    T::Archived:
        for<'a> CheckBytes<HighValidator<'a, rancor::Error>> + rkyv::Deserialize<T, HighDeserializer<rancor::Error>>,
{
    fn decode(bytes: &[u8]) -> Option<Self> {
        rkyv::from_bytes::<T, rancor::Error>(bytes).ok()
    }
}

impl Format {
    pub fn writer(&self) -> Writer {
        let mut bytes = Vec::with_capacity(256);
        bytes.put_slice(&self.magic);
        bytes.put_u16_le(self.version);
        bytes.resize(HEADER_BYTES, 0);
        Writer { bytes, sections: 0 }
    }

    pub fn read(&self, bytes: &Bytes) -> Result<Reader, FormatError> {
        let format = self.name;
        let damaged = |reason| FormatError::Damaged { format, reason };
        let mut header = bytes.get(..HEADER_BYTES).ok_or(damaged("it is cut short"))?;
        if header.get_u64().to_be_bytes() != self.magic {
            return Err(FormatError::Foreign { format });
        }
        let (found, count, length) = (header.get_u16_le(), header.get_u16_le(), header.get_u32_le() as usize);
        if !(HEADER_BYTES + CHECKSUM_BYTES..=bytes.len()).contains(&length) {
            return Err(damaged("it is cut short"));
        }
        let (covered, mut checksum) = bytes[..length].split_at(length - CHECKSUM_BYTES);
        if firn_checksum::crc32c(covered) != checksum.get_u32_le() {
            return Err(damaged("its checksum does not match"));
        }
        if found > self.version {
            return Err(FormatError::UnknownVersion { format, found, known: self.version });
        }
        let mut rest = bytes.slice(HEADER_BYTES..covered.len());
        let mut sections = Vec::new();
        for _ in 0..count {
            let (tag, flags, section) = take_section(&mut rest).ok_or(damaged("a section runs past its end"))?;
            if self.tags.contains(&tag) {
                sections.push((tag, section));
            } else if flags & REQUIRED != 0 {
                return Err(FormatError::UnknownSection { format, tag: tag.0 });
            }
        }
        Ok(Reader { format, sections })
    }
}

fn take_section(rest: &mut Bytes) -> Option<(Tag, u16, Bytes)> {
    let (tag, flags) = (Tag(rest.try_get_u16_le().ok()?), rest.try_get_u16_le().ok()?);
    let length = rest.try_get_u32_le().ok()? as usize;
    (length <= rest.len()).then(|| (tag, flags, rest.split_to(length)))
}

#[derive(Debug)]
pub struct Writer {
    bytes: Vec<u8>,
    sections: u16,
}

impl Writer {
    /// A section that a reader must understand.
    pub fn required(self, tag: Tag, value: &impl Encode) -> Self {
        self.section(tag, REQUIRED, value)
    }

    /// A section that an older reader may skip.
    pub fn optional(self, tag: Tag, value: &impl Encode) -> Self {
        self.section(tag, 0, value)
    }

    fn section(mut self, tag: Tag, flags: u16, value: &impl Encode) -> Self {
        let section = rkyv::to_bytes::<rancor::Error>(value).expect("metadata is far below 2 GiB");
        self.bytes.put_u16_le(tag.0);
        self.bytes.put_u16_le(flags);
        self.bytes.put_u32_le(section.len() as u32);
        self.bytes.put_slice(&section);
        self.sections += 1;
        self
    }

    pub fn finish(mut self) -> Bytes {
        let length = u32::try_from(self.bytes.len() + CHECKSUM_BYTES).expect("metadata is far below 4 GiB");
        self.bytes[10..12].copy_from_slice(&self.sections.to_le_bytes());
        self.bytes[12..16].copy_from_slice(&length.to_le_bytes());
        self.bytes.put_u32_le(firn_checksum::crc32c(&self.bytes));
        self.bytes.into_boxed_slice().into()
    }
}

/// The known sections of an envelope whose checksum held.
#[derive(Debug)]
pub struct Reader {
    format: &'static str,
    sections: Vec<(Tag, Bytes)>,
}

impl Reader {
    /// A section that must be there.
    pub fn get<T: Decode>(&self, tag: Tag) -> Result<T, FormatError> {
        self.find(tag)?.ok_or(FormatError::Damaged { format: self.format, reason: "a section is missing" })
    }

    pub fn find<T: Decode>(&self, tag: Tag) -> Result<Option<T>, FormatError> {
        let invalid = FormatError::Damaged { format: self.format, reason: "a section is not valid" };
        let section = self.sections.iter().find(|(found, _)| *found == tag);
        section.map(|(_, bytes)| T::decode(bytes).ok_or(invalid)).transpose()
    }
}
