//! One history: a few processes in a row, each with its load and its end, and a last one that is judged.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use firn_engine::StartError;
use firn_io::sim::Crashed;
use firn_io::{sleep, timeout};
use futures_util::future::{join, select};

use crate::chance::{one_in, one_of, pause};
use crate::machine::{Machine, Node};
use crate::tally::{Event, note};
use crate::{clients, verdict};

/// Simulated time after which a process is taken to hang.
const LONGEST_LIFE: Duration = Duration::from_secs(1800);
/// A count of disk steps that no history reaches.
const NEVER: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Ending {
    Stop,
    Kill,
    Crash,
    CrashStarting,
    DiskError,
}

pub fn run(seed: u64) {
    let mut machine = Machine::new(seed);
    for _ in 0..fastrand::u32(1..=3) {
        use Ending::*;
        if one_in(6) {
            machine = machine.lose();
        } else {
            machine.live(one_of(&[Stop, Kill, Kill, Crash, Crash, Crash, CrashStarting, DiskError]));
            machine.maybe_lose_power();
        }
    }
    machine.process_to_its_end(async {
        let node = machine.start_calmly().await;
        machine.serve_and_calm(&node).await;
        verdict::judge(&machine, &node).await;
    });
    // What the killed nodes have not let go of keeps the disk alive.
    machine.simulation.faults().erase();
}

impl Machine {
    /// Runs one process.
    pub fn process(&self, main: impl Future<Output = ()>) -> Result<(), Crashed> {
        let ended = self.simulation.run(async { timeout(LONGEST_LIFE, main).await.expect("the node hangs") });
        self.simulation.faults().crash_in(NEVER);
        self.simulation.faults().fail_in(NEVER);
        ended
    }

    pub fn process_to_its_end(&self, main: impl Future<Output = ()>) {
        self.process(main).unwrap_or_else(|crash| panic!("{crash}"));
    }

    pub fn maybe_lose_power(&self) {
        if !one_in(3) {
            note(Event::PowerLost, "");
            self.simulation.faults().lose_power();
        }
    }

    fn live(&self, ending: Ending) {
        let (disk, has_started) = (self.simulation.faults(), Cell::new(false));
        let ended = self.process(async {
            if ending == Ending::CrashStarting {
                disk.crash_in(fastrand::u64(1..60));
            }
            let Some(node) = self.try_start().await else { return };
            has_started.set(true);
            let end = async {
                pause(3000).await;
                match ending {
                    Ending::Stop => return node.engine().handle().close().await,
                    Ending::Kill | Ending::CrashStarting => return,
                    Ending::Crash => disk.crash_in(fastrand::u64(1..30)),
                    Ending::DiskError => disk.fail_in(fastrand::u64(1..30)),
                }
                sleep(Duration::from_secs(1)).await;
            };
            self.serve_until(&node, end).await;
        });
        match (ended, ending) {
            (Ok(()), Ending::Stop) => note(Event::Stopped, ""),
            (Ok(()), _) => note(Event::Killed, ""),
            (Err(crash), Ending::DiskError) => note(Event::DiskError, crash),
            (Err(crash), _) => {
                assert!(crash.0.starts_with("crash at disk step"), "{crash}");
                if !has_started.get() {
                    note(Event::CrashedStarting, "");
                }
                note(Event::Crashed, crash);
            }
        }
    }

    /// In whatever weather the last process left. `None` if that kept it from starting, and has now cleared.
    async fn try_start(&self) -> Option<Node> {
        match self.start().await {
            Ok(node) => Some(clients::reconnect(node).await),
            Err(error) => {
                let is_full = error.to_string().contains("no storage space");
                let is_silent = matches!(error, StartError::SilentBucket(_) | StartError::Prefix { .. });
                assert!(is_full || is_silent, "the node does not start: {error}");
                tracing::debug!(target: "history", "no start: {error}");
                self.calm();
                None
            }
        }
    }

    pub async fn start_calmly(&self) -> Node {
        self.calm();
        clients::reconnect(self.start().await.unwrap_or_else(|error| panic!("the node does not start: {error}"))).await
    }

    /// Load and faults until `end`, with requests under way even then.
    pub async fn serve_until(&self, node: &Node, end: impl Future<Output = ()>) {
        select(pin!(end), pin!(join(self.storm(node), clients::run(node)))).await;
    }

    /// Load and faults for a while. Returns once both are over, and every client has its answer.
    pub async fn serve_and_calm(&self, node: &Node) {
        let weather = async {
            select(pin!(pause(2500)), pin!(self.storm(node))).await;
            self.calm();
            node.is_quiet.set(true);
        };
        join(weather, clients::run(node)).await;
    }
}
