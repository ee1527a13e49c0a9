//! A machine, a bucket, and the checks that most tests end with.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use firn_io::sim::Simulation;
use firn_io::{ShardId, sleep};
use firn_metrics::Registry;
use firn_records::{Epoch, Offset, PartitionId, TopicId};
use firn_settings::Size;
use firn_store::{Call, ErrorKind, MemoryStore, Verdict};

use super::source::{STEP, batch};
use crate::format::{Head, Index, Name, Page};
use crate::{Claim, KeyRing, Keys, RemoteLog, RemoteRead, Tier, TierBudget, TierSettings};

pub const ID: PartitionId = PartitionId { topic: TopicId([1; 16]), index: 3 };
pub const FOLDER: &str = "orders-01010101010101010101010101010101/3";
pub const DIRECTORY: &str = "/data/topics/orders/3";
pub const CLAIM: Claim = Claim { node: [2; 16], epoch: Epoch(0) };
pub const MIB: usize = 1 << 20;
pub const DOWN: Verdict = Verdict::Fail(ErrorKind::Unavailable);

/// A ring of keys that follow from their one-letter ids. The last is current.
pub fn ring_of(ids: &str) -> KeyRing {
    let keys = Vec::from_iter(ids.chars().map(|id| format!("key {id} {}", format!("{:02x}", id as u8).repeat(32))));
    KeyRing::parse(&format!("firn-keyring 1\n{}\ncurrent {}", keys.join("\n"), &ids[ids.len() - 1..])).unwrap()
}

/// Gives `verdict` to call number `place`, and if `is_lasting` fails all later ones. Returns the count of calls.
pub fn break_call(rig: &Rig, place: u64, verdict: Verdict, is_lasting: bool) -> Arc<AtomicU64> {
    let calls = Arc::new(AtomicU64::new(0));
    let counter = calls.clone();
    rig.store.set_hook(move |_| {
        std::future::ready(match counter.fetch_add(1, Relaxed) {
            number if number == place => verdict,
            number if number > place && is_lasting => DOWN,
            _ => Verdict::Proceed,
        })
    });
    calls
}

pub struct Rig {
    pub machine: Simulation,
    pub store: MemoryStore,
    pub registry: Registry,
    pub claim: Claim,
    pub keys: Option<Keys>,
    pub settings: TierSettings,
    pub cache_bytes: usize,
    pub value_bytes: usize,
}

impl Rig {
    pub fn new(seed: u64, value_bytes: usize) -> Self {
        let store = MemoryStore::new();
        store.allow_small_parts();
        let settings = TierSettings { part_bytes: Size(256 << 10), ..TierSettings::default() };
        let (machine, registry) = (Simulation::new(seed), Registry::default());
        machine.run(machine.disk().create_directory("/data/topics".as_ref())).unwrap().unwrap();
        Self { machine, store, registry, claim: CLAIM, keys: None, settings, cache_bytes: 64 * MIB, value_bytes }
    }

    pub fn run<T>(&self, main: impl Future<Output = T>) -> T {
        self.machine.run(main).unwrap()
    }

    pub fn tier(&self) -> Rc<Tier> {
        let (store, budget) =
            (self.store.clone(), TierBudget { cache_bytes: self.cache_bytes, offload_bytes: 12 * MIB });
        Tier::new(
            Arc::new(store),
            self.machine.disk(),
            self.claim,
            self.keys.clone(),
            self.settings.clone(),
            budget,
            &self.registry,
        )
    }

    /// As after a restart: the cache is cold.
    pub async fn open(&self) -> Rc<RemoteLog> {
        let tier = self.tier();
        tier.start_disk_cache("/data".as_ref(), ShardId(0), 1);
        tier.open(ID, FOLDER.into(), DIRECTORY.into()).await.unwrap()
    }

    /// Has each call take `latency`, and a range its time at 90 MB/s.
    pub fn set_distance(&self, latency: Duration) {
        self.store.set_hook(move |call: Call| async move {
            let size_bytes = call.range.map_or(0, |range| range.end - range.start);
            sleep(latency + Duration::from_secs_f64(size_bytes as f64 / 90e6)).await;
            Verdict::Proceed
        });
    }

    pub fn metric(&self, name: &str) -> usize {
        let text = self.registry.encode();
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
    }

    /// Of the segment at that place in the head.
    pub fn index(&self, log: &RemoteLog, place: usize) -> Index {
        let link = log.head().links[place];
        Index::decode(&self.store.peek(&link.name().index_key(FOLDER)).unwrap(), ID, &link).unwrap()
    }

    /// Checks that `read` holds what was written from `offset` on, and returns where it ends.
    pub fn check(&self, read: &RemoteRead, mut offset: u64) -> u64 {
        assert!(!read.batches.is_empty());
        offset -= offset % STEP;
        for found in &read.batches {
            assert_eq!(found.base_offset(), Offset(offset));
            assert!(found.body() == batch(offset, self.value_bytes).body(), "the batch at {offset} has changed");
            offset += STEP;
        }
        offset
    }

    /// Reads and checks `offsets` as a consumer would, and returns the bytes from the bucket and from the caches.
    pub async fn consume(&self, log: &Rc<RemoteLog>, mut offsets: Range<u64>) -> (usize, usize) {
        let mut served = (0, 0);
        while !offsets.is_empty() {
            let read = log.read(Offset(offsets.start), MIB).await.unwrap();
            offsets.start = self.check(&read, offsets.start);
            served = (served.0 + read.bucket_bytes, served.1 + read.disk_bytes + read.cached_bytes);
        }
        served
    }

    /// All that the head holds reads back, and the bucket and the disk hold nothing else.
    pub async fn assert_tidy(&self, log: &Rc<RemoteLog>) {
        assert!(!log.needs_tidying());
        let head = self.store.peek(&Head::key(FOLDER)).map(|bytes| Head::decode(&bytes, ID).unwrap());
        let mut keys = Vec::from_iter(head.as_ref().map(|_| Head::key(FOLDER)));
        let head = head.unwrap_or_default();
        assert_eq!(head, *log.head());
        let (mut links, mut pages) = (head.links, Vec::new());
        while let Some(link) = links.pop() {
            keys.extend(link.name().keys(FOLDER));
            if !link.is_segment() {
                links.extend(
                    Page::decode(&self.store.peek(&link.name().page_key(FOLDER)).unwrap(), ID, &link).unwrap().0,
                );
                pages.push(link.name().page_path(DIRECTORY.as_ref()));
            }
        }
        keys.sort();
        pages.sort();
        assert_eq!(self.store.keys(), keys);
        assert_eq!(self.store.unfinished_uploads(), []);
        let mut files = self.machine.faults().files();
        files.retain(|path| path.starts_with(Name::pages_directory(Path::new(DIRECTORY))));
        assert_eq!(files, pages);
        if let Some(offsets) = log.offsets() {
            self.consume(log, offsets.start.0..offsets.end.0).await;
        }
    }
}
