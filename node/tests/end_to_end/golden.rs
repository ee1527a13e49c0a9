//! The data of released formats, which every later release opens whole. `tests/golden/generate.py` says what it holds.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::consumer_group_describe::ConsumerGroupDescribeRequest;
use firn_kafka_wire::describe_groups::DescribeGroupsRequest;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchTopic};
use firn_kafka_wire::offset_fetch::OffsetFetchRequest;
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceTopic};
use firn_pulsar_wire::{Command as PulsarCommand, Connect, Producer};
use firn_records::{Batch, Record};
use serde_json::{Map, Value, json};

use crate::check::{check, running};
use crate::rig::{Home, Node, PATIENCE, Wire, eventually, firn, head_and_body, http, require};

const ARCHIVES: [&str; 1] = ["format-1"];

/// An unpacked archive.
struct Golden {
    home: Home,
    expected: Value,
}

impl Golden {
    fn unpack(name: &str) -> Self {
        let (home, folder) = (Home::new(), PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/golden"));
        let archive = folder.join(format!("{name}.tar.gz"));
        assert!(Command::new("tar").arg("-xzf").arg(archive).current_dir(&home.directory).status().unwrap().success());
        let expected = serde_json::from_slice(&fs::read(folder.join(format!("{name}.json"))).unwrap()).unwrap();
        Self { home, expected }
    }

    fn path(&self, name: &str) -> String {
        self.home.directory.path().join(name).display().to_string()
    }

    fn keyring_setting(&self) -> String {
        format!("remote.encryption.keyring={}", self.path("keyring"))
    }

    /// Starts a node, and compares all that it holds with the expectation named `part`.
    fn verify(&mut self, data_dir: &str, bucket: &str, part: &str) {
        let (url, keyring) = (format!("file://{}", self.path(bucket)), self.keyring_setting());
        self.home.flag("--data-dir", data_dir).flag("--remote", url);
        let stored = list(&self.expected["settings"]).iter().map(string);
        let node = self.home.start_with(&Vec::from_iter(stored.chain(["auth.enable=true", keyring.as_str()])));
        let (token, expected) = (string(&self.expected["token"]), &self.expected[part]);

        let request = |route: &str| format!("GET {route} HTTP/1.1\r\nAuthorization: Bearer {token}\r\n\r\n");
        for (route, answer) in expected["routes"].as_object().unwrap() {
            let (status, body) = http(&node.admin, &request(route));
            assert_eq!(status, 200, "{route}: {body}");
            assert!(includes(&serde_json::from_str(&body).unwrap(), answer), "{route} is {body}, not {answer}");
        }
        // A deletion that was cut short takes a moment to finish.
        for folder in list(&expected["purged"]) {
            let path = PathBuf::from(self.path(bucket)).join(string(folder));
            eventually(|| require(!path.exists(), format!("{folder} is still in the bucket")));
        }

        fs::write(self.path("token"), token).unwrap();
        let (status, report, complaint) = check(&running(&node), &["--deep", "--token-file", &self.path("token")]);
        assert_eq!((status, &report["findings"], &report["foreign"]), (0, &json!([]), &json!([])), "{complaint}");

        for (route, entry) in expected["entries"].as_object().unwrap() {
            verify_entry(&node, &request(route), entry);
        }
        let mut kafka = Wire::plain(&node.kafka);
        let outcome = kafka.sign_in_plainly(string(&self.expected["user"]), string(&self.expected["password"]));
        assert_eq!(outcome.unwrap(), ErrorCode::NONE);
        for partition in list(&expected["partitions"]) {
            verify_records(&mut kafka, partition);
        }
        for (name, group) in expected["groups"].as_object().unwrap() {
            assert_eq!(&describe_group(&mut kafka, name), group, "group {name}");
        }
        verify_idempotence(&mut kafka, &expected["idempotent"]);
        verify_deduplication(&node, token, &expected["deduplicated"]);
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Equal, but for the fields that a later release adds.
fn includes(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, field)| includes(&found[name], field)),
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(found, item)| includes(found, item))
        }
        _ => found == expected,
    }
}

/// A Pulsar entry under its id, with the metadata that Kafka's readers do not see.
fn verify_entry(node: &Node, request: &str, expected: &Value) {
    let (head, body) = eventually(|| {
        let (head, body) = head_and_body(&node.admin, request);
        require(head.starts_with("HTTP/1.1 200"), format!("{request}{head}")).map(|()| (head, body))
    });
    let headers = head.lines().filter_map(|line| line.split_once(':'));
    let headers = Map::from_iter(headers.map(|(name, value)| (name.to_ascii_lowercase(), json!(value.trim()))));
    let found = json!({"headers": headers, "body": text(&body)});
    assert!(includes(&found, expected), "{request}is {found}, not {expected}");
}

/// A character for each byte, with trailing dots counted instead of written.
fn text(bytes: &[u8]) -> String {
    let kept = bytes.iter().rposition(|byte| *byte != b'.').map_or(0, |last| last + 1);
    let start = String::from_iter(bytes[..kept].iter().copied().map(char::from));
    if kept == bytes.len() { start } else { format!("{start}<{} dots>", bytes.len() - kept) }
}

fn describe_record(record: Record<'_>) -> Value {
    let headers = Value::from_iter(record.headers.map(|(name, value)| json!([text(name), value.map(text)])));
    json!([record.offset.0, record.timestamp_ms, record.key.map(text), record.value.map(text), headers])
}

/// The batches from `fetch_offset` on, of which there are none at the end, and the log's start. `place` has a topic and
/// a partition.
fn fetch(kafka: &mut Wire, place: &Value, fetch_offset: i64) -> (Vec<Batch>, i64) {
    let partition = place["partition"].as_i64().unwrap() as i32;
    let partitions =
        vec![FetchPartition { partition, fetch_offset, partition_max_bytes: 1 << 20, ..Default::default() }];
    let topics = vec![FetchTopic { topic: string(&place["topic"]).into(), partitions, ..Default::default() }];
    let request = FetchRequest { topics, ..Default::default() };
    eventually(|| {
        let reply = kafka.kafka(12, &request).unwrap();
        let answer = &reply.responses[0].partitions[0];
        assert_eq!(answer.error_code, ErrorCode::NONE, "{request:?}");
        let batches = Vec::from_iter(Batch::split(answer.records.to_bytes()).map(Result::unwrap));
        require(!batches.is_empty() || fetch_offset == answer.high_watermark, format!("nothing for {request:?}"))?;
        Ok((batches, answer.log_start_offset))
    })
}

fn verify_records(kafka: &mut Wire, expected: &Value) {
    let start = expected["start"].as_i64().unwrap();
    let (mut offset, mut found) = (start, Vec::new());
    loop {
        let (batches, log_start) = fetch(kafka, expected, offset);
        assert_eq!(log_start, start, "the start of {}", expected["topic"]);
        let Some(last) = batches.last() else { break };
        offset = last.end_offset().0 as i64;
        for batch in &batches {
            batch.verify_crc().unwrap();
            found.extend(batch.records(1 << 20).unwrap().iter().map(describe_record));
        }
    }
    assert_eq!(found, list(&expected["records"]), "partition {} of {}", expected["partition"], expected["topic"]);
}

/// Each of the two APIs lists the members of one kind of group.
fn describe_group(kafka: &mut Wire, name: &str) -> Value {
    let request = DescribeGroupsRequest { groups: vec![name.into()], ..Default::default() };
    let classic = kafka.kafka(5, &request).unwrap();
    let request = ConsumerGroupDescribeRequest { group_ids: vec![name.into()], ..Default::default() };
    let modern = kafka.kafka(0, &request).unwrap();
    let mut members = Vec::from_iter(classic.groups[0].members.iter().map(|it| it.client_id.to_string()));
    members.extend(modern.groups[0].members.iter().map(|it| it.client_id.to_string()));

    let request = OffsetFetchRequest { group_id: name.into(), topics: None, ..Default::default() };
    let mut offsets = Vec::new();
    for topic in kafka.kafka(7, &request).unwrap().topics {
        for it in topic.partitions {
            let metadata = it.metadata.as_deref().unwrap_or_default().to_owned();
            offsets.push((topic.name.to_string(), it.partition_index, it.committed_offset, metadata));
        }
    }
    offsets.sort();
    json!({"members": members, "offsets": offsets})
}

/// A batch that is sent again gets the offset that it has.
fn verify_idempotence(kafka: &mut Wire, expected: &Value) {
    let (index, offset) = (expected["partition"].as_i64().unwrap() as i32, expected["offset"].as_i64().unwrap());
    let (batches, _) = fetch(kafka, expected, offset);
    let mut bytes = batches[0].prefix().to_vec();
    bytes[..8].fill(0);
    bytes.extend_from_slice(batches[0].body());
    let partition_data = vec![ProducePartition { index, records: Some(bytes.into()) }];
    let topic_data =
        vec![ProduceTopic { name: string(&expected["topic"]).into(), partition_data, ..Default::default() }];
    let timeout_ms = PATIENCE.as_millis() as i32;
    let reply = kafka.kafka(9, &ProduceRequest { acks: -1, timeout_ms, topic_data, transactional_id: None }).unwrap();
    let answer = &reply.responses[0].partition_responses[0];
    assert_eq!((answer.error_code, answer.base_offset), (ErrorCode::NONE, offset));
}

fn verify_deduplication(node: &Node, token: &str, expected: &Value) {
    let mut pulsar = Wire::plain(&node.pulsar);
    let (auth_method_name, auth_data) = (Some("token".to_owned()), Some(token.into()));
    pulsar.pulsar(Connect { protocol_version: 21, auth_method_name, auth_data, ..Default::default() }).unwrap();
    let (topic, name) = (string(&expected["topic"]).to_owned(), string(&expected["producer"]).to_owned());
    let reply = pulsar.pulsar(Producer { topic, producer_name: Some(name), ..Default::default() }).unwrap();
    let PulsarCommand::ProducerSuccess(success) = reply else { panic!("the producer is refused") };
    assert_eq!(Some(success.last_sequence_id), expected["last_sequence_id"].as_i64());
}

#[test]
fn a_released_data_directory_opens_whole() {
    for name in ARCHIVES {
        Golden::unpack(name).verify("data", "bucket", "data");
    }
}

#[test]
fn a_released_data_directory_that_was_restored_and_never_started_opens_whole() {
    for name in ARCHIVES {
        Golden::unpack(name).verify("restored", "restored-bucket", "plain-bucket");
    }
}

#[test]
fn a_released_bucket_restores_whole() {
    for name in ARCHIVES {
        let mut golden = Golden::unpack(name);
        for bucket in ["plain-bucket", "bucket"] {
            let (data_dir, url) = (golden.path(&format!("from-{bucket}")), format!("file://{}", golden.path(bucket)));
            let mut restore = firn("restore");
            restore.args(["--json", "--data-dir", &data_dir, "--remote", &url, "--set", &golden.keyring_setting()]);
            let output = restore.output().unwrap();
            assert!(output.status.success(), "{output:?}");
            assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["warnings"], json!([]));
            golden.verify(&data_dir, bucket, bucket);
        }
    }
}

#[test]
fn every_documented_magic_is_in_an_archive() {
    let pages = [include_str!("../../../docs/formats.md"), include_str!("../../../docs/remote-tier.md")];
    let words = pages.into_iter().flat_map(|page| page.split(|it: char| !it.is_ascii_uppercase()));
    let mut missing = BTreeSet::from_iter(words.filter(|word| word.len() == 8 && word.starts_with("FIRN")));
    assert!(missing.contains("FIRNJRNL") && missing.contains("FIRNHEAD"));
    for name in ARCHIVES {
        let golden = Golden::unpack(name);
        let mut grep = Command::new("grep");
        grep.args(["-rhoaE", "FIRN[A-Z]{4}"]).arg(golden.home.directory.path()).env("LC_ALL", "C");
        let found = String::from_utf8(grep.output().unwrap().stdout).unwrap();
        missing.retain(|magic| !found.contains(*magic));
    }
    assert!(missing.is_empty(), "no archive in tests/golden holds {missing:?}; add one, as docs/formats.md says");
}
