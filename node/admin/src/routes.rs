//! What each path answers.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use firn_engine::Engine;
use firn_io::ShardId;
use firn_metrics::Registry;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::ORIGIN;
use hyper::{Method, Request, StatusCode};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::check::{self, CHECK};
use crate::messages::{DRAIN, TOPICS};
use crate::pulsar::{self, Call};
use crate::readiness::Readiness;
use crate::repair::{self, REPAIR};
use crate::reply::{Outcome, Refusal, Response, json, line, respond, wrong_method};
use crate::services::Services;
use crate::{drain, topics};

const BODY_BYTES_MAX: usize = 64 << 10;
const SCHEMA_BODY_BYTES_MAX: usize = 1 << 20;
/// Requests that the shards work on at once. One keeps its turn after its client has gone.
const CALLS_MAX: usize = 8;

/// What the routes draw on.
pub(crate) struct Routes {
    pub readiness: Readiness,
    metrics: Registry,
    calls: Arc<Semaphore>,
    /// As many again for those that may wait for the bucket, so that they do not hold up the rest.
    reads: Arc<Semaphore>,
}

impl Routes {
    pub fn new(readiness: Readiness, metrics: Registry) -> Self {
        let [calls, reads] = [CALLS_MAX; 2].map(Semaphore::new).map(Arc::new);
        Self { readiness, metrics, calls, reads }
    }

    pub async fn answer(&self, request: Request<Incoming>, local_address: SocketAddr) -> Response {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        match request.uri().path() {
            "/ready" if is_read => self.ready().await,
            "/metrics" if is_read => respond(StatusCode::OK, firn_metrics::CONTENT_TYPE, self.metrics.encode()),
            "/ready" | "/metrics" => wrong_method("GET, HEAD"),
            // A browser marks every request that could change something, and no page may make one.
            _ if request.headers().contains_key(ORIGIN) => {
                Refusal::new(StatusCode::FORBIDDEN, "requests from web pages are refused").into_response()
            }
            path if pulsar::PREFIXES.iter().any(|prefix| path.starts_with(prefix)) => {
                self.pulsar(request, local_address).await.unwrap_or_else(Refusal::into_response)
            }
            DRAIN => self.drain(request.method()).await.unwrap_or_else(Refusal::into_response),
            path if path.starts_with(CHECK) => self.check(request).await.unwrap_or_else(Refusal::into_response),
            REPAIR => self.repair(request).await.unwrap_or_else(Refusal::into_response),
            _ => self.topics(request).await.unwrap_or_else(Refusal::into_response),
        }
    }

    async fn ready(&self) -> Response {
        match self.readiness.check().await {
            Ok(()) => line(StatusCode::OK, "ready"),
            Err(reason) => line(StatusCode::SERVICE_UNAVAILABLE, reason),
        }
    }

    async fn pulsar(&self, request: Request<Incoming>, local_address: SocketAddr) -> Outcome<Response> {
        let (head, body) = request.into_parts();
        let is_schema = head.uri.path().starts_with("/admin/v2/schemas/");
        let max_bytes = if is_schema { SCHEMA_BODY_BYTES_MAX } else { BODY_BYTES_MAX };
        let (body, services) = (read(body, max_bytes).await?, self.services()?);
        let call = Call { method: head.method, uri: head.uri, body, local_address, services };
        let turns = if pulsar::may_wait_for_bucket(&call) { &self.reads } else { &self.calls };
        let turn = turns.clone().acquire_owned().await;
        // A task of its own, so that a change of several steps is finished even if the client goes.
        let answer = tokio::task::spawn_local(async move {
            let _turn = turn;
            pulsar::answer(&call).await
        });
        answer.await.map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error))?
    }

    async fn drain(&self, method: &Method) -> Outcome<Response> {
        match *method {
            Method::GET => self.call(StatusCode::OK, drain::status).await,
            Method::POST => {
                let subscriptions = self.services()?.subscriptions;
                self.call(StatusCode::ACCEPTED, move |engine| drain::begin(engine, subscriptions)).await
            }
            _ => Ok(wrong_method("GET, POST")),
        }
    }

    async fn check(&self, request: Request<Incoming>) -> Outcome<Response> {
        let ((head, body), find_readers) = (request.into_parts(), self.services()?.find_readers);
        let no_route = || Refusal::new(StatusCode::NOT_FOUND, format!("no such route: try {CHECK}"));
        let number = match &head.uri.path()[CHECK.len()..] {
            "" => None,
            rest => Some(rest.strip_prefix('/').and_then(|digits| digits.parse().ok()).ok_or_else(no_route)?),
        };
        match (number, head.method) {
            (_, Method::GET) => {
                self.call(StatusCode::OK, move |engine| check::status(engine, number, find_readers)).await
            }
            (None, Method::POST) => {
                let request = parse(body).await?;
                self.call(StatusCode::ACCEPTED, move |engine| check::begin(engine, request, find_readers)).await
            }
            _ => Ok(wrong_method(if number.is_some() { "GET" } else { "GET, POST" })),
        }
    }

    async fn repair(&self, request: Request<Incoming>) -> Outcome<Response> {
        let ((head, body), find_readers) = (request.into_parts(), self.services()?.find_readers);
        match head.method {
            Method::GET => self.call(StatusCode::OK, move |engine| repair::status(engine, find_readers)).await,
            Method::POST => {
                let request = parse(body).await?;
                self.call(StatusCode::ACCEPTED, move |engine| repair::begin(engine, request)).await
            }
            _ => Ok(wrong_method("GET, POST")),
        }
    }

    async fn topics(&self, request: Request<Incoming>) -> Outcome<Response> {
        let (head, body) = request.into_parts();
        let no_route =
            || Refusal::new(StatusCode::NOT_FOUND, format!("no such route: try /ready, /metrics or {TOPICS}"));
        let path: Vec<&str> = head.uri.path().strip_prefix(TOPICS).ok_or_else(no_route)?.split('/').collect();
        let from = head.uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("from="));
        let (from, name) = (from.map(str::to_owned), path.get(1).copied().unwrap_or_default().to_owned());
        let ok = StatusCode::OK;
        match (&path[..], head.method) {
            ([""], Method::GET) => self.call(ok, async move |engine| Ok(topics::list(&engine, from))).await,
            ([""], Method::POST) => {
                let new = parse(body).await?;
                self.call(StatusCode::CREATED, move |engine| topics::create(engine, new)).await
            }
            ([""], _) => Ok(wrong_method("GET, POST")),
            (["", _], Method::GET) => self.call(ok, async move |engine| topics::get(&engine, &name)).await,
            (["", _], Method::DELETE) => self.call(ok, move |engine| topics::delete(engine, name)).await,
            (["", _], Method::PATCH) => {
                let (change, subscriptions) = (parse(body).await?, self.services()?.subscriptions);
                self.call(ok, move |engine| topics::alter(engine, subscriptions, name, change)).await
            }
            (["", _], _) => Ok(wrong_method("GET, PATCH, DELETE")),
            (["", _, "offload"], Method::POST) => {
                self.call(StatusCode::ACCEPTED, move |engine| topics::offload(engine, name)).await
            }
            (["", _, "offload"], _) => Ok(wrong_method("POST")),
            (["", _, "partitions"], Method::GET) => {
                let from = number(from.as_deref().unwrap_or("0"))?;
                self.call(ok, move |engine| topics::partitions(engine, name, from)).await
            }
            (["", _, "partitions", index, "segments"], Method::GET) => {
                let (index, from) = (number(index)?, number(from.as_deref().unwrap_or("0"))?);
                self.call(ok, move |engine| topics::segments(engine, name, index, from)).await
            }
            (["", _, "partitions"] | ["", _, "partitions", _, "segments"], _) => Ok(wrong_method("GET")),
            _ => Err(no_route()),
        }
    }

    /// Runs `work` on a shard, and encodes its answer here.
    async fn call<T: serde::Serialize + Send + 'static, F: Future<Output = Outcome<T>> + 'static>(
        &self,
        status: StatusCode,
        work: impl FnOnce(Rc<Engine>) -> F + Send + 'static,
    ) -> Outcome<Response> {
        let handle = self.services()?.handle;
        let turn = self.calls.clone().acquire_owned().await;
        let answer = handle.call(ShardId(0), async move |engine| (work(engine).await, turn));
        Ok(json(status, &answer.await?.0?))
    }

    fn services(&self) -> Outcome<Services> {
        self.readiness.services().map_err(|reason| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason))
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Outcome<T> {
    text.parse().map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, format!("{text:?} is not a partition or an offset")))
}

async fn parse<T: DeserializeOwned>(body: Incoming) -> Outcome<T> {
    let refuse = |error| Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not valid: {error}"));
    serde_json::from_slice(&read(body, BODY_BYTES_MAX).await?).map_err(refuse)
}

async fn read(body: Incoming, max_bytes: usize) -> Outcome<Bytes> {
    let refuse = |error| {
        Refusal::new(StatusCode::BAD_REQUEST, format!("cannot read a body of at most {max_bytes} bytes: {error}"))
    };
    Ok(Limited::new(body, max_bytes).collect().await.map_err(refuse)?.to_bytes())
}
