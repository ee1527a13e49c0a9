//! The local log: one journal per shard for durability, segments behind it for reading, indexes and recovery.
//!
//! An append is durable once its journal commit is. Segments are written later in large pieces, and a checkpoint
//! frees the journal files that they have made needless. This crate knows nothing of buckets or protocols.

mod append;
mod audit;
mod cache;
mod checkpoint;
mod compaction;
mod draft;
mod error;
mod frame;
mod inspect;
mod journal;
mod keyed;
mod log;
mod mend;
mod metrics;
mod partition;
mod read;
mod recovery;
mod removal;
mod reserve;
mod resumption;
mod salvage;
mod segment;
mod segment_files;
mod settings;
mod survey;
mod view;
mod write_behind;

pub use append::{AppendOptions, Appended};
pub use audit::{LocalFrames, LocalShape, sift};
pub use compaction::{Cleanliness, PassError, PassOptions, PassReport};
pub use error::{AppendError, Damage, ReadError, RecoveryError};
pub use frame::{Frame, FrameError, Gathered, Verified};
pub use inspect::{Line, Listing, Value, inspect_index, inspect_journal, inspect_roster, inspect_segment};
pub use journal::{JournalId, Roster};
pub use keyed::{Records, Table};
pub use log::{Log, LogOptions};
pub use mend::{MendError, Rewrite};
pub use partition::{Bell, Bounds, Ledger, Partition};
pub use recovery::{Recovered, RecoveredPartition, replay};
pub use reserve::FullShards;
pub use resumption::Resumption;
pub use salvage::{Loss, Offloaded, SET_ASIDE_ENDING, Salvage, plan_salvage};
pub use segment::{Extent, SealedSegment, SegmentNumber, StoredOffset, Summary, owner_of};
pub use settings::{LogBudget, LogSettings};
pub use survey::{Survey, survey};
pub use view::{LocalSegment, LocalView, Stretch};

/// The folders of a data directory that belong to the log.
pub const JOURNAL_FOLDER: &str = "journal";
pub const TOPICS_FOLDER: &str = "topics";
