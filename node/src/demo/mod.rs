//! `firn demo`: the real node, the real load generator and a simulated S3, in one process.

mod place;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use firn_engine::EngineSettings;
use firn_loadgen::{Progress, Report, Target, TiersOptions};
use firn_settings::{Fraction, Millis, Size};
use firn_sim_bucket::{Distance, SimBucket};
use firn_store::S3Access;
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tracing::Level;

use crate::config::{Config, ConfigFlags, LogFormat, PlaceSettings, Variables};
use crate::failure::Failure;
use crate::process;
use crate::report::print;
use crate::resources::{Allowance, ResourceFlags, Resources};
use crate::wiring::Blueprint;

const DISTANCE: Distance = Distance::S3;
const ANY_PORT: &str = "127.0.0.1:0";
const EVICTION_TIMEOUT: Millis = Millis(60_000);

#[derive(clap::Args)]
#[command(mut_arg("config", |flag| flag.help("A TOML file of settings")))]
pub struct DemoFlags {
    /// Where to make the throwaway directory [default: the first on a real disk of the current directory, the cache
    /// directory, /var/tmp, the temporary directory and the home directory]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// How much to read from the bucket; the other rows are sized to match
    #[arg(long, value_name = "SIZE", default_value_t = TiersOptions::default().remote_bytes)]
    size: Size,
    /// How long the paced appends last
    #[arg(long, value_name = "TIME", default_value_t = TiersOptions::default().duration)]
    duration: Millis,
    /// The node's memory for caches and buffers [default: 1GiB, and at most half of the machine's or cgroup's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    #[command(flatten)]
    config: ConfigFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn demo(flags: DemoFlags) -> Result<(), Failure> {
    let (ending, ended) = mpsc::channel::<Result<Report, Failure>>();
    let interrupt = ending.clone();
    process::watch_signals(&[SIGINT, SIGTERM, SIGHUP], move |signal| {
        let _ = interrupt.send(Err(Failure { status: 128 + signal as u8, sentence: "interrupted".to_owned() }));
    })?;
    process::start_log(Level::WARN, LogFormat::Text);
    // The variables may be those of a real node.
    let mut config = Config::load(&flags.config, &Variables::default(), &[])?;
    let place = &mut config.place;
    let is_placed = *place != PlaceSettings::default() || config.bucket != Default::default();
    if is_placed || config.auth != Default::default() || config.tls != Default::default() {
        return Err(Failure::cannot_run("the demo takes no setting for sign-in, for TLS or for where the node runs"));
    }
    [place.kafka_listen, place.pulsar_listen, place.admin_listen] = [ANY_PORT; 3].map(str::to_owned);
    // The rows that read from the disk need their segments to stay there, however full others have made it.
    let threshold = &mut config.node.engine.eviction_threshold;
    if *threshold == EngineSettings::default().eviction_threshold {
        *threshold = Fraction(1.0);
    }
    let resources = flags.resources()?;
    let memory = resources.memory;
    let log = &config.node.log;
    let log_bytes = log.reserve_bytes.bytes() + log.checkpoint_bytes.bytes();
    let directory = place::create(flags.data_dir.as_deref(), flags.written_bytes(memory) + log_bytes)?;

    let bucket =
        firn_sim_bucket::Options { distance: DISTANCE, threads: resources.store_threads, on_thread_start: None };
    let bucket = SimBucket::start_with(bucket)
        .map_err(|error| Failure::cannot_run(format!("cannot start the simulated bucket on loopback: {error}")))?;
    let fail = ending.clone();
    let blueprint = Blueprint {
        data_dir: directory.path().join("data"),
        remote: bucket.url("demo").parse().map_err(Failure::cannot_run)?,
        s3: Some(access(&bucket)),
        resources,
        config,
        on_prefix_lost: Arc::new(move |error| drop(fail.send(Err(Failure::failed(error))))),
    };
    let node = blueprint.start()?;
    let filesystem = node.filesystem.clone();
    let _ = writeln!(io::stderr(), "A throwaway node is running in {} ({filesystem}).", directory.path().display());

    let target = Target::new(node.kafka_address.to_string());
    let options = flags.load(format!("http://{}/metrics", node.admin_address));
    process::spawn("firn-loadgen", move || {
        let outcome = firn_loadgen::tiers(&target, &options, Progress::Stderr);
        let _ =
            ending.send(outcome.map_err(|error| Failure { status: error.exit_status(), sentence: error.to_string() }));
    })?;
    let outcome = ended.recv().map_err(Failure::failed).flatten();
    node.abandon();
    if let Err(error) = directory.close() {
        tracing::warn!("cannot remove the throwaway directory: {error}");
    }

    let report = outcome?;
    let passed = report.passed();
    show(report, &filesystem, memory, flags.json)?;
    if passed { Ok(()) } else { Err(Failure::failed("the node's counters did not confirm every row")) }
}

impl DemoFlags {
    /// One shard, as the load is one partition. The load generator and the bucket need the other cores.
    fn resources(&self) -> Result<Resources, Failure> {
        let allowed = Allowance::of_this_process();
        let cores = allowed.cores.0.last().map(usize::to_string);
        let flags = ResourceFlags { cores, helper_cores: None, memory: self.memory };
        let resources = Resources::plan(&flags, &allowed).map_err(Failure::cannot_run)?;
        if self.size.bytes() < 1 << 20 {
            return Err(Failure::cannot_run("--size must be at least 1MiB"));
        }
        if self.written_bytes(resources.memory).saturating_add(resources.memory.bytes()) > allowed.memory_bytes {
            let sentence =
                "the node and the simulated bucket would not fit in memory: give a smaller --size or --memory";
            return Err(Failure::cannot_run(sentence));
        }
        Ok(resources)
    }

    /// Roughly: the remote range, the local one, and enough more to push both out of the tail cache.
    fn written_bytes(&self, memory: Size) -> u64 {
        self.size.bytes().saturating_mul(2).saturating_add(memory.bytes() / 4)
    }

    fn load(&self, metrics_url: String) -> TiersOptions {
        let usual = TiersOptions::default();
        let scale =
            |size: Size| Size((i128::from(size.0) * i128::from(self.size.0) / i128::from(usual.remote_bytes.0)) as i64);
        TiersOptions {
            metrics: Some(metrics_url),
            topic: Some("demo".to_owned()),
            remote_bytes: self.size,
            local_bytes: scale(usual.local_bytes),
            repeated_bytes: scale(usual.repeated_bytes),
            segment_bytes: scale(usual.segment_bytes).clamp(Size(1 << 20), Size(1 << 30)),
            duration: self.duration,
            eviction_timeout: EVICTION_TIMEOUT,
            ..usual
        }
    }
}

/// Stated in full, so that nothing in the environment can send the demo to a real bucket.
fn access(bucket: &SimBucket) -> S3Access {
    S3Access {
        endpoint: bucket.endpoint(),
        region: SimBucket::REGION.to_owned(),
        access_key: SimBucket::ACCESS_KEY.to_owned(),
        secret_key: SimBucket::SECRET_KEY.to_owned(),
    }
}

fn show(mut report: Report, filesystem: &str, memory: Size, is_json: bool) -> Result<(), Failure> {
    let first_byte_ms = DISTANCE.first_byte.as_millis() as u64;
    let mb_per_second = DISTANCE.bytes_per_second.unwrap_or_default() / 1_000_000;
    report
        .notes
        .push(format!("The node is real: one shard with {memory} of memory, io_uring and O_DIRECT on {filesystem}."));
    report.notes.push(format!(
        "The bucket is simulated: an S3 server in this process, {first_byte_ms} ms to the first byte and \
         {mb_per_second} MB/s a connection."
    ));
    if cfg!(debug_assertions) {
        report.notes.push("This is a debug build, which is many times slower than one made with --release.".to_owned());
    }
    let mut json = json!(report);
    json["passed"] = report.passed().into();
    json["node"] = json!({ "shards": 1, "memory_bytes": memory.bytes(), "filesystem": filesystem });
    json["bucket"] = json!({ "simulated": true, "first_byte_ms": first_byte_ms, "mb_per_second": mb_per_second });
    print(&format!("\n{report}\n"), is_json.then_some(json))
}
