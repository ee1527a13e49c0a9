//! The headers around a message, and the calls that turn whole frames into messages and back.
//!
//! A header of a flexible version ends in tagged fields. Only the API says which versions those are, so they are read
//! with the body, and a header can be decoded whatever its API and version.

use std::ops::RangeInclusive;

use bytes::{Buf, Bytes};
use bytestring::ByteString;

use crate::field::{Field, encode_string};
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ApiKey, DecodeError, EncodeError, Frame};

/// The request of one API.
pub trait Request: Field + Sized {
    const KEY: ApiKey;
    /// The versions that this crate can encode and decode.
    const VERSIONS: RangeInclusive<i16>;
    /// The first version with compact lengths and tagged fields.
    const FLEXIBLE_FROM: i16;

    type Response: Response<Request = Self>;
}

/// The response of one API.
pub trait Response: Field + Sized {
    type Request: Request<Response = Self>;
}

/// What comes before the body of every request.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    pub api_version: i16,
    pub correlation_id: i32,
    /// Empty if the client sent null.
    pub client_id: ByteString,
}

impl RequestHeader {
    /// Takes the header off the front of `frame`, and leaves what [`decode_body`](Self::decode_body) reads.
    pub fn decode(frame: &mut Bytes) -> Result<RequestHeader, DecodeError> {
        let reader = &mut Reader::new(frame, 0, false, 0);
        let (api_key, api_version, correlation_id) =
            (ApiKey::decode(reader)?, i16::decode(reader)?, i32::decode(reader)?);
        let length = reader.string_length()?.unwrap_or(0);
        // A client id is only a label, and Kafka serves a client whose label is not UTF-8.
        let client_id = ByteString::from_utf8(reader.shared(length)?)
            .unwrap_or_else(|error| String::from_utf8_lossy(&error.into_bytes()).into_owned().into());
        let header_bytes = frame.len() - reader.left_bytes();
        frame.advance(header_bytes);
        Ok(RequestHeader { api_key, api_version, correlation_id, client_id })
    }

    /// Decodes the rest of the frame as `R`, the request of this header's API, allocating at most `budget_bytes`.
    pub fn decode_body<R: Request>(&self, rest: &Bytes, budget_bytes: usize) -> Result<R, DecodeError> {
        self.decode_measured(rest, budget_bytes).map(|(request, _)| request)
    }

    /// As [`decode_body`](Self::decode_body), and also says how many bytes it allocated.
    pub fn decode_measured<R: Request>(&self, rest: &Bytes, budget_bytes: usize) -> Result<(R, usize), DecodeError> {
        debug_assert_eq!(self.api_key, R::KEY);
        let mut reader = reader::<R>(rest, self.api_version, budget_bytes)?;
        reader.tagged_fields(|_, _| Ok(()))?;
        // Bytes after the body are ignored, as Kafka ignores them.
        Ok((R::decode(&mut reader)?, reader.spent_bytes()))
    }
}

/// What comes before the body of every response.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ResponseHeader {
    pub correlation_id: i32,
}

impl ResponseHeader {
    /// Takes the header off the front of `frame`, and leaves what [`decode_body`](Self::decode_body) reads.
    pub fn decode(frame: &mut Bytes) -> Result<ResponseHeader, DecodeError> {
        Ok(ResponseHeader { correlation_id: frame.try_get_i32().map_err(|_| DecodeError::Truncated)? })
    }

    /// Decodes the rest of the frame as the response to a request of `version`, allocating at most `budget_bytes`.
    pub fn decode_body<R: Response>(&self, rest: &Bytes, version: i16, budget_bytes: usize) -> Result<R, DecodeError> {
        let mut reader = reader::<R::Request>(rest, version, budget_bytes)?;
        if header_may_have_tags::<R>() {
            reader.tagged_fields(|_, _| Ok(()))?;
        }
        R::decode(&mut reader)
    }
}

/// Encodes the size, the header and `request`.
pub fn encode_request<R: Request>(
    correlation_id: i32,
    version: i16,
    client_id: &str,
    request: &R,
) -> Result<Frame, EncodeError> {
    let mut writer = writer::<R>(version)?;
    R::KEY.encode(&mut writer);
    version.encode(&mut writer);
    correlation_id.encode(&mut writer);
    // The client id keeps its old form in every version.
    let flexible = std::mem::replace(&mut writer.flexible, false);
    encode_string(Some(client_id), &mut writer);
    writer.flexible = flexible;
    writer.tagged_fields(&[]);
    request.encode(&mut writer);
    writer.finish()
}

/// Encodes the size, the header and `response`.
pub fn encode_response<R: Response>(correlation_id: i32, version: i16, response: &R) -> Result<Frame, EncodeError> {
    let mut writer = writer::<R::Request>(version)?;
    correlation_id.encode(&mut writer);
    if header_may_have_tags::<R>() {
        writer.tagged_fields(&[]);
    }
    response.encode(&mut writer);
    writer.finish()
}

/// A client reads the answer to ApiVersions before it knows what the server speaks, so that header never changes.
fn header_may_have_tags<R: Response>() -> bool {
    R::Request::KEY != ApiKey::API_VERSIONS
}

fn reader<R: Request>(bytes: &Bytes, version: i16, budget_bytes: usize) -> Result<Reader<'_>, DecodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(DecodeError::UnsupportedVersion { key: R::KEY, version });
    }
    Ok(Reader::new(bytes, version, version >= R::FLEXIBLE_FROM, budget_bytes))
}

fn writer<R: Request>(version: i16) -> Result<Writer, EncodeError> {
    if !R::VERSIONS.contains(&version) {
        return Err(EncodeError::UnsupportedVersion { key: R::KEY, version });
    }
    Ok(Writer::new(version, version >= R::FLEXIBLE_FROM))
}
