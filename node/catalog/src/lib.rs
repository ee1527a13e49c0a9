//! Topics, namespaces, their settings, schemas and users, as an immutable snapshot and as the keyed records that it is
//! kept in; and the numbers and bucket copies of all keyed tables.
//!
//! Everything here is a pure function: the engine journals the records and publishes the snapshots. This crate knows
//! nothing of wire formats.

mod catalog;
mod choices;
mod error;
mod inert;
mod layers;
mod names;
mod namespaces;
mod offload;
mod overrides;
mod records;
mod schemas;
mod settings;
mod tables;
mod topic;
mod users;

pub use catalog::{Alteration, Catalog, Change, NewTopic, Unsaved};
pub use choices::{CleanupPolicy, Compression, QuotaPolicy, TimestampType};
pub use error::{NamespaceError, TopicError};
pub use inert::InertSettings;
pub use names::{DEFAULT_NAMESPACE, DEFAULT_TENANT, OFFSETS_TOPIC, TopicPath};
pub use namespaces::{CLUSTER, Namespace, Tenant};
pub use offload::{OffloadPolicy, TieringOrigin};
pub use overrides::{Edit, Overrides};
pub use records::{has_partition, producer_ids_record};
pub use schemas::{Compatibility, Schema, SchemaError, SchemaHistory, SchemaKind, SchemaVersion};
pub use settings::{CatalogSettings, Retention, TopicSettings};
pub use tables::{
    ATTACHED_TABLE, CATALOG_OBJECT, SLOTS, TABLE, attached_object, decode_table, encode_table, groups_object,
    groups_table, metadata_objects,
};
pub use topic::{Topic, check_topic_name};
pub use users::UserRecords;
