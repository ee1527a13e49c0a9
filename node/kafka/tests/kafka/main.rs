//! The front end on a real node with two shards, seen through raw sockets.

mod admin;
mod client;
mod connections;
mod fetch;
mod groups;
mod list_offsets;
mod node;
mod produce;
mod requests;
mod sessions;
mod stalls;
mod topic_rules;
mod topics;
