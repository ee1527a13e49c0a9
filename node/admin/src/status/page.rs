//! The page's files, which are part of the binary.

use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue, X_FRAME_OPTIONS};

use crate::reply::{Response, respond};

/// The page shows names that any client can choose. With these trusted types, no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; \
    form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub(crate) fn file(path: &str) -> Option<Response> {
    let (content_type, text) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("../../page/index.html")),
        "/status.css" => ("text/css; charset=utf-8", include_str!("../../page/status.css")),
        "/status.js" => ("text/javascript; charset=utf-8", include_str!("../../page/status.js")),
        _ => return None,
    };
    let mut response = respond(StatusCode::OK, content_type, text);
    for (name, value) in [(CONTENT_SECURITY_POLICY, POLICY), (X_FRAME_OPTIONS, "DENY"), (CACHE_CONTROL, "no-store")] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Some(response)
}
