//! AES-256-GCM under a key that serves one owner: one attempt at a segment, or one write of a metadata object.

use ring::aead::{Aad, LessSafeKey, NONCE_LEN, Nonce};

use super::{Keys, Material, cipher, random};

/// What encryption adds to each message.
pub(crate) const TAG_BYTES: usize = 16;

/// What a message is. With its position it makes the nonce, so the numbers never change.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Chunk = 1,
    Producers = 2,
    Metadata = 3,
    Index = 4,
}

/// A data key as the bucket holds it.
#[derive(Clone, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct WrappedKey {
    /// Of the ring's key.
    pub id: String,
    nonce: [u8; NONCE_LEN],
    sealed: [u8; size_of::<Material>() + TAG_BYTES],
}

pub(crate) struct DataKey {
    cipher: LessSafeKey,
    /// Is bound to the wrapped key, and to every message.
    owner: Vec<u8>,
}

impl DataKey {
    /// A random key, and the same wrapped by the ring's current key.
    pub fn generate(keys: &Keys, owner: Vec<u8>) -> (Self, WrappedKey) {
        let (ring, material, nonce): (_, Material, _) = (keys.ring(), random(), random());
        let id = ring.current().to_owned();
        let wrapper = ring.material(&id).expect("a ring holds its current key");
        let mut sealed = material.to_vec();
        seal(&cipher(wrapper), nonce, &[&owner, id.as_bytes()].concat(), &mut sealed);
        let sealed = sealed.try_into().expect("a key and a tag");
        (Self { cipher: cipher(&material), owner }, WrappedKey { id, nonce, sealed })
    }

    /// The error is for a person.
    pub fn recover(keys: Option<&Keys>, wrapped: &WrappedKey, owner: Vec<u8>) -> Result<Self, String> {
        let WrappedKey { id, nonce, mut sealed } = wrapped.clone();
        let needs = |rest: &str| format!("it is encrypted with the key {id:?}, {rest}");
        let unset = || needs("and this node has no key ring: set remote.encryption.keyring");
        let ring = keys.ok_or_else(unset)?.ring();
        let wrapper = ring.material(&id).ok_or_else(|| needs("which the key ring lacks: put that key back"))?;
        let material =
            open(&cipher(wrapper), nonce, &[&owner, id.as_bytes()].concat(), &mut sealed).ok_or_else(|| {
                needs(
                    "and the ring's key of that id does not fit: put the right key back, or a good copy of the object",
                )
            })?;
        Ok(Self { cipher: cipher(material.try_into().expect("a key")), owner })
    }

    /// Encrypts in place, and appends the tag. A key must never see one `purpose` and `position` twice.
    pub fn encrypt(&self, purpose: Purpose, position: u64, facts: &[u8], bytes: &mut Vec<u8>) {
        seal(&self.cipher, nonce(purpose, position), &[&self.owner, facts].concat(), bytes);
    }

    /// Decrypts in place, and returns the length without the tag. `None` unless all is as [`Self::encrypt`] had it.
    pub fn decrypt(&self, purpose: Purpose, position: u64, facts: &[u8], bytes: &mut [u8]) -> Option<usize> {
        open(&self.cipher, nonce(purpose, position), &[&self.owner, facts].concat(), bytes).map(<[u8]>::len)
    }

    /// For the one message of its purpose.
    pub fn decrypt_whole(&self, purpose: Purpose, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let size_bytes = self.decrypt(purpose, 0, &[], &mut bytes)?;
        bytes.truncate(size_bytes);
        Some(bytes)
    }
}

fn nonce(purpose: Purpose, position: u64) -> [u8; NONCE_LEN] {
    let mut nonce = [0; NONCE_LEN];
    nonce[..4].copy_from_slice(&(purpose as u32).to_le_bytes());
    nonce[4..].copy_from_slice(&position.to_le_bytes());
    nonce
}

fn seal(cipher: &LessSafeKey, nonce: [u8; NONCE_LEN], associated: &[u8], bytes: &mut Vec<u8>) {
    bytes.reserve_exact(TAG_BYTES);
    let sealed = cipher.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(associated), bytes);
    sealed.expect("a message is far below 64 GiB");
}

fn open<'a>(cipher: &LessSafeKey, nonce: [u8; NONCE_LEN], associated: &[u8], bytes: &'a mut [u8]) -> Option<&'a [u8]> {
    Some(cipher.open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(associated), bytes).ok()?)
}
