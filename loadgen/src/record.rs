//! The value of a record, which carries all that is needed to check it.
//!
//! After a header, the content is a pseudo-random stream seeded by every header field and the length. So no
//! compressor shrinks it, a reader needs no copy of what was written, and a change anywhere shows as wrong content.
//! In a compressible value, each piece of the stream is written four times.

use crate::Finding;

const MAGIC: [u8; 4] = *b"flg1";
const COMPRESSIBLE_MAGIC: [u8; 4] = *b"flgc";
const PIECE_BYTES: usize = 32;
const PIECE_COPIES: usize = 4;
const HEADER_BYTES: usize = 32;

/// The header, and enough content to expose a change to it.
pub const RECORD_BYTES_MIN: usize = HEADER_BYTES + 8;

/// Tells one producer's records from all others, those of earlier runs included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WriterId(pub u64);

/// Who wrote a record, where to, and when.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub writer: WriterId,
    pub partition: i32,
    /// Counts this writer's records in this partition, from 0.
    pub sequence: u64,
    pub due_unix_ns: u64,
}

impl Identity {
    /// Fills `value`, which holds at least [`RECORD_BYTES_MIN`].
    pub fn write(&self, value: &mut [u8]) {
        let mut stream = self.stream(value.len());
        let (words, rest) = self.write_header(MAGIC, value).as_chunks_mut();
        for word in words {
            *word = stream.next_word().to_le_bytes();
        }
        rest.copy_from_slice(&stream.next_word().to_le_bytes()[..rest.len()]);
    }

    /// Like [`Identity::write`], with content that compresses to about a quarter.
    pub fn write_compressible(&self, value: &mut [u8]) {
        let mut stream = self.stream(value.len());
        for block in self.write_header(COMPRESSIBLE_MAGIC, value).chunks_mut(PIECE_BYTES * PIECE_COPIES) {
            block.copy_from_slice(&stream.next_block()[..block.len()]);
        }
    }

    /// Returns the room for the content.
    fn write_header<'a>(&self, magic: [u8; 4], value: &'a mut [u8]) -> &'a mut [u8] {
        let (header, content) = value.split_at_mut(HEADER_BYTES);
        header[..4].copy_from_slice(&magic);
        header[4..8].copy_from_slice(&self.partition.to_le_bytes());
        header[8..16].copy_from_slice(&self.writer.0.to_le_bytes());
        header[16..24].copy_from_slice(&self.sequence.to_le_bytes());
        header[24..].copy_from_slice(&self.due_unix_ns.to_le_bytes());
        content
    }

    /// The identity in `value`, if every byte is as it was written.
    pub fn read(value: &[u8]) -> Result<Self, Finding> {
        let is_compressible = value.starts_with(&COMPRESSIBLE_MAGIC);
        if value.len() < RECORD_BYTES_MIN || !(is_compressible || value.starts_with(&MAGIC)) {
            return Err(Finding::Foreign);
        }
        let (header, content) = value.split_at(HEADER_BYTES);
        let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        let identity = Self {
            partition: (field(0) >> 32) as i32,
            writer: WriterId(field(1)),
            sequence: field(2),
            due_unix_ns: field(3),
        };

        let mut stream = identity.stream(value.len());
        if is_compressible {
            let intact = content.chunks(PIECE_BYTES * PIECE_COPIES).all(|block| stream.next_block().starts_with(block));
            return if intact { Ok(identity) } else { Err(Finding::Content) };
        }
        let (words, rest) = content.as_chunks();
        let mut difference = 0;
        for word in words {
            difference |= u64::from_le_bytes(*word) ^ stream.next_word();
        }
        let intact = difference == 0 && stream.next_word().to_le_bytes().starts_with(rest);
        if intact { Ok(identity) } else { Err(Finding::Content) }
    }

    fn stream(&self, value_bytes: usize) -> Stream {
        let fields = [self.writer.0, self.partition as u64, self.sequence, self.due_unix_ns, value_bytes as u64];
        Stream(fields.into_iter().fold(0, |seed, field| Stream(seed ^ field).next_word()))
    }
}

/// A counter put through one wide multiplication. Words do not depend on each other, so several are made at once.
///
/// It is spelled out here because it is a format: topics outlive the version of any crate.
struct Stream(u64);

impl Stream {
    fn next_block(&mut self) -> [u8; PIECE_BYTES * PIECE_COPIES] {
        let piece: [_; PIECE_BYTES / 8] = std::array::from_fn(|_| self.next_word().to_le_bytes());
        let mut block = [0; PIECE_BYTES * PIECE_COPIES];
        block.as_chunks_mut::<PIECE_BYTES>().0.iter_mut().for_each(|copy| copy.copy_from_slice(piece.as_flattened()));
        block
    }

    #[inline(always)]
    fn next_word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let product = (self.0 as u128).wrapping_mul((self.0 ^ 0xb7e1_5162_8aed_2a6b) as u128);
        product as u64 ^ (product >> 64) as u64
    }
}

#[cfg(test)]
mod tests {
    use firn_records::{BatchBuilder, Codec};

    use super::*;

    const IDENTITY: Identity = Identity { writer: WriterId(7), partition: 3, sequence: 11, due_unix_ns: 1 << 60 };

    fn value(identity: Identity, value_bytes: usize) -> Vec<u8> {
        let mut value = vec![0; value_bytes];
        identity.write(&mut value);
        value
    }

    #[test]
    fn a_value_reads_back_at_every_length() {
        for value_bytes in RECORD_BYTES_MIN..100 {
            assert_eq!(Identity::read(&value(IDENTITY, value_bytes)), Ok(IDENTITY));
        }
    }

    #[test]
    fn every_flipped_bit_is_caught() {
        for value_bytes in [RECORD_BYTES_MIN, 77] {
            for bit in 0..value_bytes * 8 {
                let mut value = value(IDENTITY, value_bytes);
                value[bit / 8] ^= 1 << (bit % 8);
                assert!(Identity::read(&value).is_err(), "bit {bit} of {value_bytes} bytes");
            }
        }
    }

    #[test]
    fn cut_moved_and_spliced_content_is_caught() {
        let whole = value(IDENTITY, 96);
        assert!((0..96).all(|length| Identity::read(&whole[..length]).is_err()));

        let mut moved = whole.clone();
        moved[HEADER_BYTES..].rotate_left(8);
        assert_eq!(Identity::read(&moved), Err(Finding::Content));

        let neighbour = value(Identity { sequence: 12, ..IDENTITY }, 96);
        assert_eq!(Identity::read(&[&whole[..64], &neighbour[64..]].concat()), Err(Finding::Content));
    }

    #[test]
    fn a_compressible_value_shrinks_and_is_checked_as_closely() {
        let mut value = vec![0; 4001];
        IDENTITY.write_compressible(&mut value);
        assert_eq!(Identity::read(&value), Ok(IDENTITY));
        let mut builder = BatchBuilder::new(Codec::Lz4);
        builder.push(0, None, Some(&value), &[]);
        assert!((1000..1400).contains(&builder.finish().len()));
        for index in 0..value.len() {
            value[index] ^= 1;
            assert!(Identity::read(&value).is_err(), "byte {index}");
            value[index] ^= 1;
        }
    }

    #[test]
    fn content_does_not_compress() {
        let mut builder = BatchBuilder::new(Codec::Zstd);
        for sequence in 0..64 {
            builder.push(0, None, Some(&value(Identity { sequence, ..IDENTITY }, 4096)), &[]);
        }
        assert!(builder.finish().len() > 64 * (4096 - HEADER_BYTES));
    }
}
