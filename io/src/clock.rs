//! Time and chance: the two things that a simulation must control to replay a run.

use std::ops::{Add, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use crate::sim;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A point on the monotonic clock, comparable across threads.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Moment {
    nanos: u64,
}

impl Moment {
    pub fn elapsed(self) -> Duration {
        now() - self
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;

    fn add(self, duration: Duration) -> Moment {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Moment { nanos: self.nanos.saturating_add(nanos) }
    }
}

impl Sub for Moment {
    type Output = Duration;

    /// Zero if `earlier` is the later one.
    fn sub(self, earlier: Moment) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos))
    }
}

/// The monotonic clock, for time-outs and latencies.
pub fn now() -> Moment {
    sim::with(|world| world.now()).unwrap_or_else(|| Moment::default() + ORIGIN.elapsed())
}

/// Milliseconds since 1970, for what is stored or compared with a record's timestamp. It can step back.
pub fn wall_ms() -> i64 {
    sim::with(|world| world.wall_ms())
        .unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64))
}

/// For jitter. Not for secrets.
pub fn random_u64() -> u64 {
    sim::with(|world| world.random_u64()).unwrap_or_else(|| fastrand::u64(..))
}

/// 128 bits that no other process will pick and no client can guess.
pub fn random_id() -> [u8; 16] {
    let seeded =
        sim::with(|world| (u128::from(world.random_u64()) << 64 | u128::from(world.random_u64())).to_le_bytes());
    seeded.unwrap_or_else(|| {
        let mut id = [0; 16];
        // A request of at most 256 bytes is never cut short, and every kernel with io_uring has the call.
        rustix::io::retry_on_intr(|| rustix::rand::getrandom(&mut id, rustix::rand::GetRandomFlags::empty()))
            .expect("getrandom is available");
        id
    })
}
