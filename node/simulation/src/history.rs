//! One history: a few processes in a row, each with its load and its end, and a last one that is judged.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;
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
    let machine = Machine::new(seed);
    for _ in 0..fastrand::u32(1..=4) {
        use Ending::*;
        machine.live(one_of(&[Stop, Kill, Kill, Crash, Crash, Crash, CrashStarting, DiskError]));
        if !one_in(3) {
            note(Event::PowerLost, "");
            machine.simulation.faults().lose_power();
        }
    }
    let last = machine.process(async {
        let node = machine.start_at_last().await;
        machine
            .serve(&node, async {
                pause(2000).await;
                machine.calm();
            })
            .await;
        verdict::judge(&machine, &node).await;
    });
    last.expect("nothing ends the last process");
}

impl Machine {
    /// Runs one process.
    fn process(&self, main: impl Future<Output = ()>) -> Result<(), Crashed> {
        let ended = self.simulation.run(async { timeout(LONGEST_LIFE, main).await.expect("the node hangs") });
        self.simulation.faults().crash_in(NEVER);
        self.simulation.faults().fail_in(NEVER);
        ended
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
            select(pin!(end), pin!(join(self.storm(&node), clients::run(&node)))).await;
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
    async fn try_start(&self) -> Option<Rc<Node>> {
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

    async fn start_at_last(&self) -> Rc<Node> {
        self.calm();
        clients::reconnect(self.start().await.unwrap_or_else(|error| panic!("the node does not start: {error}"))).await
    }

    /// Load and faults until `end`. Returns once every client has its answer.
    async fn serve(&self, node: &Rc<Node>, end: impl Future<Output = ()>) {
        let weather = async {
            select(pin!(end), pin!(self.storm(node))).await;
            node.is_quiet.set(true);
        };
        join(weather, clients::run(node)).await;
    }
}
