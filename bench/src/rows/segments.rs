//! How costs grow with the history in the bucket. Every segment is written, sealed, offloaded and evicted by the node.

use std::time::Duration;

use super::cold::NEAR_MS;
use super::growth::compare;
use crate::Result;
use crate::report::{Limit, Row, Section, Series, figure};
use crate::rig::{Bucket, Check, Rig, Server, wait};

const TOPIC: &str = "history";
/// A partition offloads one batch of segments at a time, so a few are needed to keep the cores busy.
const PARTITIONS: i32 = 4;
/// With these, a record that comes a millisecond after the last starts a segment.
const SETTINGS: [(&str, &str); 3] =
    [("remote.storage.enable", "true"), ("segment.ms", "1"), ("local.retention.ms", "1")];
const SEGMENT_AGE: Duration = Duration::from_millis(1);
const MAX_LAG_SEGMENTS: u64 = 512;
/// Every 32nd offload also writes a page of links, so a sample is the mean of that many.
const OFFLOADS_PER_SAMPLE: usize = 32;
const OFFLOADED: &str = "firn_offload_segments_total";

/// Each cost's name and unit, and by how much it may grow with ten times the history. One offload is the same work
/// however long the history is, but for a head with one more level of links.
const COSTS: [(&str, &str, f64); 7] = [
    ("restart", "ms", 10.0),
    ("resident memory after it", "MiB", 10.0),
    ("time of one offload", "ms", 2.0),
    ("requests of one offload", "", 2.0),
    ("bytes of one offload", "KiB", 2.0),
    ("time of a restore", "ms", 1.5),
    ("requests of a restore", "", 1.1),
];

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let bucket = Bucket::start(rig)?;
    let mut server = Server::firn(rig, &[], Some(&bucket))?;
    server.broker()?.create_topic(TOPIC, PARTITIONS, &SETTINGS)?;
    let sizes = [rig.effort.remote_segments, 10 * rig.effort.remote_segments];
    let mut checks = Vec::new();
    let mut costs_at = |segments| {
        grow(rig, &server, &bucket, segments)?;
        checks = shallow_checks(rig, &server, &bucket)?;
        costs(rig, &mut server, &bucket)
    };
    let (smaller, larger) = (costs_at(sizes[0])?, costs_at(sizes[1])?);
    let sizes = sizes.map(|segments| format!("{} segments", figure(segments as f64)));
    let row = |((what, _, factor), pair): (_, (Series, Series))| {
        compare([&sizes[0], &sizes[1]], what, pair.into(), Some(factor))
    };
    Ok(COSTS.into_iter().zip(smaller.into_iter().zip(larger)).map(row).chain(checks).collect())
}

/// A listing has 1,000 objects, three to a segment, and a page of links has 32 segments.
fn shallow_checks(rig: &Rig, server: &Server, bucket: &Bucket) -> Result<Vec<Row>> {
    let segments = bucket.segments();
    let row = |subject: &str, check: &dyn Fn() -> Result<Check>| -> Result<Row> {
        bucket.reset_usage();
        let Check { remote_segments, seconds, .. } = check()?;
        if remote_segments < segments {
            return Err(format!("the check of {subject} saw {remote_segments} of {segments} segments").into());
        }
        let name = format!("shallow check of {subject}, {} segments: requests", figure(segments as f64));
        let note = format!("{} were listings, and it took {} s.", bucket.listings(), figure(seconds));
        let row = Row::new(Section::Checks, name, Series::of("", [bucket.requests_and_bytes().0 as f64]));
        Ok(row.target(Limit::AtMost(100.0 + segments as f64 / 20.0), "100, and one for 20 segments").note(note))
    };
    Ok(vec![
        row("a running node", &|| Check::of_node(rig, server, &[]))?,
        row("a bucket alone", &|| Check::of_bucket(rig, bucket, &[]))?,
    ])
}

fn grow(rig: &Rig, server: &Server, bucket: &Bucket, segments: u64) -> Result<()> {
    let mut broker = server.broker()?;
    while let Some(missing) = segments.checked_sub(bucket.segments()).filter(|&missing| missing > 0) {
        let before = server.metrics()?;
        let await_offloads = |count: u64| {
            let has_caught_up = || Ok((server.metrics()?.since(&before, OFFLOADED)? >= count as f64).then_some(()));
            wait::until("offload to catch up", 50, has_caught_up)
        };
        let rounds = missing.min(10_000).div_ceil(PARTITIONS as u64);
        for round in 0..rounds {
            broker.append(TOPIC, PARTITIONS)?;
            wait::pause(SEGMENT_AGE)?;
            if round % 32 == 0 {
                await_offloads((round * PARTITIONS as u64).saturating_sub(MAX_LAG_SEGMENTS))?;
            }
        }
        await_offloads(rounds * PARTITIONS as u64)?;
        rig.say(format_args!("{} segments are in the bucket", bucket.segments()));
    }
    let end = broker.records(TOPIC, 1)?;
    wait::until("eviction", 50, || Ok((broker.first_local_offset(TOPIC)? == end).then_some(())))
}

fn costs(rig: &Rig, server: &mut Server, bucket: &Bucket) -> Result<[Series; 7]> {
    let mut costs = COSTS.map(|(_, unit, _)| Series::new(unit));
    for _ in 0..rig.effort.repetitions {
        server.restart(rig, &[])?;
        // The node checks who owns the bucket, and makes its first round of upkeep.
        wait::pause(Duration::from_millis(300))?;
        let resident_mib = server.peak_resident_mib()?;

        let (mut broker, before) = (server.broker()?, server.metrics()?);
        bucket.reset_usage();
        // Each record seals the segment of the one before, and the node seals the last by its age.
        for sealed in 0..=OFFLOADS_PER_SAMPLE {
            if sealed < OFFLOADS_PER_SAMPLE {
                broker.append(TOPIC, 1)?;
                wait::pause(SEGMENT_AGE)?;
            }
            wait::until("an offload", 10, || {
                Ok((server.metrics()?.since(&before, OFFLOADED)? >= sealed as f64).then_some(()))
            })?;
        }
        let (after, (requests, bytes)) = (server.metrics()?, bucket.requests_and_bytes());
        let offloads = after.since(&before, "firn_offload_latency_seconds_count")?;
        let samples = [
            server.start_up.as_secs_f64() * 1000.0,
            resident_mib,
            after.since(&before, "firn_offload_latency_seconds_sum")? * 1000.0 / offloads,
            requests as f64 / offloads,
            bytes as f64 / 1024.0 / offloads,
        ];
        costs.iter_mut().zip(samples).for_each(|(series, sample)| series.push(sample));
    }
    // Last, as the node that it makes has none of the pages on its disk.
    // A prefix's first restore also creates the metadata objects that later ones read, so it is not like them.
    server.restore(rig, bucket)?;
    bucket.set_distance_ms(NEAR_MS);
    for _ in 0..rig.effort.repetitions {
        let ((time, requests), [.., times_ms, request_counts]) = (server.restore(rig, bucket)?, &mut costs);
        times_ms.push(time.as_secs_f64() * 1000.0);
        request_counts.push(requests as f64);
    }
    bucket.set_no_distance();
    Ok(costs)
}
