//! The zigzag variable-length integers that records are made of.

/// Takes a 32-bit integer off the front of `input`. `None` if it is cut off or too wide.
#[inline(always)]
pub fn take_i32(input: &mut &[u8]) -> Option<i32> {
    let raw = u32::try_from(take_unsigned(input, 5)?).ok()?;
    Some((raw >> 1) as i32 ^ -((raw & 1) as i32))
}

/// Takes a 64-bit integer off the front of `input`. `None` if it is cut off or too long.
#[inline(always)]
pub fn take_i64(input: &mut &[u8]) -> Option<i64> {
    let raw = take_unsigned(input, 10)?;
    Some((raw >> 1) as i64 ^ -((raw & 1) as i64))
}

#[inline(always)]
fn take_unsigned(input: &mut &[u8], max_bytes: usize) -> Option<u64> {
    // Nearly every length and delta takes one byte or two.
    let (value, rest) = match **input {
        [low @ ..0x80, ref rest @ ..] => (u64::from(low), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => split_long(input, max_bytes)?,
    };
    *input = rest;
    Some(value)
}

fn split_long(input: &[u8], max_bytes: usize) -> Option<(u64, &[u8])> {
    let mut value = 0;
    for (index, &byte) in input.iter().take(max_bytes).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, &input[index + 1..]));
        }
    }
    None
}

#[inline]
pub fn put(output: &mut Vec<u8>, value: i64) {
    let mut raw = zigzag(value);
    while raw >= 0x80 {
        output.push(raw as u8 | 0x80);
        raw >>= 7;
    }
    output.push(raw as u8);
}

/// How many bytes [`put`] writes.
#[inline]
pub fn size_bytes(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

#[inline]
fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}
