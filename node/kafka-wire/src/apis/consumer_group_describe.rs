//! ConsumerGroupDescribe: the state and members of groups that the server assigns (KIP-848).

use firn_records::TopicId;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    CONSUMER_GROUP_DESCRIBE, versions 0..=1, flexible from 0,
    ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse;

    struct ConsumerGroupDescribeRequest {
        group_ids: Vec<ByteString>,
        include_authorized_operations: bool,
    }

    struct ConsumerGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribedGroup>,
    }

    struct DescribedGroup {
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        group_id: ByteString,
        group_state: ByteString,
        group_epoch: i32,
        assignment_epoch: i32,
        assignor_name: ByteString,
        members: Vec<Member>,
        authorized_operations: i32 = i32::MIN,
    }

    struct Member {
        member_id: ByteString,
        instance_id: Option<ByteString>,
        rack_id: Option<ByteString>,
        member_epoch: i32,
        client_id: ByteString,
        client_host: ByteString,
        subscribed_topic_names: Vec<ByteString>,
        subscribed_topic_regex: Option<ByteString>,
        assignment: Assignment,
        target_assignment: Assignment,
        member_type: i8 [1..] = -1,
    }

    struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }

    struct TopicPartitions {
        topic_id: TopicId,
        topic_name: ByteString,
        partitions: Vec<i32>,
    }
}
