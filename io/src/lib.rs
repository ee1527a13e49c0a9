//! The shard runtime: pinned executors, direct I/O, sockets, and their simulated twins.
