//! Starts logs as a node does, and writes and reads records that can be told apart.

use std::path::PathBuf;
use std::rc::Rc;

use firn_io::sim::Simulation;
use firn_io::{Disk, Reply, wall_ms};
use firn_log::*;
use firn_metrics::Registry;
use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset, PartitionId, TopicId};
use firn_settings::Size;

pub const KIB: usize = 1 << 10;

/// Small enough that a short workload goes through every mechanism.
pub fn small(disk: Disk) -> LogOptions {
    let settings =
        LogSettings { journal_file_bytes: Size(64 << 10), checkpoint_bytes: Size(96 << 10), ..Default::default() };
    let budget = LogBudget {
        tail_cache_bytes: 60 * KIB,
        unwritten_bytes: 200 * KIB,
        read_ahead_bytes: 4096 * KIB,
        index_bytes: KIB,
        producer_bytes: 20 * KIB,
        open_files: 2,
    };
    LogOptions {
        disk,
        root: "/data".into(),
        settings: LogSettings { reserve_bytes: Size(64 << 10), ..settings },
        budget,
        full_shards: FullShards::default(),
    }
}

pub fn id(index: usize) -> PartitionId {
    PartitionId { topic: TopicId([7; 16]), index: index as u32 }
}

pub struct Rig {
    pub logs: Vec<Rc<Log>>,
    pub metrics: Registry,
    pub segment_bytes: u64,
}

impl Rig {
    pub async fn start(options: LogOptions, shards: usize) -> Result<Self, RecoveryError> {
        options.disk.create_directory(&options.root).await?;
        let old = Roster::open(&options.disk, &options.root).await?;
        let mut parts: Vec<Recovered> = (0..shards).map(|_| Recovered::default()).collect();
        for journal in &old.journals {
            let recovered = replay(&options, *journal).await?;
            recovered
                .partitions
                .into_iter()
                .for_each(|each| parts[each.id.index as usize % shards].partitions.push(each));
            parts[0].tables.extend(recovered.tables);
        }
        let (mut logs, metrics) = (Vec::new(), Registry::default());
        for part in parts {
            logs.push(Log::open(options.clone(), part, &metrics).await?);
        }
        let next = Roster { journals: logs.iter().map(|log| log.journal()).collect() };
        let mut old_files = old.hand_over(&next, &options.disk, &options.root).await?;
        logs.iter().for_each(|log| log.start(std::mem::take(&mut old_files)));
        Ok(Self { logs, metrics, segment_bytes: 150 << 10 })
    }

    pub fn open(&self, index: usize) -> (&Rc<Log>, Rc<Partition>) {
        let log = &self.logs[index % self.logs.len()];
        (log, log.ensure_partition(id(index), &id(index).folder("topic")))
    }

    pub fn stage(&self, index: usize, batch: Batch) -> Result<Appended, AppendError> {
        let (log, partition) = self.open(index);
        let options = AppendOptions {
            epoch: Epoch(0),
            now_ms: wall_ms(),
            segment_bytes: self.segment_bytes,
            segment_ms: i64::MAX,
            charge_bytes: batch.size_bytes(),
        };
        log.append(&partition, batch, &options)
    }

    pub fn acknowledged(&self, index: usize) -> Reply<()> {
        let (answer, reply) = Reply::channel();
        self.open(index).0.when_durable(move || answer.send(()).unwrap_or_default());
        reply
    }

    /// Appends one record for each of `marks`, and waits for each in turn.
    pub async fn append(&self, index: usize, marks: std::ops::Range<u64>, size_bytes: usize) {
        for mark in marks {
            self.stage(index, batch(mark, size_bytes, None)).unwrap();
            self.acknowledged(index).await.unwrap();
        }
    }

    pub async fn read(&self, index: usize, offset: u64, max_bytes: usize) -> Result<Vec<Batch>, ReadError> {
        let (log, partition) = self.open(index);
        match partition.read_tail(Offset(offset), max_bytes) {
            Some(gathered) => Ok(gathered.batches),
            None => Ok(log.read(&partition, Offset(offset), max_bytes).await?.batches),
        }
    }

    /// The marks of the records from `offset` to the end. Every byte is checked.
    pub async fn marks(&self, index: usize, mut offset: u64) -> Result<Vec<u64>, ReadError> {
        let mut marks = Vec::new();
        while offset < self.open(index).1.bounds().end.0 {
            let batches = self.read(index, offset, 100 * KIB).await?;
            assert!(!batches.is_empty(), "a read at {offset} made no progress");
            for batch in batches {
                assert_eq!(batch.base_offset().0, offset);
                marks.push(mark_of(&batch));
                offset += 1;
            }
        }
        Ok(marks)
    }

    pub fn metric(&self, name: &str) -> u64 {
        let text = self.metrics.encode();
        text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).expect(name)
    }
}

fn value(mark: u64, size_bytes: usize) -> Vec<u8> {
    (!mark).to_le_bytes().repeat(size_bytes.div_ceil(8))
}

/// One record whose timestamp and value follow from `mark`. With a sequence, it is producer 1's.
pub fn batch(mark: u64, size_bytes: usize, sequence: Option<i32>) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    sequence.map(|sequence| builder.producer(1, 0, sequence));
    builder.push(mark as i64, None, Some(&value(mark, size_bytes)), &[]);
    Batch::from_stored(builder.finish()).unwrap()
}

pub fn mark_of(batch: &Batch) -> u64 {
    batch.verify_crc().unwrap();
    let records = batch.records(usize::MAX).unwrap();
    let record = records.iter().next().unwrap();
    let found = record.value.unwrap();
    assert!(found == value(record.timestamp_ms as u64, found.len()));
    record.timestamp_ms as u64
}

pub fn files(simulation: &Simulation, ending: &str) -> Vec<PathBuf> {
    simulation.faults().files().into_iter().filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}
