//! One partition's subscriptions and producers.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use firn_engine::Own;
use firn_format::FormatError;
use firn_metrics::Counted;
use firn_records::Offset;

use crate::cursor::Cursor;
use crate::error::Error;
use crate::host::{Host, Properties, count_new, member_bytes};
use crate::locate::Target;
use crate::meter::Meter;
use crate::producers::Producers;
use crate::stored::{self, Write};
use crate::subscription::Subscription;

pub(crate) struct Partition {
    pub host: Rc<Host>,
    pub own: Own,
    subscriptions: RefCell<BTreeMap<Rc<str>, Rc<Subscription>>>,
    /// The saved floors of the durable ones.
    floors: RefCell<BTreeSet<(u64, Rc<str>)>>,
    pub producers: RefCell<Producers>,
    pub intake: Meter,
    pub output: Meter,
    /// Its topic has been deleted.
    pub is_gone: Cell<bool>,
}

impl Partition {
    pub fn new(host: &Rc<Host>, own: Own) -> Rc<Self> {
        let intake = Meter::starting_at((own.intake().records, own.intake().size_bytes));
        let (subscriptions, floors, producers, output, is_gone) = Default::default();
        Rc::new(Self { host: host.clone(), own, subscriptions, floors, producers, intake, output, is_gone })
    }

    pub fn load(host: &Rc<Host>, own: Own) -> Result<Rc<Self>, FormatError> {
        let (loaded, partition) = (stored::load(&own.records())?, Self::new(host, own));
        partition.write(loaded.removals);
        partition.producers.borrow_mut().epoch = loaded.producer_epoch;
        for (name, (cursor, properties)) in loaded.subscriptions {
            let lease = host.members.overdraw(member_bytes(&name, &properties));
            let counted = host.subscription_limit.overdraw();
            partition.insert(Subscription::new(&partition, &name, true, cursor, properties, lease), counted);
        }
        partition.hold();
        Ok(partition)
    }

    pub fn write(&self, writes: impl IntoIterator<Item = Write>) {
        writes.into_iter().for_each(|(key, value)| self.own.put(&key, value));
    }

    pub fn end(&self) -> u64 {
        self.own.bounds().end.0
    }

    /// Its index, if its topic has partitions.
    pub fn index(&self) -> Option<u32> {
        self.own.topic().is_partitioned().then_some(self.own.id().index)
    }

    pub fn is_terminated(&self) -> bool {
        self.own.topic().is_terminated(self.own.id().index)
    }

    pub fn subscriptions(&self) -> Vec<Rc<Subscription>> {
        self.subscriptions.borrow().values().cloned().collect()
    }

    pub fn subscription(&self, name: &str) -> Result<Rc<Subscription>, Error> {
        self.subscriptions.borrow().get(name).cloned().ok_or(Error::UnknownSubscription)
    }

    /// A new subscription, which is yet to become durable. One of a topic that is not persistent never does, and starts
    /// at the end.
    pub async fn create(
        self: &Rc<Self>,
        name: &str,
        is_durable: bool,
        start: Target,
        properties: Properties,
    ) -> Result<Rc<Subscription>, Error> {
        if name.is_empty() {
            return Err(Error::Invalid("a subscription needs a name".into()));
        }
        let is_persistent = self.own.topic().path().is_persistent;
        let lease = self.host.admit(name, &properties, 0)?;
        let (offset, acked) = self.resolve(if is_persistent { start } else { Target::Latest }).await?;
        if self.is_gone.get() {
            return Err(Error::UnknownPartition);
        }
        if self.subscription(name).is_ok() {
            return Err(Error::SubscriptionExists);
        }
        let is_durable = is_durable && is_persistent;
        if is_durable && self.host.engine.is_disk_full() {
            return Err(Error::Storage("the disk is full; subscriptions can be made once there is room".into()));
        }
        let counted = count_new(&self.host.subscription_limit)?;
        self.write(is_durable.then(|| stored::properties(name, &properties)));
        let subscription = Subscription::new(self, name, is_durable, Cursor::at(offset), properties, lease);
        acked.into_iter().for_each(|range| _ = subscription.dispatcher.borrow_mut().acknowledge(range));
        self.insert(subscription.clone(), counted);
        subscription.save();
        self.host.added.notify();
        Ok(subscription)
    }

    fn insert(&self, subscription: Rc<Subscription>, counted: Counted) {
        subscription.part_of_limit.set(Some(counted));
        if subscription.is_durable {
            self.floors.borrow_mut().insert((subscription.saved_floor.get(), subscription.name.clone()));
        }
        self.subscriptions.borrow_mut().insert(subscription.name.clone(), subscription);
    }

    /// Closes its consumers, and removes its records.
    pub fn remove(&self, subscription: &Subscription) {
        if subscription.is_removed.replace(true) {
            return;
        }
        subscription.close_consumers();
        subscription.part_of_limit.set(None);
        self.subscriptions.borrow_mut().remove(&subscription.name);
        self.floors.borrow_mut().remove(&(subscription.saved_floor.get(), subscription.name.clone()));
        // The engine drops all records of a deleted topic at once.
        if subscription.is_durable && !self.is_gone.get() {
            self.write(stored::removal(&subscription.name, &self.own.records()));
            self.hold();
        }
    }

    /// The first offset that a durable subscription has not acknowledged.
    pub fn floor(&self) -> Option<u64> {
        self.floors.borrow().first().map(|(floor, _)| *floor)
    }

    /// A durable subscription has been saved with this floor.
    pub fn move_floor(&self, subscription: &Subscription, floor: u64) {
        self.floors.borrow_mut().remove(&(subscription.saved_floor.replace(floor), subscription.name.clone()));
        self.floors.borrow_mut().insert((floor, subscription.name.clone()));
        self.hold();
    }

    /// Tells retention what the durable subscriptions have yet to acknowledge.
    pub fn hold(&self) {
        self.own.hold(self.floor().map(Offset));
    }
}
