//! Credentials from `object_store`'s providers, which fetch tokens and refresh them before they expire.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use reqwest::Url;

use super::{Http, chain, receive_at_most, refusal};
use crate::error::{ErrorKind, Failure, Outcome};

const MAX_TOKEN_REPLY_BYTES: u64 = 1 << 20;
/// Shorter than a request's usual time-out, so that a silent source of tokens is named as the cause.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(10);

type Provider<C> = Arc<dyn CredentialProvider<Credential = C>>;

pub(crate) struct Credentials<C> {
    make: Box<dyn Fn() -> Outcome<Provider<C>> + Send + Sync>,
    provider: Mutex<Provider<C>>,
    /// Ends each error, and says what to set.
    remedy: &'static str,
}

/// A credential, and where it came from.
pub(crate) struct Lease<C> {
    pub credential: Arc<C>,
    provider: Provider<C>,
}

impl<C> Credentials<C> {
    /// `make` must not touch the network. It should give its builder an [`Http`] as the connector, and [`no_retries`].
    pub fn new(remedy: &'static str, make: impl Fn() -> Outcome<Provider<C>> + Send + Sync + 'static) -> Outcome<Self> {
        Ok(Self { provider: Mutex::new(make()?), make: Box::new(make), remedy })
    }

    pub async fn lease(&self) -> Outcome<Lease<C>> {
        let provider = self.provider().clone();
        let credential = provider.get_credential().await.map_err(|error| {
            // The provider's own words may quote a token or a key.
            let (kind, cause) = match chain(&error).find_map(<dyn std::error::Error>::downcast_ref::<NoToken>) {
                Some(NoToken(failure)) => (failure.kind, failure.cause.as_str()),
                None => (ErrorKind::Unavailable, "its file, program or reply is unusable"),
            };
            Failure::new(kind, format!("the source of credentials failed: {cause}; {}", self.remedy))
        })?;
        Ok(Lease { credential, provider })
    }

    /// Forgets a token that the service has rejected. Requests that were rejected together share one renewal.
    pub fn renew(&self, rejected: &Lease<C>) -> Outcome<()> {
        let mut provider = self.provider();
        if Arc::ptr_eq(&provider, &rejected.provider) {
            *provider = (self.make)()?;
        }
        Ok(())
    }

    fn provider(&self) -> MutexGuard<'_, Provider<C>> {
        self.provider.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The driver retries every backend alike.
pub(crate) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// Carries a failure through a provider.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.cause)]
struct NoToken(Failure);

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let body = fetch_token(self, request).await;
        let body = body.map_err(|failure| HttpError::new(HttpErrorKind::Unknown, NoToken(failure)))?;
        Ok(HttpResponse::new(body.into()))
    }
}

async fn fetch_token(http: &Http, request: HttpRequest) -> Outcome<Bytes> {
    let (head, body) = request.into_parts();
    let url = Url::parse(&head.uri.to_string()).map_err(|_| Failure::invalid("its address is not a URL"))?;
    let request = http.request(head.method, url)?.headers(head.headers).timeout(TOKEN_TIMEOUT);
    let reply = request.body(body.as_bytes().cloned().unwrap_or_default()).send().await?;
    if reply.status().is_success() {
        return receive_at_most(reply, MAX_TOKEN_REPLY_BYTES, None).await;
    }
    let failure = refusal(reply.status().as_u16(), "to the request for a token");
    // Its 404 must never pass for a missing object.
    Err(if failure.kind == ErrorKind::Unavailable { failure } else { Failure { kind: ErrorKind::Denied, ..failure } })
}
