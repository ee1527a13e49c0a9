//! Starting and stopping, and dealing connections to the shards.

use std::rc::Rc;
use std::time::Duration;

use firn_io::{Accepted, Listener, Mailbox, Reply, ShardId, mailbox, sleep, spawn, yield_if_needed};
use firn_metrics::Registry;
use firn_tls::Acceptor;
use futures_channel::oneshot;
use futures_lite::future::{block_on, or};

use crate::peer::Peer;
use crate::port::{Metrics, Port};
use crate::protocol::Protocol;
use crate::shard::Shards;

/// A protocol's state on one shard.
pub trait Service: 'static {
    const PROTOCOL: Protocol;

    /// Returns once the connection is over and holds no memory. The reason is what the peer was told.
    fn serve(self: Rc<Self>, peer: &Rc<Peer>) -> impl Future<Output = ()>;
}

/// A running listener.
#[must_use = "dropping a server closes its port"]
pub struct Server {
    doors: Vec<Mailbox<Door>>,
    /// Dropping it ends the task that accepts.
    accepting: oneshot::Sender<()>,
    port_closed: Reply<()>,
    /// Keeps the relief of memory running.
    _shards: Shards,
}

/// A port and its service, whose type ends here.
struct Door {
    port: Rc<Port>,
    admit: Box<dyn Fn(Accepted)>,
}

/// Serves on every shard. `starts` has a function for each, in order, that makes the service there.
pub fn serve<S: Service>(
    shards: &Shards,
    listener: Listener,
    tls: Option<Acceptor>,
    registry: &Registry,
    starts: impl IntoIterator<Item = impl FnOnce(&Rc<Port>) -> Rc<S> + Send + 'static>,
) -> Server {
    let mut doors = Vec::new();
    for (shard, start) in shards.mailboxes.iter().zip(starts) {
        let ((door, inbox), metrics, tls) = (mailbox(), Metrics::new(&S::PROTOCOL, registry), tls.clone());
        doors.push(door);
        shard.send(move |shard| {
            let port = Rc::new(Port::new(shard.clone(), metrics, tls));
            let (service, own_port) = (start(&port), port.clone());
            let admit = Box::new(move |accepted| own_port.admit(accepted, &service));
            spawn(inbox.serve(Rc::new(Door { port, admit })));
        });
    }
    let ((accepting, stopped), targets) = (oneshot::channel(), doors.clone());
    let port_closed = shards.handle.call(ShardId(0), |_| async move {
        or(async { stopped.await.unwrap_or(()) }, accept(S::PROTOCOL.name, &listener, &targets)).await;
        drop(listener);
    });
    Server { doors, accepting, port_closed, _shards: shards.clone() }
}

impl Server {
    /// Stops accepting and reading, ends long polls, and blocks until the requests that had arrived are answered.
    /// Connections that are still open after `patience` are cut.
    pub fn stop(self, patience: Duration) {
        Self::stop_all([self], patience);
    }

    /// As [`Self::stop`], with one `patience` for all.
    pub fn stop_all(servers: impl IntoIterator<Item = Self>, patience: Duration) {
        let drain = move |door: &Rc<Door>, answer: oneshot::Sender<()>| {
            let port = door.port.clone();
            spawn(async move {
                port.drain(patience).await;
                let _ = answer.send(());
            });
        };
        let (mut drains, mut kept) = (Vec::new(), Vec::new());
        for Self { doors, accepting, port_closed, _shards: shards } in servers {
            drop(accepting);
            // Here and below, an error says that the shard has stopped, and its sockets went with it.
            let _ = block_on(port_closed);
            drains.extend(doors.iter().map(|door| door.call(drain)));
            kept.push(shards);
        }
        for drained in drains {
            let _ = block_on(drained);
        }
    }
}

async fn accept(protocol: &str, listener: &Listener, doors: &[Mailbox<Door>]) {
    /// Out of files, every attempt fails at once.
    const PAUSE: Duration = Duration::from_millis(50);
    let mut is_failing = false;
    for door in doors.iter().cycle() {
        match listener.accept().await {
            Ok(accepted) => {
                is_failing = false;
                door.send(|door| (door.admit)(accepted));
                yield_if_needed().await;
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("cannot accept a {protocol} connection: {error}");
                }
                sleep(PAUSE).await;
            }
        }
    }
}
