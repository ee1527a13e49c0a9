//! Replies as text and as JSON, and refusals.

use std::fmt::Display;

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::task::JoinError;

use crate::messages::Problem;

pub(crate) type Response = hyper::Response<Full<Bytes>>;
pub(crate) type Outcome<T> = Result<T, Refusal>;

/// Why a request of a JSON route failed.
pub(crate) struct Refusal(StatusCode, Problem);

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Display) -> Self {
        Self(status, Problem { reason: reason.to_string() })
    }

    pub fn into_response(self) -> Response {
        let mut response = json(self.0, &self.1);
        if self.0 == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static(r#"Basic realm="firn", charset="UTF-8""#);
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }
}

/// The admin thread is ending.
impl From<JoinError> for Refusal {
    fn from(error: JoinError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

pub(crate) fn parse<T: DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    serde_json::from_slice(body).map_err(invalid_body)
}

pub(crate) fn invalid_body(error: impl Display) -> Refusal {
    Refusal::new(StatusCode::BAD_REQUEST, format!("the body is not valid: {error}"))
}

pub(crate) fn json(status: StatusCode, body: &impl Serialize) -> Response {
    respond(status, "application/json", serde_json::to_string(body).expect("a message has only text for keys") + "\n")
}

/// Without a newline, which Pulsar's Go client would take for a part of a value.
pub(crate) fn ok(body: &impl Serialize) -> Outcome<Response> {
    Ok(respond(StatusCode::OK, "application/json", serde_json::to_vec(body).expect("its keys are text or numbers")))
}

pub(crate) fn no_content() -> Outcome<Response> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

pub(crate) fn line(status: StatusCode, text: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

pub(crate) fn wrong_method(allowed: &'static str) -> Response {
    let mut response =
        Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("this route takes {allowed}")).into_response();
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

pub(crate) fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
