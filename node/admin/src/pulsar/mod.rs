//! Pulsar's admin routes, as its Java, Go and REST clients call them.
//!
//! A route runs on the admin thread and asks the shards for what it needs, so JSON is never built on a shard.

mod backlog_quotas;
mod call;
mod closing;
mod cluster;
mod figures;
mod ids;
mod internal_stats;
mod message_reply;
mod messages;
mod namespaces;
mod offload;
mod offload_policies;
mod permissions;
mod policies;
mod schema_policies;
mod schemas;
mod stats;
mod subscriptions;
mod target;
mod tenants;
mod topics;

use firn_catalog::TopicPath;
use hyper::Method;

pub(crate) use self::call::Call;
use self::call::{decode, unmet, unsupported};
use self::policies::Scope;
use self::target::Target;
use crate::reply::{Outcome, Response};

pub(crate) const PREFIXES: [&str; 2] = ["/admin/", "/lookup/"];

/// The routes of a topic that may read its records.
const READING_ROUTES: [&str; 14] = [
    "all_subscription",
    "backlog",
    "backlogSize",
    "examinemessage",
    "internalStats",
    "lastMessageId",
    "ledger",
    "messageid",
    "offload",
    "partitioned-internalStats",
    "partitioned-stats",
    "stats",
    "subscription",
    "terminate",
];

pub(crate) fn may_wait_for_bucket(call: &Call) -> bool {
    let route_of_topic = |segments: Vec<String>| segments.into_iter().nth(6);
    call.segments().ok().and_then(route_of_topic).is_some_and(|route| READING_ROUTES.contains(&route.as_str()))
}

pub(crate) async fn answer(call: &Call) -> Outcome<Response> {
    let segments = call.segments()?;
    let segments = Vec::from_iter(segments.iter().map(String::as_str));
    permissions::judge(call, &segments).await?;
    match &segments[..] {
        ["admin", "v2", "clusters", rest @ ..] => cluster::clusters(call, rest),
        ["admin", "v2", "brokers", rest @ ..] => cluster::brokers(call, rest).await,
        ["admin", "v2", "tenants", rest @ ..] => tenants::route(call, rest).await,
        ["admin", "v2", "namespaces", tenant] if call.method == Method::GET => namespaces::list(call, tenant).await,
        ["admin", "v2", "namespaces", tenant, name, rest @ ..] => {
            namespaces::route(call, format!("{tenant}/{name}"), rest).await
        }
        ["admin", "v2", domain @ ("persistent" | "non-persistent"), tenant, namespace, rest @ ..] => {
            let (is_persistent, namespace_name) = (*domain == "persistent", format!("{tenant}/{namespace}"));
            match (call.method.as_str(), rest) {
                ("GET", []) => topics::list(call, namespace_name, Some(is_persistent)).await,
                ("GET", ["partitioned"]) => topics::list_partitioned(call, namespace_name, is_persistent).await,
                (_, [local, rest @ ..]) => topic(call, path(domain, tenant, namespace, local)?, rest).await,
                _ => call.unserved(),
            }
        }
        ["admin", "v2", "schemas", tenant, namespace, local, rest @ ..] => {
            schemas::route(call, path("persistent", tenant, namespace, local)?, rest).await
        }
        ["lookup", "v2", "topic", domain, tenant, namespace, local, rest @ ..] => {
            cluster::look_up(call, path(domain, tenant, namespace, local)?, rest).await
        }
        ["admin", "v3", "transactions", ..] => Err(unsupported("Pulsar's transactions")),
        _ => call.unserved(),
    }
}

async fn topic(call: &Call, path: TopicPath, rest: &[&str]) -> Outcome<Response> {
    match (call.method.as_str(), rest) {
        ("PUT", []) => topics::create(call, path).await,
        ("DELETE", []) => topics::delete(call, path, false).await,
        ("PUT", ["partitions"]) => topics::create_partitioned(call, path).await,
        ("GET", ["partitions"]) => topics::metadata(call, path).await,
        ("POST", ["partitions"]) => topics::grow(call, path).await,
        ("DELETE", ["partitions"]) => topics::delete(call, path, true).await,
        ("POST", ["createMissedPartitions"]) => topics::confirm_partitions(call, path).await,
        ("POST", ["terminate"]) => closing::terminate(call, path, false).await,
        ("POST", ["terminate", "partitions"]) => closing::terminate(call, path, true).await,
        ("PUT", ["unload"]) => closing::unload(call, Target::find(call, path).await?.partitions()).await,
        ("GET", ["subscriptions"]) => subscriptions::list(call, path).await,
        // Java's client encodes this name twice, and Pulsar decodes it twice.
        (_, ["subscription", name, rest @ ..]) => subscriptions::route(call, path, &decode(name)?, rest).await,
        ("POST", ["all_subscription", "expireMessages", seconds]) => {
            subscriptions::expire_all(call, path, seconds).await
        }
        ("GET", ["ledger", ledger, "entry", entry]) => messages::by_id(call, path, ledger, entry).await,
        ("GET", ["examinemessage"]) => messages::examine(call, path).await,
        ("GET", ["messageid", time_ms]) => messages::id_at_time(call, path, time_ms).await,
        ("GET", ["lastMessageId"]) => messages::last_id(call, path).await,
        ("PUT", ["backlogSize"]) => messages::size_after(call, path).await,
        ("GET", ["backlog"]) => stats::backlog(call, path).await,
        ("GET", ["stats"]) => stats::of_partition(call, path).await,
        ("GET", ["partitioned-stats"]) => stats::of_partitioned(call, path).await,
        ("GET", ["internalStats"]) => internal_stats::of_partition(call, path).await,
        ("GET", ["partitioned-internalStats"]) => internal_stats::of_partitioned(call, path).await,
        ("PUT", ["offload"]) => offload::start(call, path).await,
        ("GET", ["offload"]) => offload::status(call, path).await,
        (_, ["replication"]) => Err(unsupported("geo-replication")),
        (_, [name]) => policies::route(call, Scope::Topic(path), name).await,
        _ => call.unserved(),
    }
}

fn path(domain: &str, tenant: &str, namespace: &str, local: &str) -> Outcome<TopicPath> {
    if let Some(part) = [domain, tenant, namespace, local].iter().find(|part| part.contains('/')) {
        return Err(unmet(format!("{part:?} cannot be part of a topic's name, as it has a slash")));
    }
    TopicPath::parse(&format!("{domain}://{tenant}/{namespace}/{local}")).map_err(unmet)
}
