//! Fetch sessions.

use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::delete_topics::DeleteTopicsRequest;
use firn_kafka_wire::fetch::{FetchRequest, FetchResponse, ForgottenTopic};

use crate::client::Client;
use crate::node::{TestNode, wait_until};
use crate::requests::{fetch, long_poll, values};

fn open(client: &mut Client, partitions: i32) -> FetchResponse {
    let positions: Vec<_> = (0..partitions).map(|partition| (partition, 0)).collect();
    client.call(&FetchRequest { session_epoch: 0, ..fetch("t", &positions) })
}

/// Each partition of a reply, with its count of records.
fn news(reply: &FetchResponse) -> Vec<(i32, usize)> {
    assert_eq!(reply.error_code, ErrorCode::NONE);
    reply
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions)
        .map(|it| (it.partition_index, values(it).len()))
        .collect()
}

#[test]
fn a_session_hears_only_of_what_has_changed_on_whichever_connection() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 1000, &[]);
    let first = open(&mut client, 1000);
    assert_eq!(news(&first).len(), 1000);
    let next = |session_epoch, request| FetchRequest { session_id: first.session_id, session_epoch, ..request };
    assert_eq!(news(&node.connect().call(&next(1, fetch("t", &[])))), []);

    let mut reader = node.connect();
    let waiting = reader.send(12, &next(2, long_poll("t", &[])));
    wait_until(|| node.requests("Fetch") == 3);
    client.append("t", 777, b"a");
    assert_eq!(news(&reader.receive(waiting)), [(777, 1)]);
    // It has not said that it has moved on.
    assert_eq!(news(&node.connect().call(&next(3, fetch("t", &[])))), [(777, 1)]);
    assert_eq!(news(&client.call(&next(4, fetch("t", &[(777, 1)])))), []);

    (1..=2).for_each(|partition| _ = client.append("t", partition, b"b"));
    let forgotten_topics_data = vec![ForgottenTopic { topic: "t".into(), partitions: vec![1], ..Default::default() }];
    let forgetting = FetchRequest { forgotten_topics_data, ..long_poll("t", &[]) };
    assert_eq!(news(&client.call(&next(5, forgetting))), [(2, 1)]);

    assert_eq!(client.call(&next(5, fetch("t", &[]))).error_code, ErrorCode::INVALID_FETCH_SESSION_EPOCH);
    assert_eq!(client.call_in(13, &next(6, fetch("t", &[]))).error_code, ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
    assert_eq!(node.metric("firn_kafka_fetch_sessions"), 1);
    assert_eq!(client.call(&next(-1, fetch("t", &[]))).session_id, 0);
    assert_eq!(client.call(&next(6, fetch("t", &[]))).error_code, ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
    assert_eq!(node.metric("firn_kafka_fetch_sessions"), 0);
}

#[test]
fn a_byte_limit_starves_no_partition_of_a_session() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 3, &[]);
    let session_id = open(&mut client, 3).session_id;
    (0..3).for_each(|partition| _ = client.append("t", partition, b"a"));
    let mut served = Vec::new();
    for session_epoch in 1..=3 {
        let reply = client.call(&FetchRequest { session_id, session_epoch, max_bytes: 1, ..fetch("t", &[]) });
        served.extend(news(&reply).into_iter().filter(|(_, records)| *records > 0));
    }
    served.sort_unstable();
    assert_eq!(served, [(0, 1), (1, 1), (2, 1)]);
}

#[test]
fn a_batch_above_its_partitions_limit_comes_first_in_its_turn() {
    let node = TestNode::start();
    let mut client = node.connect();
    client.create("t", 3, &[]);
    (0..3).zip([1, 1000, 1]).for_each(|(partition, size)| _ = client.append("t", partition, &vec![0; size]));
    let mut request = FetchRequest { session_epoch: 0, ..fetch("t", &[(0, 0), (1, 0), (2, 0)]) };
    request.topics[0].partitions.iter_mut().for_each(|partition| partition.partition_max_bytes = 500);
    let first = client.call(&request);
    assert_eq!(news(&first), [(0, 1), (1, 0), (2, 1)]);
    let second = client.call(&FetchRequest { session_id: first.session_id, session_epoch: 1, ..fetch("t", &[]) });
    assert_eq!(news(&second), [(1, 1), (0, 1), (2, 1)]);
}

#[test]
fn a_quiet_partition_reports_that_its_topic_is_gone() {
    let node = TestNode::start();
    let (mut client, mut reader) = (node.connect(), node.connect());
    client.create("t", 1, &[]);
    let session_id = open(&mut reader, 1).session_id;
    let waiting = reader.send(12, &FetchRequest { session_id, session_epoch: 1, ..long_poll("t", &[]) });
    client.call_in(5, &DeleteTopicsRequest { topic_names: vec!["t".into()], ..Default::default() });
    assert_eq!(reader.receive(waiting).responses[0].partitions[0].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
}

#[test]
fn a_consumer_is_served_without_a_session_when_there_is_no_room() {
    let node = TestNode::with(&[], |budget| budget.session_bytes = 10_000);
    let mut client = node.connect();
    client.create("t", 10, &[]);
    let replies = [open(&mut client, 10), open(&mut client, 10)];
    assert_eq!(replies.map(|reply| (reply.session_id != 0, news(&reply).len())), [(true, 10), (false, 10)]);
}
