//! Removing records from batches.

use bytes::Bytes;
use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset, ProducerStamp};

fn batch(codec: Codec, append_time_ms: Option<i64>) -> Batch {
    let mut builder = BatchBuilder::new(codec);
    builder.producer(7, 2, 40);
    for (key, timestamp_ms) in (0..).zip([50, 90, 10, 70]) {
        let value = (key != 2).then_some(&b"value"[..]);
        builder.push(timestamp_ms, Some(&[key]), value, &[("a", Some(&[key])), ("a", None)]);
    }
    let batch = Batch::from_stored(builder.finish()).unwrap();
    let mut batch = append_time_ms.map_or(batch.clone(), |time_ms| batch.with_append_time(time_ms));
    batch.place(Offset(100), Epoch(3));
    batch
}

#[test]
fn any_choice_of_records_is_kept_unchanged_in_every_codec() {
    for (codec, time_ms) in Codec::ALL.into_iter().flat_map(|codec| [(codec, None), (codec, Some(5))]) {
        let whole = batch(codec, time_ms);
        let records = whole.records(1000).unwrap();
        assert!(whole.retain(&records, |_| true).is_none());
        for choice in 1..15 {
            let is_chosen = |offset: Offset| choice >> (offset.0 - 100) & 1 == 1;
            let kept = whole.retain(&records, |record| is_chosen(record.offset)).unwrap();
            let kept = Batch::from_stored(Bytes::from([&kept.prefix(), kept.body()].concat())).unwrap();
            kept.verify_crc().unwrap();
            let expected = Vec::from_iter(records.iter().filter(|record| is_chosen(record.offset)));
            let found = kept.records(1000).unwrap();
            assert_eq!(format!("{:?}", Vec::from_iter(found.iter())), format!("{expected:?}"));
            assert_eq!(kept.max_timestamp_ms(), expected.iter().map(|it| it.timestamp_ms).max().unwrap());
            assert_eq!(kept.codec(), codec);
            let place = |batch: &Batch| (batch.base_offset(), batch.end_offset(), batch.epoch(), batch.producer());
            assert_eq!(place(&kept), place(&whole));
        }
    }
}

#[test]
fn a_batch_that_loses_every_record_spans_its_last_offset_alone() {
    for (codec, time_ms) in Codec::ALL.into_iter().flat_map(|codec| [(codec, None), (codec, Some(5))]) {
        let whole = batch(codec, time_ms);
        let empty = whole.retain(&whole.records(1000).unwrap(), |_| false).unwrap();
        let empty = Batch::from_stored(Bytes::from([&empty.prefix(), empty.body()].concat())).unwrap();
        empty.verify_crc().unwrap();
        assert_eq!((empty.base_offset(), empty.end_offset(), empty.epoch()), (Offset(103), Offset(104), Epoch(3)));
        assert_eq!(empty.producer(), Some(ProducerStamp { id: 7, epoch: 2, first_sequence: 43, last_sequence: 43 }));
        assert_eq!((empty.codec(), empty.max_timestamp_ms()), (Codec::None, -1));
        assert_eq!(empty.records(1000).unwrap().iter().count(), 0);
    }
}
