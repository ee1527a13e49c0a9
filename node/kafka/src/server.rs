//! Starting and stopping, and dealing connections to the shards.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_engine::Handle;
use firn_groups::Groups;
use firn_io::{Listener, Mailbox, Reply, ShardId, mailbox, sleep, spawn, yield_if_needed};
use firn_kafka_wire::ApiKey;
use firn_metrics::Registry;
use firn_settings::Shown;
use futures_channel::oneshot;
use futures_lite::future::{block_on, or};

use crate::apis::APIS;
use crate::front::Front;
use crate::metrics::Metrics;
use crate::settings::KafkaSettings;

/// A running Kafka listener.
#[must_use = "dropping a server closes its port"]
pub struct Server {
    fronts: Vec<Mailbox<Front>>,
    /// Dropping it ends the task that accepts.
    accepting: oneshot::Sender<()>,
    port_closed: Reply<()>,
}

#[derive(Clone)]
pub struct Options {
    pub settings: KafkaSettings,
    pub groups: Groups,
    /// Every setting of the node, for clients that ask.
    pub described: Arc<[Shown]>,
    pub metrics: Registry,
}

/// Each API that is served, with the versions that are advertised for it.
pub fn served_versions() -> impl Iterator<Item = (ApiKey, RangeInclusive<i16>)> {
    APIS.iter().map(|api| (api.key, api.min_version..=api.max_version))
}

/// Serves Kafka clients on every shard of a node that has started.
pub fn serve(handle: &Handle, listener: Listener, options: Options) -> Server {
    let (fronts, inboxes): (Vec<Mailbox<Front>>, Vec<_>) = handle.shards().map(|_| mailbox()).unzip();
    for (shard, inbox) in handle.shards().zip(inboxes) {
        let (options, fronts, metrics) = (options.clone(), fronts.clone(), Metrics::new(&options.metrics));
        handle.send(shard, move |engine| spawn(inbox.serve(Front::start(engine.clone(), options, fronts, metrics))));
    }
    let ((accepting, stopped), targets) = (oneshot::channel(), fronts.clone());
    let port_closed = handle.call(ShardId(0), |_| async move {
        or(async { stopped.await.unwrap_or(()) }, accept(&listener, &targets)).await;
        drop(listener);
    });
    Server { fronts, accepting, port_closed }
}

impl Server {
    /// Stops accepting and reading, ends long polls, and blocks until the requests that had arrived are answered.
    /// Connections that are still open after `patience` are cut.
    pub fn stop(self, patience: Duration) {
        drop(self.accepting);
        // Here and below, an error says that the shard has stopped, and its sockets went with it.
        let _ = block_on(self.port_closed);
        let drain = move |front: &Rc<Front>, answer: oneshot::Sender<()>| {
            let front = front.clone();
            spawn(async move {
                front.drain(patience).await;
                let _ = answer.send(());
            });
        };
        let drains: Vec<_> = self.fronts.iter().map(|front| front.call(drain)).collect();
        for drained in drains {
            let _ = block_on(drained);
        }
    }
}

async fn accept(listener: &Listener, fronts: &[Mailbox<Front>]) {
    /// Out of files, every attempt fails at once.
    const PAUSE: Duration = Duration::from_millis(50);
    let mut is_failing = false;
    for front in fronts.iter().cycle() {
        match listener.accept().await {
            Ok(accepted) => {
                is_failing = false;
                front.send(|front| front.admit(accepted));
                yield_if_needed().await;
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    tracing::warn!("cannot accept a Kafka connection: {error}");
                }
                sleep(PAUSE).await;
            }
        }
    }
}
