//! Reads of a partition that is in the bucket alone.

use std::time::Instant;

use crate::Result;
use crate::report::{Limit, Row, Section, Series, figure};
use crate::rig::{Bucket, Loadgen, MIB, Rig, Server, Workload, core_list, wait};

pub const TOPIC: &str = "cold";
pub const NEAR_MS: u64 = 20;
const DISTANCES_MS: [u64; 2] = [NEAR_MS, 150];
const SEGMENT_MIB: u64 = 128;
const RECORDS_PER_MIB: u64 = 1024;
const COLD_MB_PER_SECOND: f64 = 100.0;

pub struct ColdLog {
    // Stopped before its bucket.
    pub server: Server,
    pub bucket: Bucket,
    /// The offsets before this have no local copy.
    pub end: u64,
}

impl ColdLog {
    /// The log in `place`, which is written if this is the first row to need it.
    pub fn once<'a>(place: &'a mut Option<Self>, rig: &Rig) -> Result<&'a mut Self> {
        let log = place.take().map_or_else(|| Self::write(rig, &[]), Ok)?;
        Ok(place.insert(log))
    }

    /// A log that a node with these flags has offloaded.
    pub fn write(rig: &Rig, flags: &[&str]) -> Result<Self> {
        let bucket = Bucket::start(rig)?;
        let server = Server::firn(rig, flags, Some(&bucket))?;
        let records = create_topic(&server, rig.effort.cold_mib, &[("remote.storage.enable", "true")])?;
        Loadgen::fill(rig, &server, TOPIC, records).run()?;
        let end = await_eviction(&server, records)?;
        Ok(Self { server, bucket, end })
    }

    /// One reader from the start to the end, just after a restart, against parallel GETs of the same objects.
    pub fn sequential(&mut self, rig: &Rig) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for distance_ms in DISTANCES_MS {
            self.bucket.set_distance_ms(distance_ms);
            let (mut gets, mut reader, mut fetched) = (Series::new("MB/s"), Series::new("MB/s"), Series::new(""));
            for _ in 0..rig.effort.repetitions {
                gets.push(self.bucket.read_in_parallel(rig)?);
                let (mb_per_second, read_bytes) = self.read(rig, &[], self.end)?;
                reader.push(mb_per_second);
                fetched.push(self.bucket.fetched_bytes(distance_ms)? as f64 / read_bytes as f64);
            }
            // About two seconds' worth, at a MiB for each round trip.
            let short_end = 2000 / (distance_ms + 12) * RECORDS_PER_MIB;
            let (unaided, _) = self.read(rig, &["--set", "remote.prefetch.max.bytes=0"], short_end)?;
            rig.say(format_args!("{distance_ms} ms: one reader {reader}, parallel GETs {gets}"));

            let name = |what: &str| format!("cold reader, {distance_ms} ms: {what}");
            rows.extend([
                Row::new(Section::Reads, name("throughput"), reader.clone())
                    .target(Limit::AtLeast(gets.median() / 2.0), "half")
                    .beside("24 parallel GETs", gets),
                Row::new(Section::Reads, name("bytes fetched per byte read"), fetched).target(Limit::AtMost(1.1), ""),
                Row::new(Section::Reads, name("gain from prefetch"), reader)
                    .beside("prefetch off", Series::of("MB/s", [unaided])),
            ]);
        }
        Ok(rows)
    }

    /// Restarts the node and reads up to `end`. Returns the MB/s and the bytes.
    pub fn read(&mut self, rig: &Rig, flags: &[&str], end: u64) -> Result<(f64, u64)> {
        self.server.restart(rig, flags)?;
        let before = self.server.metrics()?;
        self.bucket.reset_usage();
        let report = Loadgen::new(rig, &self.server, "catch-up", TOPIC, &[]).set("readers.catch-up.to", end).run()?;
        let reader = report.group("catch-up")?;
        self.server.metrics()?.confirm_source(&before, "bucket", reader.total_bytes)?;
        Ok((reader.mb_per_second, reader.total_bytes))
    }

    /// One fetch at a random offset of each segment after a restart, so that not even an index is cached.
    pub fn first_record(&mut self, rig: &Rig) -> Result<Vec<Row>> {
        let (mut rows, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
        let segments = rig.effort.cold_mib / SEGMENT_MIB;
        for distance_ms in DISTANCES_MS {
            self.bucket.set_distance_ms(distance_ms);
            self.server.restart(rig, &[])?;
            self.bucket.fetched_bytes(distance_ms)?;
            let mut offsets: Vec<u64> =
                (0..segments).map(|segment| (segment * self.end + random.u64(..self.end)) / segments).collect();
            random.shuffle(&mut offsets);
            let (mut latency, mut fetched) = (Series::new("ms"), Series::new("MiB"));
            for offset in offsets {
                let (mut broker, before) = (self.server.broker()?, self.server.metrics()?);
                self.bucket.reset_usage();
                let start = Instant::now();
                broker.fetch(TOPIC, offset)?;
                latency.push(start.elapsed().as_secs_f64() * 1000.0);
                fetched.push(self.bucket.fetched_bytes(distance_ms)? as f64 / MIB as f64);
                self.server.metrics()?.confirm_source(&before, "bucket", 1)?;
            }
            let name = |what: &str| format!("first cold record, {distance_ms} ms: {what}");
            rows.extend([
                Row::new(Section::Reads, name("latency"), latency)
                    .target(Limit::AtMost((2 * distance_ms + 20) as f64), "two round trips and 20 ms"),
                Row::new(Section::Reads, name("most fetched"), fetched).by_highest().target(Limit::AtMost(2.0), ""),
            ]);
        }
        Ok(rows)
    }

    /// The steady producer alone, and while its segments are offloaded and another client reads from the bucket. The
    /// shard has the first core, and everything else shares the rest.
    pub fn isolation(&mut self, rig: &Rig) -> Result<Vec<Row>> {
        let (own, others) =
            rig.cores.split_at_checked(1).filter(|(_, others)| !others.is_empty()).ok_or("it needs two cores")?;
        self.bucket.set_distance_ms(NEAR_MS);
        self.bucket.step_aside(others)?;
        self.server.restart(rig, &["--cores", &core_list(own), "--helper-cores", &core_list(others)])?;
        let (server, steady) = (&self.server, Workload::STEADY);
        server.broker()?.create_topic("alone", steady.partitions, &[])?;
        let settings = [("remote.storage.enable", "true"), ("segment.ms", "1000"), ("local.retention.ms", "1000")];
        server.broker()?.create_topic("offloaded", steady.partitions, &settings)?;

        let [mut alone, mut disturbed, mut late_alone, mut late_disturbed] = ["ms"; 4].map(Series::new);
        let [mut reading, mut offloading] = ["MB/s"; 2].map(Series::new);
        let run_seconds = (rig.effort.lead_in_ms + rig.effort.measured_ms) as f64 / 1000.0;
        Loadgen::timed(rig, server, steady, "alone", others).run()?;
        // Each run starts clear of what the last one left in the chunk cache.
        for cold_offset in [0, self.end / 2].into_iter().cycle().take(rig.effort.repetitions) {
            rustix::fs::sync();
            let report = Loadgen::timed(rig, server, steady, "alone", others).run()?;
            alone.push(report.seen()?.p99_ms);
            late_alone.samples.extend(report.generator.send_delay_p99_ms);

            let before = server.metrics()?;
            let report = Loadgen::timed(rig, server, steady, "offloaded", others)
                .set("readers.cold.kind", "catch-up")
                .set("readers.cold.topic", TOPIC)
                .set("readers.cold.from", cold_offset)
                .set("readers.cold.repeat", true)
                .set("readers.cold.to", self.end)
                .set("readers.cold.mb_per_second", COLD_MB_PER_SECOND)
                .run()?;
            let (after, reader) = (server.metrics()?, report.group("cold")?);
            after.confirm_source(&before, "bucket", reader.total_bytes)?;
            disturbed.push(report.seen()?.p99_ms);
            late_disturbed.samples.extend(report.generator.send_delay_p99_ms);
            reading.push(reader.mb_per_second);
            offloading.push(after.since(&before, "firn_offload_bytes_total")? / 1e6 / run_seconds);
            wait::until("the last offloads", 100, || {
                Ok((server.broker()?.first_local_offset("offloaded")? == server.broker()?.records("offloaded", 1)?
                    && server.metrics()?.get("firn_offload_lag_segments")? == 0.0)
                    .then_some(()))
            })?;
        }
        if reading.lowest() < 0.95 * COLD_MB_PER_SECOND || offloading.lowest() == 0.0 {
            let (reading, offloading) = (figure(reading.lowest()), figure(offloading.lowest()));
            return Err(
                format!("a run read only {reading} MB/s from the bucket, or offloaded only {offloading} MB/s").into()
            );
        }
        let note = format!(
            "{reading} were read from the bucket and {offloading} offloaded. The load generator's own p99 delay in \
             sending was {late_disturbed}, and {late_alone} alone."
        );
        let row = Row::new(Section::Reads, "steady producer beside cold reads and offload: p99", disturbed);
        Ok(vec![row.target(Limit::AtMost(1.5 * alone.median()), "1.5 times").beside("alone", alone).note(note)])
    }
}

/// Returns how many records, with their framing, fill `size_mib` of segments and start one more that stays open.
pub fn create_topic(server: &Server, size_mib: u64, settings: &[(&str, &str)]) -> Result<u64> {
    let segment_bytes = (SEGMENT_MIB * MIB).to_string();
    let sizes = [("segment.bytes", segment_bytes.as_str()), ("local.retention.bytes", "1")];
    server.broker()?.create_topic(TOPIC, 1, &[&sizes, settings].concat())?;
    Ok(size_mib * RECORDS_PER_MIB)
}

/// Waits until only the open segment is on the disk, and returns where it starts.
pub fn await_eviction(server: &Server, records: u64) -> Result<u64> {
    let mut broker = server.broker()?;
    wait::until("offload and eviction", 100, || {
        Ok(Some(broker.first_local_offset(TOPIC)?).filter(|end| records - end < SEGMENT_MIB * RECORDS_PER_MIB / 2))
    })
}
