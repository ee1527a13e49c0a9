use firn_auth::Resource;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::describe_cluster::{DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse};

use crate::apis::Api;
use crate::apis::metadata::cluster_id;
use crate::apis::permissions::operations;
use crate::call::Call;
use crate::close::Close;

// The types of endpoint.
const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

impl Api for DescribeClusterRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DescribeClusterResponse>, Close> {
        let error_code = match self.endpoint_type {
            BROKERS => ErrorCode::NONE,
            CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
            _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
        };
        if error_code.is_error() {
            let error_message = Some("this cluster has a broker and no other kind of endpoint".into());
            return Ok(Some(DescribeClusterResponse { error_code, error_message, ..Default::default() }));
        }
        let (broker_id, address) = (call.settings().node_id, call.advertised_address());
        let (host, port) = (address.host.into(), address.port.into());
        let operations = operations(&call.access, Resource::Node, self.include_cluster_authorized_operations);
        Ok(Some(DescribeClusterResponse {
            cluster_id: cluster_id(call),
            controller_id: broker_id,
            brokers: vec![DescribeClusterBroker { broker_id, host, port, ..Default::default() }],
            cluster_authorized_operations: operations,
            ..Default::default()
        }))
    }
}
