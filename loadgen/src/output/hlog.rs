//! HdrHistogram's interval log: a line for each second and group, tagged with the group's name.

use std::io;
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use crate::run::Recording;

pub fn interval_log(Recording { report, seconds }: &Recording) -> io::Result<Vec<u8>> {
    let start = SystemTime::UNIX_EPOCH + Duration::from_millis(report.started_unix_ms);
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut writer = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment(&format!("Values are in ns, and maxima in ms. The first {} s are warm-up.", report.warmup_seconds))
        .with_start_time(start)
        .with_base_time(start)
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut log, &mut serializer)?;
    for index in 0..seconds.iter().map(Vec::len).max().unwrap_or(0) {
        for (group, second) in
            report.groups.iter().zip(seconds).filter_map(|(group, seconds)| Some((group, seconds.get(index)?)))
        {
            let (offset, length) = (Duration::from_secs(index as u64), Duration::from_secs(1));
            let written = writer.write_histogram(&second.latencies_ns(), offset, length, Tag::new(&group.name));
            written.map_err(|error| io::Error::other(error.to_string()))?;
        }
    }
    Ok(log)
}
