//! The admin port under clients that are wrong or slow.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::rig::{Home, PATIENCE, get, http};

#[test]
fn wrong_requests_get_the_status_that_says_why() {
    let home = Home::new();
    let node = home.start();
    let huge = format!("GET /ready HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(64 << 10));
    for (request, status) in [
        ("GET /ready?verbose HTTP/1.0\r\n\r\n", 200),
        ("HEAD /metrics HTTP/1.1\r\n\r\n", 200),
        ("GET /nothing HTTP/1.1\r\n\r\n", 404),
        ("DELETE /metrics HTTP/1.1\r\n\r\n", 405),
        ("PUT /api/v1/topics HTTP/1.1\r\n\r\n", 405),
        ("GET /api/v1/topics/gone/partitions HTTP/1.1\r\n\r\n", 404),
        ("GET /api/v1/topics/gone/partitions?from=x HTTP/1.1\r\n\r\n", 400),
        ("POST /api/v1/topics HTTP/1.1\r\nContent-Length: 12\r\n\r\n{\"nane\":\"t\"}", 400),
        ("POST /api/v1/topics HTTP/1.1\r\nOrigin: null\r\nContent-Length: 12\r\n\r\n{\"name\":\"t\"}", 403),
        ("POST /api/v1/topics HTTP/1.1\r\nContent-Length: 12\r\n\r\n{\"name\":\"t\"}", 201),
        ("not HTTP at all\r\n\r\n", 400),
        (&huge, 431),
    ] {
        assert_eq!(http(&node.admin, request).0, status, "{request:.40}");
    }
}

#[test]
fn clients_that_stall_are_dropped_and_do_not_lock_a_health_check_out() {
    let home = Home::new();
    let node = home.start();
    let stall = |_| {
        let mut socket = TcpStream::connect(&node.admin).unwrap();
        socket.write_all(b"GET /rea").unwrap();
        socket
    };
    let mut stalled: Vec<TcpStream> = (0..100).map(stall).collect();
    assert_eq!(get(&node.admin, "/ready"), (200, "ready\n".to_owned()));

    let oldest = &mut stalled[0];
    oldest.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut reply = Vec::new();
    let _ = oldest.write_all(b"dy HTTP/1.1\r\n\r\n");
    let _ = oldest.read_to_end(&mut reply);
    assert!(reply.is_empty(), "the oldest connection was kept");
}
