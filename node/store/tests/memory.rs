//! The controls that the in-memory store gives a simulation.

use std::future::ready;

use bytes::Bytes;
use firn_store::{Condition, ErrorKind, MemoryStore, Operation, Store, Usage, Verdict};
use futures_lite::future::{block_on, poll_once, yield_now};

#[test]
fn the_hook_fails_a_call_before_or_after_its_effect() {
    for (verdict, kind, stored) in [
        (Verdict::Fail(ErrorKind::Denied), ErrorKind::Denied, false),
        (Verdict::LoseReply, ErrorKind::Unavailable, true),
        (Verdict::Repeat, ErrorKind::Conflict, true),
    ] {
        let store = MemoryStore::new();
        store.set_hook(move |_| ready(verdict));
        let error = block_on(store.put("key", vec![Bytes::from("x")], Condition::Absent)).unwrap_err();
        assert_eq!((error.kind, store.peek("key").is_some()), (kind, stored));
    }
}

#[test]
fn a_delayed_read_sees_the_damage_done_meanwhile_and_is_counted() {
    let store = MemoryStore::new();
    store.insert("key", "abc");
    store.set_hook(|_| async {
        yield_now().await;
        Verdict::Proceed
    });
    let mut read = store.get_range("key", 1..3);
    assert!(block_on(poll_once(&mut read)).is_none());
    store.damage("key", |body| body[2] = b'!');
    assert_eq!(block_on(read).unwrap(), "b!");
    assert_eq!(store.usage(Operation::GetRange), Usage { requests: 1, bytes: 2 });
}
