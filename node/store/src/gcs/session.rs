//! Which server is asked, and as whom.

use std::env;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};

use super::failure::refused;
use crate::error::{ErrorKind, Failure, Outcome};
use crate::metrics::Ending;
use crate::rest::{Credentials, Http, no_retries, parse_endpoint};
use crate::watchdog::Watchdog;

const EMULATOR: &str = "STORAGE_EMULATOR_HOST";
const ENDPOINT: &str = "GOOGLE_BASE_URL";
const REMEDY: &str = "set GOOGLE_APPLICATION_CREDENTIALS to a service account's key file, run \
                      `gcloud auth application-default login`, or attach a service account to the machine";

pub(super) struct Session {
    http: Http,
    endpoint: Url,
    /// `None` for an emulator.
    credentials: Option<Credentials<GcpCredential>>,
}

fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

fn credentials(http: Http) -> Outcome<Credentials<GcpCredential>> {
    Credentials::new(REMEDY, move || {
        // The builder insists on a bucket, which its credentials have no use for.
        let mut builder = GoogleCloudStorageBuilder::new().with_bucket_name("unused");
        if let Some(path) = variable("GOOGLE_APPLICATION_CREDENTIALS") {
            builder = builder.with_application_credentials(path);
        }
        // Its own words may quote the file.
        let store = builder.with_http_connector(http.clone()).with_retry(no_retries()).build().map_err(|_| {
            let cause = "the file of credentials cannot be read, or is of neither type service_account nor \
                         authorized_user";
            Failure::new(ErrorKind::Denied, format!("{cause}; {REMEDY}"))
        })?;
        Ok(store.credentials().clone())
    })
}

impl Session {
    pub fn from_environment() -> Outcome<Self> {
        let http = Http::default();
        if let Some(host) = variable(EMULATOR) {
            let url = if host.contains("://") { host } else { format!("http://{host}") };
            let mut endpoint = parse_endpoint(EMULATOR, &url)?;
            // Some of Google's libraries want `/storage/v1` here.
            endpoint.set_path("");
            return Ok(Self { http, endpoint, credentials: None });
        }
        let endpoint = variable(ENDPOINT).unwrap_or_else(|| "https://storage.googleapis.com".to_owned());
        Ok(Self { endpoint: parse_endpoint(ENDPOINT, &endpoint)?, credentials: Some(credentials(http.clone())?), http })
    }

    /// `path` is percent-encoded already.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}{path}", self.endpoint.path().trim_end_matches('/')));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// Returns only a success. A rejected token is renewed once, so that a second rejection is final.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        watchdog: &Watchdog,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Outcome<Response> {
        let request = || self.http.request(method.clone(), url.clone()).map(&fill);
        let Some(credentials) = &self.credentials else { return accepted(request()?.send().await?, None).await };
        let mut lease = credentials.lease().await?;
        let mut reply = request()?.bearer_auth(&lease.credential.bearer).send().await?;
        if reply.status() == StatusCode::UNAUTHORIZED {
            credentials.renew(&lease)?;
            lease = credentials.lease().await?;
            watchdog.repeat(Ending::Refused);
            reply = request()?.bearer_auth(&lease.credential.bearer).send().await?;
        }
        accepted(reply, Some(&lease.credential.bearer)).await
    }
}

async fn accepted(reply: Response, token: Option<&str>) -> Outcome<Response> {
    if reply.status().is_success() { Ok(reply) } else { Err(refused(reply, token).await) }
}
