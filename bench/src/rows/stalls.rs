//! A cold reader whose bucket now and then stops in the middle of a download.

use std::time::Duration;

use super::cold::{ColdLog, NEAR_MS, TOPIC};
use crate::Result;
use crate::report::{Limit, Row, Section, Series};
use crate::rig::{Loadgen, Rig};

const STALLED_SHARE: f64 = 0.01;
const STALL: Duration = Duration::from_secs(5);
/// Longer than a stall, so that one which the node waits out can count in full.
const RUN_SECONDS: u64 = 8;

pub fn measure(rig: &Rig, log: &mut ColdLog) -> Result<Vec<Row>> {
    log.bucket.set_distance_ms(NEAR_MS);
    let [mut calm, mut stalled] = ["MB/s"; 2].map(Series::new);
    let (mut stalls, mut gets, mut second_gets) = (0, 0, 0.0);
    for _ in 0..rig.effort.repetitions {
        calm.push(read(rig, log, 0.0)?.0);
        let (mb_per_second, stalls_met) = read(rig, log, STALLED_SHARE)?;
        if stalls_met == 0 {
            return Err(format!("none of a run's {} GETs was stalled", log.bucket.gets()).into());
        }
        stalled.push(mb_per_second);
        stalls += stalls_met;
        gets += log.bucket.gets();
        second_gets += log.server.metrics()?.get("firn_bucket_second_gets_total")?;
    }
    let note = format!("in all, {stalls} of {gets} GETs were stalled, and {second_gets} were second GETs.");
    let row = Row::new(Section::Reads, "cold reader, 1% of GETs stalled for 5 s: throughput", stalled);
    Ok(vec![row.target(Limit::AtLeast(0.7 * calm.median()), "70%").beside("no stalls", calm).note(note)])
}

/// Restarts the node and reads the log again and again. Returns the MB/s and the number of stalls.
fn read(rig: &Rig, log: &mut ColdLog, stalled_share: f64) -> Result<(f64, u64)> {
    log.server.restart(rig, &[])?;
    let before = log.server.metrics()?;
    log.bucket.reset_usage();
    let reader = Loadgen::new(rig, &log.server, "catch-up", TOPIC, &[])
        .set("readers.catch-up.to", log.end)
        .set("readers.catch-up.repeat", true)
        .set("duration", format!("{RUN_SECONDS}s"));
    let (report, stalls) = log.bucket.stalling(stalled_share, STALL, || reader.run())?;
    let read_bytes = report.group("catch-up")?.total_bytes;
    log.server.metrics()?.confirm_source(&before, "bucket", read_bytes)?;
    // The load generator's own rate ends with its last record, and would leave out a stall at the end.
    Ok((read_bytes as f64 / 1e6 / RUN_SECONDS as f64, stalls))
}
