//! IncrementalAlterConfigs: change single settings of some resources.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    INCREMENTAL_ALTER_CONFIGS, versions 0..=1, flexible from 1,
    IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse;

    struct IncrementalAlterConfigsRequest {
        resources: Vec<AlterConfigsResource>,
        validate_only: bool,
    }

    struct AlterConfigsResource {
        resource_type: i8,
        resource_name: ByteString,
        configs: Vec<AlterableConfig>,
    }

    struct AlterableConfig {
        name: ByteString,
        config_operation: i8,
        value: Option<ByteString>,
    }

    struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<AlterConfigsResourceResponse>,
    }

    struct AlterConfigsResourceResponse {
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        resource_type: i8,
        resource_name: ByteString,
    }
}
