//! AlterConfigs: replace all the settings of some resources.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    ALTER_CONFIGS, versions 0..=2, flexible from 2, AlterConfigsRequest => AlterConfigsResponse;

    struct AlterConfigsRequest {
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
        value: Option<ByteString>,
    }

    struct AlterConfigsResponse {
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
