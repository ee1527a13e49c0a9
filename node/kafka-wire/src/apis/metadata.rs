//! Metadata: the brokers, the topics, and who leads each partition.

use firn_records::TopicId;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    METADATA, versions 0..=13, flexible from 9, MetadataRequest => MetadataResponse;

    struct MetadataRequest {
        /// Read it through [`MetadataRequest::named_topics`].
        topics: Option<Vec<MetadataRequestTopic>> [0.., null 1..],
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    struct MetadataRequestTopic {
        topic_id: TopicId [10..],
        name: Option<ByteString> [0.., null 10..],
    }

    struct MetadataResponse {
        throttle_time_ms: i32 [3..],
        brokers: Vec<MetadataBroker>,
        cluster_id: Option<ByteString> [2..],
        controller_id: i32 [1..] = -1,
        topics: Vec<MetadataTopic>,
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13..],
    }

    struct MetadataBroker {
        node_id: i32,
        host: ByteString,
        port: i32,
        rack: Option<ByteString> [1..],
    }

    struct MetadataTopic {
        error_code: ErrorCode,
        name: Option<ByteString> [0.., null 12..],
        topic_id: TopicId [10..],
        is_internal: bool [1..],
        partitions: Vec<MetadataPartition>,
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    struct MetadataPartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 [7..] = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [5..],
    }
}

impl MetadataRequest {
    /// The topics asked for, or `None` for all of them. Version 0 has no null, and asks for all with an empty list.
    pub fn named_topics(&self, version: i16) -> Option<&[MetadataRequestTopic]> {
        self.topics.as_deref().filter(|topics| version > 0 || !topics.is_empty())
    }
}
