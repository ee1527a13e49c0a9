//! The simulated bucket, in this process, and what a plain client gets out of it.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use firn_sim_bucket::{Distance, Faults, Kind, SimBucket};
use firn_store::S3Access;
use futures_util::{StreamExt, TryStreamExt, stream};
use rustix::process::{Pid, setpriority_process};
use rustix::thread::{CpuSet, gettid, sched_setaffinity};

use super::{MIB, Rig, wait};
use crate::Result;

const PREFIX: &str = "bench";
const PARALLEL_GETS: usize = 24;
const GET_BYTES: u64 = 4 * MIB;

pub struct Bucket {
    server: SimBucket,
    threads: Arc<Mutex<Vec<Pid>>>,
}

impl Bucket {
    /// Starts at no distance.
    pub fn start(rig: &Rig) -> Result<Self> {
        let threads = Arc::<Mutex<Vec<Pid>>>::default();
        let started = threads.clone();
        let note_thread = move || started.lock().unwrap_or_else(PoisonError::into_inner).push(gettid());
        let options = firn_sim_bucket::Options {
            distance: Distance::NONE,
            threads: rig.cores.len(),
            on_thread_start: Some(Arc::new(note_thread)),
        };
        Ok(Self { server: SimBucket::start_with(options)?, threads })
    }

    pub(super) fn url(&self) -> String {
        self.server.url(PREFIX)
    }

    pub(super) fn environment(&self) -> Vec<(&'static str, String)> {
        self.server.environment()
    }

    /// So long to the first byte, and then 90 MB/s a connection.
    pub fn set_distance_ms(&self, first_byte_ms: u64) {
        self.server.set_distance(Distance { first_byte: Duration::from_millis(first_byte_ms), ..Distance::S3 });
    }

    pub fn set_no_distance(&self) {
        self.server.set_distance(Distance::NONE);
    }

    /// Stalls that share of the requests, drawn at random, while `work` runs. Also returns how many it stalled.
    pub fn stalling<T>(&self, share: f64, length: Duration, work: impl FnOnce() -> Result<T>) -> Result<(T, u64)> {
        let earlier_stalls = self.server.faults_injected();
        let faults = Faults { seed: fastrand::u64(..), stall: share, stall_for: Some(length), ..Faults::default() };
        self.server.set_faults(faults);
        let outcome = work();
        self.server.set_faults(Faults::default());
        Ok((outcome?, self.server.faults_injected() - earlier_stalls))
    }

    pub fn set_faults(&self, faults: Faults) {
        self.server.set_faults(faults);
    }

    pub fn faults_injected(&self) -> u64 {
        self.server.faults_injected()
    }

    pub fn set_outage(&self, is_down: bool) {
        self.server.set_outage(is_down);
    }

    pub fn stored_bytes(&self) -> u64 {
        self.server.objects().into_values().sum()
    }

    /// Moves the bucket to `cores` for good, and behind whatever else runs there: a real one takes none of the
    /// machine's time.
    pub fn step_aside(&self, cores: &[usize]) -> Result<()> {
        let mut set = CpuSet::new();
        cores.iter().for_each(|&core| set.set(core));
        for &thread in self.threads.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            sched_setaffinity(Some(thread), &set)?;
            setpriority_process(Some(thread), 10)?;
        }
        Ok(())
    }

    pub fn reset_usage(&self) {
        self.server.reset_usage();
    }

    /// Requests of every kind since the last reset, and the bytes of their bodies in both directions.
    pub fn requests_and_bytes(&self) -> (u64, u64) {
        use Kind::*;
        let kinds =
            [Get, Head, Put, BeginUpload, PutPart, CompleteUpload, AbortUpload, ListUploads, Delete, List, Other];
        kinds.map(|kind| self.server.usage(kind)).iter().fold((0, 0), |(requests, bytes), usage| {
            (requests + usage.requests, bytes + usage.received_bytes + usage.sent_bytes)
        })
    }

    /// The bytes downloaded since the last reset, once the downloads under way have ended.
    pub fn fetched_bytes(&self, first_byte_ms: u64) -> Result<u64> {
        let mut last = None;
        wait::until("the downloads to end", first_byte_ms + 50, || {
            let usage = self.server.usage(Kind::Get);
            Ok((last.replace(usage) == Some(usage)).then_some(usage.sent_bytes))
        })
    }

    pub fn listings(&self) -> u64 {
        self.server.usage(Kind::List).requests
    }

    pub fn gets(&self) -> u64 {
        self.server.usage(Kind::Get).requests
    }

    pub fn segments(&self) -> u64 {
        self.segment_keys().count() as u64
    }

    /// How many segments have `text` in their first MiB.
    pub fn segments_showing(&self, text: &[u8]) -> u64 {
        let bodies = self.segment_keys().filter_map(|key| self.server.object(&key));
        bodies.filter(|body| body.windows(text.len()).take(MIB as usize).any(|window| window == text)).count() as u64
    }

    fn segment_keys(&self) -> impl Iterator<Item = String> {
        self.server.objects().into_keys().filter(|key| key.ends_with(".log"))
    }

    /// The MB/s at which 24 parallel ranged GETs of 4 MiB read every segment, through the store that the node uses.
    pub fn read_in_parallel(&self, rig: &Rig) -> Result<f64> {
        let access = S3Access {
            endpoint: self.server.endpoint(),
            region: SimBucket::REGION.to_owned(),
            access_key: SimBucket::ACCESS_KEY.to_owned(),
            secret_key: SimBucket::SECRET_KEY.to_owned(),
        };
        let options = firn_store::Options { threads: rig.cores.len(), s3: Some(access), ..Default::default() };
        let store = firn_store::open(&self.url().parse()?, options)?;
        let objects = self.server.objects();
        let segments = objects.iter().filter(|(key, _)| key.ends_with(".log"));
        let segments: Vec<(&str, u64)> = segments.map(|(key, &bytes)| (&key[PREFIX.len() + 1..], bytes)).collect();
        // The node has made its first request too before it is timed.
        futures_lite::future::block_on(store.size(segments.first().ok_or("the bucket holds no segment")?.0))?;

        let ranges = segments.iter().flat_map(|&(key, size_bytes)| {
            (0..size_bytes)
                .step_by(GET_BYTES as usize)
                .map(move |start| (key, start..size_bytes.min(start + GET_BYTES)))
        });
        let start = Instant::now();
        let gets = stream::iter(ranges).map(|(key, range)| store.get_range(key, range)).buffer_unordered(PARALLEL_GETS);
        let bytes = futures_lite::future::block_on(gets.try_fold(0, async |total, body| Ok(total + body.len())))?;
        Ok(bytes as f64 / 1e6 / start.elapsed().as_secs_f64())
    }
}
