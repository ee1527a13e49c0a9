//! The client's side: a greeting, a proof, and the check that the server knew the password too.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use subtle::ConstantTimeEq;

use crate::ScramError;
use crate::keys::{Mechanism, xor};
use crate::text::{attributes, decode, encode, escape, new_nonce, utf8};

const HEADER: &str = "n,,";
/// With fewer, a proof would give a weak password away. More would keep the client busy.
const ITERATIONS: RangeInclusive<u32> = 4096..=1 << 20;

pub struct Attempt {
    mechanism: Mechanism,
    bare: String,
    nonce: String,
}

impl Attempt {
    /// With the first message.
    pub fn begin(mechanism: Mechanism, user: &str) -> (Self, String) {
        Self::begin_with(mechanism, user, new_nonce())
    }

    pub(crate) fn begin_with(mechanism: Mechanism, user: &str, nonce: String) -> (Self, String) {
        let bare = format!("n={},r={nonce}", escape(user));
        let message = format!("{HEADER}{bare}");
        (Self { mechanism, bare, nonce }, message)
    }

    /// Takes the server's challenge, and returns the last message. Takes milliseconds.
    pub fn prove(self, challenge: &[u8], password: &[u8]) -> Result<(Proved, String), ScramError> {
        let (Self { mechanism, bare, nonce: own_nonce }, challenge) = (self, utf8(challenge)?);
        let [nonce, salt, iterations] = attributes(challenge, ["r=", "s=", "i="])?;
        if !nonce.starts_with(&own_nonce) {
            return Err(ScramError::Malformed("it belongs to another exchange"));
        }
        let iterations = iterations.parse().ok().filter(|count| ITERATIONS.contains(count)).and_then(NonZeroU32::new);
        let iterations = iterations.ok_or(ScramError::Malformed("it asks for too few or too many iterations"))?;
        let [client_key, server_key] = mechanism.derive(password, &decode(salt)?, iterations);
        let signed = format!("c={},r={nonce}", encode(HEADER.as_bytes()));
        let transcript = format!("{bare},{challenge},{signed}");
        let sign = |key: &[u8]| mechanism.sign(key, transcript.as_bytes());
        let proof = xor(&client_key, &sign(&mechanism.hash(&client_key)));
        Ok((Proved { signature: sign(&server_key) }, format!("{signed},p={}", encode(&proof))))
    }
}

pub struct Proved {
    signature: Vec<u8>,
}

impl Proved {
    /// Takes the server's last message.
    pub fn verify(self, message: &[u8]) -> Result<(), ScramError> {
        let [signature] = attributes(utf8(message)?, ["v="])?;
        if decode(signature)?.ct_eq(&self.signature).into() { Ok(()) } else { Err(ScramError::WrongProof) }
    }
}
