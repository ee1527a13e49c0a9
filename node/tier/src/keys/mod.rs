//! Encryption's keys. A segment or a metadata object has a data key of its own, which a key of the ring wraps.

mod data_key;
mod file;
mod key_ring;

use std::sync::{Arc, PoisonError, RwLock};

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};
use ring::rand::SystemRandom;

pub(crate) use self::data_key::{DataKey, Purpose, TAG_BYTES, WrappedKey};
pub use self::file::{KeyRingError, KeyRingFile};
pub use self::key_ring::KeyRing;

type Material = [u8; 32];

/// The key ring in force, which all shards share.
#[derive(Clone, Debug)]
pub struct Keys(Arc<RwLock<Arc<KeyRing>>>);

impl Keys {
    pub fn new(ring: KeyRing) -> Self {
        Self(Arc::new(RwLock::new(Arc::new(ring))))
    }

    pub fn ring(&self) -> Arc<KeyRing> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn replace(&self, ring: KeyRing) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(ring);
    }
}

/// Always from the kernel: no seed may ever give a key or a nonce twice.
fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&SystemRandom::new(), &mut bytes).expect("getrandom is available");
    bytes
}

fn cipher(material: &Material) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, material).expect("the key has 256 bits"))
}
