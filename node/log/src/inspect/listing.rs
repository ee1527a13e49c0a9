//! What an inspection says, as lines of named values. Whoever asked for it decides how they are printed.

use std::fmt::Display;
use std::ops::Range;

use bytes::Bytes;
use firn_records::{Offset, PartitionId};

use crate::frame::Frame;
use crate::partition::Producers;
use crate::segment::Summary;

const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Flag(bool),
    Number(i128),
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug)]
pub struct Line {
    pub kind: &'static str,
    pub fields: Vec<(&'static str, Value)>,
}

impl Line {
    pub const DAMAGE: &str = "damage";

    pub fn new(kind: &'static str) -> Self {
        Self { kind, fields: Vec::new() }
    }

    pub fn damage(reason: impl Display) -> Self {
        Self::new(Self::DAMAGE).text("reason", reason)
    }

    pub fn with(mut self, name: &'static str, value: Value) -> Self {
        self.fields.push((name, value));
        self
    }

    pub fn flag(self, name: &'static str, flag: bool) -> Self {
        self.with(name, Value::Flag(flag))
    }

    pub fn number(self, name: &'static str, number: impl TryInto<i128>) -> Self {
        self.with(name, number.try_into().map_or(Value::Null, Value::Number))
    }

    pub fn text(self, name: &'static str, text: impl Display) -> Self {
        self.with(name, Value::Text(text.to_string()))
    }

    pub fn id(self, name: &'static str, id: [u8; 16]) -> Self {
        self.text(name, format_args!("{:032x}", u128::from_be_bytes(id)))
    }

    pub fn bytes(self, name: &'static str, bytes: Option<&[u8]>) -> Self {
        self.with(name, bytes.map_or(Value::Null, |bytes| Value::Bytes(bytes.to_vec())))
    }

    pub fn partition(self, id: PartitionId) -> Self {
        self.text("topic_id", id.topic).number("partition", id.index)
    }

    pub fn offsets(self, offsets: Range<Offset>) -> Self {
        self.number("base_offset", offsets.start.0).number("end_offset", offsets.end.0)
    }

    pub fn summary(self, summary: &Summary) -> Self {
        self.number("number", summary.number.0)
            .offsets(summary.base_offset..summary.end_offset)
            .number("size_bytes", summary.size_bytes)
            .number("max_timestamp_ms", summary.max_timestamp_ms)
            .number("first_append_ms", summary.first_append_ms)
            .number("last_append_ms", summary.last_append_ms)
    }
}

/// Takes the lines one by one, so that no file is too large.
pub struct Listing<'a> {
    pub print: &'a mut dyn FnMut(Line),
    /// Users' keys, values and headers are listed too.
    pub has_records: bool,
}

impl Listing<'_> {
    pub fn add(&mut self, line: Line) {
        (self.print)(line);
    }

    /// `line` says where the frame is.
    pub fn frame(&mut self, line: Line, frame: &Frame) {
        let batch = &frame.batch;
        let mut line = line
            .offsets(batch.base_offset()..batch.end_offset())
            .number("records", batch.record_count())
            .number("size_bytes", frame.size_bytes())
            .text("codec", batch.codec().name())
            .number("epoch", batch.epoch().0)
            .number("append_time_ms", frame.append_time_ms());
        if let Some(stamp) = batch.producer() {
            line = line.number("producer_id", stamp.id).number("producer_epoch", stamp.epoch);
            line = line.number("first_sequence", stamp.first_sequence);
        }
        if let Some(annex) = batch.annex() {
            line = line.number("published_ms", annex.published_ms).flag("is_opaque", annex.is_opaque);
        }
        self.add(line);
        if !self.has_records {
            return;
        }
        let records = match batch.records(MAX_DECOMPRESSED_BYTES) {
            Ok(records) => records,
            Err(error) => return self.add(Line::damage(error).offsets(batch.base_offset()..batch.end_offset())),
        };
        for record in records.iter() {
            let line = Line::new("record").number("offset", record.offset.0);
            let line = line.number("timestamp_ms", record.timestamp_ms);
            self.add(line.bytes("key", record.key).bytes("value", record.value));
            for (key, value) in record.headers {
                self.add(Line::new("header").bytes("key", Some(key)).bytes("value", value));
            }
        }
    }

    /// A keyed record, or without a value its removal.
    pub fn keyed(&mut self, line: Line, key: &[u8], value: Option<&Bytes>) {
        let mut line = line.bytes("key", Some(key));
        if let Some(value) = value {
            line = line.bytes("format", value.get(..8)).number("size_bytes", value.len());
            if self.has_records {
                line = line.bytes("value", Some(value));
            }
        }
        self.add(line);
    }

    /// Producer state, as an index or a manifest holds it.
    pub fn producers(&mut self, encoded: Vec<u8>) {
        match Producers::decode(encoded) {
            Ok(producers) => producers.lines().for_each(|line| self.add(line)),
            Err(error) => self.add(Line::damage(error)),
        }
    }
}
