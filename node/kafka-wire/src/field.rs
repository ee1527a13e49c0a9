//! The wire form of each type that a message's field can have.

use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use firn_records::TopicId;

use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ApiKey, DecodeError, ErrorCode};

/// A value with a wire form.
pub trait Field {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError>
    where
        Self: Sized;

    fn encode(&self, writer: &mut Writer);
}

/// A value that follows its length. A special length stands for null, so these alone can be in an `Option`.
pub trait Prefixed: Sized {
    fn decode_nullable(reader: &mut Reader<'_>) -> Result<Option<Self>, DecodeError>;

    fn encode_nullable(value: Option<&Self>, writer: &mut Writer);
}

impl<T: Prefixed> Field for T {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<T, DecodeError> {
        T::decode_nullable(reader)?.ok_or(DecodeError::Null)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        T::encode_nullable(Some(self), writer);
    }
}

impl<T: Prefixed> Field for Option<T> {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Option<T>, DecodeError> {
        T::decode_nullable(reader)
    }

    #[inline]
    fn encode(&self, writer: &mut Writer) {
        T::encode_nullable(self.as_ref(), writer);
    }
}

impl Prefixed for ByteString {
    #[inline]
    fn decode_nullable(reader: &mut Reader<'_>) -> Result<Option<ByteString>, DecodeError> {
        let Some(length) = reader.string_length()? else { return Ok(None) };
        ByteString::try_from(reader.shared(length)?).map(Some).map_err(|_| DecodeError::Utf8)
    }

    #[inline]
    fn encode_nullable(value: Option<&ByteString>, writer: &mut Writer) {
        encode_string(value.map(ByteString::as_str), writer);
    }
}

#[inline]
pub fn encode_string(value: Option<&str>, writer: &mut Writer) {
    writer.string_length(value.map(str::len));
    writer.copy(value.unwrap_or_default().as_bytes());
}

impl Prefixed for Bytes {
    #[inline]
    fn decode_nullable(reader: &mut Reader<'_>) -> Result<Option<Bytes>, DecodeError> {
        reader.length()?.map(|length| reader.shared(length)).transpose()
    }

    #[inline]
    fn encode_nullable(value: Option<&Bytes>, writer: &mut Writer) {
        writer.length(value.map(Bytes::len));
        match value {
            Some(bytes) if Writer::shares(bytes.len()) => writer.share(bytes.clone()),
            Some(bytes) => writer.copy(bytes),
            None => {}
        }
    }
}

impl<T: Field> Prefixed for Vec<T> {
    fn decode_nullable(reader: &mut Reader<'_>) -> Result<Option<Vec<T>>, DecodeError> {
        let Some(count) = reader.length()? else { return Ok(None) };
        let mut elements = reader.allocate(count)?;
        for _ in 0..count {
            elements.push(T::decode(reader)?);
        }
        Ok(Some(elements))
    }

    fn encode_nullable(value: Option<&Vec<T>>, writer: &mut Writer) {
        writer.length(value.map(Vec::len));
        for element in value.into_iter().flatten() {
            element.encode(writer);
        }
    }
}

/// A 16-byte id of anything but a topic.
#[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
pub struct Uuid(pub [u8; 16]);

impl fmt::Debug for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

macro_rules! fixed_width {
    ($($type:ty: $from_bytes:expr, $to_bytes:expr;)*) => {$(
        impl Field for $type {
            #[inline]
            fn decode(reader: &mut Reader<'_>) -> Result<$type, DecodeError> {
                reader.fixed().map($from_bytes)
            }

            #[inline]
            fn encode(&self, writer: &mut Writer) {
                writer.copy(&$to_bytes(*self));
            }
        }
    )*};
}

fixed_width! {
    i8: i8::from_be_bytes, i8::to_be_bytes;
    i16: i16::from_be_bytes, i16::to_be_bytes;
    i32: i32::from_be_bytes, i32::to_be_bytes;
    i64: i64::from_be_bytes, i64::to_be_bytes;
    bool: |[byte]| byte != 0, |value| [u8::from(value)];
    Uuid: Uuid, |Uuid(bytes)| bytes;
    TopicId: TopicId, |TopicId(bytes)| bytes;
    ApiKey: |bytes| ApiKey(i16::from_be_bytes(bytes)), |ApiKey(key)| key.to_be_bytes();
    ErrorCode: |bytes| ErrorCode(i16::from_be_bytes(bytes)), |ErrorCode(code)| code.to_be_bytes();
}
