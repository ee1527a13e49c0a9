use std::io::Write;

use firn_pulsar_wire::*;

use crate::client::{body_of, frame, metadata, producer, send, subscribe};
use crate::node::TestNode;

#[test]
fn receipts_keep_the_order_of_the_sends_and_come_before_the_close() {
    let node = TestNode::start();
    let mut client = node.connect();
    let mut bytes = [frame(producer("one", 1)), frame(producer("two", 2))].concat();
    for sequence_id in 0..200 {
        let local = MessageMetadata { replicate_to: vec!["standalone".into()], ..metadata(sequence_id) };
        let body = vec![1; if sequence_id == 100 { 2 << 20 } else { 10 }];
        bytes.extend([1, 2].into_iter().flat_map(|id| send(id, local.clone(), &body)));
    }
    bytes.extend([1, 2].into_iter().flat_map(|id| frame(CloseProducer { producer_id: id, request_id: id })));
    client.write(&bytes);

    let (mut next, mut closed) = ([0; 3], 0);
    while closed < 2 {
        match client.next() {
            Command::ProducerSuccess(_) => {}
            Command::Success(Success { request_id }) => {
                assert_eq!(next[request_id as usize], 200);
                closed += 1;
            }
            other => {
                let receipt = body_of!(SendReceipt, other);
                let expected = &mut next[receipt.producer_id as usize];
                assert_eq!((receipt.sequence_id, receipt.message_id.entry_id), (*expected, *expected));
                *expected += 1;
            }
        }
    }
}

#[test]
fn a_refused_send_is_answered_in_its_turn_and_nothing_after_it_is_stored() {
    let node = TestNode::start();
    let mut client = node.connect();
    let refused = [
        MessageMetadata { txnid_most_bits: Some(1), ..metadata(1) },
        MessageMetadata { replicated_from: Some("east".into()), ..metadata(1) },
        MessageMetadata { replicate_to: vec!["east".into()], ..metadata(1) },
        MessageMetadata { marker_type: Some(10), ..metadata(1) },
        MessageMetadata { num_messages_in_batch: Some(3), ..metadata(1) },
    ];
    for (entry_id, refused) in (0..).zip(refused) {
        body_of!(ProducerSuccess, client.call(producer("jobs", 1)));
        let mut bytes = send(1, metadata(0), b"before");
        let batch = SendMessage { producer_id: 1, sequence_id: 1, highest_sequence_id: Some(3), ..Default::default() };
        Command::from(batch).encode_with(&refused, b"refused", &mut bytes);
        client.write(&[bytes, send(1, metadata(4), b"after")].concat());
        assert_eq!(body_of!(SendReceipt, client.next()).message_id.entry_id, entry_id);
        assert_eq!(body_of!(SendError, client.next()).sequence_id, 3);
        body_of!(CloseProducer, client.next());
    }
}

#[test]
fn a_message_that_is_corrupt_or_breaks_a_rule_of_its_topic_is_refused_with_the_cause() {
    let node = TestNode::start();
    node.create("table", &[("cleanup.policy", "compact"), ("max.message.bytes", "1000")]);
    let mut client = node.connect();
    body_of!(ProducerSuccess, client.call(producer("table", 1)));
    let keyed = || MessageMetadata { partition_key: Some("key".into()), ..metadata(0) };
    let mut corrupt = send(1, keyed(), b"value");
    *corrupt.last_mut().unwrap() ^= 1;
    let swollen =
        MessageMetadata { compression: Some(Compression::Lz4.into()), uncompressed_size: Some(u32::MAX), ..keyed() };
    for (bytes, code, cause) in [
        (corrupt, ServerError::Checksum, "corrupt"),
        (send(1, metadata(0), b"value"), ServerError::NotAllowed, "needs a key"),
        (send(1, keyed(), &[0; 1000]), ServerError::NotAllowed, "max.message.bytes is 1000"),
        (send(1, swollen, b"value"), ServerError::NotAllowed, "decompresses to"),
    ] {
        client.write(&bytes);
        let SendError { error, message, .. } = body_of!(SendError, client.next());
        assert!(error == i32::from(code) && message.contains(cause), "{message}");
        body_of!(CloseProducer, client.next());
        body_of!(ProducerSuccess, client.call(producer("table", 1)));
    }
    client.write(&send(1, keyed(), b"value"));
    assert_eq!(body_of!(SendReceipt, client.next()).message_id.entry_id, 0);
    assert_eq!(node.metric("firn_pulsar_send_refusals_total"), 4);
}

#[test]
fn messages_of_any_size_come_back_from_a_topic_that_compresses() {
    let node = TestNode::start();
    node.create("jobs", &[("compression.type", "lz4")]);
    let bodies = [10, 100_000, 4_500_000, 10].map(|size_bytes| vec![7; size_bytes]);
    let mut client = node.connect();
    client.publish("jobs", &bodies);
    assert!(node.metric("firn_append_bytes_total") < 100_000);
    client.join(subscribe("jobs", SubscriptionType::Exclusive));
    bodies.iter().for_each(|body| assert!(client.message().1 == *body));
}

#[test]
fn a_repeated_request_gets_the_same_producer_and_a_close_may_follow_a_create_at_once() {
    let node = TestNode::start();
    let mut client = node.connect();
    let exclusive =
        |request_id| Producer { request_id, access_mode: AccessMode::Exclusive.into(), ..producer("jobs", 1) };
    let close = CloseProducer { producer_id: 1, request_id: 3 };
    client.write(&[frame(exclusive(1)), frame(exclusive(2)), frame(close), frame(exclusive(4))].concat());
    let [first, repeated] = [(); 2].map(|()| body_of!(ProducerSuccess, client.next()));
    assert_eq!(repeated, ProducerSuccess { request_id: 2, ..first.clone() });
    assert_eq!(body_of!(Success, client.next()).request_id, 3);
    assert!(body_of!(ProducerSuccess, client.next()).topic_epoch > first.topic_epoch);
    client.assert_refused(producer("other", 1), ServerError::NotAllowed, "another producer with this id");
}

#[test]
fn a_waiting_producer_gets_the_topic_when_the_holders_connection_closes_and_can_be_fenced() {
    let node = TestNode::start();
    let with = |mode: AccessMode| Producer { access_mode: mode.into(), request_id: 9, ..producer("jobs", 1) };
    let (mut holder, mut waiter, mut usurper) = (node.connect(), node.connect(), node.connect());
    body_of!(ProducerSuccess, holder.call(with(AccessMode::Exclusive)));
    assert!(!body_of!(ProducerSuccess, waiter.call(with(AccessMode::WaitForExclusive))).producer_ready);
    drop(holder);
    let ready = body_of!(ProducerSuccess, waiter.next());
    assert_eq!((ready.producer_ready, ready.request_id), (true, 9));

    body_of!(ProducerSuccess, usurper.call(with(AccessMode::ExclusiveWithFencing)));
    body_of!(CloseProducer, waiter.next());
    waiter.write(&send(1, metadata(0), b"late"));
    let again = Producer { topic_epoch: ready.topic_epoch, ..with(AccessMode::WaitForExclusive) };
    waiter.assert_refused(again, ServerError::ProducerFenced, "exclusive access");
    assert_eq!(node.metric("firn_append_records_total"), 0);
}

#[test]
fn producers_that_outrun_a_small_memory_wait_and_lose_nothing() {
    let node = TestNode::with(&[], |budget| budget.request_bytes = 1 << 20);
    std::thread::scope(|scope| {
        for topic in ["a", "b", "c", "d"] {
            let mut client = node.connect();
            body_of!(ProducerSuccess, client.call(producer(topic, 1)));
            let mut socket = client.socket.try_clone().unwrap();
            let body = |sequence_id| vec![1; if sequence_id % 100 == 0 { 300_000 } else { 100 }];
            scope.spawn(move || (0..2000).for_each(|id| socket.write_all(&send(1, metadata(id), &body(id))).unwrap()));
            scope.spawn(move || {
                (0..2000).for_each(|id| assert_eq!(body_of!(SendReceipt, client.next()).sequence_id, id))
            });
        }
    });
}
