//! Order, framing, and the ways that a connection ends.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use firn_kafka_wire::api_versions::ApiVersionsRequest;
use firn_kafka_wire::metadata::MetadataRequest;
use firn_kafka_wire::produce::ProduceRequest;

use crate::node::{PATIENCE, TestNode, wait_until};
use crate::requests::{batch, create, fetch, list, long_poll, new_topic, produce, values};

#[test]
fn pipelined_requests_see_each_other_and_are_answered_in_order_across_shards() {
    let node = TestNode::start();
    let (mut client, mut bytes) = (node.connect(), Vec::new());
    let value = |count: usize| vec![count as u8; if count % 100 == 99 { 100_000 } else { count % 40 }];
    let created = client.encode(7, &create(vec![new_topic("t", 2, &[])]), &mut bytes);
    let mut append =
        |count: usize| client.encode(12, &produce("t", count as i32 % 2, batch(&value(count))), &mut bytes);
    let appends: Vec<_> = (0..1000).map(&mut append).collect();
    let ends = client.encode(11, &list("t", &[(0, -1), (1, -1)]), &mut bytes);
    let late = client.encode(12, &produce("t", 0, batch(b"late")), &mut bytes);
    client.write(&bytes);

    client.receive(created);
    for (count, ticket) in appends.into_iter().enumerate() {
        assert_eq!(client.receive(ticket).responses[0].partition_responses[0].base_offset, count as i64 / 2);
    }
    assert_eq!(client.receive(ends).topics[0].partitions.iter().map(|it| it.offset).collect::<Vec<_>>(), [500, 500]);
    client.receive(late);
    assert!(values(&client.fetch(&fetch("t", &[(1, 0)]))[0]) == (1..1000).step_by(2).map(value).collect::<Vec<_>>());
}

#[test]
fn requests_may_be_cut_anywhere_on_their_way() {
    let node = TestNode::start();
    let (mut client, mut bytes, mut rng) = (node.connect(), Vec::new(), fastrand::Rng::with_seed(1));
    client.create("t", 1, &[]);
    let written: Vec<_> = (0..60).map(|_| vec![rng.u8(..); rng.usize(..2500)]).collect();
    let tickets: Vec<_> =
        written.iter().map(|value| client.encode(12, &produce("t", 0, batch(value)), &mut bytes)).collect();
    let mut rest = &bytes[..];
    while let Some(piece) = rest.split_off(..rng.usize(1..40).min(rest.len().max(1))) {
        client.write(piece);
    }
    tickets.into_iter().for_each(|ticket| _ = client.receive(ticket));
    assert!(values(&client.fetch(&fetch("t", &[(0, 0)]))[0]) == written);
}

#[test]
fn requests_that_came_before_a_close_are_carried_out() {
    let node = TestNode::start();
    let mut observer = node.connect();
    observer.create("t", 1, &[]);
    let (mut hasty, mut bytes) = (node.connect(), Vec::new());
    for _ in 0..2000 {
        hasty.encode(12, &ProduceRequest { acks: 0, ..produce("t", 0, batch(b"x")) }, &mut bytes);
    }
    hasty.write(&bytes);
    drop(hasty);
    wait_until(|| observer.list("t", 0, -1).offset == 2000);

    let appended = observer.send(12, &produce("t", 0, batch(b"last")));
    let poll = observer.send(12, &long_poll("t", &[(0, 2001)]));
    observer.socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(observer.receive(appended).responses[0].partition_responses[0].base_offset, 2000);
    assert_eq!(observer.receive(poll).responses[0].partitions[0].high_watermark, 2001);
    observer.assert_closed();
}

#[test]
fn closing_cancels_a_long_poll_whatever_waits_behind_it() {
    let node = TestNode::start();
    node.connect().create("t", 1, &[]);
    for behind in [0, 1, 2000] {
        let (mut client, mut bytes) = (node.connect(), Vec::new());
        let before = node.requests("Fetch");
        (0..=behind).for_each(|_| _ = client.encode(12, &long_poll("t", &[(0, 0)]), &mut bytes));
        client.write(&bytes);
        wait_until(|| node.requests("Fetch") > before);
        drop(client);
        wait_until(|| node.metric("firn_kafka_connections") == 0);
    }
}

#[test]
fn a_bad_request_closes_its_own_connection_after_the_earlier_replies() {
    let node = TestNode::with(&[("socket.request.max.bytes", "1MiB")], |_| {});
    let mut bystander = node.connect();
    bystander.create("t", 1, &[]);
    let framed = |key: u8, version: u8, body: &[u8]| {
        [&(10 + body.len() as u32).to_be_bytes()[..], &[0, key, 0, version, 0, 0, 0, 1, 0, 0], body].concat()
    };
    let many_names = [&100_000u32.to_be_bytes()[..], &[0; 200_000]].concat();
    let cases = [
        (vec![0; 4], "malformed"),
        (vec![0xff; 4], "malformed"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "too_large"),
        ((1u32 << 20 | 1).to_be_bytes().to_vec(), "too_large"),
        (framed(3, 1, &[0x7f, 0xff, 0xff, 0xff]), "malformed"),
        (framed(3, 1, &many_names), "too_large"),
        (framed(0, 7, &[0]), "malformed"),
        (framed(0, 2, &[0; 10]), "unsupported"),
        (framed(1, 99, &[]), "unsupported"),
        (framed(24, 0, &[0, 0]), "unsupported"),
    ];
    for (offset, (bad, reason)) in cases.into_iter().enumerate() {
        let (mut client, mut bytes, before) = (node.connect(), Vec::new(), node.closes(reason));
        let earlier = client.encode(12, &produce("t", 0, batch(b"x")), &mut bytes);
        client.write(&[bytes, bad].concat());
        client.receive(earlier);
        client.assert_closed();
        wait_until(|| node.closes(reason) == before + 1);
        assert_eq!(bystander.list("t", 0, -1).offset, offset as i64 + 1);
    }
}

#[test]
fn garbled_requests_never_hurt_the_node() {
    let node = TestNode::with(&[("max.partitions", "50")], |_| {});
    let mut bystander = node.connect();
    bystander.create("t", 2, &[]);
    let mut rng = fastrand::Rng::with_seed(2);
    for round in 0..1000 {
        let (mut client, mut bytes) = (node.connect(), Vec::new());
        match round % 5 {
            0 => _ = client.encode(rng.i16(3..=13), &produce("t", 0, batch(b"x")), &mut bytes),
            1 => _ = client.encode(rng.i16(4..=18), &long_poll("t", &[(0, 0), (1, 0)]), &mut bytes),
            2 => _ = client.encode(rng.i16(1..=11), &list("t", &[(0, 5), (1, -1)]), &mut bytes),
            3 => _ = client.encode(rng.i16(0..=13), &MetadataRequest::default(), &mut bytes),
            _ => {
                _ = client.encode(rng.i16(2..=7), &create(vec![new_topic("u", 1, &[("segment.ms", "9")])]), &mut bytes)
            }
        }
        for _ in 0..rng.usize(1..4) {
            let place = rng.usize(4..bytes.len());
            bytes[place] = [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)];
        }
        client.write(&bytes);
        // The node may have closed first.
        let _ = client.socket.shutdown(Shutdown::Write);
        client.socket.read_to_end(&mut Vec::new()).unwrap();
    }
    wait_until(|| node.metric("firn_kafka_connections") == 1);
    assert!(bystander.append("t", 0, b"alive") >= 0);
}

#[test]
fn limits_follow_the_budget() {
    let node = TestNode::with(&[], |budget| budget.connections = 1);
    let mut admitted = [node.connect(), node.connect()];
    node.connect().assert_closed();
    assert_eq!(node.closes("too_many_connections"), 1);
    admitted[0].socket.write_all(&(50u32 << 20).to_be_bytes()).unwrap();
    admitted[0].assert_closed();
    wait_until(|| node.closes("too_large") == 1);
    assert_eq!(admitted[1].call(&ApiVersionsRequest::default()).api_keys.len(), firn_kafka::served_versions().count());
}

#[test]
fn an_idle_connection_is_closed_and_a_waiting_one_is_not() {
    let node = TestNode::with(&[("connections.max.idle.ms", "1000")], |_| {});
    let mut waiting = node.connect();
    waiting.create("t", 1, &[]);
    let poll = waiting.send(12, &long_poll("t", &[(0, 0)]));
    [node.connect(), node.connect()].iter_mut().for_each(|idle| idle.assert_closed());
    node.connect().append("t", 0, b"news");
    assert_eq!(values(&waiting.receive(poll).responses[0].partitions[0]), [b"news"]);
    assert!(node.closes("idle") >= 2);
}

#[test]
fn stopping_answers_what_has_started_and_closes_the_port() {
    let mut node = TestNode::start();
    let (mut reader, mut writer) = (node.connect(), node.connect());
    writer.create("t", 2, &[]);
    let poll = reader.send(12, &long_poll("t", &[(0, 0)]));
    let appended = writer.send(12, &produce("t", 1, batch(b"x")));
    wait_until(|| node.requests("Fetch") == 1 && node.requests("Produce") == 1);
    node.server.take().unwrap().stop(PATIENCE);
    assert_eq!(reader.receive(poll).responses[0].partitions[0].high_watermark, 0);
    assert_eq!(writer.receive(appended).responses[0].partition_responses[0].base_offset, 0);
    reader.assert_closed();
    assert_eq!(node.closes("stopping"), 2);
    // The ring lets go of the listening socket a moment after its wait is cancelled.
    wait_until(|| TcpStream::connect(node.address).is_err());
}
