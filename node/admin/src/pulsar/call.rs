//! One request to a Pulsar route, and its ways to the shards.

use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;

use bytes::Bytes;
use firn_catalog::Catalog;
use firn_engine::Engine;
use firn_io::ShardId;
use hyper::{Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use crate::link::Link;
use crate::reply::{Outcome, Refusal, invalid_body};
use crate::services::Services;
use crate::sign_in::Caller;

pub(crate) struct Call {
    pub method: Method,
    pub uri: Uri,
    pub body: Bytes,
    pub caller: Caller,
    pub link: Link,
    pub services: Services,
}

impl Call {
    pub(super) fn segments(&self) -> Outcome<Vec<String>> {
        self.uri.path().split('/').filter(|segment| !segment.is_empty()).map(decode).collect()
    }

    /// A parameter of the query.
    pub(super) fn parameter<T: FromStr<Err: Display>>(&self, name: &str) -> Outcome<Option<T>> {
        let mut pairs = self.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        let found = pairs.find(|(key, text)| *key == name && !text.is_empty());
        found.map(|(_, text)| parse(name, &decode(text)?)).transpose()
    }

    /// A parameter that is true in any case of letters, and otherwise false.
    pub(super) fn flag(&self, name: &str) -> Outcome<Option<bool>> {
        Ok(self.parameter::<String>(name)?.map(|text| text.eq_ignore_ascii_case("true")))
    }

    pub(super) fn has_flag(&self, name: &str) -> Outcome<bool> {
        Ok(self.flag(name)?.unwrap_or(false))
    }

    /// An empty body counts as `null`.
    pub(super) fn json<T: DeserializeOwned>(&self) -> Outcome<T> {
        let body = if self.body.trim_ascii().is_empty() { b"null" } else { &self.body[..] };
        serde_json::from_slice(body).map_err(invalid_body)
    }

    pub(super) async fn on_shard<T: Send + 'static, F: Future<Output = Outcome<T>> + 'static>(
        &self,
        work: impl FnOnce(Rc<Engine>) -> F + Send + 'static,
    ) -> Outcome<T> {
        self.services.handle.call(ShardId(0), work).await?
    }

    /// `look` runs on a shard, so it should only pick out what the route needs.
    pub(super) async fn catalog<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Catalog) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        self.on_shard(async move |engine| look(&engine.catalog())).await
    }

    /// The edit is made whole and durably, or not at all.
    pub(super) async fn edit<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Catalog) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        self.on_shard(async move |engine| engine.edit_catalog(edit).await?).await
    }

    /// Not 404, which a client would take for a missing topic or an unset policy.
    pub(super) fn unserved<T>(&self) -> Outcome<T> {
        Err(unsupported(format!("{} {}", self.method, self.uri.path())))
    }
}

/// As a form is decoded, which is how Java's client encodes names.
pub(super) fn decode(text: &str) -> Outcome<String> {
    let spaced = text.replace('+', " ");
    let decoded = percent_decode_str(&spaced).decode_utf8();
    Ok(decoded.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, format!("{text} is not UTF-8")))?.into_owned())
}

pub(super) fn parse<T: FromStr<Err: Display>>(what: &str, text: &str) -> Outcome<T> {
    text.parse().map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, format!("{what} cannot be {text:?}: {error}")))
}

pub(super) fn unsupported(what: impl Display) -> Refusal {
    Refusal::new(StatusCode::NOT_IMPLEMENTED, format!("firn does not support {what}"))
}

/// Pulsar's status for a request that is well-formed and cannot be met.
pub(super) fn unmet(reason: impl Display) -> Refusal {
    Refusal::new(StatusCode::PRECONDITION_FAILED, reason)
}

pub(super) fn not_found(reason: impl Display) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, reason)
}

pub(super) fn conflict(reason: impl Display) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, reason)
}
