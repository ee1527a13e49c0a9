//! Clients that hold memory and do nothing, beside one that goes about its work.

use std::io::Write;

use firn_kafka_wire::api_versions::ApiVersionsRequest;

use crate::client::Client;
use crate::node::{TestNode, wait_until};
use crate::requests::{batch, fetch, long_poll, produce, values};

/// Small and large requests and replies all get through, on both shards.
fn assert_others_are_served(node: &TestNode) {
    for mut client in [node.connect(), node.connect()] {
        for value in [vec![1; 100], vec![2; 900_000]] {
            let offset = client.append("busy", 0, &value);
            assert!(values(&client.fetch(&fetch("busy", &[(0, offset)]))[0]) == [value]);
        }
    }
}

/// Connections that have each sent as much of `bytes` as the kernel took at once.
fn crowd(node: &TestNode, count: usize, bytes: &[u8]) -> Vec<Client> {
    let join = |_| {
        let mut client = node.connect();
        client.socket.set_nonblocking(true).unwrap();
        assert!(client.socket.write(bytes).unwrap() > 0);
        client
    };
    (0..count).map(join).collect()
}

fn start(request_bytes: usize) -> TestNode {
    let node = TestNode::with(&[], |budget| budget.request_bytes = request_bytes);
    node.connect().create("busy", 1, &[]);
    wait_until(|| node.closes("client") == 1);
    node
}

#[test]
fn announcing_a_large_request_takes_nothing_from_others() {
    let node = start(20 << 20);
    let mut stalled = crowd(&node, 1000, &[&10_000_000u32.to_be_bytes()[..], &[0]].concat());
    wait_until(|| node.metric("firn_kafka_connections") == 1000);
    for _ in 0..3 {
        stalled.iter_mut().for_each(|client| client.write(&[0]));
        assert_others_are_served(&node);
    }
    assert_eq!((node.metric("firn_kafka_memory_waits_total"), node.closes("stalled")), (0, 0));
}

#[test]
fn clients_that_trickle_in_mid_request_are_cut_and_others_pass_their_queue() {
    let node = start(8 << 20);
    let mut stalled = crowd(&node, 400, &[&5_000_000u32.to_be_bytes()[..], &[0; 60_000]].concat());
    wait_until(|| {
        stalled.iter_mut().for_each(|client| _ = client.socket.write(&[0]));
        node.closes("stalled") >= 2
    });
    assert_others_are_served(&node);
    assert!(node.closes("stalled") < 200, "the others waited for the whole queue");
}

#[test]
fn a_client_that_pauses_is_left_alone_while_nobody_needs_its_memory() {
    let node = start(8 << 20);
    let (mut slow, mut bytes) = (node.connect(), Vec::new());
    let ticket = slow.encode(12, &produce("busy", 0, batch(&[0; 1_000_000])), &mut bytes);
    slow.write(&bytes[..500_000]);
    assert_others_are_served(&node);
    slow.write(&bytes[500_000..]);
    assert_eq!(slow.receive(ticket).responses[0].partition_responses[0].base_offset, 4);
}

#[test]
fn clients_that_never_read_their_records_are_cut() {
    let node = start(8 << 20);
    let (mut client, mut bytes) = (node.connect(), Vec::new());
    (0..4).for_each(|_| _ = client.append("busy", 0, &[0; 900_000]));
    (0..1000).for_each(|_| _ = client.encode(12, &fetch("busy", &[(0, 0)]), &mut bytes));
    let _deaf = crowd(&node, 40, &bytes);
    wait_until(|| node.closes("stalled") >= 2);
    assert_others_are_served(&node);
}

#[test]
fn a_client_that_never_reads_stops_being_served() {
    let node = start(8 << 20);
    let (mut deaf, mut bytes) = (node.connect(), Vec::new());
    (0..1000).for_each(|_| _ = deaf.encode(0, &ApiVersionsRequest::default(), &mut bytes));
    deaf.socket.set_write_timeout(Some(std::time::Duration::from_millis(500))).unwrap();
    // 90 MB: far more than the sockets' buffers hold.
    assert!((0..5000).any(|_| deaf.socket.write_all(&bytes).is_err()));
    assert_others_are_served(&node);
}

#[test]
fn long_polls_are_answered_early_when_their_memory_is_needed() {
    let node = start(8 << 20);
    let (mut client, mut bytes) = (node.connect(), Vec::new());
    client.create("quiet", 20, &[]);
    client.encode(12, &long_poll("quiet", &(0..20).map(|index| (index, 0)).collect::<Vec<_>>()), &mut bytes);
    let parked = crowd(&node, 2000, &bytes);
    wait_until(|| node.requests("Fetch") == 2000);
    assert_others_are_served(&node);
    wait_until(|| parked.iter().any(|client| client.socket.peek(&mut [0]).is_ok_and(|count| count > 0)));
    assert_eq!(node.closes("stalled") + node.closes("too_many_connections"), 0);
}

#[test]
fn busy_producers_wait_for_memory_and_lose_nothing() {
    let node = start(2 << 20);
    let produce_many = || {
        let mut client = node.connect();
        let request = produce("busy", 0, batch(&[0; 700_000]));
        let mut bytes = Vec::new();
        let tickets: Vec<_> = (0..4).map(|_| client.encode(12, &request, &mut bytes)).collect();
        client.write(&bytes);
        tickets.into_iter().for_each(|ticket| _ = client.receive(ticket));
    };
    std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(produce_many)));
    assert_eq!(node.connect().list("busy", 0, -1).offset, 32);
    assert!(node.metric("firn_kafka_memory_waits_total") > 0);
}
