//! Inspects and tunes the host, and measures a disk to size the I/O gate.
//!
//! Every look at the host and every change to it goes through a [`System`], whose root may be any directory. This crate
//! knows the shard runtime and nothing of logs.

mod change;
mod checks;
mod cores;
pub mod disk;
mod error;
mod record;
mod report;
mod system;
mod text;

pub use change::{Action, Changes, Outcome, apply, revert};
pub use checks::{Deployment, inspect};
pub use error::TuneError;
pub use report::{Report, Row, Status};
pub use system::System;
