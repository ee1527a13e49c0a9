//! Who may write to a partition: any number of shared producers, or one exclusive one and a queue behind it.

use std::collections::BTreeMap;

use firn_io::Lease;
use firn_metrics::Counted;

use crate::dispatcher::Seat;
use crate::error::Error;
use crate::host::{Outlet, Profile};
use crate::meter::Meter;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Access {
    Shared,
    /// Refused if there is another producer.
    Exclusive,
    /// Waits until there is none.
    WaitForExclusive,
    /// Closes all others.
    ExclusiveWithFencing,
}

pub struct Produce {
    /// The client's own number for it.
    pub number: u64,
    pub access: Access,
    /// The epoch under which it had exclusive access before.
    pub epoch: Option<u64>,
    /// Set if its name was made up for it: how often it has tried to connect. A later try replaces an earlier one.
    pub attempt: Option<u64>,
    /// What its entries' [`firn_records::Sequence`] has for its name.
    pub digest: [u8; 16],
    pub profile: Profile,
    pub outlet: Outlet<ProducerEvent>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Admitted {
    /// If its access is exclusive.
    pub epoch: Option<u64>,
    /// The highest that the log has of its name, if the topic deduplicates.
    pub last_sequence: Option<u64>,
}

#[derive(Debug)]
pub enum ProducerEvent {
    /// It had to wait, and may write now. This may come before its id does.
    Ready(Admitted),
    /// It has been detached, and this is its last event. The client should ask again.
    Closed(Error),
}

pub(crate) struct Producer {
    pub asked: Produce,
    pub connected_ms: i64,
    pub intake: Meter,
    /// An append has failed and will be sent again, so no later one may get in before it.
    pub failure: Option<Error>,
    pub _lease: Lease,
    pub _counted: Counted,
}

#[derive(Default)]
pub(crate) struct Producers {
    pub attached: BTreeMap<Seat, Producer>,
    /// Seats rise, so the first has waited longest.
    pub waiting: BTreeMap<Seat, Producer>,
    /// Counts the exclusive producers that there have been.
    pub epoch: Option<u64>,
}

const SUPERSEDED: Error = Error::Fenced("another producer has had exclusive access since this one did");

impl Producers {
    /// Returns the producers that must be closed first, with the reason, or `None` if this one has to wait.
    pub fn decide(&self, asked: &Produce) -> Result<Option<(Vec<Seat>, Error)>, Error> {
        let namesake = self.attached.iter().find(|(_, it)| it.asked.profile.name == asked.profile.name);
        let earlier = namesake.filter(|(_, it)| it.asked.attempt.is_some() && it.asked.attempt < asked.attempt);
        let earlier = earlier.map(|(seat, _)| *seat);
        let mut others = self.attached.iter().filter(|(seat, _)| Some(**seat) != earlier).peekable();
        let is_free = others.peek().is_none() && self.waiting.is_empty();
        let is_taken = others.any(|(_, it)| it.asked.access != Access::Shared) || !self.waiting.is_empty();
        match asked.access {
            Access::Shared if is_taken => Err(Error::ProducerBusy("the topic has an exclusive producer")),
            Access::Shared if namesake.is_some() && earlier.is_none() => {
                Err(Error::ProducerBusy("a producer with this name is already connected to the topic"))
            }
            Access::Exclusive | Access::WaitForExclusive | Access::ExclusiveWithFencing
                if self.is_superseded(asked) =>
            {
                Err(SUPERSEDED)
            }
            Access::Exclusive if !is_free => Err(Error::Fenced("the topic has other producers")),
            Access::WaitForExclusive if !is_free => Ok(None),
            Access::ExclusiveWithFencing => {
                Ok(Some((self.seats(), Error::Fenced("another producer has taken exclusive access"))))
            }
            _ => Ok(Some((Vec::from_iter(earlier), Error::Detached))),
        }
    }

    fn is_superseded(&self, asked: &Produce) -> bool {
        asked.epoch.is_some() && asked.epoch < self.epoch
    }

    pub fn seats(&self) -> Vec<Seat> {
        self.attached.keys().chain(self.waiting.keys()).copied().collect()
    }

    /// The waiting producer whose turn it is, and whether it may still have it.
    pub fn next_in_line(&self) -> Option<(Seat, Result<(), Error>)> {
        let (seat, first) = self.waiting.first_key_value().filter(|_| self.attached.is_empty())?;
        Some((*seat, if self.is_superseded(&first.asked) { Err(SUPERSEDED) } else { Ok(()) }))
    }

    /// Lets a producer in, and returns its epoch if its access is exclusive.
    pub fn attach(&mut self, seat: Seat, producer: Producer) -> Option<u64> {
        let Produce { access, epoch, .. } = producer.asked;
        self.attached.insert(seat, producer);
        let next = self.epoch.map_or(0, |epoch| epoch.saturating_add(1));
        (access != Access::Shared).then(|| *self.epoch.insert(epoch.unwrap_or(next)))
    }

    pub fn remove(&mut self, seat: Seat) -> Option<Producer> {
        self.attached.remove(&seat).or_else(|| self.waiting.remove(&seat))
    }
}
