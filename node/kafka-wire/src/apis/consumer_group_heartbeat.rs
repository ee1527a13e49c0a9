//! ConsumerGroupHeartbeat: join, stay in or leave a group that the server assigns (KIP-848).

use firn_records::TopicId;

use crate::declare::api;
use crate::field::Field;
use crate::reader::Reader;
use crate::writer::Writer;
use crate::{ByteString, DecodeError, ErrorCode};

api! {
    CONSUMER_GROUP_HEARTBEAT, versions 0..=1, flexible from 0,
    ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse;

    struct ConsumerGroupHeartbeatRequest {
        group_id: ByteString,
        member_id: ByteString,
        member_epoch: i32,
        instance_id: Option<ByteString>,
        rack_id: Option<ByteString>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<ByteString>>,
        subscribed_topic_regex: Option<ByteString> [1..],
        server_assignor: Option<ByteString>,
        topic_partitions: Option<Vec<TopicPartitions>>,
    }

    struct TopicPartitions {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }

    struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        member_id: Option<ByteString>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<Assignment>,
    }

    struct Assignment {
        topic_partitions: Vec<AssignedTopicPartitions>,
    }

    struct AssignedTopicPartitions {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }
}

/// A struct that may be null follows a byte that says whether it is.
impl Field for Option<Assignment> {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        (i8::decode(reader)? >= 0).then(|| Assignment::decode(reader)).transpose()
    }

    fn encode(&self, writer: &mut Writer) {
        self.as_ref().map_or(-1i8, |_| 1).encode(writer);
        self.iter().for_each(|assignment| assignment.encode(writer));
    }
}
