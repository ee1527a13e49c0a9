//! The front end on a real node with two shards, seen through raw sockets.

mod client;
mod connections;
mod fetch;
mod list_offsets;
mod node;
mod produce;
mod requests;
mod stalls;
mod topics;
