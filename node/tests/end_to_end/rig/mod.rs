//! What the tests drive a node with.

mod child;
mod client;
mod node;
mod wire;
mod writer;

use std::time::{Duration, Instant};

use tempfile::TempDir;

pub use self::child::{Child, firn};
pub use self::client::Client;
pub use self::node::{Home, Node, get, head_and_body, http};
pub use self::wire::Wire;
pub use self::writer::{BATCH_BYTES, Writer};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Under the build's own directory, since /tmp is often in memory.
pub fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// Tries `attempt` until it succeeds, and fails with its last complaint.
#[track_caller]
pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(complaint) => assert!(Instant::now() < deadline, "after {PATIENCE:?}: {complaint}"),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn require(condition: bool, complaint: impl Into<String>) -> Result<(), String> {
    if condition { Ok(()) } else { Err(complaint.into()) }
}
