//! The remote tier: the bucket's formats, offload and expiry, the chunk cache and prefetch.
//!
//! A segment is *uploaded* when its objects are written, and *offloaded* once a committed head holds it. It *expires*
//! when a head drops it; its objects are then *garbage*, until a sweep has *deleted* them.
//!
//! A partition's `head` object is the only commit mark. Everything but the prefix calls and the key ring's file runs on
//! a shard. This crate knows nothing of protocols, nor of when a segment is due for offload or expiry.

mod audit;
mod error;
mod format;
mod keys;
mod mend;
mod metadata;
mod metrics;
mod object;
mod prefix;
mod read;
mod remote_folder;
mod remote_log;
mod requests;
mod settings;
#[cfg(test)]
mod tests;
mod tier;
mod view;
mod write;

pub use audit::{
    Copies, Flaw, Found, Object, ObjectName, Place, RemoteFrames, RemotePage, RemoteSegment, Step, Walk,
    is_segment_data,
};
pub use error::TierError;
pub use format::inspect::{
    SegmentObjects, inspect_head, inspect_manifest, inspect_metadata, inspect_owner, inspect_page,
    inspect_remote_index, inspect_remote_segment, inspect_state,
};
pub use keys::{KeyRing, KeyRingError, KeyRingFile, Keys};
pub use mend::{
    Adopted, adopt_partition, check_adoptable, rebuild_head_from_manifests, rebuild_index, rebuild_pages, rebuild_state,
};
pub use metadata::{discard_damaged_metadata, fence_metadata, get_metadata, put_metadata};
pub use prefix::{
    Claim, Owner, PrefixError, check_prefix, claim_any_prefix, claim_prefix, read_owner, rebuild_owner,
    take_over_prefix,
};
pub use read::{Loan, RemoteRead, remove_disk_caches};
pub use remote_log::RemoteLog;
pub use settings::{Compression, TierBudget, TierSettings};
pub use tier::Tier;
pub use view::RemoteView;
