//! Opening a connection, keeping it alive, and the answers that any request may get.

#[derive(Clone, PartialEq, prost::Message)]
pub struct Connect {
    #[prost(string, required, tag = 1)]
    pub client_version: String,
    #[prost(bytes = "vec", optional, tag = 3)]
    pub auth_data: Option<Vec<u8>>,
    #[prost(int32, required, tag = 4)]
    pub protocol_version: i32,
    #[prost(string, optional, tag = 5)]
    pub auth_method_name: Option<String>,
    #[prost(string, optional, tag = 6)]
    pub proxy_to_broker_url: Option<String>,
    #[prost(message, optional, tag = 10)]
    pub feature_flags: Option<FeatureFlags>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Connected {
    #[prost(string, required, tag = 1)]
    pub server_version: String,
    #[prost(int32, required, tag = 2)]
    pub protocol_version: i32,
    #[prost(int32, optional, tag = 3)]
    pub max_message_size: Option<i32>,
    #[prost(message, optional, tag = 4)]
    pub feature_flags: Option<FeatureFlags>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct FeatureFlags {
    #[prost(bool, required, tag = 2)]
    pub supports_broker_entry_metadata: bool,
    #[prost(bool, required, tag = 4)]
    pub supports_topic_watchers: bool,
    #[prost(bool, required, tag = 5)]
    pub supports_get_partitioned_metadata_without_auto_creation: bool,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Ping {}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Pong {}

#[derive(Clone, PartialEq, prost::Message)]
pub struct Success {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
}

/// Pulsar's `CommandError`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Failure {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(enumeration = "ServerError", required, tag = 2)]
    pub error: i32,
    #[prost(string, required, tag = 3)]
    pub message: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, prost::Enumeration)]
pub enum ServerError {
    Unknown = 0,
    Metadata = 1,
    Persistence = 2,
    Authentication = 3,
    Authorization = 4,
    ConsumerBusy = 5,
    ServiceNotReady = 6,
    ProducerBlockedQuotaExceededError = 7,
    ProducerBlockedQuotaExceededException = 8,
    Checksum = 9,
    UnsupportedVersion = 10,
    TopicNotFound = 11,
    SubscriptionNotFound = 12,
    ConsumerNotFound = 13,
    TooManyRequests = 14,
    TopicTerminated = 15,
    ProducerBusy = 16,
    InvalidTopicName = 17,
    IncompatibleSchema = 18,
    ConsumerAssign = 19,
    TransactionCoordinatorNotFound = 20,
    InvalidTxnStatus = 21,
    NotAllowed = 22,
    TransactionConflict = 23,
    TransactionNotFound = 24,
    ProducerFenced = 25,
}
