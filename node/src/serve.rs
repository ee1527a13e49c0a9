//! `firn serve`: runs a node until it is told to stop.

use std::sync::Arc;
use std::sync::mpsc;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::config::{Config, ConfigFlags, Variables};
use crate::failure::Failure;
use crate::process;
use crate::resources::ResourceFlags;
use crate::wiring::{Blueprint, Running};

/// Below the 30 seconds after which Kubernetes sends SIGKILL, so that the reason reaches the log.
const STOP_PATIENCE: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct ServeFlags {
    /// Where the journals and local segments are kept; its filesystem must support O_DIRECT [default: ./firn-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The bucket, as file:///dir, s3://bucket/prefix, gs://bucket/prefix or az://container/prefix [default:
    /// s3BucketName, or else the folder `remote` in the data directory]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Where Kafka clients connect; port 0 takes a free one [default: 127.0.0.1:9092]
    #[arg(long, value_name = "HOST:PORT")]
    kafka_listen: Option<String>,
    /// Where Kafka clients are told to connect, behind NAT or in a container; it sets advertised.listeners [default:
    /// the address that each client reached]
    #[arg(long, value_name = "HOST:PORT")]
    kafka_advertise: Option<String>,
    /// Where Pulsar clients connect; port 0 takes a free one [default: 127.0.0.1:6650]
    #[arg(long, value_name = "HOST:PORT")]
    pulsar_listen: Option<String>,
    /// Where Pulsar clients are told to connect, behind NAT or in a container; it sets pulsar.advertised.address
    /// [default: the address that each client reached]
    #[arg(long, value_name = "HOST:PORT")]
    pulsar_advertise: Option<String>,
    /// Where the status page, /ready, /metrics and the other routes are served; port 0 takes a free one [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT")]
    admin_listen: Option<String>,
    /// Listen beyond loopback although clients need not sign in; it sets auth.allow.anonymous
    #[arg(long)]
    allow_anonymous: bool,
    #[command(flatten)]
    resources: ResourceFlags,
    #[command(flatten)]
    config: ConfigFlags,
    /// The least that is logged: error, warn, info or debug [default: info]
    #[arg(long, value_name = "LEVEL")]
    log_level: Option<String>,
    /// How the log is written: text, or json for one object a line [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
}

enum Event {
    Started(Box<Running>),
    Signalled,
    Failed(Failure),
}

pub fn serve(flags: ServeFlags) -> Result<(), Failure> {
    let (events, arrivals) = mpsc::channel();
    let signals = events.clone();
    process::watch_signals(&[SIGTERM, SIGINT], move |_| drop(signals.send(Event::Signalled)))?;
    let (config, failures) = (flags.load()?, events.clone());
    process::start_log(config.place.log_level.0, config.place.log_format);
    Variables::of_process().misspelt().iter().for_each(|sentence| tracing::warn!("{sentence}"));
    let on_prefix_lost = move |error| drop(failures.send(Event::Failed(Failure::cannot_run(error))));
    let blueprint = Blueprint::of(config, Arc::new(on_prefix_lost))?;
    process::spawn("firn-start", move || {
        let _ = events.send(blueprint.start().map_or_else(Event::Failed, |node| Event::Started(Box::new(node))));
    })?;

    let mut running = None;
    let outcome = loop {
        match arrivals.recv() {
            Ok(Event::Started(node)) => running = Some(node),
            Ok(Event::Failed(failure)) => break Err(failure),
            Ok(Event::Signalled) | Err(_) => break Ok(()),
        }
    };
    // Start-up is safe to cut short at any point, as it must be for a crash.
    outcome.and(running.map_or(Ok(()), |running| stop(*running)))
}

fn stop(running: Running) -> Result<(), Failure> {
    let (done, stopped) = mpsc::channel();
    process::spawn("firn-stop", move || {
        running.stop();
        let _ = done.send(());
    })?;
    stopped.recv_timeout(STOP_PATIENCE).map_err(|_| {
        Failure::failed(format!(
            "the last checkpoint did not finish in {STOP_PATIENCE:?}, so the next start will replay the journal: check \
             the disk"
        ))
    })
}

impl ServeFlags {
    pub fn load(&self) -> Result<Config, Failure> {
        let named = [
            ("--data-dir", "data.dir", self.data_dir.clone()),
            ("--remote", "remote.url", self.remote.clone()),
            ("--kafka-listen", "kafka.listen", self.kafka_listen.clone()),
            ("--kafka-advertise", "advertised.listeners", self.kafka_advertise.clone()),
            ("--pulsar-listen", "pulsar.listen", self.pulsar_listen.clone()),
            ("--pulsar-advertise", "pulsar.advertised.address", self.pulsar_advertise.clone()),
            ("--admin-listen", "admin.listen", self.admin_listen.clone()),
            ("--allow-anonymous", "auth.allow.anonymous", self.allow_anonymous.then(|| true.to_string())),
            ("--cores", "cores", self.resources.cores.clone()),
            ("--helper-cores", "helper.cores", self.resources.helper_cores.clone()),
            ("--memory", "memory", self.resources.memory.map(|size| size.0.to_string())),
            ("--log-level", "log.level", self.log_level.clone()),
            ("--log-format", "log.format", self.log_format.clone()),
        ];
        Config::load(&self.config, &Variables::of_process(), &named)
    }
}
