//! The last offset of each key, in a table of fixed size.
//!
//! A key is known by 128 bits of SHA-256 over a secret and the key. The secret is new for every pass, so a client can
//! neither make two keys pass for one nor crowd a part of the table.

use firn_records::Offset;
use sha2::{Digest, Sha256};

/// The two halves of a digest, and one more than the offset. All zero while it is free.
type Slot = [u64; 3];

#[derive(Default)]
pub(super) struct KeyMap {
    secret: [u8; 16],
    slots: Vec<Slot>,
    /// A fifth of the slots stays free, which keeps searches short and ends each of them.
    room: usize,
}

impl KeyMap {
    /// It takes no more of `max_bytes` than `max_keys` need, and has room for one key at least.
    pub fn new(secret: [u8; 16], max_bytes: usize, max_keys: u64) -> Self {
        let count = max_keys.saturating_mul(2).min((max_bytes / size_of::<Slot>()) as u64).max(2) as usize;
        Self { secret, slots: vec![[0; 3]; count], room: count * 4 / 5 }
    }

    /// Returns whether there was room.
    pub fn insert(&mut self, key: &[u8], offset: Offset) -> bool {
        let (place, [high, low]) = self.find(key);
        if self.slots[place][2] == 0 {
            let Some(room) = self.room.checked_sub(1) else { return false };
            self.room = room;
        }
        self.slots[place] = [high, low, offset.0 + 1];
        true
    }

    pub fn get(&self, key: &[u8]) -> Option<Offset> {
        self.slots[self.find(key).0][2].checked_sub(1).map(Offset)
    }

    /// The key's slot, or the free one that it would take, and its digest.
    fn find(&self, key: &[u8]) -> (usize, [u64; 2]) {
        let hash = Sha256::new().chain_update(self.secret).chain_update(key).finalize();
        let digest = [0, 8].map(|at| u64::from_le_bytes(*hash[at..].first_chunk().expect("it has 32 bytes")));
        let mut place = (digest[0] % self.slots.len() as u64) as usize;
        while self.slots[place][2] != 0 && self.slots[place][..2] != digest {
            place = (place + 1) % self.slots.len();
        }
        (place, digest)
    }
}
