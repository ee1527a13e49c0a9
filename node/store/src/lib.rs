//! Object stores behind one small trait: a directory, S3, and a deterministic one in memory.
//!
//! This is the only crate that names a cloud SDK. It knows nothing of logs: keys and bodies are opaque.

mod error;
mod key;
mod memory;
mod store;

pub use error::{Error, ErrorKind, Operation, Result};
pub use memory::{Call, MemoryStore, Usage, Verdict};
pub use store::{
    Condition, Entry, MAX_PARTS, MIN_PART_BYTES, Object, PAGE_ENTRIES, Page, Part, Store, Upload, Version,
};
