//! SCRAM (RFC 5802 and 7677): a client proves that it knows a password, and the server keeps only a hash of it.
//!
//! As in Kafka, passwords are not normalised and there is no channel binding. This crate knows nothing of users, wire
//! formats or I/O.

mod client;
mod keys;
mod server;
mod text;

pub use client::{Attempt, Proved};
pub use keys::{Mechanism, Verifier, random_bytes};
pub use server::{Challenge, Greeting};

#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum ScramError {
    #[error("a SCRAM message is not valid: {0}")]
    Malformed(&'static str),
    #[error("the other side does not know the password")]
    WrongProof,
}

#[cfg(test)]
mod tests;
