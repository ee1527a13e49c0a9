//! Closing connections whose clients stop half way.
//!
//! Time is counted in rounds, so that a request need not set a timer or read the clock, and a pause of the shard is not
//! held against its clients.

use std::cell::Cell;
use std::time::Duration;

use firn_io::{sleep, yield_if_needed};

use crate::close::Close;
use crate::shard::Shard;

const MIN_ROUNDS: u32 = 8;
const MAX_ROUND: Duration = Duration::from_secs(1);

/// How long the node has been waiting for one thing from a client.
#[derive(Default)]
pub(crate) struct Wait {
    is_on: Cell<bool>,
    rounds: Cell<u32>,
}

impl Wait {
    /// The time adds up over calls, until [`Self::reset`].
    pub async fn during<T>(&self, future: impl Future<Output = T>) -> T {
        struct Off<'a>(&'a Cell<bool>);
        impl Drop for Off<'_> {
            fn drop(&mut self) {
                self.0.set(false);
            }
        }
        self.is_on.set(true);
        let _off = Off(&self.is_on);
        future.await
    }

    pub fn reset(&self) {
        self.rounds.set(0);
    }

    fn count_round(&self) -> u32 {
        count(&self.rounds, self.is_on.get())
    }
}

/// Returns the rounds that have passed in full.
fn count(rounds: &Cell<u32>, is_waiting: bool) -> u32 {
    let before = rounds.replace(rounds.get().saturating_add(is_waiting.into()));
    if is_waiting { before } else { 0 }
}

pub(crate) async fn enforce(shard: &Shard) {
    let limits = [shard.auth.timeout, shard.limits.max_half_sent, shard.limits.max_unread].map(|it| it.duration());
    let round = limits.into_iter().map(|limit| limit / MIN_ROUNDS).fold(MAX_ROUND, Duration::min);
    let [sign_in, half_sent, unread] = limits;
    loop {
        sleep(round).await;
        for peer in shard.peers() {
            if round * count(&peer.stranger_rounds, peer.is_stranger()) >= sign_in {
                peer.cut(Close::SignInTimeout);
            } else if round * peer.half_sent.count_round() >= half_sent {
                peer.cut(Close::HalfSent);
            } else if round * peer.unread.count_round() >= unread {
                peer.cut(Close::Unread);
            }
            yield_if_needed().await;
        }
    }
}
