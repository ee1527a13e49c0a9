//! Finding topics, their partitions and their brokers.

use crate::ServerError;

#[derive(Clone, PartialEq, prost::Message)]
pub struct PartitionedMetadata {
    #[prost(string, required, tag = 1)]
    pub topic: String,
    #[prost(uint64, required, tag = 2)]
    pub request_id: u64,
    #[prost(bool, required, tag = 6, default = "true")]
    pub metadata_auto_creation_enabled: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct PartitionedMetadataResponse {
    #[prost(uint32, required, tag = 1)]
    pub partitions: u32,
    #[prost(uint64, required, tag = 2)]
    pub request_id: u64,
    #[prost(enumeration = "MetadataOutcome", required, tag = 3)]
    pub response: i32,
    #[prost(enumeration = "ServerError", optional, tag = 4)]
    pub error: Option<i32>,
    #[prost(string, optional, tag = 5)]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, prost::Enumeration)]
pub enum MetadataOutcome {
    Success = 0,
    Failed = 1,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Lookup {
    #[prost(string, required, tag = 1)]
    pub topic: String,
    #[prost(uint64, required, tag = 2)]
    pub request_id: u64,
    #[prost(bool, required, tag = 3)]
    pub authoritative: bool,
    #[prost(string, optional, tag = 7)]
    pub advertised_listener_name: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct LookupResponse {
    #[prost(string, optional, tag = 1)]
    pub broker_service_url: Option<String>,
    #[prost(string, optional, tag = 2)]
    pub broker_service_url_tls: Option<String>,
    #[prost(enumeration = "LookupOutcome", required, tag = 3)]
    pub response: i32,
    #[prost(uint64, required, tag = 4)]
    pub request_id: u64,
    #[prost(bool, required, tag = 5)]
    pub authoritative: bool,
    #[prost(enumeration = "ServerError", optional, tag = 6)]
    pub error: Option<i32>,
    #[prost(string, optional, tag = 7)]
    pub message: Option<String>,
    #[prost(bool, required, tag = 8)]
    pub proxy_through_service_url: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, prost::Enumeration)]
pub enum LookupOutcome {
    Redirect = 0,
    Connect = 1,
    Failed = 2,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GetTopicsOfNamespace {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(string, required, tag = 2)]
    pub namespace: String,
    #[prost(enumeration = "TopicDomain", required, tag = 3)]
    pub mode: i32,
    #[prost(string, optional, tag = 4)]
    pub topics_pattern: Option<String>,
    #[prost(string, optional, tag = 5)]
    pub topics_hash: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, prost::Enumeration)]
pub enum TopicDomain {
    Persistent = 0,
    NonPersistent = 1,
    All = 2,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GetTopicsOfNamespaceResponse {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(string, repeated, tag = 2)]
    pub topics: Vec<String>,
    #[prost(bool, required, tag = 3)]
    pub filtered: bool,
    #[prost(string, optional, tag = 4)]
    pub topics_hash: Option<String>,
    #[prost(bool, required, tag = 5, default = "true")]
    pub changed: bool,
}
