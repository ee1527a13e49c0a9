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

/// The checksum of two runs of bytes one after the other, from the checksum of each. Its time does not grow with their
/// size, and is about that of reading 8 KiB.
pub fn crc32c_join(first: u32, second: u32, second_bytes: u32) -> u32 {
    let bits = (0..u32::BITS as usize).filter(|bit| second_bytes >> bit & 1 == 1);
    bits.fold(first, |shifted, bit| multiply(shifted, SHIFTS[bit])) ^ second
}

/// What following a message with 2^n bytes multiplies its checksum by: x^(8 * 2^n).
const SHIFTS: [u32; 32] = {
    let mut shifts = [1 << (31 - 8); 32];
    let mut place = 1;
    while place < 32 {
        shifts[place] = multiply(shifts[place - 1], shifts[place - 1]);
        place += 1;
    }
    shifts
};

/// Of polynomials modulo Castagnoli's, with x^0 in the highest bit.
const fn multiply(mut left: u32, mut right: u32) -> u32 {
    const POLYNOMIAL: u32 = 0x82f6_3b78;
    let mut product = 0;
    while left != 0 {
        product ^= right * (left >> 31);
        right = (right >> 1) ^ (POLYNOMIAL * (right & 1));
        left <<= 1;
    }
    product
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_an_independent_implementation_at_every_length_and_alignment() {
        let bytes: Vec<u8> = (0..5000u32).map(|place| (place.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        for length in 0..4900 {
            let (start, rest) = bytes[..length + length % 67].split_at(length % 67);
            assert_eq!(super::crc32c(rest), crc32c::crc32c(rest));
            let whole = crc32c::crc32c(&[start, rest].concat());
            assert_eq!(super::crc32c_append(super::crc32c(start), rest), whole);
            assert_eq!(super::crc32c_join(super::crc32c(start), super::crc32c(rest), length as u32), whole);
        }
    }

    #[test]
    fn joining_holds_for_every_power_of_two() {
        for length in (0..32).map(|bit| 1 << bit | 5) {
            assert_eq!(
                super::crc32c_join(0xdead_beef, 7, length),
                crc32c::crc32c_combine(0xdead_beef, 7, length as usize)
            );
        }
    }
}
