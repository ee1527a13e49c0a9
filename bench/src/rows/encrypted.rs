//! What encryption costs a cold reader, and what it and compression cost offload.

use super::cold::{self, ColdLog, NEAR_MS, TOPIC};
use crate::Result;
use crate::report::{Limit, Row, Section, Series, figure};
use crate::rig::{Bucket, Loadgen, Rig, Server};

/// How the load generator's values begin in partition 0.
const VALUE_START: &[u8] = b"flg1\0\0\0\0";
const BACKLOG_MIB: u64 = 384;

pub fn measure(rig: &Rig, plain: &mut ColdLog) -> Result<Vec<Row>> {
    let encryption = rig.encryption_flag()?;
    let mut rows = vec![cold_reader(rig, plain, &encryption)?];
    rows.extend(offloads(rig, &encryption)?);
    Ok(rows)
}

fn cold_reader(rig: &Rig, plain: &mut ColdLog, encryption: &str) -> Result<Row> {
    let mut encrypted = ColdLog::write(rig, &[encryption])?;
    if plain.bucket.segments_showing(VALUE_START) != plain.bucket.segments() {
        return Err("the search for records misses them in a plain segment".into());
    }
    if encrypted.bucket.segments_showing(VALUE_START) > 0 {
        return Err("records can be read in a segment that should be encrypted".into());
    }
    plain.bucket.set_distance_ms(NEAR_MS);
    encrypted.bucket.set_distance_ms(NEAR_MS);
    let [mut without, mut with] = ["MB/s"; 2].map(Series::new);
    for _ in 0..rig.effort.repetitions {
        without.push(plain.read(rig, &[], plain.end)?.0);
        with.push(encrypted.read(rig, &[encryption], encrypted.end)?.0);
    }
    let row = Row::new(Section::Reads, "cold reader, encrypted: throughput", with);
    Ok(row.target(Limit::AtLeast(0.8 * without.median()), "80%").beside("plain", without))
}

fn offloads(rig: &Rig, encryption: &str) -> Result<[Row; 3]> {
    let flags: [&[&str]; 3] = [&[], &[encryption], &[encryption, "--set=remote.compression.type=zstd"]];
    let (mut rates, mut stored_shares) = (["MB/s"; 3].map(Series::new), [0.0; 3]);
    for _ in 0..rig.effort.repetitions {
        for ((flags, rate), stored_share) in flags.iter().zip(&mut rates).zip(&mut stored_shares) {
            let (mb_per_second, share) = offload(rig, flags)?;
            rate.push(mb_per_second);
            *stored_share = share;
        }
    }
    let [plain, encrypted, compressed] = rates;
    let row = |how: &str, rate| Row::new(Section::Reads, format!("offload, {how}: throughput"), rate);
    let note = format!("the bucket stores {}% of the bytes.", figure(100.0 * stored_shares[2]));
    Ok([
        row("plain", plain.clone()),
        row("encrypted", encrypted).beside("plain", plain.clone()),
        row("compressed and encrypted", compressed).beside("plain", plain).note(note),
    ])
}

/// Offloads a backlog of sealed segments. Returns the MB/s of their local bytes, and the share that was stored.
fn offload(rig: &Rig, flags: &[&str]) -> Result<(f64, f64)> {
    let bucket = Bucket::start(rig)?;
    let mut server = Server::firn(rig, flags, Some(&bucket))?;
    let records = cold::create_topic(&server, BACKLOG_MIB, &[])?;
    Loadgen::fill(rig, &server, TOPIC, records).set("producers.values", "compressible").run()?;
    bucket.set_distance_ms(NEAR_MS);
    // Tiering begins only now, so that offload competes with no producer.
    server.restart(rig, &[flags, &["--set=remote.storage.enable=true"]].concat())?;
    cold::await_eviction(&server, records)?;
    let metrics = server.metrics()?;
    let local_bytes = metrics.get("firn_offload_bytes_total")?;
    let seconds = metrics.get("firn_offload_latency_seconds_sum")?;
    Ok((local_bytes / 1e6 / seconds, metrics.get("firn_offload_stored_bytes_total")? / local_bytes))
}
