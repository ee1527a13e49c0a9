//! The tier in the simulation, against a bucket in memory.

mod adoption;
mod audit;
mod clean_up;
mod commits;
mod compression;
mod damage;
mod disk_cache;
mod encryption;
mod fairness;
mod golden;
mod key_ring;
mod mending;
mod paging;
mod prefetch;
mod prefix;
mod rebuilt_heads;
mod rig;
mod source;
