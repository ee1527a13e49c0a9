//! DescribeCluster: the brokers, the controller and the cluster's id.

use crate::declare::api;
use crate::{ByteString, ErrorCode};

api! {
    DESCRIBE_CLUSTER, versions 0..=2, flexible from 0, DescribeClusterRequest => DescribeClusterResponse;

    struct DescribeClusterRequest {
        include_cluster_authorized_operations: bool,
        endpoint_type: i8 [1..] = 1,
        include_fenced_brokers: bool [2..],
    }

    struct DescribeClusterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<ByteString>,
        endpoint_type: i8 [1..] = 1,
        cluster_id: ByteString,
        controller_id: i32 = -1,
        brokers: Vec<DescribeClusterBroker>,
        cluster_authorized_operations: i32 = i32::MIN,
    }

    struct DescribeClusterBroker {
        broker_id: i32,
        host: ByteString,
        port: i32,
        rack: Option<ByteString>,
        is_fenced: bool [2..],
    }
}
