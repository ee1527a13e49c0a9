//! Every command that names a topic. The others name a producer or a consumer, which was judged when it attached.

use firn_pulsar_wire::*;
use serde_json::json;

use super::{Guarded, connect};
use crate::rig::Wire;

fn commands(topic: &str, subscription: &str) -> [Command; 7] {
    let subscribe = Subscribe { topic: topic.into(), subscription: subscription.into(), ..Default::default() };
    [
        Lookup { topic: topic.into(), ..Default::default() }.into(),
        PartitionedMetadata { topic: topic.into(), ..Default::default() }.into(),
        GetSchema { topic: topic.into(), ..Default::default() }.into(),
        GetOrCreateSchema { topic: topic.into(), ..Default::default() }.into(),
        Producer { topic: topic.into(), ..Default::default() }.into(),
        Subscribe { durable: true, ..subscribe.clone() }.into(),
        Subscribe { durable: false, subscription: "passing".into(), ..subscribe }.into(),
    ]
}

fn is_denied(reply: Command) -> bool {
    let error = match reply {
        Command::Failure(it) => Some(it.error),
        Command::LookupResponse(it) => it.error,
        Command::PartitionedMetadataResponse(it) => it.error,
        Command::GetSchemaResponse(it) => it.error,
        Command::GetOrCreateSchemaResponse(it) => it.error,
        _ => None,
    };
    error == Some(ServerError::Authorization.into())
}

#[test]
fn each_refuses_the_anonymous_and_the_unpermitted() {
    let guarded = Guarded::start(&[]);
    guarded.administer("POST /api/v1/topics", json!({"name": "t", "partitions": 2}));
    for command in commands("t", "g") {
        assert!(Wire::plain(&guarded.node.pulsar).pulsar(command).is_err());
    }
    for (user, grants, expected) in [
        ("outsider", &["admin:topic:t-*", "admin:group:*"][..], [true; 7]),
        ("writer", &["write:topic:t"], [false, false, false, false, false, true, true]),
        ("browser", &["read:topic:public/default/*"], [false, false, false, true, true, true, false]),
        ("reader", &["read:topic:t", "read:group:g"], [false, false, false, true, true, false, false]),
    ] {
        let token = guarded.add_user(user, grants);
        let replies = commands("t-partition-1", "g").map(|it| guarded.pulsar_with(&token).pulsar(it).unwrap());
        assert_eq!(replies.clone().map(is_denied), expected, "{user}: {replies:#?}");

        let list = GetTopicsOfNamespace { namespace: "public/default".into(), ..Default::default() };
        let listed = format!("{:?}", guarded.pulsar_with(&token).pulsar(list).unwrap());
        assert_eq!(listed.contains("t-partition-1"), user != "outsider", "{listed}");
        let producer =
            Producer { topic: "t".into(), initial_subscription_name: Some("g".into()), ..Default::default() };
        assert!(is_denied(guarded.pulsar_with(&token).pulsar(producer).unwrap()));
    }
}

#[test]
fn connect_takes_a_token_or_a_password_and_nothing_less() {
    let guarded = Guarded::start(&[]);
    let forged = format!("{}x", guarded.token);
    for (method, secret) in
        [("none", ""), ("tls", ""), ("token", "firn.admin."), ("token", &forged), ("basic", "admin:x")]
    {
        let mut wire = Wire::plain(&guarded.node.pulsar);
        let reply = wire.pulsar(connect(method, secret)).unwrap();
        assert!(matches!(&reply, Command::Failure(it) if it.error == ServerError::Authentication as i32), "{reply:?}");
        wire.assert_closed();
    }
    let reply = Wire::plain(&guarded.node.pulsar).pulsar(connect("basic", "admin:correct horse")).unwrap();
    assert!(matches!(reply, Command::Connected(_)), "{reply:?}");
    assert_eq!(guarded.node.metric("firn_auth_failures_total{listener=\"pulsar\"}"), 5);
}

#[test]
fn a_reader_adds_no_schema_and_joins_nobodys_subscription() {
    let guarded = Guarded::start(&[]);
    for domain in ["persistent", "non-persistent"] {
        guarded.administer(&format!("PUT /admin/v2/{domain}/public/default/t"), json!({}));
    }
    let token = guarded.add_user("ada", &["read:topic:*"]);
    let schema = Some(Schema { kind: SchemaType::String.into(), ..Default::default() });
    let reader =
        Subscribe { topic: "t".into(), subscription: "g".into(), durable: false, schema, ..Default::default() };
    assert!(matches!(guarded.pulsar_with(&token).pulsar(reader.clone()).unwrap(), Command::Success(_)));
    assert_eq!(guarded.request(Some(&token), "GET /admin/v2/schemas/public/default/t/schema", "").0, 404);
    let topic = "non-persistent://public/default/t".into();
    assert!(is_denied(guarded.pulsar_with(&token).pulsar(Subscribe { topic, ..reader }).unwrap()));
}
