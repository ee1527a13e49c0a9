//! The commands `run`, `sweep` and `compare`.

use std::fs;

use firn_loadgen::{Comparison, Outcome, RunReport, SweepReport};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use serde::de::DeserializeOwned;

use crate::broker::{self, PARTITIONS, State};
use crate::{PRODUCE, assert_fails, row, run};

fn json<T: DeserializeOwned>(address: &str, arguments: &str) -> T {
    let output = run(address, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A short run of a built-in workload on the topic `t`.
fn command(workload: &str, changes: &str) -> String {
    let changes = format!("topic.name=t topic.partitions={PARTITIONS} warmup=0 {changes}");
    format!("{workload} --set {}", changes.replace(' ', " --set "))
}

#[test]
fn keyed_records_of_many_producers_arrive_once_though_leaders_move_and_replies_are_lost() {
    let mut state = State::default();
    (state.move_leaders_every, state.hang_up_every) = (Some(97), Some(61));
    let (address, _) = broker::start(state);
    let changes = "records=3000 producers.count=5 producers.threads=2 producers.batch_records=9 producers.keys=zipfian \
                   producers.compression=lz4 producers.values=compressible";
    let report: RunReport = json(&address, &command("run bulk", &format!("duration=1m {changes}")));
    assert_eq!(report.groups[0].records, 3000);
    assert!(report.groups[0].retries > 0 && report.groups[0].bytes < 3000 * 512);
    assert_eq!(row(&address, "consume --topic t")["records"], 3000);
}

#[test]
fn tailing_readers_get_every_record_whatever_the_acks_and_the_warm_up_is_not_measured() {
    for acks in ["all", "1", "0"] {
        let (address, _) = broker::start(State::default());
        let idempotent = acks == "all";
        let changes = format!(
            "warmup=100ms duration=200ms producers.rate=1000 producers.acks={acks} producers.idempotent={idempotent} readers.tail.count=2"
        );
        let report: RunReport = json(&address, &command("run steady", &changes));
        let counts: Vec<_> = report.groups.iter().map(|group| (group.records, group.total_records)).collect();
        assert_eq!(counts, [(200, 300); 2], "acks={acks}");
    }
}

#[test]
fn a_tailing_reader_notices_records_lost_from_the_end() {
    let (address, state) = broker::start(State::default());
    state.lock().unwrap().forgets = true;
    assert_fails(
        &address,
        &command("run bulk --timeout 1s", "records=10 readers.tail.count=1"),
        1,
        "read 0 of 10 records",
    );
}

#[test]
fn without_idempotence_a_lost_reply_ends_the_run() {
    let (address, state) = broker::start(State::default());
    state.lock().unwrap().hang_up_every = Some(2);
    assert_fails(&address, &command("run bulk", "producers.idempotent=false"), 1, "could repeat records");
}

#[test]
fn readers_alone_keep_to_their_offsets_counts_and_rates() {
    let (address, _) = broker::start(State::default());
    assert_fails(&address, &command("run catch-up", "name=empty"), 2, "fill it first");
    row(&address, PRODUCE);
    let changes = "readers.catch-up.count=2 readers.catch-up.from=100 readers.random.reads=7 \
                   readers.slow.kind=catch-up readers.slow.bytes=1MB readers.slow.mb_per_second=4";
    let report: RunReport = json(&address, &command("run catch-up", changes));
    let [all, random, slow] = ["catch-up", "random", "slow"].map(|name| report.group(name).unwrap());
    assert_eq!(all.records, 2000 - 100 * PARTITIONS as u64);
    assert!(random.latency.unwrap().samples == 7 && random.records <= 7 * 30);
    assert!((1_000_000..1_200_000).contains(&slow.bytes) && report.seconds > 0.2, "{slow:?}");
}

#[test]
fn the_files_of_a_run_read_back_and_keep_names_as_text() {
    let ((address, _), directory) = (broker::start(State::default()), tempfile::tempdir().unwrap());
    let path = |name: &str| directory.path().join(name).display().to_string();
    for (name, rate) in [("a", 500), ("b", 1000)] {
        let changes = format!("duration=200ms producers.rate={rate} name=<script>");
        json::<RunReport>(&address, &command(&format!("run steady --output {}", path(name)), &changes));
    }

    let log = fs::read(path("b/latency.hlog")).unwrap();
    let mut samples = 0;
    for entry in IntervalLogIterator::new(&log) {
        let LogEntry::Interval(interval) = entry.unwrap() else { continue };
        assert_eq!(interval.tag().unwrap().as_str(), "producers");
        let encoded = base64_simd::STANDARD.decode_to_vec(interval.encoded_histogram()).unwrap();
        let histogram: Histogram<u64> = Deserializer::new().deserialize(&mut encoded.as_slice()).unwrap();
        samples += histogram.len();
    }
    assert_eq!(samples, 200);

    let arguments = format!("compare {} {} --output {}", path("a/report.json"), path("b/report.json"), path("b"));
    let comparison: Comparison = json(&address, &arguments);
    assert_eq!(comparison.labels, ["a", "b"]);
    let [first, second] = [0, 1].map(|index| comparison.runs[index].groups[0].records_per_second);
    assert!((comparison.rows[0].ratios[1].unwrap() - second / first).abs() < 1e-9);
    assert!(comparison.warnings.iter().any(|warning| warning.contains("b had other")));
    for page in ["b/report.html", "b/comparison.html"].map(|name| fs::read_to_string(path(name)).unwrap()) {
        assert!(page.contains("<svg") && page.contains("&lt;script&gt;") && !page.contains("<script"));
    }
    assert_fails(&address, &format!("compare {0} {0}", path("b/comparison.json")), 2, "is not the JSON report");
}

#[test]
fn a_sweep_whose_first_rate_does_not_hold_claims_no_knee() {
    let (address, _) = broker::start(State::default());
    let report: SweepReport = json(&address, &command("sweep steady --p99-limit 0", "duration=50ms"));
    assert_eq!((report.steps.len(), report.knee_records_per_second), (1, None));
    assert_ne!(report.steps[0].outcome, Outcome::Held);
    assert!(report.html().contains("below --from"));
}
