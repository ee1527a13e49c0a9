//! Takes the protocol's primitives off a frame, trusting no number in it.

use bytes::Bytes;

use crate::DecodeError;

/// A position in a frame, the version it is read as, and the memory that reading it may still take.
pub struct Reader<'a> {
    frame: &'a Bytes,
    rest: &'a [u8],
    pub version: i16,
    /// Flexible versions have variable-length lengths, and tagged fields at the end of each struct.
    flexible: bool,
    budget_bytes: usize,
    spent_bytes: usize,
}

impl<'a> Reader<'a> {
    pub fn new(frame: &'a Bytes, version: i16, flexible: bool, budget_bytes: usize) -> Reader<'a> {
        Reader { frame, rest: frame, version, flexible, budget_bytes, spent_bytes: 0 }
    }

    pub fn left_bytes(&self) -> usize {
        self.rest.len()
    }

    pub fn spent_bytes(&self) -> usize {
        self.spent_bytes
    }

    #[inline]
    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (value, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*value)
    }

    /// The next bytes, sharing the frame's allocation.
    #[inline]
    pub fn shared(&mut self, length: usize) -> Result<Bytes, DecodeError> {
        Ok(self.frame.slice_ref(self.take(length)?))
    }

    /// The length of a string, or `None` for null.
    #[inline]
    pub fn string_length(&mut self) -> Result<Option<usize>, DecodeError> {
        if !self.flexible {
            return Ok(usize::try_from(i16::from_be_bytes(self.fixed()?)).ok());
        }
        match self.length()? {
            Some(length) if length > i16::MAX as usize => Err(DecodeError::StringTooLong(length)),
            length => Ok(length),
        }
    }

    /// The length of an array or of bytes, or `None` for null.
    #[inline]
    pub fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        if self.flexible {
            Ok((self.varint()? as usize).checked_sub(1))
        } else {
            Ok(usize::try_from(i32::from_be_bytes(self.fixed()?)).ok())
        }
    }

    /// Room for `count` elements. Each takes a byte of the frame at least, but may take far more in memory.
    #[inline]
    pub fn allocate<T>(&mut self, count: usize) -> Result<Vec<T>, DecodeError> {
        if count > self.rest.len() {
            return Err(DecodeError::Count { count, left_bytes: self.rest.len() });
        }
        self.spent_bytes = self.spent_bytes.saturating_add(count.saturating_mul(size_of::<T>()));
        if self.spent_bytes > self.budget_bytes {
            return Err(DecodeError::OverBudget { budget_bytes: self.budget_bytes });
        }
        Ok(Vec::with_capacity(count))
    }

    /// Calls `visit` with each tag, and a reader confined to its value. What `visit` does not read is skipped.
    #[inline]
    pub fn tagged_fields(
        &mut self,
        mut visit: impl FnMut(u32, &mut Reader<'a>) -> Result<(), DecodeError>,
    ) -> Result<(), DecodeError> {
        if !self.flexible {
            return Ok(());
        }
        for _ in 0..self.varint()? {
            let tag = self.varint()?;
            let length = self.varint()?;
            let value = self.take(length as usize)?;
            let after = std::mem::replace(&mut self.rest, value);
            visit(tag, self)?;
            self.rest = after;
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..length).ok_or(DecodeError::Truncated)
    }

    #[inline]
    fn varint(&mut self) -> Result<u32, DecodeError> {
        let mut value = 0u64;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.fixed()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return u32::try_from(value).map_err(|_| DecodeError::Varint);
            }
        }
        Err(DecodeError::Varint)
    }
}
