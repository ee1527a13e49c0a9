//! The checks that the node makes by itself.

use std::rc::Rc;
use std::time::Duration;

use firn_check::{Pace, Scope};
use firn_io::{now, sleep, sleep_until};
use firn_settings::{Millis, Size};

use crate::engine::Engine;

/// Late enough for the clients' return after a start to be over.
const FIRST_DELAY: Duration = Duration::from_secs(600);
const BUSY_RETRY: Duration = Duration::from_secs(1);

firn_settings::settings! {
    /// The checks that the node makes by itself.
    pub struct CheckSettings {
        /// The time from the end of one check to the next. The first comes ten minutes after the start at the latest.
        /// -1 turns them off.
        #[setting(key = "check.interval.ms", default = "6h", range = "-1..=365d")]
        pub interval: Millis,
        /// The same for deep checks, which read all of both tiers. The first comes this long after the start. -1 turns
        /// them off.
        #[setting(key = "check.deep.interval.ms", default = "-1", range = "-1..=365d")]
        pub deep_interval: Millis,
        /// What a scheduled check may read in a second. 0 is no limit.
        #[setting(key = "check.max.bytes.per.second", default = "32MiB")]
        pub bytes_per_second: Size,
        /// The requests to the bucket and reads of the disk that a scheduled check may make in a second. 0 is no limit.
        #[setting(key = "check.max.requests.per.second", default = "50")]
        pub requests_per_second: u64,
        /// An unknown file or object is an orphan only once it is older than this.
        #[setting(key = "check.orphan.grace.ms", default = "1h")]
        pub grace: Millis,
    }
}

impl Engine {
    /// The grace period of a check that names none.
    pub fn orphan_grace(&self) -> Duration {
        self.checks.settings.grace.duration()
    }

    pub(crate) async fn keep_checking(self: Rc<Self>) {
        let settings = &self.checks.settings;
        // Never at once, so that a check with nothing to wait for cannot hold the shard.
        let pause = |interval: Millis| interval.limit().map(|_| interval.duration().max(Duration::from_millis(10)));
        let (interval, deep_interval) = (pause(settings.interval), pause(settings.deep_interval));
        let mut shallow_due = interval.map(|interval| now() + interval.min(FIRST_DELAY));
        let mut deep_due = deep_interval.map(|interval| now() + interval);
        while let Some(due) = shallow_due.into_iter().chain(deep_due).min() {
            sleep_until(due).await;
            while self.checks.running.borrow().is_some() || self.checks.turn.used() > 0 {
                sleep(BUSY_RETRY).await;
            }
            if self.is_closed() {
                return;
            }
            let is_deep = deep_due == Some(due);
            let scope = Scope { is_deep, grace: self.orphan_grace(), ..Scope::default() };
            let pace = Pace::new(settings.bytes_per_second.bytes(), settings.requests_per_second);
            let Ok((number, ended)) = self.start_check(scope, pace) else { return };
            let _ = ended.await;
            // One that had to give way is still due.
            if self.checks.newest.get() == number {
                let (due, interval) =
                    if is_deep { (&mut deep_due, deep_interval) } else { (&mut shallow_due, interval) };
                *due = interval.map(|interval| now() + interval);
            }
        }
    }
}
