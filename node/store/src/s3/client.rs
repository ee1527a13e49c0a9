//! Configures the SDK: endpoint, region, credentials and connections.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::provider_config::ProviderConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    BehaviorVersion, Builder, Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation,
    SharedAsyncSleep, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::{Connector, tls};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_types::service_config::ServiceConfigKey;

use crate::rest::IDLE_TIMEOUT;
use crate::{Addressing, S3Access};

const FALLBACK_REGION: Region = Region::from_static("us-east-1");

pub(super) struct Server {
    pub client: Client,
    pub custom_endpoint: bool,
}

pub(super) async fn connect(access: Option<&S3Access>, addressing: Addressing) -> Server {
    let (builder, custom_endpoint) = match access {
        Some(access) => {
            let credentials = Credentials::new(&access.access_key, &access.secret_key, None, None, "firn");
            let builder = Builder::new().behavior_version(BehaviorVersion::latest()).http_client(http_client(false));
            let builder = builder.endpoint_url(&access.endpoint).region(Region::new(access.region.clone()));
            (builder.credentials_provider(credentials).disable_s3_express_session_auth(true), true)
        }
        None => {
            let config = load_environment().await;
            (Builder::from(&config), has_custom_endpoint(&config))
        }
    };
    // The driver times and retries every backend alike, and the requests bring their own checksums.
    let builder = builder
        .force_path_style(addressing == Addressing::Path || (addressing == Addressing::Auto && custom_endpoint))
        .retry_config(RetryConfig::disabled())
        .timeout_config(TimeoutConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
    Server { client: Client::from_conf(builder.build()), custom_endpoint }
}

/// The SDK's usual sources, except that the metadata service is not asked for the region of a server outside AWS.
async fn load_environment() -> SdkConfig {
    let http = http_client(true);
    let loader = || aws_config::defaults(BehaviorVersion::latest()).http_client(http.clone());
    let providers = ProviderConfig::without_region().with_http_client(http.clone());
    let profile = ProfileFileRegionProvider::builder().configure(&providers).build();
    let stated =
        RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new()).or_else(profile).region().await;
    let config = loader().region(stated.clone().unwrap_or(FALLBACK_REGION)).load().await;
    if stated.is_some() || has_custom_endpoint(&config) {
        return config;
    }
    Some(loader().load().await).filter(|discovered| discovered.region().is_some()).unwrap_or(config)
}

fn has_custom_endpoint(config: &SdkConfig) -> bool {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    let for_s3 = config.service_config().zip(key.ok()).and_then(|(services, key)| services.load_config(key));
    for_s3.is_some() || config.endpoint_url().is_some()
}

fn http_client(proxy_from_environment: bool) -> SharedHttpClient {
    let pools = Arc::default();
    http_client_fn(move |settings, components| {
        SharedHttpConnector::new(ByScheme {
            pools: Arc::clone(&pools),
            timeouts: (settings.connect_timeout(), settings.read_timeout()),
            sleep: components.sleep_impl(),
            proxy_from_environment,
        })
    })
}

/// To connect, and to read. The SDK's credential providers set their own.
type Timeouts = (Option<Duration>, Option<Duration>);

/// Sets TLS up at the first `https` request, since loading the system's roots is the slowest part of a start.
#[derive(Debug)]
struct ByScheme {
    pools: Arc<Mutex<HashMap<(bool, Timeouts), SharedHttpConnector>>>,
    timeouts: Timeouts,
    sleep: Option<SharedAsyncSleep>,
    proxy_from_environment: bool,
}

impl ByScheme {
    fn new_pool(&self, secure: bool) -> Connector {
        let mut settings = HttpConnectorSettings::builder();
        settings.set_connect_timeout(self.timeouts.0).set_read_timeout(self.timeouts.1);
        let mut builder = Connector::builder().connector_settings(settings.build()).enable_tcp_nodelay(true);
        builder.set_sleep_impl(self.sleep.clone()).set_pool_idle_timeout(Some(Some(IDLE_TIMEOUT)));
        if !secure {
            return builder.build_http();
        }
        builder.set_proxy_config(self.proxy_from_environment.then(ProxyConfig::from_env));
        builder.tls_provider(tls::Provider::Rustls(CryptoMode::Ring)).build()
    }
}

impl HttpConnector for ByScheme {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let secure = !request.uri().starts_with("http://");
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = pools.entry((secure, self.timeouts));
        let pool = entry.or_insert_with(|| SharedHttpConnector::new(self.new_pool(secure))).clone();
        drop(pools);
        pool.call(request)
    }
}
