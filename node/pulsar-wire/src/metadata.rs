//! A message's metadata in full, for a client and for those who inspect messages.

use prost::Message as _;

use crate::frame::put_sized;

#[derive(Clone, PartialEq, prost::Message)]
pub struct MessageMetadata {
    #[prost(string, required, tag = 1)]
    pub producer_name: String,
    #[prost(uint64, required, tag = 2)]
    pub sequence_id: u64,
    #[prost(uint64, required, tag = 3)]
    pub publish_time_ms: u64,
    #[prost(message, repeated, tag = 4)]
    pub properties: Vec<KeyValue>,
    #[prost(string, optional, tag = 5)]
    pub replicated_from: Option<String>,
    #[prost(string, optional, tag = 6)]
    pub partition_key: Option<String>,
    #[prost(string, repeated, tag = 7)]
    pub replicate_to: Vec<String>,
    #[prost(enumeration = "Compression", optional, tag = 8)]
    pub compression: Option<i32>,
    #[prost(uint32, optional, tag = 9)]
    pub uncompressed_size: Option<u32>,
    #[prost(int32, optional, tag = 11)]
    pub num_messages_in_batch: Option<i32>,
    #[prost(uint64, optional, tag = 12)]
    pub event_time_ms: Option<u64>,
    #[prost(message, repeated, tag = 13)]
    pub encryption_keys: Vec<EncryptionKey>,
    #[prost(string, optional, tag = 14)]
    pub encryption_algo: Option<String>,
    #[prost(bytes = "vec", optional, tag = 15)]
    pub encryption_param: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = 16)]
    pub schema_version: Option<Vec<u8>>,
    #[prost(bool, optional, tag = 17)]
    pub partition_key_b64_encoded: Option<bool>,
    #[prost(bytes = "vec", optional, tag = 18)]
    pub ordering_key: Option<Vec<u8>>,
    #[prost(int64, optional, tag = 19)]
    pub deliver_at_time_ms: Option<i64>,
    #[prost(int32, optional, tag = 20)]
    pub marker_type: Option<i32>,
    #[prost(uint64, optional, tag = 22)]
    pub txnid_least_bits: Option<u64>,
    #[prost(uint64, optional, tag = 23)]
    pub txnid_most_bits: Option<u64>,
    #[prost(uint64, optional, tag = 24)]
    pub highest_sequence_id: Option<u64>,
    #[prost(bool, optional, tag = 25)]
    pub null_value: Option<bool>,
    #[prost(string, optional, tag = 26)]
    pub uuid: Option<String>,
    #[prost(int32, optional, tag = 27)]
    pub num_chunks_from_msg: Option<i32>,
    #[prost(int32, optional, tag = 28)]
    pub total_chunk_msg_size: Option<i32>,
    #[prost(int32, optional, tag = 29)]
    pub chunk_id: Option<i32>,
    #[prost(bool, optional, tag = 30)]
    pub null_partition_key: Option<bool>,
}

/// A property. Commands have them too.
#[derive(Clone, PartialEq, prost::Message)]
pub struct KeyValue {
    #[prost(string, required, tag = 1)]
    pub key: String,
    #[prost(string, required, tag = 2)]
    pub value: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct EncryptionKey {
    #[prost(string, required, tag = 1)]
    pub key: String,
    #[prost(bytes = "vec", required, tag = 2)]
    pub value: Vec<u8>,
    #[prost(message, repeated, tag = 3)]
    pub metadata: Vec<KeyValue>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, prost::Enumeration)]
pub enum Compression {
    None = 0,
    Lz4 = 1,
    Zlib = 2,
    Zstd = 3,
    Snappy = 4,
}

/// What precedes each message of a batch.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SingleMessageMetadata {
    #[prost(message, repeated, tag = 1)]
    pub properties: Vec<KeyValue>,
    #[prost(string, optional, tag = 2)]
    pub partition_key: Option<String>,
    #[prost(int32, required, tag = 3)]
    pub payload_size: i32,
    #[prost(bool, optional, tag = 4)]
    pub compacted_out: Option<bool>,
    #[prost(uint64, optional, tag = 5)]
    pub event_time_ms: Option<u64>,
    #[prost(bool, optional, tag = 6)]
    pub partition_key_b64_encoded: Option<bool>,
    #[prost(bytes = "vec", optional, tag = 7)]
    pub ordering_key: Option<Vec<u8>>,
    #[prost(uint64, optional, tag = 8)]
    pub sequence_id: Option<u64>,
    #[prost(bool, optional, tag = 9)]
    pub null_value: Option<bool>,
    #[prost(bool, optional, tag = 10)]
    pub null_partition_key: Option<bool>,
}

impl SingleMessageMetadata {
    /// Appends one message to the payload of a batch. `payload_size` must be the size of `value`.
    pub fn append_to_batch(&self, value: &[u8], batch: &mut Vec<u8>) {
        debug_assert_eq!(self.payload_size as usize, value.len());
        put_sized(batch, |batch| self.encode_raw(batch));
        batch.extend_from_slice(value);
    }
}
