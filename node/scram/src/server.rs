//! The server's side: a greeting, a challenge, and the check of the proof.

use crate::ScramError;
use crate::keys::{Verifier, xor};
use crate::text::{attributes, decode, encode, new_nonce, unescape, utf8};

/// A client's first message.
pub struct Greeting {
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

impl Greeting {
    pub fn parse(message: &[u8]) -> Result<Self, ScramError> {
        let message = utf8(message)?;
        let rest = message.strip_prefix("n,").or(message.strip_prefix("y,"));
        let (acting_as, bare) = rest
            .and_then(|rest| rest.split_once(','))
            .ok_or(ScramError::Malformed("it has no header, or asks for channel binding"))?;
        let [user, nonce] = attributes(bare, ["n=", "r="])?;
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(user) {
            return Err(ScramError::Malformed("one user cannot act as another"));
        }
        let header = message[..message.len() - bare.len()].to_owned();
        Ok(Self { user: unescape(user), header, bare: bare.to_owned(), nonce: nonce.to_owned() })
    }

    /// With the message that answers the greeting.
    pub fn challenge(self, verifier: Verifier) -> (Challenge, String) {
        self.challenge_with(verifier, &new_nonce())
    }

    pub(crate) fn challenge_with(self, verifier: Verifier, own_nonce: &str) -> (Challenge, String) {
        let nonce = format!("{}{own_nonce}", self.nonce);
        let message = format!("r={nonce},s={},i={}", encode(&verifier.salt), verifier.iterations);
        (Challenge { verifier, header: self.header, nonce, transcript: format!("{},{message}", self.bare) }, message)
    }
}

pub struct Challenge {
    verifier: Verifier,
    header: String,
    nonce: String,
    transcript: String,
}

impl Challenge {
    /// Takes the client's last message, and returns the server's.
    pub fn verify(self, message: &[u8]) -> Result<String, ScramError> {
        let Self { verifier, header, nonce, transcript } = self;
        let (signed, proof) = utf8(message)?.rsplit_once(",p=").ok_or(ScramError::Malformed("it has no proof"))?;
        let [binding, echoed] = attributes(signed, ["c=", "r="])?;
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        if decode(binding)? != header.as_bytes() || !echoed.ends_with(&nonce) {
            return Err(ScramError::Malformed("it belongs to another exchange"));
        }
        let transcript = format!("{transcript},{signed}");
        let sign = |key| verifier.mechanism.sign(key, transcript.as_bytes());
        if !verifier.has_client_key(&xor(&decode(proof)?, &sign(&verifier.stored_key))) {
            return Err(ScramError::WrongProof);
        }
        Ok(format!("v={}", encode(&sign(&verifier.server_key))))
    }
}
