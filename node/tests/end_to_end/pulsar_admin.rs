//! Pulsar's admin routes, where they meet the rest of the node.

use std::io::{Read, Write};
use std::net::TcpStream;

use firn_kafka_wire::list_offsets::EARLIEST_LOCAL;
use firn_sim_bucket::SimBucket;
use serde_json::{Value, json};

use crate::rig::{Home, Node, PATIENCE, Writer, eventually, firn, get, http, require};

const TOPIC: &str = "/admin/v2/persistent/public/default/events";

#[track_caller]
fn change(node: &Node, method: &str, route: &str, body: &str) {
    let request = format!("{method} {TOPIC}{route} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    assert_eq!(http(&node.admin, &request), (204, String::new()));
}

fn show(node: &Node, route: &str) -> Value {
    serde_json::from_str(&get(&node.admin, &format!("{TOPIC}{route}")).1).unwrap()
}

#[test]
fn new_partitions_get_the_subscriptions_and_asking_again_makes_up_for_missing_ones() {
    let home = Home::new();
    let node = home.start();
    change(&node, "PUT", "/partitions", "1");
    change(&node, "PUT", "/subscription/pool", "");
    let grown = firn("topic").args(["alter", "events", "--partitions", "2", "--admin", &node.admin]).output().unwrap();
    assert!(grown.status.success());
    assert_eq!(show(&node, "-partition-1/subscriptions"), json!(["pool"]));

    change(&node, "DELETE", "-partition-1/subscription/pool", "");
    change(&node, "POST", "/partitions", "2");
    assert_eq!(show(&node, "-partition-1/subscriptions"), json!(["pool"]));
}

#[test]
fn a_backlog_quota_of_no_time_is_no_limit() {
    let home = Home::new();
    let node = home.start();
    change(&node, "PUT", "", "");
    let quota = r#"{"limitSize": 1000, "limitTime": 0, "policy": "consumer_backlog_eviction"}"#;
    change(&node, "POST", "/backlogQuota?backlogQuotaType=message_age", quota);
    assert_eq!(show(&node, "/stats")["backlogQuotaLimitTime"], -1);
}

#[test]
fn reads_that_wait_for_the_bucket_do_not_hold_up_other_routes() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    let node = home.start_with(&["segment.ms=100", "remote.fetch.max.wait.ms=1m"]);
    let mut writer = Writer::new(&node, 1, 1 << 20);
    writer.write(&mut node.client(), 25).unwrap();
    writer.await_offload(&node);
    eventually(|| require(node.client().offset(0, EARLIEST_LOCAL) > 0, "nothing is evicted"));

    let hold = bucket.hold(|_| true);
    let examine = |_| {
        let mut socket = TcpStream::connect(&node.admin).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let request = format!("GET {TOPIC}/examinemessage?initialPosition=earliest HTTP/1.1\r\n\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        socket
    };
    let waiting = Vec::from_iter((0..16).map(examine));
    assert!(hold.wait_for(1, PATIENCE));
    for path in ["/ready", "/metrics", "/admin/v2/brokers/health", "/admin/v2/tenants", "/api/v1/topics"] {
        assert_eq!(get(&node.admin, path).0, 200, "{path}");
    }

    hold.release();
    for mut socket in waiting {
        let mut status = [0; 12];
        socket.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
    }
}

#[test]
fn a_subscription_beyond_the_limit_is_refused_with_the_setting_until_one_is_deleted() {
    let home = Home::new();
    let node = home.start_with(&["max.subscriptions=1"]);
    change(&node, "PUT", "", "");
    change(&node, "PUT", "/subscription/pool", "");
    let request = format!("PUT {TOPIC}/subscription/other HTTP/1.1\r\nContent-Length: 0\r\n\r\n");
    let (status, body) = http(&node.admin, &request);
    assert!(status == 412 && body.contains("max.subscriptions"), "{status}: {body}");
    change(&node, "DELETE", "/subscription/pool", "");
    change(&node, "PUT", "/subscription/other", "");
}
