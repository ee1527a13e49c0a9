//! One life of the node, from a start until it is ended: what is done to it, and what is seen of it.

use std::fmt;
use std::time::{Duration, Instant};

use super::crew::{Crew, beside};
use super::nuisance::Nuisance;
use super::topic::{RECORD_BYTES, RECORDS_PER_SECOND, RETENTION_SECONDS, Topic};
use crate::Result;
use crate::report::Series;
use crate::rig::{Bucket, Rig, Server, wait};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

/// The medians of a life's second and last quarters. The first is for warming, and the third for the outage.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    pub early: f64,
    pub late: f64,
}

#[derive(Default)]
pub struct Life {
    pub open_files: Levels,
    pub disk_mib: Levels,
    /// Acknowledged in this life, in the topic that took the fewest.
    pub records: u64,
    pub bucket_read_bytes: f64,
    pub requests_in_outage: u64,
    pub visits: u64,
    pub bad_requests: u64,
}

impl Life {
    /// Ends early if one of the `crews` fails.
    pub fn watch(rig: &Rig, server: &mut Server, bucket: &Bucket, topics: &[Topic], crews: &[&Crew]) -> Result<Self> {
        let quarter = Duration::from_secs(rig.effort.soak_life_seconds) / 4;
        let outage = (quarter / 3).min(Duration::from_secs(10));
        let earlier: Vec<u64> = topics.iter().map(Topic::acknowledged).collect();
        let (mut life, nuisance) = (Self::default(), Nuisance::default());
        beside(nuisance.jobs(server, topics), |crew| {
            let mut sample_for = |length: Duration| -> Result<(f64, f64)> {
                let (end, mut files, mut disk) = (Instant::now() + length, Series::new(""), Series::new("MiB"));
                while files.samples.is_empty() || Instant::now() < end {
                    files.push(server.open_files()? as f64);
                    disk.push(server.disk_mib()?);
                    crews.iter().copied().chain([crew]).try_for_each(Crew::check)?;
                    check_size(bucket, topics)?;
                    wait::pause(SAMPLE_INTERVAL)?;
                }
                Ok((files.median(), disk.median()))
            };
            sample_for(quarter)?;
            (life.open_files.early, life.disk_mib.early) = sample_for(quarter)?;
            bucket.set_outage(true);
            bucket.reset_usage();
            sample_for(outage)?;
            life.requests_in_outage = bucket.requests_and_bytes().0;
            bucket.set_outage(false);
            sample_for(quarter - outage)?;
            (life.open_files.late, life.disk_mib.late) = sample_for(quarter)?;
            Ok(())
        })?;

        let metrics = server.metrics()?;
        Nuisance::confirm(&metrics)?;
        let records = topics.iter().zip(earlier).map(|(topic, earlier)| topic.acknowledged() - earlier).min();
        Ok(Self {
            records: records.unwrap_or(0),
            bucket_read_bytes: metrics.get("firn_read_bytes_total{source=\"bucket\"}")?,
            visits: nuisance.visits.into_inner(),
            bad_requests: nuisance.bad_requests.into_inner(),
            ..life
        })
    }
}

impl fmt::Display for Life {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (files, disk) = (self.open_files, self.disk_mib);
        write!(formatter, "{:.0} to {:.0} open files, ", files.early, files.late)?;
        write!(formatter, "{:.0} to {:.0} MiB on the disk", disk.early, disk.late)
    }
}

/// The bucket is in this process's memory, which a node that expires nothing would fill.
fn check_size(bucket: &Bucket, topics: &[Topic]) -> Result<()> {
    let retained_bytes = topics.len() as u64 * RETENTION_SECONDS * RECORDS_PER_SECOND * RECORD_BYTES;
    let stored_bytes = bucket.stored_bytes();
    if stored_bytes > 3 * retained_bytes {
        return Err(format!("the bucket holds {stored_bytes} bytes, where retention keeps {retained_bytes}").into());
    }
    Ok(())
}
