//! Keeps web pages from using the operator's browser, which can reach loopback and may hold credentials.

use std::net::IpAddr;

use hyper::header::{HOST, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

use crate::reply::{Outcome, Refusal};

/// A browser marks with `Origin` every request that could change something, or whose answer another site could read.
/// A link from elsewhere may lead to the status page, and to nothing else.
pub(crate) fn refuse_pages(head: &Parts) -> Outcome<()> {
    let has = |name: &str, values: &[&str]| head.headers.get(name).is_some_and(|it| values.iter().any(|own| it == own));
    let is_visit = head.method == Method::GET && head.uri.path() == "/" && has("sec-fetch-dest", &["document"]);
    if head.headers.contains_key(ORIGIN) || (has("sec-fetch-site", &["cross-site", "same-site"]) && !is_visit) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "requests from web pages are refused"));
    }
    Ok(())
}

/// A page can point its own name at loopback, and then reads as if from its own site. Only `Host` gives it away.
pub(crate) fn refuse_other_hosts(head: &Parts, own_names: &str) -> Outcome<()> {
    let Some(host) = head.headers.get(HOST) else { return Ok(()) };
    let is_own = |host: &str| {
        let mut names = own_names.split(',').map(str::trim).chain(["localhost"]);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || names.any(|name| name.eq_ignore_ascii_case(host))
    };
    if Authority::try_from(host.as_bytes()).is_ok_and(|authority| is_own(authority.host())) {
        return Ok(());
    }
    Err(Refusal::new(StatusCode::FORBIDDEN, "use an IP address or localhost, or add this host to admin.host.names"))
}
