//! The log on a real shard and the disk under the target directory.

mod batches;

use std::hint::black_box;
use std::path::Path;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use firn_io::{Disk, GateLimits, Reply, run_unpinned, wall_ms};
use firn_log::{AppendOptions, Log, LogBudget, LogOptions, Partition, Recovered, Roster};
use firn_metrics::Registry;
use firn_records::{Batch, Checks, Epoch, Offset, PartitionId, TopicId};

const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Operation {
    /// One batch at a time, from the append until it is durable.
    AppendAndCommit,
    /// The newest batch, as a consumer that keeps up reads it.
    ReadTail,
}

async fn open(root: &Path) -> (Rc<Log>, Rc<Partition>) {
    let budget = LogBudget {
        tail_cache_bytes: 100 * MIB,
        unwritten_bytes: 80 * MIB,
        read_ahead_bytes: 32 * MIB,
        index_bytes: 8 * MIB,
        producer_bytes: 8 * MIB,
        open_files: 64,
    };
    let disk = Disk::real(GateLimits::default());
    let (settings, full_shards) = Default::default();
    let options = LogOptions { disk: disk.clone(), root: root.to_owned(), settings, budget, full_shards };
    let roster = Roster::open(&disk, root).await.unwrap();
    let log = Log::open(options, Recovered::default(), &Registry::default()).await.unwrap();
    log.start(roster.hand_over(&Roster { journals: vec![log.journal()] }, &disk, root).await.unwrap());
    let id = PartitionId { topic: TopicId([1; 16]), index: 0 };
    let partition = log.ensure_partition(id, &id.folder("bench"));
    (log, partition)
}

async fn commit(log: &Rc<Log>, partition: &Rc<Partition>, batch: &Batch) -> Offset {
    let options = AppendOptions {
        epoch: Epoch(0),
        now_ms: wall_ms(),
        segment_bytes: 1 << 30,
        segment_ms: i64::MAX,
        charge_bytes: batch.size_bytes(),
    };
    let appended = log.append(partition, batch.clone(), &options).unwrap();
    let (answer, durable) = Reply::channel();
    log.when_durable(move || answer.send(()).unwrap_or_default());
    durable.await.unwrap();
    appended.base_offset
}

/// Times as many operations as each order asks for. Criterion blocks, so it cannot run on the shard itself.
async fn serve(operation: Operation, batch: Batch, orders: mpsc::Receiver<u64>, times: mpsc::Sender<Duration>) {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (log, partition) = open(directory.path()).await;
    let first = commit(&log, &partition, &batch).await;
    for count in orders {
        let start = Instant::now();
        for _ in 0..count {
            match operation {
                Operation::AppendAndCommit => drop(commit(&log, &partition, &batch).await),
                Operation::ReadTail => drop(black_box(partition.read_tail(black_box(first), MIB).unwrap())),
            }
        }
        times.send(start.elapsed()).unwrap();
    }
    log.close().await;
}

fn log(criterion: &mut Criterion) {
    for (name, operation) in [("append_and_commit", Operation::AppendAndCommit), ("tail_read", Operation::ReadTail)] {
        let mut group = criterion.benchmark_group(name);
        group.sampling_mode(SamplingMode::Flat);
        for (shape, bytes) in batches::batches() {
            let batch = Batch::check(bytes, Checks::default()).unwrap();
            group.throughput(Throughput::Bytes(batch.size_bytes() as u64));
            let ((order, orders), (times, timed)) = (mpsc::channel(), mpsc::channel());
            let shard = thread::spawn(move || run_unpinned(move || serve(operation, batch, orders, times)).unwrap());
            group.bench_function(shape, |bencher| {
                bencher.iter_custom(|count| {
                    order.send(count).unwrap();
                    timed.recv().unwrap()
                });
            });
            drop(order);
            shard.join().unwrap();
        }
    }
}

criterion_group!(benches, log);
criterion_main!(benches);
