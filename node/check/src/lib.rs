//! Whether metadata, local segments and the bucket agree; how to mend them if not; and a node made from a bucket alone.
//!
//! A check changes nothing, and runs on a shard. This crate knows nothing of wire formats or of how consumers are stored.

mod advice;
mod bucket_only;
mod checker;
mod error;
mod finding;
mod identity;
mod local;
mod pace;
mod readers;
mod remote;
mod repair;
mod restore;
mod run;
mod salvage;
mod scope;
mod stopped;
mod subject;

pub use advice::Advice;
pub use bucket_only::BucketOnly;
pub use checker::Checker;
pub use error::CheckError;
pub use finding::{Finding, Kind, Omitted, Part, Reader, Report, Tally, Tier};
pub use identity::{IDENTITY_FILE, Identity, RestoreStage};
pub use pace::Pace;
pub use readers::{FindReaders, Lookup};
pub use repair::{
    AWAITS_START, Action, Attempt, Consent, Logs, Mender, Mending, Outcome, Repair, Step, StoppedNode, repair_bucket,
    rewrite_owner,
};
pub use restore::{Clamp, Ends, Restore, RestoreError, Restored, RestoredTopic};
pub use salvage::{JournalRepair, JournalSources};
pub use scope::Scope;
pub use stopped::Stopped;
pub use subject::{Subject, View};
