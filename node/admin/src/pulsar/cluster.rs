//! The one cluster, its one broker, and lookups, which all lead to it.

use firn_catalog::{CLUSTER, TopicPath};
use hyper::StatusCode;
use serde_json::json;

use super::call::{Call, not_found, unmet, unsupported};
use super::namespaces;
use crate::reply::{Outcome, Refusal, Response, ok, respond};
use crate::services::PulsarAddress;

/// The range of hashes of a namespace's only bundle.
pub(super) const BUNDLE: [&str; 2] = ["0x00000000", "0xffffffff"];

pub(super) fn clusters(call: &Call, rest: &[&str]) -> Outcome<Response> {
    match (call.method.as_str(), rest) {
        ("GET", []) => ok(&[CLUSTER]),
        ("GET", [CLUSTER]) => {
            let http = if call.link.is_encrypted { "serviceUrlTls" } else { "serviceUrl" };
            let pulsar = if call.services.is_pulsar_encrypted { "brokerServiceUrlTls" } else { "brokerServiceUrl" };
            ok(&json!({http: http_url(call), pulsar: pulsar_url(call)}))
        }
        ("GET", [other]) => Err(not_found(format!("there is no cluster {other:?}: this one is {CLUSTER}"))),
        _ => Err(unsupported("other clusters, or geo-replication")),
    }
}

pub(super) async fn brokers(call: &Call, rest: &[&str]) -> Outcome<Response> {
    match (call.method.as_str(), rest) {
        ("GET", [] | [CLUSTER]) => ok(&[broker_id(call)]),
        ("GET", ["leaderBroker"]) => ok(&json!({"serviceUrl": http_url(call), "brokerId": broker_id(call)})),
        ("GET", ["version"]) => bare(env!("CARGO_PKG_VERSION")),
        ("GET", ["health" | "ready"]) if call.services.handle.is_healthy().await => bare("ok"),
        ("GET", ["health" | "ready"]) => {
            Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "a journal write is stuck: check the disk"))
        }
        ("GET", [_, "tiered-storage-enabled"]) => ok(&call.catalog(|catalog| Ok(catalog.defaults.is_tiered)).await?),
        _ => call.unserved(),
    }
}

/// The topic need not exist, as the client that asks may go on to create it.
pub(super) async fn look_up(call: &Call, path: TopicPath, rest: &[&str]) -> Outcome<Response> {
    call.catalog(move |catalog| namespaces::require(catalog, &path.namespace_name())).await?;
    match (call.method.as_str(), rest) {
        ("GET", []) => {
            let url = pulsar_url(call);
            let mut found = json!({"brokerUrl": url, "nativeUrl": url, "brokerUrlSsl": "", "httpUrl": http_url(call)});
            if call.services.is_pulsar_encrypted {
                found["brokerUrlTls"] = url.into();
            }
            if call.link.is_encrypted {
                found["httpUrlTls"] = http_url(call).into();
            }
            ok(&found)
        }
        ("GET", ["bundle"]) => bare(&BUNDLE.join("_")),
        _ => call.unserved(),
    }
}

/// Refuses a list of clusters that asks for replication.
pub(super) fn check_only_ours(clusters: &[String]) -> Outcome<()> {
    match clusters.iter().find(|cluster| *cluster != CLUSTER) {
        Some(other) => {
            Err(unmet(format!("there is no cluster {other:?}: firn has only {CLUSTER}, and no replication")))
        }
        None => Ok(()),
    }
}

pub(super) fn broker_id(call: &Call) -> String {
    call.link.address_of(call.link.local_address.port())
}

fn http_url(call: &Call) -> String {
    format!("{}://{}", if call.link.is_encrypted { "https" } else { "http" }, broker_id(call))
}

fn pulsar_url(call: &Call) -> String {
    let address = match &call.services.pulsar {
        PulsarAddress::Advertised { host, port } if host.contains(':') => format!("[{host}]:{port}"),
        PulsarAddress::Advertised { host, port } => format!("{host}:{port}"),
        PulsarAddress::Bound(bound) if bound.ip().is_unspecified() || bound.ip() == call.link.local_address.ip() => {
            call.link.address_of(bound.port())
        }
        PulsarAddress::Bound(bound) => bound.to_string(),
    };
    format!("{}://{address}", if call.services.is_pulsar_encrypted { "pulsar+ssl" } else { "pulsar" })
}

/// Clients compare such a body as it is, without quotes or a line's end.
fn bare(text: &str) -> Outcome<Response> {
    Ok(respond(StatusCode::OK, "text/plain; charset=utf-8", text.to_owned()))
}
