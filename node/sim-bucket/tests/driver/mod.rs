//! Second GETs, rate limits, late writes, and what the driver counts and asks of S3.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use firn_metrics::Registry;
use firn_settings::Settings;
use firn_sim_bucket::{Faults, Kind, SimBucket};
use firn_store::{Condition, ErrorKind, Location, Options, Store, StoreSettings};
use futures_lite::future::{block_on, poll_once};
use futures_util::future::try_join_all;

use crate::contract::{kind, noise, text};
use crate::{DEADLINE, options};

const NO_TIMEOUT: (&str, &str) = ("remote.request.timeout.ms", "3600000");
const SECOND_GETS: (&str, &str) = ("remote.second.get.share", "0.05");

fn start(settings: &[(&str, &str)]) -> (SimBucket, Arc<dyn Store>, Registry) {
    let bucket = SimBucket::start().unwrap();
    let options = options(&bucket, settings);
    let metrics = options.metrics.clone();
    let store = firn_store::open(&bucket.url("p").parse().unwrap(), options).unwrap();
    (bucket, store, metrics)
}

/// The sum of the series of `firn_bucket_<name>_total` that have all of these label values.
fn count(metrics: &Registry, name: &str, values: &[&str]) -> u64 {
    let page = metrics.encode();
    let lines = page.lines().filter(|line| line.starts_with(&format!("firn_bucket_{name}_total")));
    let lines = lines.filter(|line| values.iter().all(|value| line.contains(&format!("{value:?}"))));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE);
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn the_very_first_get_is_raced_if_it_gets_no_reply_even_twice_and_the_losers_are_cancelled() {
    let (bucket, store, metrics) = start(&[NO_TIMEOUT, SECOND_GETS]);
    bucket.insert("p/a.log", "body");
    let arrivals = AtomicUsize::new(0);
    block_on(store.size("a.log")).unwrap();
    let _hold = bucket.hold(move |_| arrivals.fetch_add(1, Ordering::Relaxed) < 2);
    assert_eq!(block_on(store.get_range("a.log", 1..4)).unwrap(), "ody");
    let second_gets = count(&metrics, "second_gets", &[]);
    assert_eq!(["ok", "cancelled"].map(|outcome| count(&metrics, "requests", &["get", outcome])), [1, second_gets]);
    assert!(second_gets >= 2 && count(&metrics, "retries", &[]) == 0);
}

#[test]
fn a_body_that_stalls_is_raced() {
    let (bucket, store, metrics) = start(&[NO_TIMEOUT, SECOND_GETS, ("remote.second.get.min.ms", "500")]);
    let body = noise(0, 100_000);
    bucket.insert("p/a.log", body.clone());
    block_on(store.size("a.log")).unwrap();
    bucket.set_faults(Faults { stall: 1.0, ..Faults::default() });
    let hold = bucket.hold_replies(|_| true);
    let mut read = store.get_range("a.log", 0..100_000);
    assert!(block_on(poll_once(&mut read)).is_none() && hold.wait_for(1, DEADLINE));
    bucket.set_faults(Faults::default());
    hold.release();
    assert!(block_on(read).unwrap() == body);
    assert_eq!((count(&metrics, "second_gets_won", &[]), count(&metrics, "bytes", &["download"])), (1, 150_000));
}

#[test]
fn a_bucket_that_holds_every_get_is_sent_no_more_second_ones_than_the_budget() {
    let (bucket, store, metrics) = start(&[NO_TIMEOUT, SECOND_GETS]);
    bucket.insert("p/a.log", noise(0, 4 << 20));
    let hold = bucket.hold(|_| true);
    thread::scope(|scope| {
        let reads = scope.spawn(|| block_on(try_join_all((0..10).map(|_| store.get_range("a.log", 0..4 << 20)))));
        assert!(hold.wait_for(14, DEADLINE));
        hold.release();
        reads.join().unwrap().unwrap();
    });
    assert_eq!(count(&metrics, "second_gets", &[]), 4);
}

#[test]
fn transfers_keep_to_their_rates_and_wait_longer_than_their_time_out() {
    let rates = ["remote.upload.max.bytes.per.second", "remote.download.max.bytes.per.second"].map(|key| (key, "1000"));
    let (_bucket, store, metrics) = start(&[rates[0], rates[1], ("remote.request.timeout.ms", "1000")]);
    let start = Instant::now();
    let puts = ["a.log", "b.log"].map(|key| store.put(key, vec![noise(0, 1200)], Condition::None));
    block_on(try_join_all(puts)).unwrap();
    let (written, start) = (start.elapsed(), Instant::now());
    block_on(try_join_all(["a.log", "b.log"].map(|key| store.get_range(key, 0..1200)))).unwrap();
    assert!(written.min(start.elapsed()) >= Duration::from_millis(1150));
    assert_eq!(count(&metrics, "requests", &["timed_out"]), 0);
}

#[test]
fn control_requests_pass_the_segment_data_that_waits_for_its_rate() {
    let rates = ["remote.upload.max.bytes.per.second", "remote.download.max.bytes.per.second"].map(|key| (key, "1"));
    let slots = ["remote.max.concurrent.reads", "remote.max.concurrent.writes"].map(|key| (key, "1"));
    let (bucket, store, _) = start(&[rates, slots].concat());
    block_on(async {
        store.put("a.log", vec![noise(0, 9000)], Condition::None).await.unwrap();
        store.get_range("a.log", 0..9000).await.unwrap();
        let (mut put, mut get) = (store.put("b.log", text("x"), Condition::None), store.get_range("a.log", 0..1));
        assert!(poll_once(&mut put).await.is_none() && poll_once(&mut get).await.is_none());
        store.put("a.index", text("index"), Condition::None).await.unwrap();
        assert_eq!(store.get_range("a.index", 0..5).await.unwrap(), "index");
        assert_eq!(store.size("a.log").await, Ok(9000));
    });
    assert_eq!([Kind::Put, Kind::Get].map(|kind| bucket.usage(kind).requests), [2, 2]);
}

#[test]
fn overload_and_failure_are_retried_after_pauses_and_counted_apart() {
    for (faults, outcome) in [
        (Faults { slow_down: 1.0, ..Faults::default() }, "throttled"),
        (Faults { too_many: 1.0, ..Faults::default() }, "throttled"),
        (Faults { fail: 1.0, ..Faults::default() }, "failed"),
    ] {
        let (bucket, store, metrics) = start(&[("remote.retry.backoff.max.ms", "2000")]);
        bucket.set_faults(faults);
        let start = Instant::now();
        assert_eq!(kind(block_on(store.get("key"))), ErrorKind::Unavailable);
        assert!(start.elapsed() >= Duration::from_millis(25 + 50 + 100));
        assert_eq!((count(&metrics, "requests", &["get", outcome]), count(&metrics, "retries", &[])), (4, 3));
    }
}

#[test]
fn the_metrics_count_the_requests_that_the_server_sees() {
    let (bucket, store, metrics) = start(&[("remote.request.attempts", "50")]);
    bucket.set_faults(Faults { seed: 2, slow_down: 0.02, fail: 0.02, ..Faults::default() });
    crate::contract::check(&*store);
    for (kind, name) in [
        (Kind::Get, "get"),
        (Kind::Head, "head"),
        (Kind::Put, "put"),
        (Kind::BeginUpload, "begin_upload"),
        (Kind::PutPart, "put_part"),
        (Kind::CompleteUpload, "complete_upload"),
        (Kind::AbortUpload, "abort_upload"),
        (Kind::ListUploads, "list_uploads"),
        (Kind::Delete, "delete"),
        (Kind::List, "list"),
    ] {
        assert_eq!(count(&metrics, "requests", &[name]), bucket.usage(kind).requests, "{name}");
    }
    let received_bytes = bucket.usage(Kind::Put).received_bytes + bucket.usage(Kind::PutPart).received_bytes;
    assert_eq!(count(&metrics, "bytes", &["upload"]), received_bytes);
}

#[test]
fn a_write_that_lands_after_its_delete_is_removed_again() {
    let (bucket, store, _) = start(&[("remote.request.attempts", "1"), ("remote.request.timeout.ms", "1000")]);
    bucket.set_faults(Faults { late: 1.0, late_by: Duration::from_millis(500), ..Faults::default() });
    block_on(async {
        for key in ["gone", "kept"] {
            assert_eq!(kind(store.put(key, text("x"), Condition::None).await), ErrorKind::Unavailable);
        }
        assert_eq!(kind(store.begin_upload("parts").await), ErrorKind::Unavailable);
        bucket.set_faults(Faults::default());
        store.delete(&["gone".into(), "parts".into()]).await.unwrap();
    });
    eventually(|| bucket.late_requests() == 0);
    eventually(|| bucket.objects().keys().eq(["p/kept"]) && bucket.unfinished_uploads().is_empty());
}

#[test]
fn every_object_is_encrypted_and_only_segment_data_gets_the_storage_class() {
    let (bucket, store, _) = start(&[
        ("remote.s3.encryption", "aws:kms"),
        ("remote.s3.kms.key.id", "alias/logs"),
        ("remote.s3.storage.class", "GLACIER_IR"),
    ]);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let requests = seen.clone();
    let _hold = bucket.hold(move |request| {
        let request = request.clone();
        let headers = [request.encryption, request.kms_key_id, request.storage_class];
        requests.lock().unwrap().push(Vec::from_iter(headers.into_iter().flatten()).join(" "));
        false
    });
    block_on(async {
        store.put("head", text("x"), Condition::Absent).await.unwrap();
        store.put("a.log", text("x"), Condition::None).await.unwrap();
        let upload = store.begin_upload("b.log").await.unwrap();
        store.put_part(&upload, 1, text("x")).await.unwrap();
    });
    let data = "aws:kms alias/logs GLACIER_IR";
    assert_eq!(*seen.lock().unwrap(), ["aws:kms alias/logs", data, data, ""]);
}

#[test]
fn s3_settings_that_cannot_work_are_refused() {
    for class in ["GLACIER", "DEEP_ARCHIVE"] {
        let error = StoreSettings::default().set("remote.s3.storage.class", class).unwrap_err();
        assert!(error.to_string().contains("read at once"), "{error}");
    }
    for (key, value, cause) in [
        ("remote.s3.kms.key.id", "alias/logs", "needs remote.s3.encryption=aws:kms"),
        ("remote.s3.encryption", "AES256", "need an s3:// bucket"),
    ] {
        let mut options = Options::default();
        options.settings.set(key, value).unwrap();
        let error = firn_store::open(&Location::Directory("/none".into()), options).err().unwrap();
        assert!(error.cause.contains(cause), "{error}");
    }
}
