use std::cell::OnceCell;

use firn_io::Signal;

use super::item::Item;
use crate::TierError;

/// The outcome of a load, shared by all who wait for it. They get it even if the cache has let go of it by then.
#[derive(Default)]
pub(super) struct Flight {
    outcome: OnceCell<Result<Item, TierError>>,
    landed: Signal,
}

impl Flight {
    pub fn land(&self, outcome: Result<Item, TierError>) {
        assert!(self.outcome.set(outcome).is_ok(), "a flight lands once");
        self.landed.notify();
    }

    pub fn has_landed(&self) -> bool {
        self.outcome.get().is_some()
    }

    pub fn outcome(&self) -> Option<Result<Item, TierError>> {
        self.outcome.get().cloned()
    }

    pub async fn wait(&self) -> Result<Item, TierError> {
        self.landed.until(|| self.has_landed()).await;
        self.outcome().expect("it has landed")
    }
}
