//! Starting the Pulsar listener.

use std::rc::Rc;

use firn_front::{Port, Server, Shards};
use firn_io::Listener;
use firn_metrics::Registry;
use firn_subscriptions::Subscriptions;
use firn_tls::Acceptor;

use crate::front::Front;
use crate::metrics::Metrics;
use crate::settings::PulsarSettings;

#[derive(Clone)]
pub struct Options {
    pub settings: PulsarSettings,
    pub tls: Option<Acceptor>,
    pub subscriptions: Subscriptions,
    pub metrics: Registry,
}

/// Serves Pulsar clients on every shard of a node that has started.
pub fn serve(shards: &Shards, listener: Listener, options: Options) -> Server {
    let starts = shards.handle().shards().map(|_| {
        let (options, metrics) = (options.clone(), Metrics::new(&options.metrics));
        move |port: &Rc<Port>| Rc::new(Front::new(port, options, metrics))
    });
    firn_front::serve(shards, listener, options.tls.clone(), &options.metrics, starts)
}
