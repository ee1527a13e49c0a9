//! The shard runtime: pinned executors, scheduling classes, direct-I/O files, sockets, cross-shard calls and the clock.
//!
//! Code written against this crate also runs in [`sim::Simulation`], on a virtual clock and a disk that tears writes.
//! This is the only crate that names glommio or uses `unsafe`. It knows nothing of logs.

mod clock;
mod disk;
mod doorbell;
mod helper_threads;
pub mod host;
mod mailbox;
mod net;
mod nudge;
mod permits;
mod shard;
mod signal;
pub mod sim;
mod task;
mod timer;

pub use clock::{Moment, now, random_id, random_u64, wall_ms};
pub use disk::{BLOCK_BYTES, Buffer, Disk, DiskError, Entry, File, GateLimits, Mode, Space, align_down, align_up};
pub use helper_threads::{Helpers, off_shard};
pub use mailbox::{Inbox, Mailbox, Reply, Stopped, mailbox};
pub use net::{Accepted, Listener, Stream};
pub use permits::{Lease, Permits};
pub use shard::{ShardId, ShardOptions, ShardThread, StartError, run_unpinned, start_shard};
pub use signal::Signal;
pub use task::{Class, fatal, spawn, spawn_in, yield_if_needed, yield_now};
pub use timer::{sleep, sleep_until, timeout, timeout_at};
