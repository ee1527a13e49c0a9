//! ApiVersions: which APIs a server speaks, and in which versions.

use crate::declare::api;
use crate::{ApiKey, ByteString, ErrorCode, Request};

api! {
    API_VERSIONS, versions 0..=4, flexible from 3, ApiVersionsRequest => ApiVersionsResponse;

    struct ApiVersionsRequest {
        client_software_name: ByteString [3..],
        client_software_version: ByteString [3..],
    }

    /// A server that does not know the request's version answers `UNSUPPORTED_VERSION` in version 0.
    struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [1..],
        supported_features: Vec<SupportedFeature> [3.., tag 0],
        finalized_features_epoch: i64 [3.., tag 1] = -1,
        finalized_features: Vec<FinalizedFeature> [3.., tag 2],
        zk_migration_ready: bool [3.., tag 3],
    }

    struct ApiVersion {
        api_key: ApiKey,
        min_version: i16,
        max_version: i16,
    }

    struct SupportedFeature {
        name: ByteString,
        min_version: i16,
        max_version: i16,
    }

    struct FinalizedFeature {
        name: ByteString,
        max_version_level: i16,
        min_version_level: i16,
    }
}

impl ApiVersion {
    /// The entry that advertises every version of `R` that this crate knows.
    pub const fn of<R: Request>() -> ApiVersion {
        ApiVersion { api_key: R::KEY, min_version: *R::VERSIONS.start(), max_version: *R::VERSIONS.end() }
    }
}

impl ApiVersionsResponse {
    /// The highest version of `R` that both the server and this crate know.
    pub fn highest_shared<R: Request>(&self) -> Option<i16> {
        let theirs = self.api_keys.iter().find(|api| api.api_key == R::KEY)?;
        R::VERSIONS.rev().find(|version| (theirs.min_version..=theirs.max_version).contains(version))
    }
}
