//! The `produce` command.

use std::num::NonZeroU64;

use firn_settings::Millis;

use crate::client::Cluster;
use crate::error::require;
use crate::meter::Clock;
use crate::output::table::plural;
use crate::pacing::{Lane, records_in};
use crate::producer::{Load, Producer};
use crate::report::Row;
use crate::signals::Signals;
use crate::{Error, Progress, Report, Shape, Target, pulsar};

const DEFAULT_DURATION: Millis = Millis(10_000);

/// What to write.
#[derive(Clone, Debug, clap::Args)]
pub struct ProduceOptions {
    /// The topic, which is created if it does not exist
    #[arg(long)]
    pub topic: String,
    /// Partitions of the topic, if it has to be created
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(i32).range(1..))]
    pub partitions: i32,
    /// Records a second [default: as fast as the broker takes them]
    #[arg(long, value_name = "N")]
    pub rate: Option<NonZeroU64>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    pub records: Option<NonZeroU64>,
    /// Stop after this long [default: 10s, unless --records is given]
    #[arg(long, value_name = "TIME")]
    pub duration: Option<Millis>,
    #[command(flatten)]
    pub shape: Shape,
}

/// Writes to every partition of a topic in turn, and measures how soon records are acknowledged.
pub fn produce(target: &Target, options: &ProduceOptions, progress: Progress) -> Result<Report, Error> {
    options.shape.check()?;
    let duration = options.duration.or(options.records.is_none().then_some(DEFAULT_DURATION)).map(Millis::duration);
    require(duration.is_none_or(|duration| !duration.is_zero()), "--duration must be above 0")?;
    let records = options.records.map(NonZeroU64::get);
    let load = Load { rate: options.rate, records, duration };
    let due = duration.zip(options.rate).map(|(duration, rate)| records_in(duration, rate));

    let bar = || progress.step("Producing", due.into_iter().chain(records).min());
    let tally = if target.is_pulsar() {
        pulsar::produce(target, options, load, bar)?
    } else {
        let mut cluster = Cluster::connect(target)?;
        if !cluster.has_topic(&options.topic)? {
            cluster.create_topic(&options.topic, options.partitions, &[])?;
        }
        let mut producer = Producer::new(&mut cluster, &options.topic, &options.shape.into(), Lane::ONLY)?;
        let bar = bar();
        producer.run(&mut cluster, load, Clock::starting_now(), &Signals::default(), &bar)?.measured
    };

    let row = Row::of_appends(options.rate.is_some(), &tally);
    let note =
        format!("The broker acknowledged {} record{} in {:.2} s.", row.records, plural(row.records), row.seconds);
    Ok(Report { topic: options.topic.clone(), rows: vec![row], notes: vec![note] })
}
