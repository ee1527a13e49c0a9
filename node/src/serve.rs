//! `firn serve`: runs a node until it is told to stop.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::Level;

use crate::config::{Config, ConfigFlags};
use crate::failure::Failure;
use crate::process;
use crate::resources::{Allowance, ResourceFlags, Resources};
use crate::wiring::offline::{absolute, locate_bucket};
use crate::wiring::{Blueprint, Running};

/// Below the 30 seconds after which Kubernetes sends SIGKILL, so that the reason reaches the log.
const STOP_PATIENCE: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct ServeFlags {
    /// Where the journals and local segments are kept; its filesystem must support O_DIRECT
    #[arg(long, value_name = "DIR", default_value = "./firn-data")]
    data_dir: PathBuf,
    /// The bucket, as file:///dir, s3://bucket/prefix, gs://bucket/prefix or az://container/prefix [default:
    /// s3BucketName, or else the folder `remote` in the data directory]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// Where Kafka clients connect; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    kafka_listen: String,
    /// Where Kafka clients are told to connect, behind NAT or in a container; it sets advertised.listeners [default:
    /// the address that each client reached]
    #[arg(long, value_name = "HOST:PORT")]
    kafka_advertise: Option<String>,
    /// Where Pulsar clients connect; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:6650")]
    pulsar_listen: String,
    /// Where Pulsar clients are told to connect, behind NAT or in a container; it sets pulsar.advertised.address
    /// [default: the address that each client reached]
    #[arg(long, value_name = "HOST:PORT")]
    pulsar_advertise: Option<String>,
    /// Where /ready, /metrics and the routes of `firn topic` are served; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    admin_listen: String,
    #[command(flatten)]
    resources: ResourceFlags,
    #[command(flatten)]
    config: ConfigFlags,
    /// The least that is logged: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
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
    process::start_log(flags.log_level);
    let blueprint = flags.into_blueprint(events.clone())?;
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
    fn into_blueprint(self, events: Sender<Event>) -> Result<Blueprint, Failure> {
        let data_dir = absolute(&self.data_dir)?;
        let mut config = Config::load(&self.config)?;
        let remote = locate_bucket(&config, self.remote.as_deref(), Some(&data_dir))?;
        for (flag, key, address) in [
            ("--kafka-advertise", "advertised.listeners", &self.kafka_advertise),
            ("--pulsar-advertise", "pulsar.advertised.address", &self.pulsar_advertise),
        ] {
            if let Some(address) = address {
                config.set(key, address).map_err(|reason| Failure::cannot_run(format!("{flag}: {reason}")))?;
            }
        }
        Ok(Blueprint {
            data_dir,
            remote,
            s3: None,
            kafka_listen: self.kafka_listen,
            pulsar_listen: self.pulsar_listen,
            admin_listen: self.admin_listen,
            resources: Resources::plan(&self.resources, &Allowance::of_this_process()).map_err(Failure::cannot_run)?,
            config,
            on_prefix_lost: Arc::new(move |error| drop(events.send(Event::Failed(Failure::cannot_run(error))))),
        })
    }
}
