//! Measures a device from a real shard, and derives the limits of the node's I/O gate.

mod choose;
mod load;
mod settings_file;

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use firn_io::{Helpers, ShardId, ShardOptions, StartError, host, start_shard};
use serde::Serialize;

use self::choose::choose_in_flight_bytes;
use self::settings_file::SettingsFile;
use crate::error::{TuneError, cannot};
use crate::text::{printable, size};

/// Of durable 4 KiB writes, made one after another.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Latency {
    pub commits: usize,
    pub p50_us: u64,
    pub p99_us: u64,
}

impl Latency {
    fn of(mut samples_us: Vec<u32>) -> Self {
        samples_us.sort_unstable();
        let commits = samples_us.len();
        let rank = |percent: usize| samples_us.get(commits * percent / 100).map_or(0, |&sample| u64::from(sample));
        Self { commits, p50_us: rank(50), p99_us: rank(99) }
    }
}

/// The bandwidth at one depth, and the commits made meanwhile.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Point {
    pub in_flight_bytes: u64,
    pub bytes_per_second: u64,
    pub commit: Latency,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Curves {
    pub scratch_bytes: u64,
    pub commit_alone: Latency,
    pub writes: Vec<Point>,
    pub reads: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct GateSettings {
    #[serde(rename = "disk.background.max.bytes")]
    pub background_bytes: u64,
    #[serde(rename = "disk.catchup.max.bytes")]
    pub catch_up_bytes: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct DiskReport {
    pub directory: String,
    pub filesystem: String,
    #[serde(flatten)]
    pub curves: Curves,
    pub settings: GateSettings,
    pub output: String,
}

/// Measures the device under `directory` for about `duration`, and writes the settings to `output`.
///
/// Setting `stop` ends it early, with [`TuneError::Interrupted`].
pub fn tune(
    directory: &Path,
    duration: Duration,
    output: &Path,
    stop: Arc<AtomicBool>,
) -> Result<DiskReport, TuneError> {
    if !(Duration::from_millis(100)..=Duration::from_secs(600)).contains(&duration) {
        return Err(TuneError::Refused("--duration must be from 100ms to 10m, such as 10s".to_owned()));
    }
    let unusable = || cannot("measure the disk under", directory);
    let filesystem = host::filesystem_name(directory).map_err(unusable())?;
    if !directory.is_dir() {
        return Err(unusable()(ErrorKind::NotADirectory.into()));
    }
    if host::is_in_memory(directory).map_err(unusable())? {
        let directory = directory.display();
        return Err(TuneError::Refused(format!(
            "{directory} is in memory ({filesystem}): name a directory on the disk"
        )));
    }
    let file = SettingsFile::claim(output)?;

    let helpers = Helpers::start(1, &[]).map_err(|error| StartError::Other(error.to_string()))?;
    let options =
        ShardOptions { id: ShardId(0), core: host::allowed_cores().pop(), buffer_pool_bytes: 10 << 20, helpers };
    let place = directory.to_owned();
    let curves = start_shard(options, move || async move { load::measure(&place, duration, stop).await })?.join()?;

    let choose = |points| choose_in_flight_bytes(points, &curves.commit_alone).expect("every depth was measured");
    let settings = GateSettings { background_bytes: choose(&curves.writes), catch_up_bytes: choose(&curves.reads) };
    file.write(settings)?;
    let (directory, output) = (directory.display().to_string(), file.path.display().to_string());
    Ok(DiskReport { directory, filesystem, curves, settings, output })
}

impl fmt::Display for DiskReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { curves, settings, .. } = self;
        let place = printable(&format!("{} ({})", self.directory, self.filesystem));
        writeln!(out, "{place}: durable 4 KiB commits, beside sequential I/O on {}\n", size(curves.scratch_bytes))?;
        writeln!(out, "beside    in flight      MB/s   commits    p50 µs    p99 µs")?;
        let mut line = |load: &str, depth: &str, rate: &str, commit: Latency, mark: &str| {
            let Latency { commits, p50_us, p99_us } = commit;
            writeln!(out, "{load:9}{depth:>10}{rate:>10}{commits:>10}{p50_us:>10}{p99_us:>10}{mark}")
        };
        line("nothing", "", "", curves.commit_alone, "")?;
        for (load, points, chosen_bytes) in
            [("writes", &curves.writes, settings.background_bytes), ("reads", &curves.reads, settings.catch_up_bytes)]
        {
            for point in points {
                let rate = format!("{:.0}", point.bytes_per_second as f64 / 1e6);
                let mark = if point.in_flight_bytes == chosen_bytes { "  <- chosen" } else { "" };
                line(load, &size(point.in_flight_bytes), &rate, point.commit, mark)?;
            }
        }
        let output = printable(&self.output);
        writeln!(
            out,
            "\n{}\nWrote these to {output}. Use them with `firn serve --config {output}`.",
            settings.to_toml()
        )
    }
}
