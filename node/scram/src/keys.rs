//! From a password to the keys that stand for it.

use std::num::NonZeroU32;

use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};
use subtle::ConstantTimeEq;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mechanism {
    Sha256,
    Sha512,
}

impl Mechanism {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    /// As SASL has it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mechanism| mechanism.name() == name)
    }

    fn algorithm(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    pub(crate) fn sign(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.algorithm(), key), message).as_ref().to_vec()
    }

    pub fn hash(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.algorithm().digest_algorithm(), bytes).as_ref().to_vec()
    }

    /// The client's key and the server's. This is the slow step.
    pub(crate) fn derive(self, password: &[u8], salt: &[u8], iterations: NonZeroU32) -> [Vec<u8>; 2] {
        let derivation = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let mut salted = vec![0; self.algorithm().digest_algorithm().output_len()];
        pbkdf2::derive(derivation, iterations, salt, password, &mut salted);
        [b"Client Key", b"Server Key"].map(|label| self.sign(&salted, label))
    }
}

/// What a server keeps of a password.
#[derive(Clone, Eq, PartialEq)]
pub struct Verifier {
    pub mechanism: Mechanism,
    pub salt: Vec<u8>,
    pub iterations: NonZeroU32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl Verifier {
    /// The most that Kafka's Java client takes.
    const ITERATIONS: NonZeroU32 = NonZeroU32::new(16_384).unwrap();
    const SALT_BYTES: usize = 16;

    /// Takes milliseconds.
    pub fn new(mechanism: Mechanism, password: &[u8]) -> Self {
        Self::salted(mechanism, password, random_bytes::<{ Self::SALT_BYTES }>().into(), Self::ITERATIONS)
    }

    pub(crate) fn salted(mechanism: Mechanism, password: &[u8], salt: Vec<u8>, iterations: NonZeroU32) -> Self {
        let [client_key, server_key] = mechanism.derive(password, &salt, iterations);
        Self { mechanism, salt, iterations, stored_key: mechanism.hash(&client_key), server_key }
    }

    /// One that no password matches, for a user who does not exist. Its salt follows from `secret` and the name, so
    /// asking twice does not give it away.
    pub fn decoy(mechanism: Mechanism, secret: &[u8], user: &str) -> Self {
        let salt = mechanism.sign(secret, user.as_bytes())[..Self::SALT_BYTES].to_vec();
        let stored_key = mechanism.hash(&random_bytes::<32>());
        Self { mechanism, salt, iterations: Self::ITERATIONS, server_key: stored_key.clone(), stored_key }
    }

    /// Takes as long as [`Self::new`].
    pub fn matches(&self, password: &[u8]) -> bool {
        let [client_key, _] = self.mechanism.derive(password, &self.salt, self.iterations);
        self.has_client_key(&client_key)
    }

    pub(crate) fn has_client_key(&self, client_key: &[u8]) -> bool {
        self.mechanism.hash(client_key).ct_eq(&self.stored_key).into()
    }
}

/// Fit for a secret.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the kernel has random bytes");
    bytes
}

pub(crate) fn xor(left: &[u8], right: &[u8]) -> Vec<u8> {
    left.iter().zip(right).map(|(left, right)| left ^ right).collect()
}
