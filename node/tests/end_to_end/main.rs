//! The real `firn` binary as a child process, on a real disk. One test binary, so that the S3 SDK is linked once.

mod admin;
mod bucket_faults;
mod check;
mod client_limits;
mod config;
mod crashes;
mod demo;
mod disk_space;
mod drain;
mod golden;
mod inspect;
mod keys;
mod lifecycle;
mod pulsar_admin;
mod pulsar_names;
mod reference;
mod refusals;
mod repair;
mod rig;
mod security;
mod status;
mod tiers;
mod topics;
