//! The `run` command: connects all the clients of a workload, starts them together, and adds up what they measured.

mod reader;
mod report;
mod usage;
mod verdict;

use std::num::NonZeroU64;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::reader::Reader;
pub use self::report::{CurvePoint, Generator, Group, RunReport, SeriesPoint};
use self::usage::Usage;
use self::verdict::Crew;
use crate::client::{Cluster, Landmark};
use crate::error::require;
use crate::meter::{Clock, Meter, Second};
use crate::output::table::plural;
use crate::pacing::{Lane, unix_ns};
use crate::producer::{Load, Producer, Producing};
use crate::signals::Signals;
use crate::workload::Workload;
use crate::{Error, Progress, Target, pulsar};

/// The clock starts this far ahead for each thread, so that all are running when the first record is due.
const THREAD_START_TIME: Duration = Duration::from_millis(1);

/// A report, and the histograms behind its time series.
pub(crate) struct Recording {
    pub report: RunReport,
    /// For each group of the report.
    pub seconds: Vec<Vec<Second>>,
}

pub(crate) fn new_topic_name() -> String {
    format!("firn-loadgen-{:08x}", fastrand::u32(..))
}

/// Runs a workload, and verifies every record that its readers get.
pub(crate) fn record(target: &Target, workload: &Workload, progress: Progress) -> Result<Recording, Error> {
    workload.check().map_err(|flaw| Error::CannotRun(flaw.to_string()))?;
    let workload = &match target.is_pulsar() {
        true => pulsar::adapt(workload)?,
        false => pulsar::check_kafka_keys(workload).map(|()| workload.clone())?,
    };
    // Where this is refused, a connection beyond the limit says so.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

    let topic = choose_topic(workload)?;
    let pulsar_topic =
        target.is_pulsar().then(|| pulsar::prepare_topic(target, &topic, workload.topic.partitions)).transpose()?;
    let (ends, clients) = match &pulsar_topic {
        // A subscription counts from where it begins.
        Some(found) => (vec![0; found.partitions.len()], Clients::connect_to_pulsar(workload, found)),
        None => {
            let ends = prepare_topic(target, workload, &topic).map_err(Error::before_the_run)?;
            (ends, Clients::connect(target, workload, &topic))
        }
    };
    let clients = clients.map_err(Error::before_the_run)?;
    let mut warnings = Vec::new();
    if workload.producers.count > 0 && ends.len() != workload.topic.partitions as usize {
        let (found, wanted) = (ends.len() as u64, workload.topic.partitions);
        let partitions = format!("{found} partition{}", plural(found));
        warnings.push(format!("The topic existed with {partitions}, where the workload asks for {wanted}."));
    }
    let thread_count = (clients.producers.len() + clients.readers.len()) as u32;
    let clock = Clock { start: Instant::now() + THREAD_START_TIME * thread_count, warmup: workload.warmup.duration() };
    let partitions = ends.len();
    let crews = clients.run(workload, clock, ends, progress)?;

    let mut generator = Generator::default();
    let groups = crews.iter().map(|crew| crew.judge(&mut generator, &mut warnings)).collect();
    let finished_at = crews.iter().filter_map(|crew| crew.meter.measured_span).map(|(_, last)| last).max();
    let report = RunReport {
        name: workload.name.clone(),
        topic,
        partitions,
        bootstrap: target.bootstrap.clone(),
        workload: workload.clone(),
        started_unix_ms: unix_ns(clock.start) / 1_000_000,
        warmup_seconds: clock.warmup.as_secs_f64(),
        seconds: finished_at.map_or(0.0, |at| (at - clock.measured_from()).as_secs_f64()),
        groups,
        generator,
        warnings,
    };
    Ok(Recording { report, seconds: crews.into_iter().map(|crew| crew.meter.seconds).collect() })
}

fn choose_topic(workload: &Workload) -> Result<String, Error> {
    if workload.producers.count > 0 {
        return Ok(workload.topic.name.clone().unwrap_or_else(new_topic_name));
    }
    let named: Option<Vec<_>> = workload.reader_groups().map(|(.., readers)| readers.topic.clone()).collect();
    let topic = workload.topic.name.clone().or_else(|| named?.into_iter().next());
    topic.ok_or_else(|| Error::CannotRun("a workload without producers needs --set topic.name=NAME".into()))
}

/// Returns where each partition ends.
fn prepare_topic(target: &Target, workload: &Workload, topic: &str) -> Result<Vec<u64>, Error> {
    let mut cluster = Cluster::connect(target)?;
    let (existed, produces) = (cluster.has_topic(topic)?, workload.producers.count > 0);
    require(existed || produces, &format!("there is no topic {topic:?} to read"))?;
    if !existed {
        let settings: Vec<_> =
            workload.topic.settings.iter().map(|(name, value)| (name.as_str(), value.clone())).collect();
        cluster.create_topic(topic, workload.topic.partitions, &settings)?;
    }
    cluster.offsets(topic, Landmark::End)
}

/// The work of one reader's thread, given the clock and any deadline.
type Reading<'a> = Box<dyn FnOnce(Clock, Option<Instant>, &Signals) -> Result<Meter, Error> + Send + 'a>;

/// One entry for each thread.
#[derive(Default)]
struct Clients<'a> {
    producers: Vec<Box<dyn Producing + 'a>>,
    /// Each with the index of its group.
    readers: Vec<(usize, Reading<'a>)>,
}

fn lanes(count: u64) -> impl Iterator<Item = Lane> {
    (0..count).map(move |index| Lane { index, count })
}

impl<'a> Clients<'a> {
    fn connect(target: &Target, workload: &'a Workload, topic: &'a str) -> Result<Self, Error> {
        let mut clients = Self::default();
        for lane in lanes(workload.producers.threads.min(workload.producers.count)) {
            let mut cluster = Cluster::connect(target)?;
            let producer = Producer::new(&mut cluster, topic, &workload.producers, lane)?;
            clients.producers.push(Box::new((cluster, producer)));
        }
        for (group, (_, kind, settings)) in workload.reader_groups().enumerate() {
            let read_topic = settings.topic.as_deref().unwrap_or(topic);
            let has_producers = read_topic == topic && workload.producers.count > 0;
            for lane in lanes(settings.count) {
                let reader = Reader::connect(target, read_topic, kind, settings, lane, has_producers)?;
                clients
                    .readers
                    .push((group, Box::new(|clock, deadline, signals| reader.run(clock, deadline, signals))));
            }
        }
        Ok(clients)
    }

    fn connect_to_pulsar(workload: &'a Workload, topic: &'a pulsar::Topic) -> Result<Self, Error> {
        let mut clients = Self::default();
        for lane in lanes(workload.producers.threads) {
            clients.producers.push(Box::new(pulsar::Producer::new(topic, &workload.producers, lane)?));
        }
        for (group, (name, _, settings)) in workload.reader_groups().enumerate() {
            let subscription = pulsar::Subscription::of_readers(name, settings);
            for _ in 0..settings.count {
                let consumer = pulsar::Consumer::subscribe(topic, subscription.clone())?;
                let read = |clock, _, signals: &_| {
                    consumer.run(pulsar::Until::Produced, clock, signals, &ProgressBar::hidden())
                };
                clients.readers.push((group, Box::new(read)));
            }
        }
        Ok(clients)
    }

    fn run(
        self,
        workload: &Workload,
        clock: Clock,
        mut ends: Vec<u64>,
        progress: Progress,
    ) -> Result<Vec<Crew>, Error> {
        let duration = workload.time_limit();
        let load = Load {
            rate: NonZeroU64::new(workload.producers.rate),
            records: workload.records.map(NonZeroU64::get),
            duration,
        };
        let deadline = duration.map(|duration| clock.measured_from() + duration);
        let (signals, bar) =
            (&Signals::default(), &progress.step(&format!("Running {}", workload.name.escape_debug()), None));
        thread::scope(|scope| {
            let (mut reading, mut producing) = (Vec::new(), Vec::new());
            for (group, reader) in self.readers {
                reading
                    .push((group, spawn(scope, "reader", clock, signals, move || reader(clock, deadline, signals))?));
            }
            for mut producer in self.producers {
                let work = move || Ok((producer.run(load, clock, signals, bar)?, producer));
                producing.push(spawn(scope, "producer", clock, signals, work)?);
            }

            let (mut producers, mut open_connections) = (Crew::producers(&workload.producers, clock), Vec::new());
            for thread in producing {
                let ((meter, producer), usage): ((Meter, Box<dyn Producing>), _) = join(thread)?;
                ends.iter_mut().enumerate().for_each(|(partition, end)| *end += producer.written_to(partition));
                producers.add(meter, usage);
                // With acks=0, a broker may drop what it has yet to read from a connection that closes.
                open_connections.push(producer);
            }
            let producers = (workload.producers.count > 0).then_some(producers);
            if producers.is_some() {
                signals.final_ends.get_or_init(|| ends);
            }
            let crew = |(name, kind, settings)| Crew::readers(name, kind, settings, clock);
            let mut readers: Vec<_> = workload.reader_groups().map(crew).collect();
            for (group, thread) in reading {
                let (meter, usage) = join(thread)?;
                readers[group].add(meter, usage);
            }
            Ok(producers.into_iter().chain(readers).collect())
        })
    }
}

type Worker<'scope, T> = ScopedJoinHandle<'scope, Result<(T, Usage), Error>>;

/// Begins `work` when the clock starts. Its failure ends the run.
fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    clock: Clock,
    signals: &'scope Signals,
    work: impl FnOnce() -> Result<T, Error> + Send + 'scope,
) -> Result<Worker<'scope, T>, Error> {
    let thread = thread::Builder::new().name(name.to_owned()).spawn_scoped(scope, move || {
        signals.sleep_until(clock.start);
        let (outcome, usage) = Usage::of(work);
        Ok((signals.cancel_on_error(outcome)?, usage))
    });
    signals.cancel_on_error(thread.map_err(|error| Error::CannotRun(format!("cannot start a {name}: {error}"))))
}

fn join<T>(worker: Worker<T>) -> Result<(T, Usage), Error> {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
