//! Fetch: read batches from some partitions, waiting a while if there are too few.

use firn_records::TopicId;

use crate::declare::api;
use crate::produce::{CurrentLeader, NodeEndpoint};
use crate::{ByteString, ErrorCode, RecordSet, Uuid};

api! {
    FETCH, versions 4..=18, flexible from 12, FetchRequest => FetchResponse;

    struct FetchRequest {
        cluster_id: Option<ByteString> [12.., tag 0],
        /// -1 for a consumer.
        replica_id: i32 [..=14] = -1,
        replica_state: ReplicaState [15.., tag 1],
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        /// 0 reads uncommitted records too, and 1 only committed ones.
        isolation_level: i8,
        session_id: i32 [7..],
        /// -1 does without a session, and 0 asks for a new one.
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: ByteString [11..],
    }

    struct ReplicaState {
        replica_id: i32 = -1,
        replica_epoch: i64 = -1,
    }

    struct FetchTopic {
        topic: ByteString [..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchPartition>,
    }

    struct FetchPartition {
        partition: i32,
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
        replica_directory_id: Uuid [17.., tag 0],
        high_watermark: i64 [18.., tag 1] = i64::MAX,
    }

    struct ForgottenTopic {
        topic: ByteString [..=12],
        topic_id: TopicId [13..],
        partitions: Vec<i32>,
    }

    struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<FetchedTopic>,
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    struct FetchedTopic {
        topic: ByteString [..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchedPartition>,
    }

    struct FetchedPartition {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: i64,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        diverging_epoch: DivergingEpoch [12.., tag 0],
        current_leader: CurrentLeader [12.., tag 1],
        snapshot_id: SnapshotId [12.., tag 2],
        aborted_transactions: Option<Vec<AbortedTransaction>>,
        preferred_read_replica: i32 [11..] = -1,
        records: RecordSet,
    }

    struct DivergingEpoch {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }

    struct SnapshotId {
        end_offset: i64 = -1,
        epoch: i32 = -1,
    }

    struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }
}
