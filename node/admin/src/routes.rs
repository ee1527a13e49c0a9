//! What each path answers.

use bytes::Bytes;
use firn_metrics::Registry;
use http_body_util::Full;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::{Method, StatusCode};

use crate::readiness::Readiness;

type Response = hyper::Response<Full<Bytes>>;

/// What the routes draw on.
pub(crate) struct Routes {
    pub readiness: Readiness,
    pub metrics: Registry,
}

impl Routes {
    pub async fn answer(&self, method: &Method, path: &str) -> Response {
        let is_read = matches!(*method, Method::GET | Method::HEAD);
        match path {
            "/ready" if is_read => self.ready().await,
            "/metrics" if is_read => respond(StatusCode::OK, firn_metrics::CONTENT_TYPE, self.metrics.encode()),
            "/ready" | "/metrics" => wrong_method("GET, HEAD"),
            _ => line(StatusCode::NOT_FOUND, "no such route: try /ready or /metrics"),
        }
    }

    async fn ready(&self) -> Response {
        match self.readiness.check().await {
            Ok(()) => line(StatusCode::OK, "ready"),
            Err(reason) => line(StatusCode::SERVICE_UNAVAILABLE, reason),
        }
    }
}

fn wrong_method(allowed: &'static str) -> Response {
    let mut response = line(StatusCode::METHOD_NOT_ALLOWED, &format!("this route takes {allowed}"));
    response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    response
}

fn line(status: StatusCode, text: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
