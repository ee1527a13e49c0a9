//! The loss of a machine, and the restore of its node on another.

use std::pin::pin;
use std::time::Duration;

use firn_check::{Restore, RestoreError, Restored};
use firn_io::sleep;
use futures_util::future::{join, select};

use crate::chance::{one_in, one_of, pause};
use crate::clients;
use crate::machine::{Machine, Node};
use crate::model::Model;
use crate::tally::{Event, note};
use crate::verdict::{drain, eventually};

/// The promised ten seconds, and time for the last request that the network failed.
const METADATA_LAG: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Loss {
    Sudden,
    /// After a time without changes, so the bucket has all the metadata.
    Idle,
    /// The bucket has all the records too.
    Drained,
    /// The node is only thought lost, and goes on running.
    Mistaken,
}

impl Machine {
    /// Runs the node once more, and returns the machine that takes its place.
    pub fn lose(&self) -> Machine {
        let (heir, loss) =
            (self.heir(), one_of(&[Loss::Sudden, Loss::Idle, Loss::Drained, Loss::Mistaken, Loss::Mistaken]));
        self.process_to_its_end(async {
            let node = self.start_calmly().await;
            match loss {
                Loss::Sudden => self.serve_until(&node, pause(3000)).await,
                Loss::Mistaken => self.supersede(&node, &heir).await,
                Loss::Idle | Loss::Drained => {
                    self.serve_and_calm(&node).await;
                    // A damaged segment cannot be offloaded.
                    if loss == Loss::Drained && !self.shape.rots {
                        drain(&node).await
                    } else {
                        sleep(METADATA_LAG).await
                    }
                    node.model.borrow_mut().mark_uploaded();
                }
            }
        });
        if loss != Loss::Mistaken {
            (0..fastrand::u8(..3)).for_each(|_| heir.interrupt_restore());
            heir.process_to_its_end(async { heir.inherit(self, &heir.restore().await) });
            heir.maybe_lose_power();
        }
        heir
    }

    /// Restores `heir` and runs it beside the old node, which has to notice.
    async fn supersede(&self, old: &Node, heir: &Machine) {
        let takeover = async {
            let restore = async {
                pause(3000).await;
                old.model.borrow_mut().is_superseded = true;
                heir.inherit(self, &heir.restore().await);
            };
            select(pin!(restore), pin!(self.storm(old))).await;
            heir.serve_and_calm(&heir.start_calmly().await).await;
            old.is_quiet.set(true);
            eventually(async || (!old.has_lost_prefix()).then(|| "the old node has not stopped".into())).await;
            note(Event::Superseded, "");
        };
        join(takeover, clients::run(old)).await;
    }

    fn interrupt_restore(&self) {
        let attempt = async {
            self.trouble_network();
            self.simulation.faults().crash_in(fastrand::u64(1..40));
            select(pin!(self.try_restore()), pin!(pause(1500))).await;
        };
        note(Event::RestoreInterrupted, format_args!("{:?}", self.process(attempt)));
        self.maybe_lose_power();
    }

    /// As an operator would: again after each failure.
    async fn restore(&self) -> Restored {
        let mut restored = None;
        eventually(async || {
            let outcome = self.try_restore().await;
            if outcome.is_err() && one_in(2) {
                self.calm();
            }
            outcome.map(|it| restored = Some(it)).err().map(|error| format!("the restore fails: {error}"))
        })
        .await;
        restored.expect("it has succeeded")
    }

    async fn try_restore(&self) -> Result<Restored, RestoreError> {
        let (disk, settings) = (self.simulation.disk(), self.settings());
        let restore = Restore {
            disk: &disk,
            data_dir: &self.data_dir,
            store: &*self.bucket,
            keys: self.keys.as_ref(),
            remote: "simulated",
            description: "an heir",
            catalog_settings: &settings.catalog,
            topic_defaults: &settings.topic_defaults,
            allows_unfenced: false,
            // The model's keyed records hold no offsets.
            clamp_offsets: |_, _| Ok(()),
            clamp_cursors: |_, _| Ok(()),
        };
        let outcome = restore.run().await;
        if let Err(error) = &outcome {
            assert!(
                !matches!(error, RestoreError::Damaged(_)),
                "the restore takes a sound bucket for damaged: {error}"
            );
            tracing::debug!(target: "history", "no restore: {error}");
        }
        outcome
    }

    fn inherit(&self, old: &Machine, restored: &Restored) {
        note(Event::Restored, format_args!("{restored:?}"));
        let mut model = Model { is_superseded: false, ..old.model.borrow().clone() };
        model.restore(restored);
        self.model.replace(model);
    }
}
