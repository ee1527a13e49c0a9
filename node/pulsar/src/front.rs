//! What the Pulsar connections of one shard share.

use std::rc::Rc;

use firn_engine::Engine;
use firn_front::{FrameLimits, Peer, Port, Protocol, Purpose, Service};
use firn_pulsar_wire::{FRAME_PADDING_BYTES, SIZE_BYTES};
use firn_subscriptions::Subscriptions;

use crate::connection;
use crate::metrics::Metrics;
use crate::refusal::UNSUPPORTED;
use crate::server::Options;
use crate::settings::PulsarSettings;

pub(crate) struct Front {
    pub engine: Rc<Engine>,
    pub settings: PulsarSettings,
    pub subscriptions: Subscriptions,
    pub metrics: Metrics,
    /// What clients are told. It is the same on every shard.
    pub max_message_bytes: usize,
}

impl Front {
    pub fn new(port: &Port, options: Options, metrics: Metrics) -> Self {
        let Options { settings, subscriptions, .. } = options;
        let room_bytes =
            port.memory().pool(Purpose::LargeRequests).capacity_bytes().saturating_sub(FRAME_PADDING_BYTES);
        let max_message_bytes = room_bytes.min(settings.max_message_bytes.bytes() as usize);
        Self { engine: port.engine().clone(), settings, subscriptions, metrics, max_message_bytes }
    }

    pub fn frame_limits(&self) -> FrameLimits {
        let max_bytes = self.settings.max_message_bytes.bytes() as usize + FRAME_PADDING_BYTES;
        FrameLimits { min_bytes: SIZE_BYTES, max_bytes, setting: "pulsar.max.message.bytes" }
    }
}

impl Service for Front {
    const PROTOCOL: Protocol = firn_front::protocol!("Pulsar", "pulsar", &[UNSUPPORTED]);

    async fn serve(self: Rc<Self>, peer: &Rc<Peer>) {
        connection::run(self, peer.clone()).await;
    }
}
