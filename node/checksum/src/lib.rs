//! CRC32C, the checksum of everything that firn stores or sends.
//!
//! `crc-fast` does the work. It uses carry-less multiplication where the processor has it, which is two to three times
//! as fast on a record batch as the `crc32c` crate's instruction loop.

use crc_fast::{CrcAlgorithm, Digest};

pub fn crc32c(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// The checksum of what `checksum` covers, followed by `bytes`.
pub fn crc32c_append(checksum: u32, bytes: &[u8]) -> u32 {
    let mut digest = Digest::new_with_init_state(CrcAlgorithm::Crc32Iscsi, u64::from(!checksum));
    digest.update(bytes);
    digest.finalize() as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_an_independent_implementation_at_every_length_and_alignment() {
        let bytes: Vec<u8> = (0..5000u32).map(|place| (place.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for length in 0..4900 {
            let (start, rest) = bytes[..length + length % 67].split_at(length % 67);
            assert_eq!(super::crc32c(rest), crc32c::crc32c(rest));
            assert_eq!(super::crc32c_append(super::crc32c(start), rest), crc32c::crc32c(&[start, rest].concat()));
        }
    }
}
