//! Loads that a reader waits for.
//!
//! The whole way from head to chunk is a task of its own. A fetch that ends early thus loses neither its place in the
//! queue for room nor the steps already taken, however slow the bucket and however small the cache.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use firn_io::{Class, Permits, spawn_in};
use firn_records::Offset;

use super::flight::Flight;
use super::item::{Frames, Item, Key, Level};
use crate::{RemoteLog, TierError};

const MAX_DEMANDS: usize = 1024;

pub(crate) struct Demands {
    /// By log and offset.
    under_way: RefCell<BTreeMap<(u64, Offset), Rc<Flight>>>,
    places: Permits,
}

impl Demands {
    pub fn new() -> Self {
        Self { under_way: RefCell::default(), places: Permits::new(MAX_DEMANDS) }
    }
}

impl RemoteLog {
    /// The chunk that holds `offset`. If it has to be downloaded, the next ones come with it, up to `wanted_bytes`.
    pub(super) async fn frames(&self, offset: Offset, wanted_bytes: usize) -> Result<Rc<Frames>, TierError> {
        let load = async || match self.flight_to(offset) {
            Some(flight) => flight.wait().await,
            None => self.demand(offset, wanted_bytes).await.wait().await,
        };
        let outcome = self.afresh(load).await;
        // A missing object is no damage if it expired meanwhile.
        outcome.map(Item::into_frames).map_err(|error| self.require_held(offset).err().unwrap_or(error))
    }

    fn flight_to(&self, offset: Offset) -> Option<Rc<Flight>> {
        let cached = self.tier.cache.covering(self.serial.get(), Level::Chunk, offset).map(|(_, flight)| flight);
        cached.or_else(|| self.tier.demands.under_way.borrow().get(&(self.serial.get(), offset)).cloned())
    }

    async fn demand(&self, offset: Offset, wanted_bytes: usize) -> Rc<Flight> {
        let place = self.tier.demands.places.acquire(1).await;
        if let Some(flight) = self.flight_to(offset) {
            return flight;
        }
        let (log, flight, key) = (self.shared(), Rc::<Flight>::default(), (self.serial.get(), offset));
        self.tier.demands.under_way.borrow_mut().insert(key, flight.clone());
        spawn_in(Class::CatchUp, async move {
            let outcome = log.load_demanded(offset, wanted_bytes).await;
            let flight = log.tier.demands.under_way.borrow_mut().remove(&key);
            flight.expect("only its own task ends a demand").land(outcome);
            drop(place);
        });
        flight
    }

    async fn load_demanded(&self, offset: Offset, wanted_bytes: usize) -> Result<Item, TierError> {
        let cache = &self.tier.cache;
        let index = self.index_at(offset).await?;
        // Demands take turns, so when they crowd the cache, one that asks for more must not get more.
        let wanted_bytes = wanted_bytes.min(cache.capacity_bytes() / (2 * self.tier.demands.places.used()).max(8));
        let (name, data_key, chunks) = (index.name, self.data_key(&index)?, index.from(offset));
        let key = Key {
            log: self.serial.get(),
            level: Level::Chunk,
            end_offset: chunks[0].end_offset,
            attempt: name.attempt,
        };
        let run = self.missing_run(name, chunks, wanted_bytes).to_vec();
        // The wait for room may be long, and an index that the cache lets go of must really be freed.
        drop(index);
        if !run.is_empty() {
            cache.make_room(key, self.memory_bytes(name, &run)).await;
            if key.log != self.serial.get() {
                return Err(TierError::Moved);
            }
            self.load_chunks(name, data_key, self.missing_run(name, &run, usize::MAX), None);
        }
        let flight = cache.get(key).expect("it was there, or its load has just begun");
        flight.wait().await
    }
}
