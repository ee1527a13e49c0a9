//! Batches from Kafka's Java client, from the builder, and damaged ones.

use bytes::Bytes;
use fastrand::Rng;
use firn_records::{Batch, BatchBuilder, BatchError, Checks, Codec, Epoch, Offset, ProducerStamp};

const LIMIT_BYTES: usize = 1 << 20;
const DEEP: Checks = Checks { compressed: true, max_decompressed_bytes: LIMIT_BYTES, ..Checks::DEFAULT };

// Stated again here, so that the tests do not rest on the layout under test.
const ATTRIBUTES_LOW: usize = 22;
const LAST_OFFSET_DELTA: usize = 23;
const MAX_TIMESTAMP: usize = 35;
const RECORD_COUNT: usize = 57;
const RECORDS: usize = 61;

/// Each line is a codec and what the Java client 4.3.1 makes of the records in `the_builder_writes_what_java_writes`.
fn java_batches() -> impl Iterator<Item = (Codec, Bytes)> {
    include_str!("java_batches.txt").lines().map(|line| {
        let (codec, hex) = line.split_once(' ').unwrap();
        let bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        (codec.parse().unwrap(), bytes.collect())
    })
}

fn timed(codec: Codec, timestamps_ms: &[i64]) -> Bytes {
    let mut builder = BatchBuilder::new(codec);
    for &timestamp_ms in timestamps_ms {
        builder.push(timestamp_ms, None, Some(b"value"), &[]);
    }
    builder.finish()
}

/// Edits a batch, then sets its length and CRC right.
fn edited(batch: &[u8], edit: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut bytes = batch.to_vec();
    edit(&mut bytes);
    let length = bytes.len() as u32 - 12;
    bytes[8..12].copy_from_slice(&length.to_be_bytes());
    let crc = crc32c::crc32c(&bytes[21..]);
    bytes[17..21].copy_from_slice(&crc.to_be_bytes());
    bytes.into()
}

fn with(batch: &[u8], start: usize, value: &[u8]) -> Bytes {
    edited(batch, |bytes| bytes[start..start + value.len()].copy_from_slice(value))
}

fn with_payload(batch: &[u8], codec: Codec, payload: &[u8]) -> Bytes {
    edited(batch, |bytes| {
        bytes[ATTRIBUTES_LOW] = codec as u8;
        bytes.splice(RECORDS.., payload.iter().copied());
    })
}

fn wire_form(batch: &Batch) -> Bytes {
    [&batch.prefix(), batch.body()].concat().into()
}

fn refusal(bytes: Bytes) -> BatchError {
    Batch::check(bytes, DEEP).unwrap_err()
}

fn offsets_and_times(batch: &Batch) -> Vec<(u64, i64)> {
    batch.records(LIMIT_BYTES).unwrap().iter().map(|record| (record.offset.0, record.timestamp_ms)).collect()
}

#[test]
fn batches_from_java_are_read_in_every_codec() {
    assert!(java_batches().map(|(codec, _)| codec).eq(Codec::ALL));
    for (codec, bytes) in java_batches() {
        let batch = Batch::check(bytes, DEEP).unwrap();
        assert_eq!(batch.codec(), codec);
        assert_eq!(batch.producer(), Some(ProducerStamp { id: 7, epoch: 1, first_sequence: 40, last_sequence: 41 }));
        assert_eq!(offsets_and_times(&batch), [(0, 1000), (1, 900)]);
        let records = batch.records(LIMIT_BYTES).unwrap();
        let [first, second] = &records.iter().collect::<Vec<_>>()[..] else { panic!("two records") };
        assert_eq!((first.key, first.value), (Some(&b"k"[..]), Some(&[b'a'; 24][..])));
        assert!(first.headers.clone().eq([(&b"h"[..], Some(&b"1"[..])), (b"h", None)]));
        assert_eq!((second.key, second.value, second.headers.len()), (None, None, 0));
    }
}

#[test]
fn the_builder_writes_what_java_writes() {
    let mut builder = BatchBuilder::new(Codec::None);
    builder.producer(7, 1, 40);
    builder.push(1000, Some(b"k"), Some(&[b'a'; 24]), &[("h", Some(b"1")), ("h", None)]).push(900, None, None, &[]);
    let (_, java) = java_batches().next().unwrap();
    assert_eq!((builder.size_bytes(), builder.record_count()), (java.len(), 2));
    assert_eq!(builder.finish(), java);
}

#[test]
fn built_records_come_back_in_every_codec() {
    let rng = &mut Rng::with_seed(1);
    let field = |rng: &mut Rng| {
        let length = rng.choice([0, 1, 63, 64, 200, 8191, 8192]).unwrap();
        rng.bool().then(|| vec![rng.u8(..); length])
    };
    for codec in Codec::ALL.repeat(6) {
        let sent: Vec<_> = (0..rng.usize(1..80)).map(|_| (rng.i64(..), field(rng), field(rng), field(rng))).collect();
        let mut builder = BatchBuilder::new(codec);
        for (timestamp_ms, key, value, header) in &sent {
            builder.push(*timestamp_ms, key.as_deref(), value.as_deref(), &[("é", header.as_deref())]);
        }
        let batch = Batch::check(builder.finish(), DEEP).unwrap();
        let own = |field: Option<&[u8]>| field.map(<[u8]>::to_vec);
        let records = batch.records(LIMIT_BYTES).unwrap();
        let read = records.iter().map(|mut record| {
            (record.timestamp_ms, own(record.key), own(record.value), own(record.headers.next().unwrap().1))
        });
        assert!(read.eq(sent), "{codec}");
    }
}

#[test]
fn checking_and_placing_copy_nothing_and_detaching_does() {
    let bytes = timed(Codec::None, &[5, 6, 7]);
    let mut batch = Batch::check(bytes.clone(), Checks::default()).unwrap();
    batch.place(Offset(100), Epoch(3));
    assert_eq!(batch.body_bytes().as_ptr(), bytes[16..].as_ptr());
    batch.detach();
    assert!(bytes.is_unique());

    let stored = Batch::from_stored(wire_form(&batch)).unwrap();
    assert_eq!(stored.verify_crc(), Ok(()));
    assert_eq!((stored.base_offset(), stored.end_offset(), stored.epoch()), (Offset(100), Offset(103), Epoch(3)));
    assert_eq!((stored.size_bytes(), stored.producer()), (bytes.len(), None));
}

#[test]
fn each_bad_header_has_its_own_error() {
    let good = timed(Codec::None, &[1, 2]);
    let unsealed = |start: usize, value: u8| Bytes::from([&good[..start], &[value], &good[start + 1..]].concat());
    assert!(matches!(refusal(good.slice(..good.len() - 1)), BatchError::Truncated { .. }));
    assert!(matches!(refusal(Bytes::new()), BatchError::Truncated { .. }));
    assert_eq!(refusal(good.repeat(2).into()), BatchError::TrailingBytes { extra_bytes: good.len() });
    assert_eq!(refusal(unsealed(11, 48)), BatchError::Length(48));
    assert_eq!(refusal(unsealed(16, 1)), BatchError::OldFormat(1));
    assert_eq!(refusal(unsealed(16, 3)), BatchError::Magic(3));
    assert!(matches!(refusal(unsealed(RECORDS + 7, b'!')), BatchError::Crc { .. }));
    assert_eq!(refusal(with(&good, ATTRIBUTES_LOW, &[5])), BatchError::UnknownCodec(5));
    assert_eq!(refusal(with(&good, ATTRIBUTES_LOW, &[0x10])), BatchError::Transactional);
    assert_eq!(refusal(with(&good, ATTRIBUTES_LOW, &[0x30])), BatchError::Control);
    assert_eq!(refusal(with(&good, RECORD_COUNT + 3, &[3])), BatchError::Count { count: 3, last_offset_delta: 1 });
    assert_eq!(refusal(timed(Codec::None, &[])), BatchError::Count { count: 0, last_offset_delta: -1 });
    for (epoch, first_sequence) in [(-1, 0), (0, -1)] {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.producer(9, epoch, first_sequence).push(1, None, None, &[]);
        assert_eq!(refusal(builder.finish()), BatchError::Producer { id: 9, epoch, first_sequence });
    }
}

#[test]
fn records_must_match_their_header_and_their_own_lengths() {
    let good = timed(Codec::None, &[1, 2]);
    let second = RECORDS + (good.len() - RECORDS) / 2;
    assert_eq!(refusal(with(&good, second + 3, &[0])), BatchError::OffsetDelta { index: 1, offset_delta: 0 });
    assert_eq!(refusal(with(&good, second + 3, &[4])), BatchError::OffsetDelta { index: 1, offset_delta: 2 });
    assert_eq!(refusal(with(&good, RECORDS, &[good[RECORDS] + 2])), BatchError::MalformedRecord { index: 0 });
    assert_eq!(refusal(edited(&good, |bytes| bytes.truncate(second))), BatchError::MalformedRecord { index: 1 });
    assert_eq!(refusal(edited(&good, |bytes| bytes.push(0))), BatchError::ExtraRecords { count: 2 });
}

#[test]
fn compressed_records_are_checked_only_on_request() {
    for &codec in &Codec::ALL[1..] {
        let bytes = with_payload(&timed(codec, &[1]), codec, b"this is not compressed");
        assert!(Batch::check(bytes.clone(), Checks::default()).is_ok());
        assert!(matches!(refusal(bytes), BatchError::Decompression { .. }), "{codec}");
    }
}

#[test]
fn a_missing_or_wrong_max_timestamp_is_mended() {
    for codec in Codec::ALL {
        let good = timed(codec, &[10, 30, 20]);
        let wrong_checks = if codec == Codec::None { Checks::default() } else { DEEP };
        for (claimed_ms, checks) in [(-1i64, Checks::default()), (20, wrong_checks), (99, wrong_checks)] {
            let batch = Batch::check(with(&good, MAX_TIMESTAMP, &claimed_ms.to_be_bytes()), checks).unwrap();
            assert_eq!(batch.body(), &good[16..], "{codec} claiming {claimed_ms}");
        }
    }
}

#[test]
fn log_append_time_is_taken_from_a_producer_and_honoured_in_storage() {
    for codec in Codec::ALL {
        let good = timed(codec, &[10, 30]);
        let marked = with(&good, ATTRIBUTES_LOW, &[codec as u8 | 8]);
        assert_eq!(refusal(with(&marked, MAX_TIMESTAMP, &[0xff; 8])), BatchError::Timestamp);
        let marked = with(&marked, MAX_TIMESTAMP, &77i64.to_be_bytes());
        assert_eq!(Batch::check(marked.clone(), Checks::default()).unwrap().body(), &good[16..]);
        let stored = Batch::from_stored(marked).unwrap();
        assert_eq!(stored.first_at_or_after(50, Offset(1), LIMIT_BYTES), Ok(Some((Offset(1), 77))));
    }
}

#[test]
fn a_search_by_time_finds_the_first_record_past_both_bounds() {
    for codec in Codec::ALL {
        let mut batch = Batch::check(timed(codec, &[10, 40, 20, 30]), DEEP).unwrap();
        batch.place(Offset(100), Epoch(0));
        let find = |timestamp_ms, from| batch.first_at_or_after(timestamp_ms, Offset(from), LIMIT_BYTES).unwrap();
        assert_eq!(find(10, 0), Some((Offset(100), 10)));
        assert_eq!(find(20, 0), Some((Offset(101), 40)));
        assert_eq!(find(40, 101), Some((Offset(101), 40)));
        assert_eq!(find(25, 102), Some((Offset(103), 30)));
        assert_eq!([find(35, 102), find(41, 0), find(0, 104)], [None; 3]);
    }
}

#[test]
fn sequences_wrap_to_zero() {
    for (first_sequence, last_sequence) in [(i32::MAX - 1, i32::MAX), (i32::MAX, 0)] {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.producer(1, 0, first_sequence).push(0, None, None, &[]).push(0, None, None, &[]);
        assert_eq!(Batch::check(builder.finish(), DEEP).unwrap().producer().unwrap().last_sequence, last_sequence);
    }
}

#[test]
fn a_stored_batch_may_have_gaps() {
    let compacted = with(&timed(Codec::None, &[1, 2]), LAST_OFFSET_DELTA, &9i32.to_be_bytes());
    let batch = Batch::from_stored(compacted).unwrap();
    assert_eq!((batch.record_count(), batch.offset_count()), (2, 10));
    assert_eq!(offsets_and_times(&batch), [(0, 1), (1, 2)]);
}

#[test]
fn splitting_ignores_a_cut_off_batch_and_stops_at_a_bad_one() {
    let one = timed(Codec::None, &[1, 2]);
    let three = Bytes::from(one.repeat(3));
    for length in 0..=three.len() {
        assert_eq!(Batch::split(three.slice(..length)).map(Result::unwrap).count(), length / one.len());
    }
    let damaged = [&one[..], &with(&one, 0, &[0xff; 8]), &one].concat();
    let errors: Vec<_> = Batch::split(damaged.into()).map(Result::err).collect();
    assert_eq!(errors, [None, Some(BatchError::BaseOffset(-1))]);
}

#[test]
fn decompression_stops_exactly_at_the_limit() {
    for &codec in &Codec::ALL[1..] {
        let mut builder = BatchBuilder::new(codec);
        builder.push(0, None, Some(&[0; 300_000]), &[]);
        let size_bytes = builder.size_bytes() - RECORDS;
        let batch = Batch::from_stored(builder.finish()).unwrap();
        assert!(batch.records(size_bytes).is_ok(), "{codec}");
        for limit_bytes in [0, 1000, size_bytes - 1] {
            assert_eq!(batch.records(limit_bytes).unwrap_err(), BatchError::TooLarge { limit_bytes }, "{codec}");
        }
    }
}

#[test]
fn raw_snappy_is_read_and_its_claimed_size_is_not_trusted() {
    let plain = timed(Codec::None, &[1, 2]);
    let raw = snap::raw::Encoder::new().compress_vec(&plain[RECORDS..]).unwrap();
    let batch = Batch::check(with_payload(&plain, Codec::Snappy, &raw), DEEP).unwrap();
    assert_eq!(offsets_and_times(&batch), [(0, 1), (1, 2)]);
    let four_gigabytes = with_payload(&plain, Codec::Snappy, &[0xff, 0xff, 0xff, 0xff, 0x0f]);
    assert!(matches!(refusal(four_gigabytes), BatchError::Decompression { .. }));
}

#[test]
fn a_zstd_frame_that_asks_for_a_huge_window_is_read_within_the_limit() {
    let plain = timed(Codec::None, &[1, 2]);
    let records = &plain[RECORDS..];
    // The magic, no flags, a window of 1 GiB, and one last block that is stored raw.
    let frame = [&[0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, (records.len() as u8) << 3 | 1, 0, 0], records].concat();
    let batch = Batch::from_stored(with_payload(&plain, Codec::Zstd, &frame)).unwrap();
    assert_eq!(batch.records(records.len()).unwrap().iter().count(), 2);
}

#[test]
fn a_mutated_batch_is_refused_or_fully_readable() {
    let mut rng = Rng::with_seed(2);
    let mut accepted = 0;
    for (_, good) in java_batches() {
        for _ in 0..1500 {
            let bytes = edited(&good, |bytes| {
                for _ in 0..rng.usize(1..4) {
                    let random = rng.u8(..);
                    bytes[rng.usize(..good.len())] = rng.choice([0, 0x7f, 0x80, 0xff, random]).unwrap();
                }
                bytes.truncate(if rng.u8(..8) == 0 { rng.usize(21..good.len()) } else { good.len() });
            });
            if let Ok(stored) = Batch::from_stored(bytes.clone()) {
                assert!(stored.end_offset() > stored.base_offset());
                let count = stored.records(LIMIT_BYTES).map(|records| records.iter().count());
                assert!(count.is_err() || count == Ok(stored.record_count() as usize));
            }
            if let Ok(batch) = Batch::check(bytes, DEEP) {
                let records = offsets_and_times(&batch);
                assert!(records.iter().map(|record| record.0).eq(0..batch.end_offset().0));
                assert_eq!(records.iter().fold(-1, |max, record| record.1.max(max)), batch.max_timestamp_ms());
                accepted += 1;
            }
        }
    }
    assert!(accepted > 100);
}
