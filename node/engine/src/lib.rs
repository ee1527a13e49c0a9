//! Shards, placement and retention, behind a protocol-neutral API: append, read, look up.
//!
//! A [`Node`] runs the shards. On each, a front end calls its [`Engine`], which passes the work to the shards that own
//! the partitions. This crate knows nothing of wire formats or consumers.

mod append;
mod attached;
mod budget;
mod check;
mod drain;
mod engine;
mod epochs;
mod handle;
mod hosted;
mod inspect;
mod look_up;
mod metrics;
mod orders;
mod own;
mod placement;
mod prefix;
mod read;
mod removal;
mod schemas;
mod settings;
mod start;
mod table_search;
mod tables;
mod topics;
mod upkeep;
mod uploads;
mod watch;

pub use append::{Append, AppendError, Appended, check_batch_size};
pub use attached::{attached_records, edit_attached};
pub use budget::{Budget, MIN_SHARD_MEMORY_BYTES};
pub use check::{CheckRun, CheckSettings, RepairRun, repair_stopped};
pub use drain::{Drain, Skipped};
pub use engine::Engine;
pub use epochs::Epochs;
pub use firn_log::{AppendError as LogAppendError, Bell, Bounds, Ledger, Records, Table};
pub use firn_tier::is_segment_data;
pub use handle::{Handle, Shard};
pub use inspect::{Holdings, Segment};
pub use look_up::{Found, Query};
pub use orders::{OffloadStatus, OrderError};
pub use own::{Intake, Own};
pub use read::{Fetched, Read, ReadError, ReadLimits};
pub use schemas::SchemaRefusal;
pub use settings::{EngineSettings, NodeSettings};
pub use start::{IDENTITY_FILE, LOCK_FILE, Node, Options, Placement, StartError, boot, lock_data_dir};
