use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::api_versions::{
    ApiVersion, ApiVersionsRequest, ApiVersionsResponse, FinalizedFeature, SupportedFeature,
};

use super::{APIS, Api, Entry};
use crate::call::Call;
use crate::close::Close;

/// At level 1, it tells clients and tools that KIP-848 is on.
const GROUP_FEATURE: &str = "group.version";

impl Api for ApiVersionsRequest {
    const IS_OPEN: bool = true;

    async fn serve(self, _: &mut Call) -> Result<Option<ApiVersionsResponse>, Close> {
        Ok(Some(versions(ErrorCode::NONE)))
    }

    /// The client learns from this which version to try next.
    fn refuse_version() -> Option<ApiVersionsResponse> {
        Some(versions(ErrorCode::UNSUPPORTED_VERSION))
    }
}

fn versions(error_code: ErrorCode) -> ApiVersionsResponse {
    let advertise =
        |api: &Entry| ApiVersion { api_key: api.key, min_version: api.min_version, max_version: api.max_version };
    let mut api_keys: Vec<_> = APIS.iter().map(advertise).collect();
    api_keys.sort_unstable_by_key(|api| api.api_key);
    ApiVersionsResponse {
        error_code,
        api_keys,
        supported_features: vec![SupportedFeature { name: GROUP_FEATURE.into(), min_version: 1, max_version: 1 }],
        finalized_features_epoch: 0,
        finalized_features: vec![FinalizedFeature {
            name: GROUP_FEATURE.into(),
            min_version_level: 1,
            max_version_level: 1,
        }],
        ..Default::default()
    }
}
