//! How fast a deep check reads the bucket.

use super::cold::{ColdLog, NEAR_MS};
use crate::Result;
use crate::report::{Limit, Row, Section, Series};
use crate::rig::{Check, Rig};

pub fn measure(rig: &Rig, log: &mut ColdLog) -> Result<Vec<Row>> {
    log.bucket.set_distance_ms(NEAR_MS);
    let [mut reader, mut of_node, mut of_bucket] = ["MB/s"; 3].map(Series::new);
    for _ in 0..rig.effort.repetitions {
        let (mb_per_second, log_bytes) = log.read(rig, &[], log.end)?;
        reader.push(mb_per_second);
        log.server.restart(rig, &[])?;
        // Both are credited with the reader's bytes, once the bucket's own count shows that they took as many.
        let rate = |check: &dyn Fn() -> Result<Check>| -> Result<f64> {
            log.bucket.reset_usage();
            let seconds = check()?.seconds;
            match log.bucket.fetched_bytes(NEAR_MS)? {
                fetched_bytes if fetched_bytes >= log_bytes => Ok(log_bytes as f64 / 1e6 / seconds),
                fetched_bytes => Err(format!("the check fetched {fetched_bytes} of {log_bytes} bytes").into()),
            }
        };
        of_node.push(rate(&|| Check::of_node(rig, &log.server, &["--deep", "--tier=remote"]))?);
        of_bucket.push(rate(&|| Check::of_bucket(rig, &log.bucket, &["--deep"]))?);
    }
    let row = |(subject, rate)| {
        Row::new(Section::Checks, format!("deep check of {subject}: throughput"), rate)
            .target(Limit::AtLeast(reader.median()), "as fast")
            .beside("cold reader", reader.clone())
    };
    Ok([("a running node", of_node), ("a bucket alone", of_bucket)].map(row).into())
}
