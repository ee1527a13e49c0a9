//! The flags with which `firn` and `firn-loadgen` sign in to a node and trust its certificate.
//!
//! No secret is a flag's value, as every user of a host can read those. This crate knows nothing of sockets.

mod flags;
mod secret;

pub use flags::{CredentialFlags, Credentials, Login, VARIABLES};
pub use secret::Secret;
