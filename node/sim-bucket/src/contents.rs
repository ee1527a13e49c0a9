//! The objects and unfinished uploads.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;

/// An object or a part. A completed upload keeps its parts as pieces, so nothing is ever copied.
pub(crate) struct Blob {
    pub pieces: Vec<Bytes>,
    pub tag: String,
    pub modified: SystemTime,
}

impl Blob {
    pub fn size_bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len() as u64).sum()
    }

    pub fn slices(&self, range: &Range<u64>) -> Vec<Bytes> {
        let mut position = 0;
        let slices = self.pieces.iter().map(|piece| {
            let (start, end) = (position, position + piece.len() as u64);
            position = end;
            let within = |offset: u64| (offset.clamp(start, end) - start) as usize;
            piece.slice(within(range.start)..within(range.end))
        });
        slices.filter(|slice| !slice.is_empty()).collect()
    }
}

pub(crate) struct Upload {
    /// Whether it was begun with CRC32C, which every part and receipt must then carry.
    pub with_crc32c: bool,
    pub begun: SystemTime,
    pub parts: BTreeMap<i32, (Blob, Option<String>)>,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub objects: BTreeMap<String, Blob>,
    /// By key and id.
    pub uploads: BTreeMap<(String, String), Upload>,
    serial: u64,
}

impl Contents {
    /// Tags are opaque to clients, so a counter does, and spares the MD5 pass that S3 makes.
    pub fn next_tag(&mut self) -> String {
        self.serial += 1;
        format!("{:032x}", self.serial)
    }

    pub fn new_blob(&mut self, pieces: Vec<Bytes>) -> Blob {
        Blob { pieces, tag: self.next_tag(), modified: SystemTime::now() }
    }
}
