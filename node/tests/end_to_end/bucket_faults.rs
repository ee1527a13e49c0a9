//! A bucket that fails, that ignores conditions, or that no longer takes the node's credentials.

use std::fs;
use std::time::Duration;

use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::list_offsets::{EARLIEST, EARLIEST_LOCAL, LATEST};
use firn_sim_bucket::{Faults, SimBucket};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Home, Node, Writer, eventually, get, http, require};

const PARTITIONS: usize = 2;

fn alter(node: &Node, settings: Value) {
    let body = json!({ "settings": settings }).to_string();
    let head = "PATCH /api/v1/topics/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
    let (status, reply) = http(&node.admin, &format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()));
    assert_eq!(status, 200, "{reply}");
}

/// Reads all that is left of a partition, and returns its offsets.
fn read_back(node: &Node, writer: &Writer, partition: usize) -> std::ops::Range<u64> {
    let mut client = node.client();
    let [start, end] = [EARLIEST, LATEST].map(|which| client.offset(partition, which) as u64);
    let mut next = start;
    while next < end {
        for (offset, value) in client.fetch_despite(ErrorCode::KAFKA_STORAGE_ERROR, partition, next, 1 << 20) {
            assert!(offset == next && value == writer.value(partition, next), "at {next} of partition {partition}");
            next += 1;
        }
    }
    start..end
}

/// What the heads name, in the form of [`listed`].
fn named(node: &Node) -> Vec<String> {
    let mut names = Vec::new();
    for partition in 0..PARTITIONS {
        let (_, page) = get(&node.admin, &format!("/api/v1/topics/events/partitions/{partition}/segments"));
        let page: Value = serde_json::from_str(&page).unwrap();
        for segment in page["items"].as_array().unwrap().iter().filter(|segment| segment["tier"] != "local") {
            let base_offset = segment["first_offset"].as_u64().unwrap();
            names.extend(["index", "log", "manifest"].map(|kind| format!("{partition}/{base_offset:020}.{kind}")));
        }
        names.push(format!("{partition}/head"));
    }
    names
}

/// The keys under the topic's folder, without their attempt ids.
fn listed(bucket: &SimBucket) -> Vec<String> {
    let keys = bucket.objects().into_keys().filter(|key| key != "node/owner" && !key.starts_with("node/metadata/"));
    let names = keys.map(|key| {
        let name = key.splitn(3, '/').last().unwrap();
        match name.split_once('-').zip(name.rsplit_once('.')) {
            Some(((stem, _), (_, kind))) => format!("{stem}.{kind}"),
            None => name.to_owned(),
        }
    });
    names.collect()
}

#[test]
fn with_one_request_in_five_failing_nothing_is_lost_and_the_bucket_holds_what_the_heads_name() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    // With two attempts, whole calls fail too, and commits are left in doubt.
    let node = home.start_with(&["remote.request.attempts=2", "remote.request.timeout.ms=500"]);
    let (mut client, mut writer) = (node.client(), Writer::new(&node, PARTITIONS, 7 << 20));
    bucket.set_faults(Faults {
        seed: 5,
        slow_down: 0.02,
        too_many: 0.02,
        fail: 0.02,
        stall: 0.04,
        cut: 0.05,
        late: 0.05,
        late_by: Duration::from_secs(2),
        ..Faults::default()
    });

    // Segments that go in parts, and then ones that go whole.
    writer.write(&mut client, 320).unwrap();
    alter(&node, json!({ "segment.bytes": "1048576", "segment.ms": "300" }));
    writer.write(&mut client, 100).unwrap();
    writer.await_offload(&node);
    for partition in 0..PARTITIONS {
        eventually(|| require(client.offset(partition, EARLIEST_LOCAL) > 500, "too little is evicted"));
        assert_eq!(read_back(&node, &writer, partition), 0..630);
    }

    alter(&node, json!({ "retention.bytes": "4194304" }));
    for _ in 0..4 {
        writer.write(&mut client, 50).unwrap();
        writer.await_offload(&node);
    }
    eventually(|| {
        require(bucket.late_requests() == 0, "writes are still on their way")?;
        let (named, listed, uploads) = (named(&node), listed(&bucket), bucket.unfinished_uploads());
        require(named == listed && uploads.is_empty(), format!("{named:#?} against {listed:#?} and {uploads:?}"))
    });
    for partition in 0..PARTITIONS {
        // 4 MiB are about 128 records.
        let offsets = read_back(&node, &writer, partition);
        assert!((630..=810).contains(&offsets.start) && offsets.end == 930, "{offsets:?}");
    }
    assert!(bucket.faults_injected() > 20 && node.metric("firn_bucket_retries_total") > 10);
}

#[test]
fn a_store_that_ignores_conditions_needs_consent_at_every_start() {
    const CONSENT: &str = "remote.allow.unfenced=true";
    let bucket = SimBucket::start().unwrap();
    bucket.set_ignores_conditions(true);
    let home = Home::on(&bucket, "node");
    home.spawn().assert_refuses(&["conditional writes", CONSENT]);
    for _ in 0..2 {
        let mut node = home.start_with(&[CONSENT]);
        assert!(node.child.stderr().contains("running unfenced"));
        node.child.signal(Signal::TERM);
        node.child.wait();
    }
    home.spawn().assert_refuses(&["conditional writes", CONSENT]);
    bucket.set_ignores_conditions(false);
    assert!(!home.start().child.stderr().contains("running unfenced"));
}

#[test]
fn credentials_that_the_bucket_calls_expired_are_renewed_and_never_logged() {
    let bucket = SimBucket::start().unwrap();
    let mut home = Home::on(&bucket, "node");
    let [config, script] = ["aws-config", "credentials.sh"].map(|name| home.directory.path().join(name));
    fs::write(&config, format!("[default]\ncredential_process = /bin/sh {}\n", script.display())).unwrap();
    // By their own account the credentials last, so only the bucket's answer can have them renewed.
    let issue = |access_key: &str, token: &str, ending: &str| {
        let credentials = json!({
            "Version": 1,
            "AccessKeyId": access_key,
            "SecretAccessKey": SimBucket::SECRET_KEY,
            "SessionToken": token,
            "Expiration": "2200-01-01T00:00:00Z",
        });
        fs::write(script.with_extension("new"), format!("echo '{credentials}' {ending}\n")).unwrap();
        fs::rename(script.with_extension("new"), &script).unwrap();
    };
    issue(SimBucket::ACCESS_KEY, "hunter2-old", "");
    home.variable("AWS_ACCESS_KEY_ID", None).variable("AWS_SECRET_ACCESS_KEY", None);
    home.variable("AWS_CONFIG_FILE", config.to_str()).flag("--log-level", "debug");
    let node = home.start_with(&["segment.ms=100"]);
    let (mut client, mut writer) = (node.client(), Writer::new(&node, 1, 1 << 20));

    issue(SimBucket::OTHER_ACCESS_KEY, "hunter2-new", ">&2; exit 1");
    bucket.expire_token("hunter2-old");
    writer.write(&mut client, 25).unwrap();
    for cause in ["ExpiredToken", "the source of credentials failed"] {
        eventually(|| require(node.child.stderr().contains(cause), format!("the log lacks {cause:?}")));
    }
    issue(SimBucket::OTHER_ACCESS_KEY, "hunter2-new", "");
    writer.await_offload(&node);
    writer.verify(&node);
    for secret in ["hunter2", SimBucket::SECRET_KEY, SimBucket::ACCESS_KEY, SimBucket::OTHER_ACCESS_KEY] {
        assert!(!node.child.stderr().contains(secret), "the log holds {secret}");
    }
}
