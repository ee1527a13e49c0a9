//! The status page's files and route, and the metrics of each shard.

use serde_json::{Value, json};

use crate::rig::{Home, Node, Writer, eventually, get, head_and_body, http, require};

fn status(node: &Node, query: &str) -> Value {
    let (code, body) = get(&node.admin, &format!("/api/v1/status?{query}"));
    assert_eq!(code, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn create(node: &Node, name: &str, partitions: u32) {
    let body = json!({"name": name, "partitions": partitions}).to_string();
    let request = format!("POST /api/v1/topics HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    assert_eq!(http(&node.admin, &request).0, 201);
}

#[test]
fn the_page_may_load_nothing_from_elsewhere_and_may_not_be_framed() {
    let home = Home::new();
    let node = home.start();
    for (path, kind) in [("/", "html"), ("/status.css", "css"), ("/status.js", "javascript")] {
        let (head, _) = head_and_body(&node.admin, &format!("GET {path} HTTP/1.1\r\n\r\n"));
        assert!(head.contains(&format!("content-type: text/{kind};")), "{head}");
        assert!(head.contains("content-security-policy: default-src 'none'; script-src 'self';"), "{head}");
        assert!(head.contains("frame-ancestors 'none'") && head.contains("x-frame-options: DENY"), "{head}");
        assert!(head.contains("x-content-type-options: nosniff"), "{head}");
        assert_eq!(http(&node.admin, &format!("POST {path} HTTP/1.1\r\n\r\n")).0, 405);
    }
}

#[test]
fn a_partition_is_shown_with_its_tiers_and_the_readers_furthest_behind() {
    let home = Home::new();
    let node = home.start();
    let mut client = node.client();
    let mut writer = Writer::new(&node, 1, 1 << 20);
    writer.write(&mut client, 10).unwrap();
    let subscribe = "PUT /admin/v2/persistent/public/default/events/subscription/pool HTTP/1.1\r\n\r\n";
    assert_eq!(http(&node.admin, subscribe).0, 204);
    writer.write(&mut client, 15).unwrap();
    client.commit("<b>\"group\"", 7);
    for group in ["a", "b", "c", "d", "e", "f", "g", "h"] {
        client.commit(group, 75);
    }

    let shown = eventually(|| {
        let shown = status(&node, "filter=events")["partitions"][0].clone();
        require(shown["earliest_local"].as_u64() > Some(0), shown.to_string()).map(|()| shown)
    });
    assert_eq!(shown["latest"], 75);
    assert!(shown["latest_tiered"].is_u64() && shown["remote_bytes"].as_u64() > Some(0), "{shown}");
    assert_eq!(shown["reader_count"], 10);
    assert_eq!(shown["readers"].as_array().unwrap().len(), 8);
    assert_eq!(shown["readers"][0], json!({"kind": "group", "name": "<b>\"group\"", "offset": 7}));
    assert_eq!(shown["readers"][1], json!({"kind": "subscription", "name": "pool", "offset": 30}));
}

#[test]
fn partitions_are_filtered_and_paged() {
    let home = Home::new();
    let node = home.start();
    for (name, partitions) in [("a.x", 30), ("b", 5), ("c.x", 30)] {
        create(&node, name, partitions);
    }
    for (query, matching, shown) in [
        ("", 65, 50),
        ("filter=%2Ex", 60, 50),
        ("filter=.x&from=50", 60, 10),
        ("filter=nothing", 0, 0),
        ("from=18446744073709551615", 65, 0),
    ] {
        let page = status(&node, query);
        assert_eq!(page["matching"], matching, "{query}");
        assert_eq!(page["partitions"].as_array().unwrap().len(), shown, "{query}");
    }
    let page = status(&node, "filter=.x&from=50");
    assert_eq!(page["partitions"][0]["topic"], "c.x");
    assert_eq!(page["partitions"][0]["partition"], 20);
    assert_eq!(get(&node.admin, "/api/v1/status?from=-1").0, 400);
}

#[test]
fn each_shard_reports_its_partitions_and_its_cpu_time() {
    let home = Home::new();
    let node = home.start();
    create(&node, "events", 12);
    let total = |name: &str| -> u64 {
        (0..node.metric("firn_shards")).map(|shard| node.metric(&format!("{name}{{shard=\"{shard}\"}}"))).sum()
    };
    eventually(|| require(total("firn_shard_partitions") == 12, "the shards do not own 12 partitions"));
    eventually(|| {
        status(&node, "");
        let (_, page) = get(&node.admin, "/metrics");
        let mut times =
            page.lines().filter_map(|line| line.strip_prefix("firn_shard_cpu_seconds_total")?.split_once(' '));
        require(times.any(|(_, seconds)| seconds.parse::<f64>().unwrap() > 0.0), "no shard has used the CPU")
    });
}
