//! DeleteTopics: by name, or from version 6 by id too.

use firn_records::TopicId;

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    DELETE_TOPICS, versions 1..=6, flexible from 4, DeleteTopicsRequest => DeleteTopicsResponse;

    struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [6..],
        topic_names: Vec<ByteString> [..=5],
        timeout_ms: i32,
    }

    struct DeleteTopicState {
        name: Option<ByteString>,
        topic_id: TopicId,
    }

    struct DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<DeletableTopicResult>,
    }

    struct DeletableTopicResult {
        name: Option<ByteString> [1.., null 6..],
        topic_id: TopicId [6..],
        error_code: ErrorCode,
        error_message: Option<ByteString> [5..],
    }
}
