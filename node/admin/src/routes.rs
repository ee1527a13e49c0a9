//! What each path answers.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use firn_auth::{Action, AuthMetrics, Resource};
use firn_engine::Engine;
use firn_io::ShardId;
use firn_metrics::Registry;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use tokio::sync::Semaphore;

use crate::check::{self, CHECK};
use crate::link::Link;
use crate::messages::{DRAIN, NewTopic, TOPICS, USERS};
use crate::pulsar::{self, Call};
use crate::readiness::Readiness;
use crate::repair::{self, REPAIR};
use crate::reply::{Outcome, Refusal, Response, json, line, parse, respond, wrong_method};
use crate::server::AdminOptions;
use crate::services::Services;
use crate::settings::AdminSettings;
use crate::shards::Shards;
use crate::sign_in::{Caller, SignIn};
use crate::status::{self, Query, STATUS};
use crate::users::Users;
use crate::{browsers, drain, topics};

const BODY_BYTES_MAX: usize = 64 << 10;
const SCHEMA_BODY_BYTES_MAX: usize = 1 << 20;
/// Requests that the shards work on at once. One keeps its turn after its client has gone.
const CALLS_MAX: usize = 8;

/// What the routes draw on.
pub(crate) struct Routes {
    pub readiness: Readiness,
    pub sign_in: Arc<SignIn>,
    pub shards: Shards,
    users: Users,
    settings: AdminSettings,
    metrics: Registry,
    calls: Arc<Semaphore>,
    /// As many again for those that may wait for the bucket, so that they do not hold up the rest.
    reads: Arc<Semaphore>,
}

impl Routes {
    pub fn new(options: &AdminOptions) -> Self {
        let [calls, reads] = [CALLS_MAX; 2].map(Semaphore::new).map(Arc::new);
        let (settings, metrics) = (options.settings.clone(), options.metrics.clone());
        let sign_in = Arc::new(SignIn::new(options.requires_sign_in, AuthMetrics::new(&metrics, "admin")));
        let users = Users::new(sign_in.clone());
        let shards = Shards::new(metrics.clone(), settings.shard_stall.duration());
        Self { readiness: Readiness::new(options.stall), sign_in, shards, users, settings, metrics, calls, reads }
    }

    pub async fn answer(&self, request: Request<Incoming>, link: &Link) -> Response {
        let (head, body) = request.into_parts();
        match head.uri.path() {
            "/ready" if is_read(&head) => self.ready().await,
            "/ready" => wrong_method("GET, HEAD"),
            _ => self.guarded(head, body, link).await.unwrap_or_else(Refusal::into_response),
        }
    }

    /// Every route but `/ready`. One that is not about topics needs a grant for the node.
    async fn guarded(&self, head: Parts, body: Incoming, link: &Link) -> Outcome<Response> {
        browsers::refuse_pages(&head)?;
        if !self.sign_in.is_required && link.local_address.ip().to_canonical().is_loopback() {
            browsers::refuse_other_hosts(&head, &self.settings.host_names)?;
        }
        let (caller, path) = (self.sign_in.identify(&head.headers, link).await?, head.uri.path());
        let max_bytes = if path.starts_with("/admin/v2/schemas/") { SCHEMA_BODY_BYTES_MAX } else { BODY_BYTES_MAX };
        let body = read(body, max_bytes).await?;
        // A client can hold its body back until its user is gone.
        let caller = self.sign_in.renew(caller)?;
        if pulsar::PREFIXES.iter().any(|prefix| path.starts_with(prefix)) {
            return self.pulsar(head, body, caller, link.clone()).await;
        }
        if let Some(rest) = path.strip_prefix(TOPICS) {
            return self.topics(&head, rest, &body, caller).await;
        }
        let is_looking = is_read(&head) && !path.starts_with(USERS);
        caller.require(if is_looking { Action::Read } else { Action::Admin }, Resource::Node)?;
        match path {
            "/metrics" if is_looking => Ok(self.scrape()),
            STATUS if is_looking => self.status(&head).await,
            "/metrics" | STATUS => Ok(wrong_method("GET, HEAD")),
            DRAIN => self.drain(&head.method).await,
            REPAIR => self.repair(&head.method, &body).await,
            _ if path.starts_with(CHECK) => self.check(&head, &body).await,
            _ if path.starts_with(USERS) => {
                self.users.answer(self.services()?.handle, &head.method, &path[USERS.len()..], &body).await
            }
            _ => match status::file(path) {
                Some(file) if is_looking => Ok(file),
                Some(_) => Ok(wrong_method("GET, HEAD")),
                None => Err(no_route()),
            },
        }
    }

    fn scrape(&self) -> Response {
        self.shards.measure_cpu();
        respond(StatusCode::OK, firn_metrics::CONTENT_TYPE, self.metrics.encode())
    }

    async fn status(&self, head: &Parts) -> Outcome<Response> {
        let query = Query::parse(head.uri.query().unwrap_or_default())?;
        let find_positions = self.services()?.find_positions;
        self.call(StatusCode::OK, move |engine| status::partitions(engine, query, find_positions)).await
    }

    async fn ready(&self) -> Response {
        match self.readiness.check().await {
            Ok(()) => line(StatusCode::OK, "ready"),
            Err(reason) => line(StatusCode::SERVICE_UNAVAILABLE, reason),
        }
    }

    async fn pulsar(&self, head: Parts, body: Bytes, caller: Caller, link: Link) -> Outcome<Response> {
        let services = self.services()?;
        let call = Call { method: head.method, uri: head.uri, body, caller, link, services };
        let turns = if pulsar::may_wait_for_bucket(&call) { &self.reads } else { &self.calls };
        let turn = turns.clone().acquire_owned().await;
        // A task of its own, so that a change of several steps is finished even if the client goes.
        let answer = tokio::task::spawn_local(async move {
            let _turn = turn;
            pulsar::answer(&call).await
        });
        answer.await?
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

    async fn check(&self, head: &Parts, body: &[u8]) -> Outcome<Response> {
        let find_readers = self.services()?.find_readers;
        let number = match &head.uri.path()[CHECK.len()..] {
            "" => None,
            rest => Some(rest.strip_prefix('/').and_then(|digits| digits.parse().ok()).ok_or_else(no_route)?),
        };
        match (number, head.method.clone()) {
            (_, Method::GET) => {
                self.call(StatusCode::OK, move |engine| check::status(engine, number, find_readers)).await
            }
            (None, Method::POST) => {
                let request = parse(body)?;
                self.call(StatusCode::ACCEPTED, move |engine| check::begin(engine, request, find_readers)).await
            }
            _ => Ok(wrong_method(if number.is_some() { "GET" } else { "GET, POST" })),
        }
    }

    async fn repair(&self, method: &Method, body: &[u8]) -> Outcome<Response> {
        let find_readers = self.services()?.find_readers;
        match *method {
            Method::GET => self.call(StatusCode::OK, move |engine| repair::status(engine, find_readers)).await,
            Method::POST => {
                let request = parse(body)?;
                self.call(StatusCode::ACCEPTED, move |engine| repair::begin(engine, request)).await
            }
            _ => Ok(wrong_method("GET, POST")),
        }
    }

    async fn topics(&self, head: &Parts, rest: &str, body: &[u8], caller: Caller) -> Outcome<Response> {
        let path: Vec<&str> = rest.split('/').collect();
        let from = head.uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("from="));
        let (from, name) = (from.map(str::to_owned), path.get(1).copied().unwrap_or_default().to_owned());
        if path.len() > 1 {
            caller.require(if is_read(head) { Action::Describe } else { Action::Admin }, Resource::Topic(&name))?;
        }
        let ok = StatusCode::OK;
        match (&path[..], head.method.clone()) {
            ([""], Method::GET) => {
                self.call(ok, async move |engine| Ok(topics::list(&engine, &caller.principal, from))).await
            }
            ([""], Method::POST) => {
                let new: NewTopic = parse(body)?;
                caller.require(Action::Admin, Resource::Topic(&new.name))?;
                self.call(StatusCode::CREATED, move |engine| topics::create(engine, new)).await
            }
            ([""], _) => Ok(wrong_method("GET, POST")),
            (["", _], Method::GET) => self.call(ok, async move |engine| topics::get(&engine, &name)).await,
            (["", _], Method::DELETE) => self.call(ok, move |engine| topics::delete(engine, name)).await,
            (["", _], Method::PATCH) => {
                let (change, subscriptions) = (parse(body)?, self.services()?.subscriptions);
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

fn is_read(head: &Parts) -> bool {
    matches!(head.method, Method::GET | Method::HEAD)
}

fn no_route() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("no such route: try /, /ready, /metrics or {TOPICS}"))
}

async fn read(body: Incoming, max_bytes: usize) -> Outcome<Bytes> {
    let refuse = |error| {
        Refusal::new(StatusCode::BAD_REQUEST, format!("cannot read a body of at most {max_bytes} bytes: {error}"))
    };
    Ok(Limited::new(body, max_bytes).collect().await.map_err(refuse)?.to_bytes())
}
