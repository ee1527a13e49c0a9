//! Starting the Kafka listener.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;

use firn_front::{Port, Server, Shards};
use firn_groups::Groups;
use firn_io::{Listener, Mailbox, mailbox, spawn};
use firn_kafka_wire::ApiKey;
use firn_metrics::Registry;
use firn_settings::Shown;
use firn_tls::Acceptor;

use crate::apis::APIS;
use crate::front::Front;
use crate::metrics::Metrics;
use crate::settings::KafkaSettings;

#[derive(Clone)]
pub struct Options {
    pub settings: KafkaSettings,
    pub tls: Option<Acceptor>,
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
pub fn serve(shards: &Shards, listener: Listener, options: Options) -> Server {
    let (fronts, inboxes): (Vec<Mailbox<Front>>, Vec<_>) = shards.handle().shards().map(|_| mailbox()).unzip();
    let starts = inboxes.into_iter().map(|inbox| {
        let (options, fronts, metrics) = (options.clone(), fronts.clone(), Metrics::new(&options.metrics));
        move |port: &Rc<Port>| {
            let front = Front::start(port, options, fronts, metrics);
            spawn(inbox.serve(front.clone()));
            front
        }
    });
    firn_front::serve(shards, listener, options.tls.clone(), &options.metrics, starts)
}
