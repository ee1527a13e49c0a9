//! Builds a frame out of one buffer of small things and references to large ones.

use bytes::Bytes;
use smallvec::SmallVec;

use crate::EncodeError;
use crate::field::Field;

/// Below this, copying a payload costs less than a piece of its own in a vectored write.
const MIN_SHARED_BYTES: usize = 2048;
/// Holds a Produce response for a few partitions without growing.
const INITIAL_BUFFER_BYTES: usize = 256;
const SIZE_BYTES: usize = 4;

/// One encoded message, with its size in front, as the pieces of a vectored write.
///
/// No piece is empty. Each large payload adds two, so a big Fetch response can have more than one `writev` accepts.
#[derive(Clone, Debug)]
pub struct Frame {
    pieces: SmallVec<[Bytes; 3]>,
    size_bytes: usize,
}

impl Frame {
    /// Bytes with their size in front and no header, as SASL's messages are after version 0 of its handshake.
    pub fn bare(bytes: &[u8]) -> Self {
        let whole = Bytes::from([&(bytes.len() as u32).to_be_bytes(), bytes].concat());
        Self { size_bytes: whole.len(), pieces: SmallVec::from_iter([whole]) }
    }

    pub fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    /// The size of all the pieces together.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// The frame in one piece, which takes a copy if it has several.
    pub fn to_bytes(&self) -> Bytes {
        match self.pieces() {
            [only] => only.clone(),
            pieces => pieces.concat().into(),
        }
    }
}

impl IntoIterator for Frame {
    type Item = Bytes;
    type IntoIter = smallvec::IntoIter<[Bytes; 3]>;

    fn into_iter(self) -> Self::IntoIter {
        self.pieces.into_iter()
    }
}

/// A frame in the making. Writing cannot fail: an error waits for [`Writer::finish`].
pub struct Writer {
    buffer: Vec<u8>,
    /// Each payload with the position in `buffer` where it belongs.
    shared: SmallVec<[(usize, Bytes); 1]>,
    pub version: i16,
    pub flexible: bool,
    error: Option<EncodeError>,
}

impl Writer {
    pub fn new(version: i16, flexible: bool) -> Writer {
        let mut buffer = Vec::with_capacity(INITIAL_BUFFER_BYTES);
        buffer.extend_from_slice(&[0; SIZE_BYTES]);
        Writer { buffer, shared: SmallVec::new(), version, flexible, error: None }
    }

    /// Whether a payload of this size is worth referring to, not copying.
    #[inline]
    pub fn shares(size_bytes: usize) -> bool {
        size_bytes >= MIN_SHARED_BYTES
    }

    pub fn reserve(&mut self, copied_bytes: usize, shared_count: usize) {
        self.buffer.reserve(copied_bytes);
        self.shared.reserve(shared_count);
    }

    #[inline]
    pub fn copy(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    #[inline]
    pub fn share(&mut self, bytes: Bytes) {
        self.shared.push((self.buffer.len(), bytes));
    }

    /// Writes the length of a string, or null.
    #[inline]
    pub fn string_length(&mut self, length: Option<usize>) {
        match length {
            // Kafka holds flexible versions to the same limit.
            Some(length) if length > i16::MAX as usize => self.error = Some(EncodeError::StringTooLong(length)),
            _ if self.flexible => self.length(length),
            _ => self.copy(&length.map_or(-1, |length| length as i16).to_be_bytes()),
        }
    }

    /// Writes the length of an array or of bytes, or null. One too wide for its field fails the frame's own limit.
    #[inline]
    pub fn length(&mut self, length: Option<usize>) {
        if self.flexible {
            self.varint(length.map_or(0, |length| length + 1));
        } else {
            self.copy(&length.map_or(-1, |length| length as i32).to_be_bytes());
        }
    }

    /// Ends a struct with those of its tagged fields that are `Some`. They come in rising order of tag.
    #[inline]
    pub fn tagged_fields(&mut self, fields: &[Option<(usize, &dyn Field)>]) {
        if self.flexible {
            self.varint(fields.iter().flatten().count());
            for &(tag, value) in fields.iter().flatten() {
                self.tagged_field(tag, value);
            }
        }
    }

    /// The value's size goes first and has no fixed width, so the value is encoded apart. Such fields are rare.
    fn tagged_field(&mut self, tag: usize, value: &dyn Field) {
        let mut apart = Writer::new(self.version, self.flexible);
        value.encode(&mut apart);
        match apart.finish() {
            Ok(frame) => {
                self.varint(tag);
                self.varint(frame.size_bytes - SIZE_BYTES);
                self.copy(&frame.to_bytes()[SIZE_BYTES..]);
            }
            Err(error) => self.error = Some(error),
        }
    }

    #[inline]
    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.buffer.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.buffer.push(value as u8);
    }

    pub fn finish(mut self) -> Result<Frame, EncodeError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let size_bytes = self.buffer.len() + self.shared.iter().map(|(_, payload)| payload.len()).sum::<usize>();
        let size = i32::try_from(size_bytes - SIZE_BYTES).map_err(|_| EncodeError::FrameTooLarge)?;
        self.buffer[..SIZE_BYTES].copy_from_slice(&size.to_be_bytes());

        let mut rest = Bytes::from(self.buffer);
        let mut pieces = SmallVec::with_capacity(2 * self.shared.len() + 1);
        let mut taken_bytes = 0;
        // A length or a batch's prefix comes before every payload, so none of these is empty.
        for (position, payload) in self.shared {
            pieces.push(rest.split_to(position - taken_bytes));
            pieces.push(payload);
            taken_bytes = position;
        }
        if !rest.is_empty() {
            pieces.push(rest);
        }
        Ok(Frame { pieces, size_bytes })
    }
}
