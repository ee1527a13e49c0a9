//! The contract against each store, and the S3 store against a distant and failing bucket.

mod contract;
mod driver;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use contract::{kind, noise, text};
use firn_settings::Settings;
use firn_sim_bucket::{Distance, Faults, Kind, SimBucket};
use firn_store::{Condition, ErrorKind, Location, MemoryStore, Options, S3Access, Store};
use futures_lite::future::{block_on, poll_once};
use futures_util::future::try_join_all;

const DEADLINE: Duration = Duration::from_secs(60);

fn options(bucket: &SimBucket, settings: &[(&str, &str)]) -> Options {
    let [region, access_key, secret_key] =
        [SimBucket::REGION, SimBucket::ACCESS_KEY, SimBucket::SECRET_KEY].map(str::to_owned);
    let access = S3Access { endpoint: bucket.endpoint(), region, access_key, secret_key };
    // Without second GETs, a test can count its requests however busy the machine is.
    let mut options = Options { s3: Some(access), is_bulk: |key| key.ends_with(".log"), ..Options::default() };
    for (key, value) in [("remote.retry.backoff.max.ms", "5"), ("remote.second.get.share", "0")].iter().chain(settings)
    {
        assert_eq!(options.settings.set(key, value), Ok(true));
    }
    options
}

fn start(settings: &[(&str, &str)]) -> (SimBucket, Arc<dyn Store>) {
    let bucket = SimBucket::start().unwrap();
    let store = firn_store::open(&bucket.url("p").parse().unwrap(), options(&bucket, settings)).unwrap();
    (bucket, store)
}

#[test]
fn the_memory_store_keeps_the_contract() {
    let store = MemoryStore::new();
    store.set_time_ms(1_700_000_000_000);
    contract::check(&store);
}

#[test]
fn the_directory_store_keeps_the_contract() {
    let root = tempfile::tempdir().unwrap();
    contract::check(&*firn_store::open(&Location::Directory(root.path().into()), Options::default()).unwrap());
}

#[test]
fn the_s3_store_keeps_the_contract_and_stays_in_its_prefix() {
    let (bucket, store) = start(&[]);
    bucket.insert("p2/neighbour", "x");
    contract::check(&*store);
    assert!(block_on(store.list_all("")).unwrap().iter().all(|entry| !entry.key.contains("neighbour")));
    assert_eq!(bucket.objects().keys().filter(|key| !key.starts_with("p/")).collect::<Vec<_>>(), ["p2/neighbour"]);
    assert!(bucket.unfinished_uploads().is_empty());
}

#[test]
fn opening_starts_hooked_threads_and_sends_nothing() {
    let (bucket, started) = (SimBucket::start().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = started.clone();
    let hook = Arc::new(move || _ = counter.fetch_add(1, Ordering::Relaxed));
    let options = Options { on_thread_start: Some(hook), ..options(&bucket, &[]) };
    let store = firn_store::open(&bucket.url("p").parse().unwrap(), options).unwrap();
    assert_eq!(bucket.connections(), 0);
    assert_eq!(kind(block_on(store.get("key"))), ErrorKind::NotFound);
    assert_eq!(started.load(Ordering::Relaxed), 1);
}

#[test]
fn retries_ride_out_overload_cuts_and_damage() {
    let (bucket, store) = start(&[("remote.request.attempts", "50")]);
    bucket.set_faults(Faults { seed: 1, slow_down: 0.15, cut: 0.15, corrupt: 0.15, ..Faults::default() });
    block_on(async {
        for seed in 0..20 {
            let (key, body) = (format!("key-{seed}"), noise(seed, 100_000));
            let upload = store.begin_upload(&key).await.unwrap();
            let part = store.put_part(&upload, 1, vec![body.clone()]).await.unwrap();
            store.complete_upload(&upload, vec![part]).await.unwrap();
            assert!(store.get_range(&key, 1..100_000).await.unwrap() == body[1..]);
            store.put(&key, vec![body.slice(9..)], Condition::None).await.unwrap();
            assert!(store.get(&key).await.unwrap().body == body[9..]);
        }
    });
    assert!(bucket.faults_injected() > 20);
}

#[test]
fn the_server_refuses_a_damaged_upload_under_either_checksum() {
    for checksum in ["crc32c", "md5"] {
        let (bucket, store) = start(&[("remote.s3.checksum", checksum)]);
        bucket.set_faults(Faults { corrupt: 1.0, ..Faults::default() });
        let upload = block_on(store.begin_upload("key")).unwrap();
        let part = block_on(store.put_part(&upload, 1, text("body"))).unwrap_err();
        let put = block_on(store.put("key", text("body"), Condition::None)).unwrap_err();
        assert!(part.cause.contains("BadDigest") && put.cause.contains("BadDigest"), "{part}; {put}");
        assert!(bucket.objects().is_empty());
    }
}

#[test]
fn a_stalled_reply_or_body_times_out() {
    let (bucket, store) = start(&[("remote.request.timeout.ms", "200"), ("remote.request.attempts", "2")]);
    bucket.insert("p/key", noise(0, 100_000));
    bucket.set_faults(Faults { stall: 1.0, ..Faults::default() });
    let put = block_on(store.put("key", text("x"), Condition::None)).unwrap_err();
    for error in [put, block_on(store.get("key")).unwrap_err()] {
        assert!(error.kind == ErrorKind::Unavailable && error.cause.contains("timed out"), "{error}");
    }
}

#[test]
fn an_outage_is_unavailable_after_the_set_attempts_and_then_passes() {
    let (bucket, store) = start(&[("remote.request.attempts", "3")]);
    bucket.set_outage(true);
    assert_eq!(kind(block_on(store.put("key", text("x"), Condition::None))), ErrorKind::Unavailable);
    assert_eq!((bucket.usage(Kind::Put).requests, bucket.object("p/key")), (3, None));
    bucket.set_outage(false);
    block_on(store.put("key", text("x"), Condition::Absent)).unwrap();
}

#[test]
fn a_conditional_put_whose_reply_is_lost_takes_effect_and_fails() {
    let (bucket, store) = start(&[]);
    bucket.set_faults(Faults { cut: 1.0, ..Faults::default() });
    assert_eq!(kind(block_on(store.put("key", text("mine"), Condition::Absent))), ErrorKind::Unavailable);
    assert_eq!(bucket.object("p/key").unwrap(), "mine");
}

#[test]
fn wrong_credentials_and_a_missing_bucket_are_neither_retried_nor_a_missing_object() {
    let bucket = SimBucket::start().unwrap();
    let mut wrong = options(&bucket, &[]);
    wrong.s3.as_mut().unwrap().secret_key = "hunter2".to_owned();
    let store = firn_store::open(&bucket.url("p").parse().unwrap(), wrong).unwrap();
    let error = block_on(store.get("key")).unwrap_err();
    assert_eq!((error.kind, bucket.usage(Kind::Get).requests), (ErrorKind::Denied, 1));
    assert!(!error.cause.contains("hunter2") && !error.cause.contains(SimBucket::ACCESS_KEY), "{error}");

    let store = firn_store::open(&"s3://other".parse().unwrap(), options(&bucket, &[])).unwrap();
    for error in [block_on(store.get("key")).unwrap_err(), block_on(store.size("key")).unwrap_err()] {
        assert!(error.kind == ErrorKind::Invalid && error.cause.contains("create the bucket"), "{error}");
    }
}

#[test]
fn reads_run_in_parallel_up_to_their_limit_and_leave_room_for_writes() {
    let (bucket, store) = start(&[("remote.max.concurrent.reads", "64")]);
    bucket.insert("p/key", noise(0, 100));
    let hold = bucket.hold(|request| request.kind == Kind::Get && request.key == "p/key");
    thread::scope(|scope| {
        let reads = scope.spawn(|| block_on(try_join_all((0..100).map(|at| store.get_range("key", at..at + 1)))));
        assert!(hold.wait_for(64, DEADLINE));
        block_on(store.put("other", text("x"), Condition::None)).unwrap();
        assert_eq!(hold.caught().len(), 64);
        hold.release();
        assert_eq!(reads.join().unwrap().unwrap().concat(), noise(0, 100));
    });
}

#[test]
fn connections_are_kept_alive() {
    let (bucket, store) = start(&[]);
    bucket.insert("p/key", "body");
    for _ in 0..50 {
        block_on(store.get("key")).unwrap();
    }
    // The pool may open a spare while a connection is on its way back.
    assert!(bucket.connections() < 10, "{} connections", bucket.connections());
    assert_eq!(bucket.usage(Kind::Get).sent_bytes, 200);
}

#[test]
fn dropping_a_call_frees_its_slot() {
    let (bucket, store) = start(&[("remote.max.concurrent.writes", "1"), ("remote.request.timeout.ms", "3600000")]);
    let first = bucket.hold(|request| request.key == "p/first");
    let second = bucket.hold_replies(|request| request.key == "p/second");
    let mut dropped = store.put("first", text("x"), Condition::None);
    assert!(block_on(poll_once(&mut dropped)).is_none() && first.wait_for(1, DEADLINE));
    let mut waiting = store.put("second", text("x"), Condition::None);
    assert!(block_on(poll_once(&mut waiting)).is_none());

    drop(dropped);
    assert!(second.wait_for(1, DEADLINE));
    assert_eq!(bucket.objects().into_keys().collect::<Vec<_>>(), ["p/second"]);
    second.release();
    block_on(waiting).unwrap();
}

#[test]
fn nothing_arrives_sooner_than_the_distance_allows() {
    let (bucket, store) = start(&[]);
    bucket.set_distance(Distance { first_byte: Duration::from_millis(50), bytes_per_second: Some(1_000_000) });
    let start = Instant::now();
    block_on(store.put("key", vec![noise(0, 200_000)], Condition::None)).unwrap();
    let (written, start) = (start.elapsed(), Instant::now());
    block_on(store.get("key")).unwrap();
    assert!(written.min(start.elapsed()) >= Duration::from_millis(250));
}
