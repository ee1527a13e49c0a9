//! The `firn` command: its flags and settings, the wiring of a node, and the life of the process.
//!
//! Nothing here touches a record. The other crates declare their settings and metrics, and this one gathers them.

mod admin_flags;
mod check;
mod command_line;
mod config;
mod demo;
mod drain;
mod failure;
mod inspect;
mod keys;
mod manual;
mod process;
mod report;
mod resources;
mod restore;
mod serve;
mod subscription;
mod topic;
mod tune;
mod user;
mod wiring;

pub use command_line::CommandLine;
pub use config::Config;
