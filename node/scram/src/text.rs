//! The attributes that messages are made of.

use base64_simd::STANDARD;

use crate::ScramError;
use crate::keys::random_bytes;

pub fn utf8(message: &[u8]) -> Result<&str, ScramError> {
    str::from_utf8(message).map_err(|_| ScramError::Malformed("it is not UTF-8"))
}

/// The values of the attributes that `message` must begin with. Extensions may follow them.
pub fn attributes<'a, const N: usize>(message: &'a str, names: [&str; N]) -> Result<[&'a str; N], ScramError> {
    let (mut parts, mut values) = (message.split(','), [""; N]);
    for (name, value) in names.into_iter().zip(&mut values) {
        let found = parts.next().and_then(|part| part.strip_prefix(name)).filter(|value| !value.is_empty());
        *value = found.ok_or(ScramError::Malformed("an attribute is missing or out of place"))?;
    }
    Ok(values)
}

pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode_to_string(bytes)
}

pub fn decode(text: &str) -> Result<Vec<u8>, ScramError> {
    STANDARD.decode_to_vec(text).map_err(|_| ScramError::Malformed("an attribute is not base64"))
}

pub fn escape(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

pub fn unescape(name: &str) -> String {
    name.replace("=2C", ",").replace("=3D", "=")
}

pub fn new_nonce() -> String {
    encode(&random_bytes::<24>())
}
