//! Every route of the admin port, and what keeps web pages away from it.

use std::io::{Read, Write};

use serde_json::json;

use super::Guarded;
use crate::rig::{Home, Wire, http};

const NODE_READS: &str = "GET /metrics, GET /api/v1/check, GET /api/v1/check/1, GET /api/v1/repair, GET /api/v1/drain, \
    GET /admin/v2/clusters, GET /admin/v2/brokers/health, GET /admin/v2/tenants, GET /admin/v2/tenants/public, \
    GET /admin/v2/namespaces/public, GET /admin/v3/transactions/a, GET /nothing, \
    GET /admin/v2/brokers/ready, GET /admin/v2/brokers/leaderBroker, GET /admin/v2/brokers/a/tiered-storage-enabled, \
    GET /, GET /status.css, GET /status.js, GET /api/v1/status";
const NODE_CHANGES: &str = "POST /api/v1/check, POST /api/v1/repair, POST /api/v1/drain, GET /api/v1/users, \
    GET /api/v1/users/admin, PUT /api/v1/users/a, PATCH /api/v1/users/a, DELETE /api/v1/users/a, \
    PUT /admin/v2/tenants/a, POST /admin/v2/tenants/a, DELETE /admin/v2/tenants/a";
const NAMESPACE_LOOKS: &str = "GET {n}, GET {n}/topics, GET {n}/retention, GET {n}/bundles, \
    GET /admin/v2/persistent/public/default, GET /admin/v2/non-persistent/public/default/partitioned";
const NAMESPACE_CHANGES: &str = "PUT {n}, DELETE {n}, POST {n}/retention, DELETE {n}/retention, POST {n}/replication, \
    POST {n}/clearBacklog, POST {n}/clearBacklog/g, POST {n}/unsubscribe/g, PUT {n}/unload";
const TOPIC_LOOKS: &str = "GET {own}, GET {own}/partitions, GET {own}/partitions/0/segments, GET {t}/partitions, \
    GET {t}/subscriptions, GET {t}/subscription/g/properties, GET {t}/messageid/0, GET {t}/lastMessageId, \
    PUT {t}/backlogSize, GET {t}/backlog, GET {t}/stats, GET {t}/partitioned-stats, GET {t}/internalStats, \
    GET {t}/partitioned-internalStats, GET {t}/offload, GET {t}/retention, GET {s}/schema, GET {s}/schema/0, \
    GET {s}/schemas, POST {s}/compatibility, POST {s}/version, GET /lookup/v2/topic/persistent/public/default/t, \
    GET /lookup/v2/topic/persistent/public/default/t/bundle";
const TOPIC_READS: &str = "GET {t}/ledger/0/entry/0, GET {t}/examinemessage, GET {t}/subscription/g/position/1, \
    PUT {t}/subscription/g, PUT {t}/subscription/g/properties, POST {t}/subscription/g/skip/1, \
    POST {t}/subscription/g/skip_all, POST {t}/subscription/g/resetcursor/0, POST {t}/subscription/g/expireMessages/1, \
    DELETE {t}/subscription/g";
const TOPIC_CHANGES: &str = "POST /api/v1/topics, PATCH {own}, POST {own}/offload, PUT {t}, PUT {t}/partitions, \
    POST {t}/partitions, POST {t}/createMissedPartitions, PUT {t}/unload, PUT {t}/offload, POST {t}/retention, \
    DELETE {t}/retention, PUT {t}/subscription/h, DELETE {t}/subscription/h, POST {t}/all_subscription/expireMessages/1, \
    DELETE {s}/schema, POST {t}/terminate, POST {t}/terminate/partitions, DELETE {t}/partitions, DELETE {t}, DELETE {own}";

#[test]
fn each_refuses_the_anonymous_and_the_unpermitted() {
    let guarded = Guarded::start(&[]);
    guarded.administer("POST /api/v1/topics", json!({"name": "t"}));
    let users = [
        ("outsider", &["admin:topic:other*", "admin:topic:acme/*", "admin:group:*"][..]),
        ("watcher", &["read:node"]),
        ("writer", &["write:topic:t"]),
        ("reader", &["read:topic:t", "read:group:g"]),
        ("owner", &["admin:topic:public/default/*"]),
        ("root", &["admin:node"]),
    ];
    let users = users.map(|(name, grants)| (name, guarded.add_user(name, grants)));
    for (routes, permitted) in [
        (NODE_READS, "watcher root"),
        (NODE_CHANGES, "root"),
        (NAMESPACE_LOOKS, "watcher owner root"),
        (NAMESPACE_CHANGES, "owner root"),
        (TOPIC_LOOKS, "watcher writer reader owner root"),
        ("POST {s}/schema", "writer owner root"),
        (TOPIC_READS, "reader owner root"),
        (TOPIC_CHANGES, "owner root"),
    ] {
        let routes = routes.replace("{own}", "/api/v1/topics/t").replace("{n}", "/admin/v2/namespaces/public/default");
        let routes = routes.replace("{t}", "/admin/v2/persistent/public/default/t");
        for route in routes.replace("{s}", "/admin/v2/schemas/public/default/t").split(", ") {
            assert_eq!(guarded.request(None, route, "").0, 401, "{route}");
            for (user, token) in &users {
                let (status, reply) = guarded.request(Some(token), route, r#"{"name": "t"}"#);
                let is_denied = status == 403 && reply.contains(" grant for ");
                assert!(status != 401 && is_denied != permitted.contains(user), "{user}, {route}: {status} {reply}");
            }
        }
    }
    guarded.administer("POST /api/v1/topics", json!({"name": "t"}));
    for (user, token) in &users {
        assert_eq!(guarded.request(Some(token), "GET /api/v1/topics", "").1.contains("\"t\""), *user != "outsider");
    }
    assert_eq!(guarded.request(None, "GET /api/v1/topics", "").0, 401);
    assert_eq!(guarded.request(None, "GET /ready", "").0, 200);
}

#[test]
fn a_web_page_can_neither_drive_nor_read_a_loopback_port() {
    let home = Home::new();
    let node = home.start_with(&["admin.host.names=firn.test, other.test"]);
    for (header, status) in [
        ("Host: 127.0.0.1:8080", 200),
        ("Host: [::1]:8080", 200),
        ("Host: LocalHost:1", 200),
        ("Host: other.test", 200),
        ("Sec-Fetch-Site: same-origin", 200),
        ("Host: rebound.example:8080", 403),
        ("Host: localhost.rebound.example", 403),
        ("Host: ", 403),
        ("Origin: http://127.0.0.1:3000", 403),
        ("Sec-Fetch-Site: cross-site", 403),
        ("Sec-Fetch-Site: same-site", 403),
    ] {
        for path in ["/metrics", "/api/v1/topics", "/admin/v2/tenants"] {
            assert_eq!(http(&node.admin, &format!("GET {path} HTTP/1.1\r\n{header}\r\n\r\n")).0, status, "{header}");
        }
    }
}

#[test]
fn no_name_reaches_outside_the_data_directory_or_the_prefix() {
    let guarded = Guarded::start(&["remote.storage.enable=true"]);
    let attempt = |route: &str, body: &str| guarded.request(Some(&guarded.token), route, body).0;
    for name in ["..", ".", "../escaped", "/escaped", "a/../../escaped"] {
        assert_eq!(attempt("POST /api/v1/topics", &json!({"name": name}).to_string()), 400, "{name}");
        let part = name.replace('/', "%2F").replace('.', "%2E");
        assert!(attempt(&format!("PUT /admin/v2/tenants/{part}"), r#"{"allowedClusters": ["standalone"]}"#) >= 400);
        assert!(attempt(&format!("PUT /admin/v2/namespaces/public/{part}"), "") >= 400, "{name}");
        assert_eq!(attempt(&format!("PUT /api/v1/users/{part}"), "{}"), 400, "{name}");
    }
    let topic = "/admin/v2/persistent/public/default/%2E%2E";
    assert_eq!(attempt(&format!("PUT {topic}"), ""), 204);
    assert_eq!(attempt(&format!("PUT {topic}/subscription/..%2F..%2Fescaped"), ""), 204);
    assert!(guarded.firn(&["drain"], "admin").status.success());
    let found = std::process::Command::new("find").arg(guarded.home.directory.path()).output().unwrap().stdout;
    let found = String::from_utf8(found).unwrap();
    assert!(found.contains("/remote/metadata/") && !found.contains("escaped"), "{found}");
    assert_eq!(std::fs::read_dir(&guarded.home.directory).unwrap().count(), 2, "{found}");
}

#[test]
fn a_request_that_outlasts_its_user_is_refused() {
    let guarded = Guarded::start(&[]);
    let (token, body) = (guarded.add_user("leaver", &["admin:node"]), r#"{"grant": ["admin:node"]}"#);
    let mut wire = Wire::plain(&guarded.node.admin);
    let head = format!("Authorization: Bearer {token}\r\nExpect: 100-continue\r\nContent-Length: {}", body.len());
    write!(wire.0, "PUT /api/v1/users/heir HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    wire.0.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    guarded.administer("DELETE /api/v1/users/leaver", json!({}));
    let mut reply = String::new();
    wire.0.write_all(body.as_bytes()).and_then(|()| wire.0.read_to_string(&mut reply)).unwrap();
    assert!(reply.starts_with("HTTP/1.1 401"), "{reply}");
}

#[test]
fn only_a_writer_has_a_topic_created_on_the_way() {
    let guarded = Guarded::start(&["num.partitions=2"]);
    for (user, grant, expected) in [("reader", "read:topic:t", 404), ("writer", "write:topic:t", 200)] {
        let route = "GET /admin/v2/persistent/public/default/t/partitions?checkAllowAutoCreation=true";
        assert_eq!(guarded.request(Some(&guarded.add_user(user, &[grant])), route, "").0, expected);
    }
}

/// Routes are matched by slice patterns, so a word in one of those that no list has belongs to an untested route.
#[test]
fn the_lists_of_routes_have_every_word_that_the_port_matches() {
    let lists = [NODE_READS, NODE_CHANGES, NAMESPACE_LOOKS, NAMESPACE_CHANGES, TOPIC_LOOKS, TOPIC_READS, TOPIC_CHANGES];
    let listed = Vec::from_iter(lists.iter().flat_map(|list| list.split([' ', ',', '/'])));
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("admin/src");
    let files = std::fs::read_dir(source.join("pulsar")).unwrap().map(|entry| entry.unwrap().path());
    let mut words = 0;
    for file in files.chain([source.join("routes.rs")]) {
        let text = std::fs::read_to_string(&file).unwrap();
        let patterns = text.lines().filter_map(|line| Some(line.split_once(" =>")?.0.split_once('[')?.1));
        for word in patterns.flat_map(|pattern| pattern.split('"').skip(1).step_by(2)) {
            assert!(listed.contains(&word), "{file:?} has a route with {word:?}: add it to the list of its grant");
            words += 1;
        }
    }
    assert!(words > 50, "routes are no longer written as this test expects");
}
