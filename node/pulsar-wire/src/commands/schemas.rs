//! Reading and registering a topic's schemas.

use crate::{KeyValue, ServerError};

#[derive(Clone, PartialEq, prost::Message)]
pub struct Schema {
    #[prost(string, required, tag = 1)]
    pub name: String,
    #[prost(bytes = "vec", required, tag = 3)]
    pub data: Vec<u8>,
    #[prost(enumeration = "SchemaType", required, tag = 4)]
    pub kind: i32,
    #[prost(message, repeated, tag = 5)]
    pub properties: Vec<KeyValue>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, prost::Enumeration)]
pub enum SchemaType {
    None = 0,
    String = 1,
    Json = 2,
    Protobuf = 3,
    Avro = 4,
    Bool = 5,
    Int8 = 6,
    Int16 = 7,
    Int32 = 8,
    Int64 = 9,
    Float = 10,
    Double = 11,
    Date = 12,
    Time = 13,
    Timestamp = 14,
    KeyValue = 15,
    Instant = 16,
    LocalDate = 17,
    LocalTime = 18,
    LocalDateTime = 19,
    ProtobufNative = 20,
    AutoConsume = 21,
    External = 22,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GetSchema {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(string, required, tag = 2)]
    pub topic: String,
    #[prost(bytes = "vec", optional, tag = 3)]
    pub schema_version: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GetSchemaResponse {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(enumeration = "ServerError", optional, tag = 2)]
    pub error: Option<i32>,
    #[prost(string, optional, tag = 3)]
    pub message: Option<String>,
    #[prost(message, optional, tag = 4)]
    pub schema: Option<Schema>,
    #[prost(bytes = "vec", optional, tag = 5)]
    pub schema_version: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GetOrCreateSchema {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(string, required, tag = 2)]
    pub topic: String,
    #[prost(message, required, tag = 3)]
    pub schema: Schema,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct GetOrCreateSchemaResponse {
    #[prost(uint64, required, tag = 1)]
    pub request_id: u64,
    #[prost(enumeration = "ServerError", optional, tag = 2)]
    pub error: Option<i32>,
    #[prost(string, optional, tag = 3)]
    pub message: Option<String>,
    #[prost(bytes = "vec", optional, tag = 4)]
    pub schema_version: Option<Vec<u8>>,
}
