//! Records to offload. Every batch can be made again from its offset, so any read can be checked.

use std::rc::Rc;

use firn_io::sim::Simulation;
use firn_log::{AppendOptions, Frame, Log, LogBudget, LogOptions, LogSettings, Recovered, SealedSegment, Summary};
use firn_metrics::Registry;
use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset};
use firn_settings::Size;
use firn_store::Version;

use super::rig::{CLAIM, FOLDER, ID, Rig};
use crate::RemoteLog;
use crate::format::{AttemptId, Chunk, Index, Link, State, data_header};

/// Each batch holds two records.
pub const STEP: u64 = 2;

/// Rises, but for one early record that is far ahead of its neighbours.
pub fn timestamp_ms(offset: u64) -> i64 {
    if offset == 200 { 15_000 } else { offset as i64 * 10 }
}

pub fn batch(offset: u64, value_bytes: usize) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.push(timestamp_ms(offset), None, Some(&offset.to_le_bytes().repeat(value_bytes / 8)), &[]);
    builder.push(timestamp_ms(offset), None, None, &[]);
    let mut batch = Batch::from_stored(builder.finish()).unwrap();
    batch.place(Offset(offset), Epoch(0));
    batch
}

/// A batch of an idempotent producer, whose state its segment then ends with.
pub fn with_producer(offset: u64) -> Batch {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.producer(77, 0, offset as i32);
    builder.push(0, None, None, &[]).push(0, None, None, &[]);
    Batch::from_stored(builder.finish()).unwrap()
}

/// Real segments, each of that many batches, on a machine of their own.
pub fn sealed(batch_counts: &[usize], value_bytes: usize) -> (Simulation, Vec<SealedSegment>) {
    sealed_from(batch_counts, value_bytes, |offset| batch(offset, value_bytes))
}

/// `batch` makes the one at an offset, of [`STEP`] records.
pub fn sealed_from(
    batch_counts: &[usize],
    value_bytes: usize,
    batch: impl Fn(u64) -> Batch,
) -> (Simulation, Vec<SealedSegment>) {
    let machine = Simulation::new(0);
    let settings =
        LogSettings { journal_file_bytes: Size(1 << 20), reserve_bytes: Size(1 << 20), ..Default::default() };
    let budget = LogBudget {
        tail_cache_bytes: 1 << 20,
        unwritten_bytes: 64 << 20,
        read_ahead_bytes: 1 << 20,
        index_bytes: 1 << 20,
        producer_bytes: 1 << 20,
        open_files: 64,
    };
    let options =
        LogOptions { disk: machine.disk(), root: "/data".into(), settings, budget, full_shards: Default::default() };
    let segments = machine.run(async {
        options.disk.create_directory("/data/journal".as_ref()).await.unwrap();
        let log = Log::open(options, Recovered::default(), &Registry::default()).await.unwrap();
        log.start(Vec::new());
        let (partition, mut offset) = (log.ensure_partition(ID, FOLDER), 0);
        for &count in batch_counts {
            for _ in 0..count {
                let (segment_bytes, segment_ms, charge_bytes) = (u64::MAX, i64::MAX, value_bytes);
                let options = AppendOptions { epoch: Epoch(0), now_ms: 0, segment_bytes, segment_ms, charge_bytes };
                log.append(&partition, batch(offset), &options).unwrap();
                offset += STEP;
            }
            log.roll(&partition);
        }
        while partition.sealed_offset() < Offset(offset) {
            log.next_sealed().await;
        }
        log.open_sealed(&partition, Offset(0), batch_counts.len()).await.unwrap()
    });
    (machine, segments.unwrap())
}

/// Stores segments of 256 KiB chunks as offload would, without the copies of them that a simulated disk keeps.
pub async fn plant(rig: &Rig, segment_count: u64, segment_chunks: u64) -> Rc<RemoteLog> {
    let (log, attempt, mut offset, mut links) = (rig.open().await, AttemptId([7; 16]), 0, Vec::new());
    for number in 0..segment_count {
        let mut link = Link::segment(attempt, summary(number, offset..offset + segment_chunks * 4 * STEP));
        let name = link.name();
        let (mut data, mut chunks) = (data_header(ID, name).to_vec(), Vec::new());
        for _ in 0..segment_chunks {
            let (position, base_offset) = (data.len(), Offset(offset));
            for _ in 0..4 {
                Frame::new(batch(offset, rig.value_bytes), 0).write(|piece| data.extend_from_slice(piece));
                offset += STEP;
            }
            let positions = position as u64..data.len() as u64;
            let extent = firn_log::Extent { offsets: base_offset..Offset(offset), positions, max_timestamp_ms: 0 };
            chunks.push(Chunk::seal(&extent, data[position..].to_vec().into(), position as u64).unwrap().0);
        }
        let index = Index::new(name, chunks, None).encode(ID);
        (link.data_bytes, link.index_bytes) = (data.len() as u64, index.len() as u32);
        link.summary.size_bytes = link.data_bytes;
        data.shrink_to_fit();
        rig.store.insert(&name.log_key(FOLDER), data);
        rig.store.insert(&name.index_key(FOLDER), index);
        links.push(link);
    }
    let mut head = log.head().successor(attempt, CLAIM);
    rig.machine.disk().create_directory(&crate::format::Name::pages_directory(&log.directory)).await.unwrap();
    for (name, bytes) in head.append(ID, &links) {
        rig.machine.disk().write_whole(&name.page_path(&log.directory), &bytes).await.unwrap();
    }
    log.save(State { head: Rc::new(head), version: Some(Version("planted".into())), ..State::default() })
        .await
        .unwrap();
    log
}

pub fn summary(number: u64, offsets: std::ops::Range<u64>) -> Summary {
    Summary {
        number: firn_log::SegmentNumber(number),
        base_offset: Offset(offsets.start),
        end_offset: Offset(offsets.end),
        size_bytes: 100,
        max_timestamp_ms: offsets.end as i64,
        first_append_ms: 1,
        last_append_ms: 2,
    }
}
