//! The APIs that describe and change topics and the node.

mod alter_configs;
mod changes;
mod create_partitions;
mod create_topics;
mod delete_records;
mod delete_topics;
mod describe_cluster;
mod describe_configs;
mod describe_log_dirs;
mod sources;
