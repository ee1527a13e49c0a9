//! The grant that each of Pulsar's routes needs. One that is not named here needs a grant for the node.

use firn_auth::Action::{self, Admin, Describe, Read, Write};
use firn_auth::Resource;
use firn_catalog::Catalog;
use hyper::Method;

use super::call::{Call, decode};
use super::{path, schemas};
use crate::reply::Outcome;

pub(super) async fn judge(call: &Call, segments: &[&str]) -> Outcome<()> {
    let (caller, is_get) = (call.caller.clone(), call.method == Method::GET);
    if caller.principal.is_anyone() {
        return Ok(());
    }
    let usual = if is_get { Describe } else { Admin };
    let (topic, action) = match *segments {
        ["admin", "v2", "namespaces", tenant, name, ..]
        | ["admin", "v2", "persistent" | "non-persistent", tenant, name] => {
            return caller.require(usual, Resource::Namespace(&format!("{tenant}/{name}")));
        }
        ["admin", "v2", "persistent" | "non-persistent", tenant, name, "partitioned"] if is_get => {
            return caller.require(usual, Resource::Namespace(&format!("{tenant}/{name}")));
        }
        ["admin", "v2", domain @ ("persistent" | "non-persistent"), tenant, namespace, local, ref rest @ ..] => {
            (path(domain, tenant, namespace, local)?, action_on_topic(call, rest)?.unwrap_or(usual))
        }
        ["lookup", "v2", "topic", domain, tenant, namespace, local, ..] => {
            (path(domain, tenant, namespace, local)?, usual)
        }
        ["admin", "v2", "schemas", tenant, namespace, local, ref rest @ ..] => {
            let action = match (call.method.as_str(), rest) {
                ("POST", ["schema"]) => Write,
                ("POST", ["compatibility" | "version"]) => Describe,
                _ => usual,
            };
            let topic = path("persistent", tenant, namespace, local)?;
            let judge = move |catalog: &Catalog| {
                caller.judge(caller.principal.check_topic(action, &schemas::subject(catalog, &topic)?, &topic))
            };
            return call.catalog(judge).await;
        }
        _ => return caller.require(if is_get { Read } else { Admin }, Resource::Node),
    };
    call.catalog(move |catalog| caller.judge(caller.principal.check_path(action, catalog, &topic))).await
}

/// `None` for a route that describes with GET, and otherwise administers.
fn action_on_topic(call: &Call, rest: &[&str]) -> Outcome<Option<Action>> {
    Ok(match (call.method.as_str(), rest) {
        ("GET", ["ledger" | "examinemessage", ..] | ["subscription", _, "position", ..]) => Some(Read),
        ("GET", _) => None,
        ("PUT", ["backlogSize"]) => Some(Describe),
        // Its consumers can do as much over their own connections.
        (_, ["subscription", name, ..]) if call.caller.principal.may(Read, Resource::Group(&decode(name)?)) => {
            Some(Read)
        }
        _ => None,
    })
}
