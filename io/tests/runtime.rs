use std::cell::RefCell;
use std::io::{IoSlice, Read, Write};
use std::rc::Rc;
use std::time::Duration;

use bytes::BytesMut;
use firn_io::sim::Simulation;
use firn_io::{Listener, Permits, Signal, mailbox, now, run_unpinned, sleep, spawn, timeout, yield_now};

#[test]
fn an_earlier_deadline_overtakes_the_one_that_the_shard_sleeps_on() {
    let waited = run_unpinned(|| async {
        spawn(sleep(Duration::from_secs(3600)));
        yield_now().await;
        yield_now().await;
        let start = now();
        assert_eq!(timeout(Duration::from_millis(5), std::future::pending::<()>()).await, None);
        start.elapsed()
    });
    assert!((Duration::from_millis(5)..Duration::from_secs(50)).contains(&waited.unwrap()));
}

#[test]
fn permits_go_in_order_of_arrival_and_a_leaver_passes_its_turn_on() {
    let served = Simulation::new(0).run(async {
        let (permits, served) = (Permits::new(10), Rc::new(RefCell::new(Vec::new())));
        let held = permits.acquire(8).await;
        for (amount, patience_ms) in [(5, 10), (2, 1000), (50, 1000), (1, 1000)] {
            let (permits, served) = (permits.clone(), served.clone());
            spawn(async move {
                if timeout(Duration::from_millis(patience_ms), permits.acquire(amount)).await.is_some() {
                    served.borrow_mut().push(amount);
                }
            });
        }
        sleep(Duration::from_millis(5)).await;
        assert!(served.borrow().is_empty() && permits.try_acquire(1).is_none());
        sleep(Duration::from_millis(10)).await;
        assert_eq!(*served.borrow(), [2]);
        drop(held);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(permits.used(), 0);
        served.take()
    });
    assert_eq!(served.unwrap(), [2, 50, 1]);
}

#[test]
fn a_notification_before_the_first_poll_is_not_lost() {
    let outcome = Simulation::new(0).run(async {
        let signal = Signal::default();
        let early = signal.notified();
        signal.notify();
        let second = Duration::from_secs(1);
        (timeout(second, early).await, timeout(second, signal.notified()).await)
    });
    assert_eq!(outcome.unwrap(), (Some(()), None));
}

#[test]
fn calls_from_another_thread_run_in_order_and_fail_once_the_shard_is_gone() {
    let (mailbox, inbox) = mailbox::<RefCell<u32>>();
    let count = |count: &Rc<RefCell<u32>>, answer: futures_channel::oneshot::Sender<u32>| {
        let _ = answer.send(count.replace_with(|count| *count + 1));
    };
    let shard = std::thread::spawn(|| run_unpinned(|| inbox.serve(Rc::default())).unwrap());
    let replies: Vec<_> = (0..1000).map(|_| mailbox.call(count)).collect();
    assert!(replies.into_iter().map(|reply| futures_lite::future::block_on(reply).unwrap()).eq(0..1000));
    drop(mailbox);
    shard.join().unwrap();

    let (mailbox, _) = firn_io::mailbox();
    assert!(futures_lite::future::block_on(mailbox.call(count)).is_err());
}

#[test]
fn a_connection_carries_more_than_the_socket_buffers_hold_and_its_port_is_not_shared() {
    let listener = Listener::bind("127.0.0.1:0").unwrap();
    let address = listener.address().unwrap();
    assert_eq!(Listener::bind(&address.to_string()).unwrap_err().kind(), std::io::ErrorKind::AddrInUse);
    let sent: Vec<u8> = (0..251).collect::<Vec<u8>>().repeat(60_000);
    let client = std::thread::spawn(move || {
        let mut socket = std::net::TcpStream::connect(address).unwrap();
        socket.write_all(&sent).unwrap();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        let mut echoed = Vec::new();
        socket.read_to_end(&mut echoed).unwrap();
        echoed == sent
    });
    run_unpinned(|| async move {
        let stream = listener.accept().await.unwrap().attach().unwrap();
        let mut received = BytesMut::new();
        while stream.try_read(&mut received, 1 << 16).unwrap() != Some(0) {
            stream.readable().await.unwrap();
        }
        let mut rest = &received[..];
        while !rest.is_empty() {
            rest = &rest[stream.write(&[IoSlice::new(rest)]).await.unwrap()..];
        }
        stream.shut_down();
    })
    .unwrap();
    assert!(client.join().unwrap());
}
