use firn_pulsar_wire::*;

use crate::client::{body_of, frame, producer, subscribe};
use crate::node::TestNode;

fn exclusive(topic: &str, request_id: u64) -> Subscribe {
    Subscribe { request_id, ..subscribe(topic, SubscriptionType::Exclusive) }
}

#[test]
fn an_id_that_is_used_again_gets_nothing_that_was_meant_for_its_last_consumer() {
    let node = TestNode::start();
    node.connect().publish("old", ["old"; 20]);
    node.connect().publish("new", ["new"]);
    let mut client = node.connect();
    let (flow, close) = (Flow { consumer_id: 1, permits: 100 }, CloseConsumer { consumer_id: 1, request_id: 3 });
    let first = [frame(exclusive("old", 1)), frame(exclusive("old", 2)), frame(flow.clone()), frame(close)];
    client.write(&[first.concat(), frame(exclusive("new", 4)), frame(flow)].concat());
    let mut answered = Vec::new();
    while !answered.contains(&4) {
        match client.next() {
            Command::Message(_) => assert!(!answered.contains(&3)),
            other => answered.push(body_of!(Success, other).request_id),
        }
    }
    loop {
        match client.next_frame() {
            Frame { command: Command::Success(late), .. } => assert_eq!(late.request_id, 3),
            Frame { payload, .. } => break assert_eq!(Payload::decode(&payload).unwrap().body, b"new"),
        }
    }
    assert_eq!(answered[..2], [1, 2]);
}

#[test]
fn a_seek_closes_the_consumer_just_before_its_answer() {
    let node = TestNode::start();
    let mut client = node.connect();
    let ids = client.publish("jobs", ["a", "b", "c"]);
    body_of!(Success, client.call(exclusive("jobs", 1)));
    client.assert_refused(exclusive("other", 2), ServerError::NotAllowed, "another consumer with this id");
    client.assert_refused(Seek { consumer_id: 1, ..Default::default() }, ServerError::NotAllowed, "id or a time");
    body_of!(
        CloseConsumer,
        client.call(Seek { consumer_id: 1, message_id: Some(ids[2].clone()), ..Default::default() })
    );
    body_of!(Success, client.next());
    client.assert_refused(
        GetLastMessageId { consumer_id: 1, request_id: 5 },
        ServerError::ConsumerNotFound,
        "consumer 1",
    );
    client.join(exclusive("jobs", 6));
    assert_eq!(client.message().1, b"c");
}

#[test]
fn acknowledgements_take_effect_before_the_commands_that_follow_them_however_many_they_are() {
    let node = TestNode::start();
    let mut client = node.connect();
    let ids = client.publish("jobs", ["a", "b", "c"]);
    client.join(subscribe("jobs", SubscriptionType::Shared));
    ids.iter().for_each(|id| assert_eq!(client.message().0.message_id, *id));
    let ack = |index: usize| {
        frame(Ack { consumer_id: 1, ids: [ids[index].clone()].into_iter().collect(), ..Default::default() })
    };
    let again = frame(Redeliver { consumer_id: 1, ids: ids.iter().cloned().collect(), consumer_epoch: None });
    client.write(&[ack(0).repeat(20_000), ack(2), again].concat());
    let (message, body) = client.message();
    assert_eq!((message.redelivery_count, &body[..]), (1, &b"b"[..]));
    let statistics = body_of!(ConsumerStatsResponse, client.call(ConsumerStats { request_id: 1, consumer_id: 1 }));
    assert_eq!((statistics.backlog, statistics.unacked_messages, &statistics.subscription_type[..]), (1, 1, "Shared"));
}

#[test]
fn a_subscription_that_cannot_be_as_asked_is_refused_with_the_cause() {
    let node = TestNode::start();
    let mut client = node.connect();
    let shared = || subscribe("jobs", SubscriptionType::KeyShared);
    let hash_ranges = vec![HashRange { start: 0, end: 65_536 }];
    let key_shared = Some(KeyShared { mode: KeySharedMode::Sticky.into(), hash_ranges, ..Default::default() });
    for (request, code, cause) in [
        (Subscribe { kind: 9, ..shared() }, ServerError::NotAllowed, "9 is not a type of subscription"),
        (Subscribe { subscription: " ".into(), ..shared() }, ServerError::NotAllowed, "needs a name"),
        (Subscribe { read_compacted: true, ..shared() }, ServerError::NotAllowed, "read compacted"),
        (Subscribe { key_shared, ..shared() }, ServerError::ConsumerAssign, "0 to 65535"),
        (Subscribe { force_topic_creation: false, ..shared() }, ServerError::TopicNotFound, "no topic"),
    ] {
        client.assert_refused(request, code, cause);
    }
}

#[test]
fn a_subscription_or_a_producer_beyond_its_limit_is_refused_with_the_setting() {
    let node = TestNode::with(&[("max.subscriptions", "1"), ("max.producers", "1")], |_| {});
    let (mut first, mut second) = (node.connect(), node.connect());
    first.publish("jobs", ["a"]);
    body_of!(Success, first.call(exclusive("jobs", 1)));
    second.assert_refused(exclusive("other", 1), ServerError::NotAllowed, "max.subscriptions");
    second.assert_refused(producer("other", 1), ServerError::NotAllowed, "max.producers");
}
