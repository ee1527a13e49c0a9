//! Checks one after another, while segments and topics come and go. Any finding is a false alarm, and fails the row.

use std::thread;
use std::time::{Duration, Instant};

use crate::Result;
use crate::report::{Limit, Row, Section, Series};
use crate::rig::{Bucket, Check, Loadgen, Rig, Server};

const PARTITIONS: i32 = 8;
const TIERED: [(&str, &str); 4] = [
    ("remote.storage.enable", "true"),
    ("segment.ms", "100"),
    ("local.retention.ms", "1000"),
    ("retention.ms", "8000"),
];
const COMPACTED: [(&str, &str); 3] =
    [("cleanup.policy", "compact"), ("segment.ms", "500"), ("min.cleanable.dirty.ratio", "0.1")];
/// With the default of an hour, nothing in this run could pass for an orphan.
const GRACE: &str = "--grace=5s";

pub fn measure(rig: &Rig) -> Result<Vec<Row>> {
    let bucket = Bucket::start(rig)?;
    bucket.set_distance_ms(5);
    let server = Server::firn(rig, &["--set=log.retention.check.interval.ms=100"], Some(&bucket))?;
    server.broker()?.create_topic("tiered", PARTITIONS, &TIERED)?;
    server.broker()?.create_topic("compacted", 2, &COMPACTED)?;
    let end = Instant::now() + Duration::from_secs(rig.effort.busy_seconds);
    let until_end = |step: &mut dyn FnMut() -> Result<()>| -> std::result::Result<(), String> {
        while Instant::now() < end {
            step().map_err(|error| error.to_string())?;
        }
        Ok(())
    };

    let mut checks = Vec::new();
    let mut check_every_way = || {
        for flags in [&[GRACE][..], &[GRACE, "--deep"]] {
            checks.extend([Check::of_node(rig, &server, flags)?, Check::of_bucket(rig, &bucket, flags)?]);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let loads = [
            scope.spawn(|| until_end(&mut || produce(rig, &server, "tiered", 2000, 10))),
            scope.spawn(|| until_end(&mut || produce(rig, &server, "compacted", 200, 10))),
            scope.spawn(|| until_end(&mut || create_and_delete(rig, &server))),
        ];
        until_end(&mut check_every_way)?;
        loads.into_iter().try_for_each(|load| load.join().expect("a load does not panic"))
    })?;

    let offloaded = server.metrics()?.get("firn_offload_segments_total")?;
    let total = |count: fn(&Check) -> u64| checks.iter().map(count).sum::<u64>() as f64;
    let row = |(what, count): (&str, f64)| {
        Row::new(Section::Checks, format!("{} s of load: {what}", rig.effort.busy_seconds), Series::of("", [count]))
            .target(Limit::AtLeast(1.0), "")
    };
    let counts = [
        ("checks, all clean", checks.len() as f64),
        ("local segments checked", total(|check| check.local_segments)),
        ("remote segments checked", total(|check| check.remote_segments)),
        ("bytes verified", total(|check| check.read_bytes)),
        ("segments offloaded", offloaded),
        ("segments expired or deleted", offloaded - bucket.segments() as f64),
    ];
    Ok(counts.map(row).into())
}

fn produce(rig: &Rig, server: &Server, topic: &str, rate: u32, seconds: u64) -> Result<()> {
    let load = Loadgen::new(rig, server, "steady", topic, &[]).set("warmup", "0s").set("producers.rate", rate);
    let load = load.set("producers.keys", "uniform").set("producers.key_count", 500);
    load.set("duration", format!("{seconds}s")).run().map(drop)
}

fn create_and_delete(rig: &Rig, server: &Server) -> Result<()> {
    server.broker()?.create_topic("brief", 2, &TIERED)?;
    produce(rig, server, "brief", 200, 7)?;
    server.delete_topic("brief")
}
