//! What the processor does for each request and batch.

mod batches;

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use firn_kafka_wire::fetch::{FetchResponse, FetchedPartition, FetchedTopic};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceTopic};
use firn_kafka_wire::{RecordSet, RequestHeader, encode_request, encode_response};
use firn_log::{Frame, Verified};
use firn_records::{Batch, Checks};

const PRODUCE_VERSION: i16 = 13;
const FETCH_VERSION: i16 = 18;
/// As much as a consumer asks of one partition.
const FETCH_BYTES: usize = 1 << 20;

fn for_each_batch(criterion: &mut Criterion, name: &str, measure: fn(&mut Bencher, &Bytes)) {
    let mut group = criterion.benchmark_group(name);
    for (shape, bytes) in batches::batches() {
        group.throughput(Throughput::Bytes(bytes.len() as u64)).bench_with_input(shape, &bytes, measure);
    }
}

fn stored(bytes: &Bytes) -> Batch {
    Batch::from_stored(bytes.clone()).unwrap()
}

fn records(criterion: &mut Criterion) {
    for_each_batch(criterion, "batch_check", |bencher, bytes| {
        bencher.iter(|| Batch::check(black_box(bytes).clone(), Checks::default()).unwrap());
    });
    for_each_batch(criterion, "frame_checksum", |bencher, bytes| {
        let batch = Batch::check(bytes.clone(), Checks::default()).unwrap();
        bencher.iter(|| Frame::new(black_box(&batch).clone(), 1));
    });
    for_each_batch(criterion, "frame_verify", |bencher, bytes| {
        let (batch, mut framed) = (stored(bytes), Vec::new());
        let offsets = batch.base_offset()..batch.end_offset();
        Frame::new(batch, 1).write(|piece| framed.extend_from_slice(piece));
        let framed = Bytes::from(framed);
        bencher.iter(|| assert_eq!(Verified::check(black_box(&framed).clone(), offsets.clone()).fault, None));
    });
}

fn messages(criterion: &mut Criterion) {
    for_each_batch(criterion, "produce_decode", |bencher, bytes| {
        let partition_data = vec![ProducePartition { index: 0, records: Some(bytes.clone()) }];
        let topic_data = vec![ProduceTopic { partition_data, ..Default::default() }];
        let request = ProduceRequest { acks: -1, topic_data, ..Default::default() };
        let without_size = encode_request(1, PRODUCE_VERSION, "client", &request).unwrap().to_bytes().slice(4..);
        bencher.iter(|| {
            let mut frame = black_box(&without_size).clone();
            RequestHeader::decode(&mut frame).unwrap().decode_body::<ProduceRequest>(&frame, 1 << 20).unwrap()
        });
    });

    let mut group = criterion.benchmark_group("fetch_encode_1MiB");
    for (shape, bytes) in batches::batches() {
        let records = RecordSet::Batches(vec![stored(&bytes); FETCH_BYTES / bytes.len()]);
        group.throughput(Throughput::Bytes(records.size_bytes() as u64));
        let partitions = vec![FetchedPartition { records, ..Default::default() }];
        let response =
            FetchResponse { responses: vec![FetchedTopic { partitions, ..Default::default() }], ..Default::default() };
        group.bench_function(shape, |bencher| {
            bencher.iter(|| encode_response(1, FETCH_VERSION, black_box(&response)).unwrap())
        });
    }
}

criterion_group!(benches, records, messages);
criterion_main!(benches);
