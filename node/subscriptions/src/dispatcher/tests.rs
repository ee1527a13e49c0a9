//! The dispatcher against a model: seeded runs of joins, leaves, permits, acknowledgements, refusals and restarts.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use firn_engine::Records;

use super::*;
use crate::stored;

const LIMITS: Limits = Limits {
    unacked_per_consumer: 40,
    unacked_per_subscription: 100,
    unsent_bytes: usize::MAX,
    waiting: 30,
    delayed: usize::MAX,
};
/// Just short of a page of the cursor, so that runs cross into the next.
const FIRST_OFFSET: u64 = 65_500;

struct Model {
    random: Rng,
    kind: Kind,
    now_ms: i64,
    log: BTreeMap<u64, Item>,
    end: u64,
    dispatcher: Dispatcher,
    records: Records,
    next_seat: u64,
    permits: BTreeMap<Seat, i64>,
    /// Each entry that a consumer has, by its first offset.
    held: BTreeMap<u64, Seat>,
    acked: BTreeSet<u64>,
    refusals: BTreeMap<u64, u32>,
    /// Those two at the last save.
    saved: (BTreeSet<u64>, BTreeMap<u64, u32>),
    deals: u64,
}

impl Model {
    fn new(seed: u64, kind: Kind) -> Self {
        let (log, records, next_seat, permits, held, acked, refusals, saved, deals) = Default::default();
        let (random, dispatcher) = (Rng::with_seed(seed), Dispatcher::new(Cursor::at(FIRST_OFFSET)));
        let mut model = Self {
            random,
            kind,
            now_ms: 0,
            log,
            end: FIRST_OFFSET,
            dispatcher,
            records,
            next_seat,
            permits,
            held,
            acked,
            refusals,
            saved,
            deals,
        };
        model.save();
        model
    }

    fn shares(&self) -> bool {
        matches!(self.kind, Kind::Shared | Kind::KeyShared)
    }

    fn unacked(&self, item: &Item) -> u64 {
        item.offsets.clone().filter(|offset| !self.acked.contains(offset)).count() as u64
    }

    fn open(&self) -> impl Iterator<Item = &Item> {
        self.log.values().filter(|item| self.unacked(item) > 0)
    }

    fn any_seat(&mut self) -> Option<Seat> {
        self.random.choice(Vec::from_iter(self.permits.keys().copied()))
    }

    fn append(&mut self) {
        let random = &mut self.random;
        let key_hash = (random.u8(..10) > 0).then(|| random.u32(..8).wrapping_mul(0x9e37_79b9));
        let deliver_at_ms = (random.u8(..20) == 0).then(|| self.now_ms + random.i64(..3000).max(0));
        let (chunk_of, parts) = if random.u8(..12) == 0 { (Some(self.end as u32), 3) } else { (None, 1) };
        for _ in 0..parts {
            let offsets = self.end..self.end + if parts == 1 && random.bool() { random.u64(1..6) } else { 1 };
            self.end = offsets.end;
            self.log.insert(offsets.start, Item { offsets, size_bytes: 1, key_hash, chunk_of, deliver_at_ms });
        }
    }

    fn join(&mut self) {
        let seat = Seat(self.next_seat);
        self.next_seat += 1;
        let consumer = Consumer::new(seat, self.random.lowercase().into(), self.random.i32(0..2), KeyRule::default());
        let is_in = self.dispatcher.join(self.kind, consumer, Some(1), self.now_ms).is_ok();
        assert_eq!(is_in, self.kind != Kind::Exclusive || self.permits.is_empty());
        self.permits.extend(is_in.then_some((seat, 0)));
    }

    fn leave(&mut self, seat: Seat) {
        self.dispatcher.leave(seat, Some(1), self.now_ms).unwrap();
        self.permits.remove(&seat);
        self.held.retain(|_, holder| *holder != seat);
    }

    fn grant(&mut self, seat: Seat, permits: u32) {
        self.dispatcher.grant(seat, permits);
        *self.permits.get_mut(&seat).unwrap() += i64::from(permits);
    }

    fn acknowledge(&mut self, range: Range<u64>) {
        let newly = range.clone().filter(|offset| self.acked.insert(*offset)).count();
        assert_eq!(self.dispatcher.acknowledge(range), newly as u64);
        let open = BTreeSet::from_iter(self.open().map(|item| item.offsets.start));
        self.held.retain(|start, _| open.contains(start));
        self.refusals.retain(|start, _| open.contains(start));
    }

    /// By id, as a client does. The entry need not be its own.
    fn acknowledge_some(&mut self) {
        let mut starts = Vec::from_iter(self.held.keys().copied().take(20));
        starts.extend(self.open().map(|item| item.offsets.start).take(1));
        let Some(start) = self.random.choice(starts) else { return };
        let entry = self.log[&start].offsets.clone();
        if let Some((is_start, end)) = self.dispatcher.extent(start) {
            assert!(is_start && end >= entry.end && (entry.end..end).all(|offset| self.acked.contains(&offset)));
        }
        let one = self.random.u64(entry.clone());
        let range = match self.random.u8(..8) {
            0 if !self.shares() => FIRST_OFFSET..entry.end,
            0..3 => one..one + 1,
            _ => entry,
        };
        self.acknowledge(range);
    }

    fn refuse(&mut self, seat: Seat) {
        let all = self.random.u8(..4) == 0 || !self.shares();
        let named = Vec::from_iter(self.held.keys().copied().filter(|_| all || self.random.u8(..4) == 0));
        if !self.shares() && (self.dispatcher.roster.active != Some(seat) || self.dispatcher.handover.is_some()) {
            return assert_eq!(self.dispatcher.redeliver(seat, None), 0);
        }
        self.dispatcher.redeliver(seat, (!all).then(|| named.clone()));
        for start in named {
            if self.held[&start] == seat {
                self.held.remove(&start);
                *self.refusals.entry(start).or_default() += u32::from(self.shares());
            }
        }
    }

    fn save(&mut self) {
        let writes = stored::changes("pool", &mut self.dispatcher.cursor);
        stored::apply(&mut self.records, writes);
        self.saved = (self.acked.clone(), self.refusals.clone());
    }

    /// The power goes in the middle of a save.
    fn restart(&mut self) {
        let mut writes = stored::changes("pool", &mut self.dispatcher.cursor);
        writes.truncate(self.random.usize(..=writes.len()));
        stored::apply(&mut self.records, writes);
        let (cursor, _) = stored::load(&self.records).unwrap().subscriptions.remove("pool").unwrap();
        let acked = BTreeSet::from_iter((FIRST_OFFSET..self.end).filter(|offset| cursor.is_acked(*offset)));
        assert!(acked.is_subset(&self.acked), "a message was lost");
        assert!(acked.is_superset(&self.saved.0), "a saved acknowledgement was lost");
        // A count goes once its entry is acknowledged, saved or not.
        for (start, count) in self.saved.1.iter().filter(|(start, _)| self.refusals.contains_key(start)) {
            assert!((*count..=self.refusals[start]).contains(&cursor.redeliveries(*start)));
        }
        self.refusals = cursor.counts.iter().map(|(start, count)| (*start, count.redeliveries)).collect();
        (self.acked, self.dispatcher, self.permits, self.held) = (acked, Dispatcher::new(cursor), [].into(), [].into());
        self.saved = (self.acked.clone(), self.refusals.clone());
    }

    fn pump(&mut self) {
        loop {
            let handover = self.dispatcher.handover;
            let want = self.dispatcher.wanted(&LIMITS, self.now_ms);
            if let Some((_, until_ms)) = handover.filter(|_| self.dispatcher.handover.is_none()) {
                assert!(self.held.is_empty() || self.now_ms >= until_ms, "the consumer before had no time to finish");
                self.held.clear();
            }
            let Some(want) = want.filter(|want| want.offset < self.end) else { return self.check_rest() };
            let item = self.log.range(..=want.offset).next_back().unwrap().1.clone();
            if let Some(deal) = self.dispatcher.offer(want, &item, &LIMITS, self.now_ms) {
                self.check_deal(&item, &deal);
                *self.permits.get_mut(&deal.seat).unwrap() -= deal.messages as i64;
                assert_eq!(self.held.insert(item.offsets.start, deal.seat), None, "it is at two consumers");
                self.deals += 1;
            }
        }
    }

    fn check_deal(&self, item: &Item, deal: &Deal) {
        let start = item.offsets.start;
        assert!(deal.messages > 0 && deal.messages == self.unacked(item) && self.permits[&deal.seat] > 0);
        assert_eq!(deal.redeliveries, self.refusals.get(&start).copied().unwrap_or(0));
        assert!(!self.shares() || item.deliver_at_ms <= Some(self.now_ms), "it is early");
        let is_related = |other: &&Item| match self.kind {
            Kind::KeyShared if item.key_hash.is_some() => other.key_hash == item.key_hash,
            Kind::KeyShared | Kind::Shared => item.chunk_of.is_some() && other.chunk_of == item.chunk_of,
            Kind::Exclusive | Kind::Failover => true,
        };
        for other in self.open().filter(is_related) {
            match self.held.get(&other.offsets.start) {
                Some(holder) => assert_eq!(*holder, deal.seat, "a key is at two consumers"),
                None => assert!(
                    other.offsets.start >= start || (self.shares() && other.deliver_at_ms.is_some()),
                    "{start} overtakes {other:?}"
                ),
            }
        }
    }

    /// The books agree with the model, and nobody waits without a reason.
    fn check_rest(&self) {
        let held_by = |seat| self.held.iter().filter(move |(_, holder)| **holder == seat);
        for consumer in &self.dispatcher.roster.consumers {
            assert_eq!(consumer.permits, self.permits[&consumer.seat], "permits have leaked");
            let unacked: u64 = held_by(consumer.seat).map(|(start, _)| self.unacked(&self.log[start])).sum();
            assert_eq!(consumer.unacked, if self.shares() { unacked } else { 0 });
        }
        assert_eq!(self.dispatcher.cursor.backlog(self.end), self.end - FIRST_OFFSET - self.acked.len() as u64);
        let can_take = self.dispatcher.roster.taker(None, &LIMITS).is_some() && self.dispatcher.handover.is_none();
        if can_take && self.kind != Kind::KeyShared && self.dispatcher.lent < 100 && self.dispatcher.queue.count() < 30
        {
            let is_due = |item: &&Item| item.chunk_of.is_none() && item.deliver_at_ms <= Some(self.now_ms);
            assert!(
                self.open().filter(is_due).all(|item| self.held.contains_key(&item.offsets.start)),
                "it has stalled"
            );
        }
    }

    fn step(&mut self) {
        match (self.random.u8(..100), self.any_seat()) {
            (0..25, _) => self.append(),
            (25..30, _) | (_, None) if self.permits.len() < 5 => self.join(),
            (30..33, Some(seat)) => self.leave(seat),
            (33..48, Some(seat)) => {
                let permits = self.random.u32(1..12);
                self.grant(seat, permits);
            }
            (48..54, Some(seat)) => self.refuse(seat),
            (54..58, _) => self.save(),
            (58, _) => self.restart(),
            (59..62, _) => self.dispatcher.tidy(),
            (62..66, _) => self.now_ms += 400,
            _ => self.acknowledge_some(),
        }
        if self.random.bool() {
            self.pump();
        }
    }

    /// Consumers that acknowledge all that they get must get everything.
    fn drain(&mut self) {
        self.join();
        self.now_ms += 5000;
        while self.open().next().is_some() {
            Vec::from_iter(self.permits.keys().copied()).into_iter().for_each(|seat| self.grant(seat, 10));
            self.pump();
            let held = Vec::from_iter(self.held.keys().map(|start| self.log[start].offsets.clone()));
            assert!(!held.is_empty(), "a message is lost: {:?}", self.open().next());
            held.into_iter().for_each(|entry| self.acknowledge(entry));
        }
        self.pump();
        self.save();
        assert_eq!((self.records.len(), self.dispatcher.queue.memory_bytes(), self.dispatcher.loans.len()), (1, 0, 0));
    }
}

#[test]
fn no_message_is_lost_or_at_two_consumers_no_permit_leaks_and_keys_keep_their_order() {
    let seeds = std::env::var("FIRN_SEEDS").map_or(25, |seeds| seeds.parse().unwrap());
    for kind in [Kind::Exclusive, Kind::Failover, Kind::Shared, Kind::KeyShared] {
        let run = |seed| {
            println!("{kind:?}, seed {seed}");
            let mut model = Model::new(seed, kind);
            (0..500).for_each(|_| model.step());
            model.drain();
            model.deals
        };
        assert!((0..seeds).map(run).sum::<u64>() > 100 * seeds);
    }
}

fn deal_to(dispatcher: &mut Dispatcher, key_hash: Option<u32>) -> Option<u64> {
    let want = dispatcher.wanted(&LIMITS, 0)?;
    let item =
        Item { offsets: want.offset..want.offset + 1, size_bytes: 1, key_hash, chunk_of: None, deliver_at_ms: None };
    dispatcher.offer(want, &item, &LIMITS, 0).map(|deal| deal.seat.0)
}

fn seat(
    dispatcher: &mut Dispatcher,
    kind: Kind,
    (number, priority, permits): (u64, i32, u32),
    rule: KeyRule,
) -> Result<(), Error> {
    dispatcher.join(kind, Consumer::new(Seat(number), String::new(), priority, rule), None, 0)?;
    dispatcher.grant(Seat(number), permits);
    Ok(())
}

#[test]
fn the_best_priority_takes_turns_until_its_permits_are_used_up() {
    let mut dispatcher = Dispatcher::new(Cursor::default());
    for consumer in [(0, 1, 2), (1, 0, 2), (2, 0, 3), (3, 1, 1)] {
        seat(&mut dispatcher, Kind::Shared, consumer, KeyRule::default()).unwrap();
    }
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| deal_to(&mut dispatcher, None))), [1, 2, 1, 2, 2, 3, 0, 0]);
}

#[test]
fn a_newcomer_waits_only_for_the_keys_that_are_still_held() {
    let mut dispatcher = Dispatcher::new(Cursor::default());
    seat(&mut dispatcher, Kind::KeyShared, (0, 0, 100), KeyRule::default()).unwrap();
    assert_eq!(deal_to(&mut dispatcher, Some(60_000)), Some(0));
    seat(&mut dispatcher, Kind::KeyShared, (1, 0, 100), KeyRule::default()).unwrap();
    assert_eq!([60_000, 50_000, 5].map(|hash| deal_to(&mut dispatcher, Some(hash))), [None, Some(1), Some(0)]);
    dispatcher.acknowledge(0..1);
    assert_eq!(dispatcher.wanted(&LIMITS, 0).unwrap().offset, 1);
    assert_eq!(deal_to(&mut dispatcher, Some(60_000)), Some(1));
}

#[test]
fn chosen_slots_may_not_overlap_and_unchosen_ones_wait() {
    let mut dispatcher = Dispatcher::new(Cursor::default());
    let rule = |slots| KeyRule { slots: Some(vec![slots]), may_overtake: false };
    seat(&mut dispatcher, Kind::KeyShared, (0, 0, 100), rule(10..=20)).unwrap();
    assert!(matches!(seat(&mut dispatcher, Kind::KeyShared, (1, 0, 9), rule(20..=30)), Err(Error::KeyRanges(_))));
    assert!(matches!(
        seat(&mut dispatcher, Kind::KeyShared, (1, 0, 9), KeyRule::default()),
        Err(Error::ConsumerBusy(_))
    ));
    assert_eq!([9, 10, 20 + SLOTS].map(|hash| deal_to(&mut dispatcher, Some(hash))), [None, Some(0), Some(0)]);
    seat(&mut dispatcher, Kind::KeyShared, (1, 0, 9), rule(0..=9)).unwrap();
    assert_eq!(deal_to(&mut dispatcher, Some(9)), Some(1));
}

#[test]
fn no_part_of_a_saved_reset_acknowledges_what_neither_state_did() {
    for kept in 0..4 {
        let mut model = Model::new(0, Kind::Shared);
        [10..20, 90..100]
            .into_iter()
            .for_each(|range| _ = model.dispatcher.acknowledge(FIRST_OFFSET + range.start..FIRST_OFFSET + range.end));
        model.save();
        model.dispatcher.reset(FIRST_OFFSET + 15);
        let mut writes = stored::changes("pool", &mut model.dispatcher.cursor);
        writes.truncate(kept);
        stored::apply(&mut model.records, writes);
        let (cursor, _) = &stored::load(&model.records).unwrap().subscriptions["pool"];
        assert_eq!(cursor.unacked_in(&(FIRST_OFFSET + 20..FIRST_OFFSET + 90)), 70);
    }
}
