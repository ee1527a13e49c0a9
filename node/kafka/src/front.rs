//! What the Kafka connections of one shard share.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_engine::Engine;
use firn_front::{Memory, Peer, Port, Protocol, Service};
use firn_groups::Groups;
use firn_io::{Mailbox, sleep, spawn};
use firn_settings::{Millis, Shown};
use futures_lite::future::or;

use crate::call::Caller;
use crate::close::Close;
use crate::connection;
use crate::metrics::Metrics;
use crate::server::Options;
use crate::sessions::Sessions;
use crate::settings::KafkaSettings;

pub(crate) struct Front {
    pub engine: Rc<Engine>,
    pub settings: KafkaSettings,
    pub groups: Groups,
    pub described: Arc<[Shown]>,
    /// Those of all shards, this one among them.
    pub fronts: Vec<Mailbox<Front>>,
    pub sessions: Sessions,
    pub memory: Rc<Memory>,
    pub metrics: Metrics,
}

impl Front {
    pub fn start(port: &Rc<Port>, options: Options, fronts: Vec<Mailbox<Front>>, metrics: Metrics) -> Rc<Self> {
        let Options { settings, groups, described, .. } = options;
        let (engine, memory) = (port.engine().clone(), port.memory().clone());
        let sessions = Sessions::new(engine.budget().session_bytes, metrics.fetch_sessions.clone());
        let (port, max_idle) = (port.clone(), settings.max_idle);
        spawn(async move { or(port.until_stopped(), close_idle(&port, max_idle)).await });
        Rc::new(Self { engine, settings, groups, described, fronts, sessions, memory, metrics })
    }
}

impl Service for Front {
    const PROTOCOL: Protocol = firn_front::protocol!("Kafka", "kafka", &Close::LABELS);

    async fn serve(self: Rc<Self>, peer: &Rc<Peer>) {
        let (is_queued, sasl) = Default::default();
        connection::run(&Rc::new(Caller { front: self, peer: peer.clone(), is_queued, sasl })).await;
    }
}

/// Counts quiet rounds, so that a request need not set a timer or read the clock.
async fn close_idle(port: &Port, max_idle: Millis) {
    const ROUNDS: u32 = 8;
    if max_idle.limit().is_none() {
        return;
    }
    let round = (max_idle.duration() / ROUNDS).max(Duration::from_millis(1));
    loop {
        sleep(round).await;
        for peer in port.peers().iter().filter(|peer| peer.count_quiet_round() > ROUNDS) {
            peer.cut(firn_front::Close::Idle { setting: "connections.max.idle.ms" });
        }
    }
}
