//! DescribeConfigs: the settings of topics and brokers, and where each value comes from.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    DESCRIBE_CONFIGS, versions 1..=4, flexible from 4, DescribeConfigsRequest => DescribeConfigsResponse;

    struct DescribeConfigsRequest {
        resources: Vec<DescribeConfigsResource>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    struct DescribeConfigsResource {
        resource_type: i8,
        resource_name: ByteString,
        configuration_keys: Option<Vec<ByteString>>,
    }

    struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<DescribeConfigsResult>,
    }

    struct DescribeConfigsResult {
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        resource_type: i8,
        resource_name: ByteString,
        configs: Vec<DescribeConfigsResourceResult>,
    }

    struct DescribeConfigsResourceResult {
        name: ByteString,
        value: Option<ByteString>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
        synonyms: Vec<DescribeConfigsSynonym>,
        config_type: i8 [3..],
        documentation: Option<ByteString> [3..],
    }

    struct DescribeConfigsSynonym {
        name: ByteString,
        value: Option<ByteString>,
        source: i8,
    }
}
