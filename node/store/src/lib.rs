//! Object stores behind one small trait: a directory, the clouds (feature `clouds`), and a deterministic one in memory.
//!
//! This is the only crate that names a cloud SDK. Real stores work on a small runtime of their own, so any executor
//! can await them. It knows nothing of logs: keys and bodies are opaque.

#[cfg(feature = "clouds")]
mod azure;
mod backend;
mod directory;
mod driver;
mod error;
#[cfg(feature = "clouds")]
mod gcs;
mod key;
mod location;
mod memory;
mod metrics;
mod open;
#[cfg(feature = "clouds")]
mod rest;
#[cfg(feature = "clouds")]
mod s3;
mod settings;
mod store;
mod watchdog;

pub use error::{Error, ErrorKind, Operation, Result};
pub use location::{Location, LocationError};
pub use memory::{Call, MemoryStore, Usage, Verdict};
pub use open::{Options, S3Access, ThreadHook, open};
pub use settings::{Addressing, Checksum, ServerEncryption, StorageClass, StoreSettings};
pub use store::{
    Condition, DatedUploads, Entry, MAX_PARTS, MIN_PART_BYTES, Object, PAGE_ENTRIES, Page, Part, Store, Upload, Version,
};
