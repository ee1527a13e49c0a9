//! Frames: a command, and after SEND and MESSAGE a payload. Integers are big-endian.
//!
//! ```text
//! size u32 | command size u32 | command | [0x0e02 | size u32 | broker's metadata] | [0x0e01 | CRC32C of the rest u32] |
//! metadata size u32 | metadata | body
//! ```

use bytes::Bytes;
use firn_checksum::crc32c;
use prost::Message as _;

use crate::protobuf::Fields;
use crate::{Command, DecodeError, MessageMetadata};

/// The size that starts a frame, which does not count itself.
pub const SIZE_BYTES: usize = 4;
/// How far a client lets a frame exceed the largest message that its broker announced.
pub const FRAME_PADDING_BYTES: usize = 10 << 10;

const CHECKSUM_MAGIC: [u8; 2] = [0x0e, 0x01];
const BROKER_METADATA_MAGIC: [u8; 2] = [0x0e, 0x02];

/// A decoded frame.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub command: Command,
    /// What follows the command, for [`Payload::decode`]. A fault in it concerns one message and not the connection.
    pub payload: Bytes,
}

/// What a SEND or a MESSAGE carries.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Payload<'a> {
    /// A [`MessageMetadata`], not yet read.
    pub metadata: &'a [u8],
    pub body: &'a [u8],
}

/// Yields the metadata and the value of each message in the uncompressed body of a batch. It ends after an error.
#[derive(Clone, Debug)]
pub struct BatchMessages<'a>(pub &'a [u8]);

impl Frame {
    /// Takes a frame without its size. The payload and any list of ids share its allocation.
    pub fn decode(frame: Bytes) -> Result<Frame, DecodeError> {
        let mut rest = &frame[..];
        let command = Command::decode_base(take_sized(&mut rest, "command")?, &frame)?;
        Ok(Frame { command, payload: frame.slice_ref(rest) })
    }
}

impl Command {
    /// Appends a frame that holds this command alone.
    pub fn encode(&self, output: &mut Vec<u8>) {
        put_sized(output, |output| put_sized(output, |output| self.encode_base(output)));
    }

    /// Appends a frame with a payload and its checksum.
    pub fn encode_with(&self, metadata: &MessageMetadata, body: &[u8], output: &mut Vec<u8>) {
        self.encode_around(output, |output| {
            put_sized(output, |output| metadata.encode_raw(output));
            output.extend_from_slice(body);
        });
    }

    /// `write` appends what the checksum covers.
    #[inline]
    pub(crate) fn encode_around<T>(&self, output: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        put_sized(output, |output| {
            put_sized(output, |output| self.encode_base(output));
            output.extend_from_slice(&CHECKSUM_MAGIC);
            put_prefixed(output, write, crc32c)
        })
    }
}

impl<'a> Payload<'a> {
    /// Checks the checksum, if there is one, and passes over what a broker put before it.
    pub fn decode(mut bytes: &'a [u8]) -> Result<Payload<'a>, DecodeError> {
        if let Some(rest) = bytes.strip_prefix(&BROKER_METADATA_MAGIC) {
            bytes = rest;
            take_sized(&mut bytes, "broker's metadata")?;
        }
        if let Some(rest) = bytes.strip_prefix(&CHECKSUM_MAGIC) {
            let (stored, rest) = rest.split_first_chunk().ok_or(DecodeError::Truncated("checksum"))?;
            let (stored, computed) = (u32::from_be_bytes(*stored), crc32c(rest));
            if stored != computed {
                return Err(DecodeError::Checksum { stored, computed });
            }
            bytes = rest;
        }
        Ok(Payload { metadata: take_sized(&mut bytes, "message's metadata")?, body: bytes })
    }
}

impl<'a> Iterator for BatchMessages<'a> {
    type Item = Result<Payload<'a>, DecodeError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        Some(take_batched(&mut self.0).inspect_err(|_| self.0 = &[]))
    }
}

/// The field of a `SingleMessageMetadata` that gives the size of the value after it.
pub(crate) const PAYLOAD_SIZE: u32 = 3;

#[inline]
fn take_batched<'a>(input: &mut &'a [u8]) -> Result<Payload<'a>, DecodeError> {
    let metadata = take_sized(input, "metadata of a batched message")?;
    let mut size_bytes = 0;
    for field in Fields(metadata) {
        let field = field?;
        if field.number == PAYLOAD_SIZE {
            size_bytes = field.varint()? as u32 as usize;
        }
    }
    let body = input.split_off(..size_bytes).ok_or(DecodeError::Truncated("value of a batched message"))?;
    Ok(Payload { metadata, body })
}

#[inline]
fn take_sized<'a>(input: &mut &'a [u8], what: &'static str) -> Result<&'a [u8], DecodeError> {
    let parts =
        input.split_first_chunk().and_then(|(size, rest)| rest.split_at_checked(u32::from_be_bytes(*size) as usize));
    let (taken, rest) = parts.ok_or(DecodeError::Truncated(what))?;
    *input = rest;
    Ok(taken)
}

/// Writes whatever `write` appends, after its size.
#[inline]
pub(crate) fn put_sized<T>(output: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    put_prefixed(output, write, |written| written.len() as u32)
}

#[inline]
fn put_prefixed<T>(
    output: &mut Vec<u8>,
    write: impl FnOnce(&mut Vec<u8>) -> T,
    prefix: impl FnOnce(&[u8]) -> u32,
) -> T {
    let place = output.len();
    output.extend_from_slice(&[0; 4]);
    let outcome = write(output);
    let (room, written) = output[place..].split_at_mut(4);
    room.copy_from_slice(&prefix(written).to_be_bytes());
    outcome
}
