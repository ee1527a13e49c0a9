//! The network between a client and the S3 operations: distance, faults, holds and counting.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::header::CONTENT_LENGTH;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use s3s::Body;
use s3s::auth::SimpleAuth;
use s3s::dto::StreamingBlob;
use s3s::service::{S3Service, S3ServiceBuilder};
use tokio::net::TcpListener;
use tokio::time::Instant;

use crate::api::Api;
use crate::bucket::{State, lock};
use crate::conditions::Fault;
use crate::hold::Stage;
use crate::pace::{Pace, wait_until};
use crate::{Kind, Request, SimBucket};

const MAX_BODY_BYTES: usize = 1 << 30;

pub(crate) async fn serve(listener: TcpListener, state: Arc<State>) {
    let mut builder = S3ServiceBuilder::new(Api(state.clone()));
    let mut keys = SimpleAuth::from_single(SimBucket::ACCESS_KEY, SimBucket::SECRET_KEY);
    keys.register(SimBucket::OTHER_ACCESS_KEY.to_owned(), SimBucket::SECRET_KEY.into());
    builder.set_auth(keys);
    let s3 = builder.build();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of file descriptors, which closing connections will give back.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        state.connections.fetch_add(1, Ordering::Relaxed);
        // Only latency is at stake.
        let _ = socket.set_nodelay(true);
        let (s3, state) = (s3.clone(), state.clone());
        let service = service_fn(move |request| exchange(s3.clone(), state.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// An error closes the connection with no reply.
async fn exchange(s3: S3Service, state: Arc<State>, http: hyper::Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = http.into_parts();
    let request = Request::of(&head);
    let kind = request.kind;
    state.count(kind, |usage| usage.requests += 1);
    state.check_up()?;
    let (distance, fault) = {
        let mut conditions = lock(&state.conditions);
        (conditions.distance, conditions.draw(kind))
    };

    // The whole body comes first: only a connection that has nothing left to read notices that its client is gone.
    let mut pace = Pace::new(Instant::now(), distance.bytes_per_second);
    let mut body = receive(body.into(), &mut pace).await?;
    state.count(kind, |usage| usage.received_bytes += body.len() as u64);
    let first_byte = pace.due().max(Instant::now()) + distance.first_byte;
    if let (Some(Fault::Corrupt), Some(byte)) = (fault, body.last_mut()) {
        *byte ^= 1;
    }

    state.pass_gates(Stage::BeforeEffect, &request).await;
    state.check_up()?;
    let expired =
        request.session_token.as_ref().filter(|token| lock(&state.conditions).expired_tokens.contains(*token));
    let http = hyper::Request::from_parts(head, Body::from(Bytes::from(body)));
    let response = match (expired, fault) {
        // As careless as a server can be with it.
        (Some(token), _) => refusal(StatusCode::BAD_REQUEST, "ExpiredToken", &format!("{token} has expired.")),
        (_, Some(Fault::SlowDown)) => refusal(StatusCode::SERVICE_UNAVAILABLE, "SlowDown", "Simulated overload."),
        (_, Some(Fault::TooMany)) => refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", "Simulated overload."),
        (_, Some(Fault::Fail)) => refusal(StatusCode::INTERNAL_SERVER_ERROR, "InternalError", "Simulated failure."),
        (_, Some(Fault::Late(delay))) => {
            lock(&state.conditions).late_requests += 1;
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                drop(s3.call(http).await);
                lock(&state.conditions).late_requests -= 1;
            });
            return Err(io::Error::other("simulated delay on the way"));
        }
        _ => {
            if let Some(Fault::Stall(length)) = fault.filter(|_| kind != Kind::Get) {
                stall(length).await;
            }
            s3.call(http).await.map_err(|error| io::Error::other(format!("{error:?}")))?
        }
    };
    state.pass_gates(Stage::BeforeReply, &request).await;
    let pace = Pace::new(first_byte.max(Instant::now()), distance.bytes_per_second);
    wait_until(first_byte).await;
    if fault == Some(Fault::Cut) && kind != Kind::Get {
        return Err(io::Error::other("simulated loss of the reply"));
    }
    if kind == Kind::Head || response.body().is_end_stream() {
        return Ok(response);
    }

    let (mut head, body) = response.into_parts();
    if let Some(size_bytes) = http_body::Body::size_hint(&body).exact() {
        head.headers.entry(CONTENT_LENGTH).or_insert(size_bytes.into());
    }
    let size_bytes = head.headers.get(CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<usize>().ok());
    let broken = kind == Kind::Get && matches!(fault, Some(Fault::Stall(_) | Fault::Cut));
    let allowed_bytes = if broken { size_bytes.unwrap_or(0) / 2 } else { usize::MAX };
    let download = Download { state, kind, fault, body, piece: Bytes::new(), pace, allowed_bytes };
    Ok(Response::from_parts(head, StreamingBlob::wrap(stream::try_unfold(download, Download::next)).into()))
}

fn refusal(status: StatusCode, code: &str, message: &str) -> Response<Body> {
    let mut response = Response::new(format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>").into());
    *response.status_mut() = status;
    response
}

async fn stall(length: Option<Duration>) {
    match length {
        Some(length) => tokio::time::sleep(length).await,
        None => pending().await,
    }
}

async fn receive(mut body: Body, pace: &mut Pace) -> io::Result<Vec<u8>> {
    let mut received = Vec::with_capacity((http_body::Body::size_hint(&body).lower() as usize).min(MAX_BODY_BYTES));
    while let Some(piece) = body.next().await {
        let piece = piece.map_err(io::Error::other)?;
        if received.len() + piece.len() > MAX_BODY_BYTES {
            return Err(io::Error::other("the body is too large"));
        }
        // Waiting for the earlier bytes only lets the last ones share one timer with the time to first byte.
        wait_until(pace.due()).await;
        pace.count(piece.len());
        received.extend_from_slice(&piece);
    }
    Ok(received)
}

/// The body of a reply, handed out in slices of the stored bytes.
struct Download {
    state: Arc<State>,
    kind: Kind,
    fault: Option<Fault>,
    body: Body,
    piece: Bytes,
    pace: Pace,
    /// What may still be sent before the fault strikes.
    allowed_bytes: usize,
}

impl Download {
    async fn next(mut self) -> io::Result<Option<(Bytes, Self)>> {
        while self.piece.is_empty() {
            let Some(piece) = self.body.next().await else { return Ok(None) };
            self.piece = piece.map_err(io::Error::other)?;
        }
        if let (0, Some(Fault::Stall(length))) = (self.allowed_bytes, self.fault) {
            stall(length).await;
            self.allowed_bytes = usize::MAX;
        }
        if self.allowed_bytes == 0 {
            // Lets the connection flush the first half.
            tokio::task::yield_now().await;
            return Err(io::Error::other("simulated cut"));
        }
        let slice = self.piece.split_to(self.piece.len().min(self.pace.slice_bytes()).min(self.allowed_bytes));
        self.allowed_bytes -= slice.len();
        self.pace.count(slice.len());
        wait_until(self.pace.due()).await;
        self.state.check_up()?;
        self.state.count(self.kind, |usage| usage.sent_bytes += slice.len() as u64);
        Ok(Some((slice, self)))
    }
}
