//! Many more cold readers than a small node has room for.

use super::cold::{ColdLog, NEAR_MS, TOPIC};
use crate::Result;
use crate::report::{Limit, Row, Section, Series};
use crate::rig::{Loadgen, Rig};

const READERS: u64 = 200;
const MEMORY_MIB: u32 = 256;
const RUN_SECONDS: u64 = 10;

pub fn measure(rig: &Rig, log: &mut ColdLog) -> Result<Vec<Row>> {
    log.bucket.set_distance_ms(NEAR_MS);
    let [mut memory, mut throughput, mut slowest, mut fetched] = ["MiB", "MB/s", "%", ""].map(Series::new);
    for _ in 0..rig.effort.repetitions {
        log.server.restart(rig, &["--memory", &format!("{MEMORY_MIB}MiB")])?;
        let before = log.server.metrics()?;
        log.bucket.reset_usage();
        let read_bytes = read(rig, log)?;
        let (total_bytes, least_bytes) = (read_bytes.iter().sum(), read_bytes.iter().copied().min().unwrap_or(0));
        if least_bytes == 0 {
            let starved = read_bytes.iter().filter(|&&bytes| bytes == 0).count();
            return Err(format!("{starved} of {READERS} readers got nothing in {RUN_SECONDS} s").into());
        }
        log.server.metrics()?.confirm_source(&before, "bucket", total_bytes)?;
        fetched.push(log.bucket.fetched_bytes(NEAR_MS)? as f64 / total_bytes as f64);
        memory.push(log.server.peak_resident_mib()?);
        throughput.push(total_bytes as f64 / 1e6 / RUN_SECONDS as f64);
        slowest.push(100.0 * (least_bytes * READERS) as f64 / total_bytes as f64);
    }
    let row = |what: &str, series| Row::new(Section::Reads, format!("{READERS} cold readers: {what}"), series);
    Ok(vec![
        row("peak resident memory", memory).by_highest().target(Limit::AtMost(MEMORY_MIB.into()), "--memory"),
        row("throughput of all", throughput),
        row("the slowest, of an even share", slowest),
        row("bytes fetched per byte read", fetched),
    ])
}

/// Each reader is a group of its own, and reads its stretch of the log again and again. Returns the bytes of each.
fn read(rig: &Rig, log: &ColdLog) -> Result<Vec<u64>> {
    // The built-in's own group is the first of them.
    let names = Vec::from_iter(std::iter::once("catch-up".to_owned()).chain((1..READERS).map(|n| format!("r{n}"))));
    let spacing = log.end / READERS;
    let mut loadgen = Loadgen::new(rig, &log.server, "catch-up", TOPIC, &[]).set("duration", format!("{RUN_SECONDS}s"));
    for (index, name) in (0..).zip(&names) {
        let key = |setting: &str| format!("readers.{name}.{setting}");
        // The gap keeps a reader's last fetch from downloading what its neighbour reads first.
        let (from, to) = (index * spacing, index * spacing + spacing * 3 / 4);
        loadgen = loadgen.set(&key("kind"), "catch-up").set(&key("from"), from).set(&key("to"), to);
        loadgen = loadgen.set(&key("repeat"), true);
    }
    let report = loadgen.run()?;
    names.iter().map(|name| Ok(report.group(name)?.total_bytes)).collect()
}
