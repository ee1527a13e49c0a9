//! Signs and sends requests, and counts each of an attempt.

use bytes::Bytes;
use object_store::azure::{AzureAuthorizer, AzureCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use reqwest::header::HeaderValue;
use reqwest::{Method, Response, Url};

use super::Container;
use super::failure::{ERROR_CODE, refused};
use crate::driver::join;
use crate::error::{ErrorKind, Failure, Operation, Outcome};
use crate::metrics::Ending;
use crate::rest::{Outgoing, header, md5_header, receive_at_most};
use crate::store::body_bytes;
use crate::watchdog::Watchdog;

/// With the longest SAS, this stays below the length at which the signer panics.
const MAX_URL_BYTES: usize = 16 << 10;
const MAX_ERROR_BYTES: u64 = 64 << 10;
/// The digest of a larger body would hold up the other requests of its thread.
const MAX_INLINE_DIGEST_BYTES: u64 = 128 << 10;

#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    url: Url,
    headers: Vec<(&'static str, String)>,
    body: Vec<Bytes>,
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), body: Vec::new() }
    }

    /// A PUT whose body the service verifies.
    pub async fn put(url: Url, body: Vec<Bytes>) -> Outcome<Self> {
        let md5 = if body_bytes(&body) <= MAX_INLINE_DIGEST_BYTES {
            md5_header(&body)
        } else {
            let body = body.clone();
            join(tokio::task::spawn_blocking(move || Ok(md5_header(&body)))).await?
        };
        Ok(Self::new(Method::PUT, url).header("content-md5", md5).body(body))
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.url.query_pairs_mut().append_pair(name, value);
        self
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(self, body: Vec<Bytes>) -> Self {
        let size_bytes = body_bytes(&body);
        Self { body, ..self }.header("content-length", size_bytes.to_string())
    }

    /// The request's head, with its date, version and proof.
    pub fn sign(&self, credential: &AzureCredential, account: &str) -> Outcome<HttpRequest> {
        if matches!(credential, AzureCredential::BearerToken(token) if HeaderValue::from_str(token).is_err()) {
            return Err(Failure::new(ErrorKind::Denied, "the token holds characters that no header can"));
        }
        let uri = Some(self.url.as_str()).filter(|url| url.len() <= MAX_URL_BYTES).and_then(|url| url.parse().ok());
        let mut head = HttpRequest::new(HttpRequestBody::empty());
        *head.method_mut() = self.method.clone();
        *head.uri_mut() = uri.ok_or_else(|| Failure::invalid("the request's URL is too long or malformed"))?;
        for (name, value) in &self.headers {
            let value = HeaderValue::from_str(value).map_err(|_| Failure::invalid(format!("a bad {name} header")))?;
            head.headers_mut().insert(*name, value);
        }
        AzureAuthorizer::new(credential, account).try_authorize(&mut head).map_err(Failure::invalid)?;
        Ok(head)
    }
}

pub(super) struct Attempt<'a> {
    pub container: &'a Container,
    pub watchdog: Watchdog,
    /// Of the previous request, which is counted once there is a further one.
    ending: Option<Ending>,
}

impl<'a> Attempt<'a> {
    pub fn new(container: &'a Container, watchdog: Watchdog) -> Self {
        Self { container, watchdog, ending: None }
    }

    /// Any reply but a success is a failure. `kind` is what the request is counted as.
    pub async fn send(&mut self, kind: Operation, request: Request) -> Outcome<Response> {
        self.send_made(kind, |_| Ok(request.clone())).await
    }

    /// For a request that depends on the credential. It is sent once more, with a new token, if one is rejected.
    pub async fn send_made(
        &mut self,
        kind: Operation,
        make: impl Fn(&AzureCredential) -> Outcome<Request>,
    ) -> Outcome<Response> {
        let credentials = &self.container.account.credentials;
        let mut may_renew = true;
        loop {
            match self.ending.replace(Ending::Failed) {
                Some(ending) => self.watchdog.go_on(ending, kind),
                None => self.watchdog.begin_with(kind),
            }
            let lease = credentials.lease().await?;
            let reply = self.exchange(make(&lease.credential)?, &lease.credential).await?;
            let status = reply.status();
            if status.is_success() {
                self.ending = Some(Ending::Ok);
                return Ok(reply);
            }
            let code = header(&reply, ERROR_CODE).unwrap_or_default();
            let is_rejected = status == 401 || code == "AuthenticationFailed";
            let outcome = Err(refused(status.as_u16(), code));
            self.ending = Some(Ending::of(&outcome));
            // Read only so that the connection can be used again: it may quote the signature.
            let _ = receive_at_most(reply, MAX_ERROR_BYTES, None).await;
            if !(is_rejected && may_renew && matches!(*lease.credential, AzureCredential::BearerToken(_))) {
                return outcome;
            }
            credentials.renew(&lease)?;
            may_renew = false;
        }
    }

    async fn exchange(&self, request: Request, credential: &AzureCredential) -> Outcome<Response> {
        let account = &self.container.account;
        let (head, _) = request.sign(credential, &account.name)?.into_parts();
        let url = Url::parse(&head.uri.to_string()).map_err(Failure::invalid)?;
        let sending = account.http.request(head.method, url)?.headers(head.headers);
        Ok(sending.body(Outgoing::new(request.body, self.watchdog.clone())).send().await?)
    }
}
