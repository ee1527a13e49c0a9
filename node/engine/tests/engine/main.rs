//! The whole engine in the simulation: shards, log and remote tier over a simulated disk and bucket.

mod changes;
mod checks;
mod compaction;
mod compaction_faults;
mod deletion;
mod drain;
mod keyed;
mod limits;
mod namespaces;
mod offload_policy;
mod outages;
mod pressure;
mod reads;
mod restore;
mod rig;
mod salvage;
mod schemas;
mod start;
mod table_search;
mod tiering;
