//! One subscription of one partition: its dispatcher, its consumers' outlets, and the saving of its cursor.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use firn_engine::Ledger;
use firn_io::{Lease, Moment, Signal, now, sleep, spawn, wall_ms};
use firn_metrics::Counted;

use crate::acknowledging::Errand;
use crate::consuming::ConsumerEvent;
use crate::cursor::Cursor;
use crate::dispatcher::{Consumer, Dispatcher, KeyRule, Kind, Limits, Seat};
use crate::error::Error;
use crate::host::{Outlet, Profile, Properties};
use crate::locate::Target;
use crate::meter::Meter;
use crate::partition::Partition;
use crate::stored;
use crate::upkeep::Oldest;

/// Acknowledgements that nobody waits for are saved this soon, and share the write.
const SAVE_DELAY: Duration = Duration::from_millis(10);
/// How long a reader's position outlives the seek that closed it.
const SEEK_GRACE: Duration = Duration::from_secs(60);

const UNSENT_BYTES: usize = 1 << 20;
const WAITING_ENTRIES: usize = 20_000;
/// A shard that is short of memory gives its consumers equal shares of entries, which count as this size.
const SHARE_ENTRY_BYTES: usize = 512;
const LEAST_SHARE: usize = 100;

pub(crate) struct Member {
    pub outlet: Outlet<ConsumerEvent>,
    pub profile: Profile,
    pub epoch: Option<u64>,
    pub connected_ms: i64,
    pub output: Meter,
    pub acks: Meter,
    pub redelivered: Meter,
    pub last_dealt_ms: i64,
    pub last_acked_ms: i64,
    told_active: Option<bool>,
    told_end: bool,
    _lease: Lease,
}

pub(crate) struct Subscription {
    pub partition: Rc<Partition>,
    pub name: Rc<str>,
    pub is_durable: bool,
    pub properties: RefCell<(Properties, Lease)>,
    pub dispatcher: RefCell<Dispatcher>,
    pub members: RefCell<BTreeMap<Seat, Member>>,
    books: RefCell<Lease>,
    /// Something has happened that the pump, or whoever waits for the errands, should see.
    pub changed: Signal,
    pub is_pumping: Cell<bool>,
    /// Its pump has last dealt within a share.
    pub is_rationed: Cell<bool>,
    pub is_removed: Cell<bool>,
    /// Its part of `max.subscriptions`. It is given back at its removal, which tasks that hold it may outlast.
    pub part_of_limit: Cell<Option<Counted>>,
    is_save_due: Cell<bool>,
    pub saved_floor: Cell<u64>,
    /// What consumers have asked for that takes a read. The first is under way.
    pub errands: RefCell<VecDeque<Errand>>,
    /// The last one that a consumer named.
    pub ledger: RefCell<Option<Ledger>>,
    /// Until then it stays without consumers, although it is not durable.
    pub kept_until: Cell<Option<Moment>>,
    pub oldest: Cell<Option<Oldest>>,
    /// A floor and a backlog in messages, and that in entries.
    pub counted: Cell<Option<((u64, u64), u64)>>,
    pub output: Meter,
    pub acks: Meter,
    pub redelivered: Meter,
    pub expired: Meter,
}

impl Subscription {
    pub fn new(
        partition: &Rc<Partition>,
        name: &str,
        is_durable: bool,
        cursor: Cursor,
        properties: Properties,
        lease: Lease,
    ) -> Rc<Self> {
        Rc::new(Self {
            partition: partition.clone(),
            name: name.into(),
            is_durable,
            properties: RefCell::new((properties, lease)),
            books: RefCell::new(partition.host.books.overdraw(cursor.memory_bytes())),
            saved_floor: cursor.floor().into(),
            dispatcher: RefCell::new(Dispatcher::new(cursor)),
            members: RefCell::default(),
            changed: Signal::default(),
            is_pumping: Cell::default(),
            is_rationed: Cell::default(),
            is_removed: Cell::default(),
            part_of_limit: Cell::default(),
            is_save_due: Cell::default(),
            errands: RefCell::default(),
            ledger: RefCell::default(),
            kept_until: Cell::default(),
            oldest: Cell::default(),
            counted: Cell::default(),
            output: Meter::default(),
            acks: Meter::default(),
            redelivered: Meter::default(),
            expired: Meter::default(),
        })
    }

    pub fn floor(&self) -> u64 {
        self.dispatcher.borrow().cursor.floor()
    }

    /// In messages.
    pub fn backlog(&self) -> u64 {
        self.dispatcher.borrow().cursor.backlog(self.partition.end())
    }

    pub fn charge(&self) {
        self.books.borrow_mut().resize(self.dispatcher.borrow().memory_bytes());
    }

    pub fn limits(&self) -> Limits {
        let (host, topic) = (&self.partition.host, self.partition.own.topic());
        self.charge();
        let share = || host.books.capacity() / SHARE_ENTRY_BYTES / host.consumers.borrow().len().max(1);
        let most = if host.is_short_of_books() { share().max(LEAST_SHARE) } else { usize::MAX };
        let limit = |setting: u32| if setting == 0 { u64::MAX } else { setting.into() };
        let is_flowing = host.unsent_bytes.get() < host.engine.budget().reply_bytes / 4;
        Limits {
            unacked_per_consumer: limit(topic.settings.max_unacked_per_consumer).min(most as u64),
            unacked_per_subscription: limit(topic.settings.max_unacked_per_subscription),
            unsent_bytes: if is_flowing { UNSENT_BYTES } else { 1 },
            waiting: WAITING_ENTRIES.min(most),
            delayed: most,
        }
    }

    pub fn attach(
        self: &Rc<Self>,
        (kind, priority, rule): (Kind, i32, KeyRule),
        profile: Profile,
        epoch: Option<u64>,
        outlet: Outlet<ConsumerEvent>,
    ) -> Result<Seat, Error> {
        let host = &self.partition.host;
        let more_bytes = profile.client_version.len() + rule.slots.as_ref().map_or(0, |slots| 32 * slots.len());
        let (_lease, seat) = (host.admit(&profile.name, &profile.metadata, more_bytes)?, host.new_seat());
        let consumer = Consumer::new(seat, profile.name.clone(), priority, rule);
        self.dispatcher.borrow_mut().join(kind, consumer, self.partition.index(), wall_ms())?;
        let (output, acks, redelivered, last_dealt_ms, last_acked_ms, told_active, told_end) = Default::default();
        let member = Member {
            outlet,
            profile,
            epoch,
            connected_ms: wall_ms(),
            output,
            acks,
            redelivered,
            last_dealt_ms,
            last_acked_ms,
            told_active,
            told_end,
            _lease,
        };
        self.members.borrow_mut().insert(seat, member);
        host.consumers.borrow_mut().insert(seat, self.clone());
        host.metrics.consumers.add(1);
        self.kept_until.set(None);
        self.announce();
        if !self.is_pumping.replace(true) {
            spawn(self.clone().pump());
        }
        Ok(seat)
    }

    pub fn detach(&self, seat: Seat) -> Option<Member> {
        let (host, member) = (&self.partition.host, self.members.borrow_mut().remove(&seat)?);
        let leaver = self.dispatcher.borrow_mut().leave(seat, self.partition.index(), wall_ms());
        host.note_sent(leaver.map_or(0, |leaver| leaver.unsent_bytes));
        host.consumers.borrow_mut().remove(&seat);
        host.metrics.consumers.add(-1);
        self.charge();
        self.changed.notify();
        Some(member)
    }

    pub fn close_consumers(&self) {
        let seats = Vec::from_iter(self.members.borrow().keys().copied());
        seats
            .into_iter()
            .filter_map(|seat| self.detach(seat))
            .for_each(|member| (member.outlet)(ConsumerEvent::Closed));
    }

    /// Removes it if it is not durable, and nobody has it or is expected back.
    pub fn remove_if_abandoned(&self) {
        if !self.is_durable && self.members.borrow().is_empty() && self.kept_until.get().is_none_or(|it| it <= now()) {
            self.partition.remove(self);
        }
    }

    /// Tells the consumers of a failover subscription whether they are active, if that has changed.
    pub fn announce(&self) {
        let roster = &self.dispatcher.borrow().roster;
        for (seat, member) in self.members.borrow_mut().iter_mut().filter(|_| roster.kind == Some(Kind::Failover)) {
            let is_active = roster.active == Some(*seat);
            if member.told_active.replace(is_active) != Some(is_active) {
                (member.outlet)(ConsumerEvent::Active(is_active));
            }
        }
        self.changed.notify();
    }

    pub fn announce_end(&self) {
        for member in self.members.borrow_mut().values_mut() {
            if !std::mem::replace(&mut member.told_end, true) {
                (member.outlet)(ConsumerEvent::EndOfTopic);
            }
        }
    }

    /// Closes the consumers, which then come back, and moves the cursor durably.
    pub async fn seek(self: &Rc<Self>, target: Target) -> Result<(), Error> {
        let (offset, acked) = self.partition.resolve(target).await?;
        self.finish_errands().await;
        self.close_consumers();
        self.kept_until.set(Some(now() + SEEK_GRACE));
        self.dispatcher.borrow_mut().reset(offset);
        self.save();
        acked.into_iter().for_each(|range| _ = self.dispatcher.borrow_mut().acknowledge(range));
        self.settle().await
    }

    /// Acknowledges all before `offset`, and returns how many messages that was.
    pub fn skip_to(self: &Rc<Self>, offset: u64) -> u64 {
        let messages = self.dispatcher.borrow_mut().acknowledge(0..offset);
        if messages > 0 {
            self.save_soon();
        }
        messages
    }

    /// The cursor has changed.
    pub fn save_soon(self: &Rc<Self>) {
        self.changed.notify();
        if self.is_durable && !self.is_save_due.replace(true) {
            let this = self.clone();
            spawn(async move {
                sleep(SAVE_DELAY).await;
                this.is_save_due.set(false);
                this.save();
            });
        }
    }

    /// Journals what has changed.
    pub fn save(&self) {
        let floor = self.floor();
        let writes = {
            let cursor = &mut self.dispatcher.borrow_mut().cursor;
            if !self.is_durable || self.is_removed.get() || self.partition.host.engine.is_closed() {
                cursor.unsaved.hole_pages.clear();
                cursor.unsaved.count_pages.clear();
                return;
            }
            stored::changes(&self.name, cursor)
        };
        if !writes.is_empty() {
            self.partition.write(writes);
            self.partition.move_floor(self, floor);
        }
    }

    /// Waits until every change so far is durable.
    pub async fn settle(&self) -> Result<(), Error> {
        let engine = &self.partition.host.engine;
        if engine.is_closed() {
            return Err(Error::Stopping);
        }
        self.save();
        if self.is_durable {
            engine.settle().await;
        }
        Ok(())
    }
}
