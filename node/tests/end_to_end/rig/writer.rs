//! An idempotent producer that outlives its node, and knows what every offset must hold.

use std::io;

use firn_kafka_wire::list_offsets::{EARLIEST, LATEST, LATEST_TIERED};
use firn_records::{BatchBuilder, Codec};

use super::{Client, Node, eventually, require};

const BATCH_RECORDS: u64 = 3;
pub const BATCH_BYTES: usize = 96 << 10;

pub struct Writer {
    producer: (i64, i16),
    /// For each partition, the records that have been acknowledged.
    acknowledged: Vec<u64>,
    next_partition: usize,
    record_bytes: usize,
}

impl Writer {
    /// Creates the topic too.
    pub fn new(node: &Node, partitions: usize, segment_bytes: usize) -> Self {
        let mut client = node.client();
        client.create_tiered_topic(partitions as i32, segment_bytes);
        let record_bytes = BATCH_BYTES / BATCH_RECORDS as usize;
        Self { producer: client.new_producer(), acknowledged: vec![0; partitions], next_partition: 0, record_bytes }
    }

    pub fn with_record_bytes(self, record_bytes: usize) -> Self {
        Self { record_bytes, ..self }
    }

    pub fn value(&self, partition: usize, offset: u64) -> Vec<u8> {
        let stamp = format!("{partition}:{offset};").into_bytes();
        let mut value = stamp.repeat(self.record_bytes.div_ceil(stamp.len()));
        value.truncate(self.record_bytes);
        value
    }

    /// The offset of the last record in a segment's object, from the stamps that fill its value.
    pub fn last_offset_in(object: &[u8]) -> u64 {
        // Further from the end than any padding reaches, and nearer than a record is long.
        let stamps = str::from_utf8(&object[object.len() - (16 << 10)..][..64]).unwrap();
        let (_, rest) = stamps.split_once(':').unwrap();
        rest.split_once(';').unwrap().0.parse().unwrap()
    }

    /// Sends batches of three records to each partition in turn. One that was not acknowledged is sent again by the
    /// next call, and must get the same offsets whether or not it had been stored.
    pub fn write(&mut self, client: &mut Client, batches: usize) -> io::Result<()> {
        for _ in 0..batches {
            let (partition, (id, epoch)) = (self.next_partition, self.producer);
            let first = self.acknowledged[partition];
            let mut batch = BatchBuilder::new(Codec::None);
            batch.producer(id, epoch, first as i32);
            for offset in first..first + BATCH_RECORDS {
                batch.push(firn_io::wall_ms(), None, Some(&self.value(partition, offset)), &[]);
            }
            assert_eq!(client.produce(partition, batch.finish())?, first, "in partition {partition}");
            self.acknowledged[partition] += BATCH_RECORDS;
            self.next_partition = (partition + 1) % self.acknowledged.len();
        }
        Ok(())
    }

    /// Reads the whole topic. Besides what was acknowledged, only the one batch in doubt may be there.
    pub fn verify(&self, node: &Node) {
        let mut client = node.client();
        for (partition, &acknowledged) in self.acknowledged.iter().enumerate() {
            assert_eq!(client.offset(partition, EARLIEST), 0);
            let end = client.offset(partition, LATEST) as u64;
            let has_doubtful = partition == self.next_partition && end == acknowledged + BATCH_RECORDS;
            assert!(end == acknowledged || has_doubtful, "partition {partition} ends at {end}, not {acknowledged}");
            let mut next = 0;
            while next < end {
                for (offset, value) in client.fetch(partition, next, 1 << 20) {
                    assert_eq!(offset, next, "in partition {partition}");
                    assert!(value == self.value(partition, offset), "offset {offset} of partition {partition} changed");
                    next += 1;
                }
            }
        }
    }

    /// Waits until the bucket has every record, which needs a short `segment.ms`.
    #[track_caller]
    pub fn await_offload(&self, node: &Node) {
        let mut client = node.client();
        for partition in 0..self.acknowledged.len() {
            let end = client.offset(partition, LATEST);
            eventually(|| {
                let offloaded = client.offset(partition, LATEST_TIERED) + 1;
                require(offloaded == end, format!("offload of partition {partition} stands at {offloaded} of {end}"))
            });
        }
    }
}
