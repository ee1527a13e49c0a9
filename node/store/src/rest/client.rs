//! Connections. No redirect is followed, and only TLS goes through a proxy, so a credential reaches no third host.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Url};

use crate::error::{Failure, Outcome};

/// S3 closes a connection after about 20 idle seconds, and a request that meets the close is wasted.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// Sets TLS up at the first `https` request, since loading the system's roots is the slowest part of a start.
#[derive(Clone, Debug, Default)]
pub(crate) struct Http {
    plain: Arc<OnceLock<Client>>,
    secure: Arc<OnceLock<Client>>,
}

impl Http {
    /// The request has no time-out and no retry: those are the driver's.
    pub fn request(&self, method: Method, url: Url) -> Outcome<RequestBuilder> {
        let is_secure = url.scheme() != "http";
        let pool = if is_secure { &self.secure } else { &self.plain };
        let client = match pool.get() {
            Some(client) => client,
            None => new_pool(is_secure).map(|client| pool.get_or_init(|| client))?,
        };
        Ok(client.request(method, url))
    }
}

fn new_pool(is_secure: bool) -> Outcome<Client> {
    // It fails only if there is a provider already.
    #[expect(deprecated, reason = "the S3 client uses ring too, and one library of ciphers is enough")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().redirect(Policy::none()).retry(reqwest::retry::never()).http1_only();
    let builder = builder.pool_idle_timeout(IDLE_TIMEOUT).user_agent(concat!("firn/", env!("CARGO_PKG_VERSION")));
    Ok(if is_secure { builder } else { builder.no_proxy().tls_certs_only([]) }.build()?)
}

/// The error names `variable` and does not repeat `text`, in case someone has put a secret there.
pub(crate) fn parse_endpoint(variable: &str, text: &str) -> Outcome<Url> {
    let is_bare = |url: &Url| {
        url.username().is_empty() && url.password().is_none() && url.query().is_none() && url.fragment().is_none()
    };
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url));
    url.ok_or_else(|| Failure::invalid(format!("{variable} must be an http:// or https:// URL with no user or query")))
}
