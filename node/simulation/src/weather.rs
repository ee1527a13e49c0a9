//! Faults that come and go while the node runs.

use crate::bucket::Network;
use crate::chance::{one_in, one_of, pause};
use crate::machine::{Machine, Node};

impl Machine {
    /// Never returns.
    pub async fn storm(&self, node: &Node) {
        let (troubles_bucket, fills_disk) = (!one_in(3), one_in(4));
        loop {
            if troubles_bucket {
                self.trouble_network();
            }
            match fills_disk && one_in(2) {
                true => self.fill_disk().await,
                false => self.free_disk(),
            }
            pause(1500).await;
            if self.shape.rots && one_in(2) {
                self.rot_anything(node).await;
            }
        }
    }

    pub fn trouble_network(&self) {
        use Network::*;
        let network = one_of(&[Sound, Sound, Sound, Slow, Flaky(6), Flaky(20), Flaky(60), Down, RefusesWrites]);
        tracing::debug!(target: "history", "the network is {network:?}");
        self.bucket.set_network(network);
    }

    /// As another program would.
    async fn fill_disk(&self) {
        let space = self.simulation.disk().space(&self.data_dir).await.expect("the simulated disk knows its space");
        let free_bytes = one_of(&[0, 8 << 10, 64 << 10, 256 << 10]);
        tracing::debug!(target: "history", "the disk has {free_bytes} bytes free");
        self.simulation.faults().set_capacity(space.used_bytes + free_bytes);
    }

    pub fn calm(&self) {
        self.bucket.set_network(Network::Sound);
        self.free_disk();
    }
}
