//! The commands that list message ids. A list may fill a frame, so it is read in place.

use bytes::Bytes;
use prost::Message as _;

use crate::protobuf::{Fields, Value, put_bytes, put_nested, put_number, take_varint};
use crate::{DecodeError, MessageId};

const ACK_IDS: u32 = 3;
const REDELIVER_IDS: u32 = 2;
const ACK_SET: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ack {
    pub consumer_id: u64,
    pub is_cumulative: bool,
    pub ids: MessageIds,
    /// Why the client discarded the messages, if it could not read them.
    pub validation_error: Option<u32>,
    pub is_transactional: bool,
    /// Present if the client waits for an [`AckResponse`](crate::AckResponse).
    pub request_id: Option<u64>,
}

/// With no ids, it asks for all that the consumer has not acknowledged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Redeliver {
    pub consumer_id: u64,
    pub ids: MessageIds,
    pub consumer_epoch: Option<u64>,
}

/// Well-formed message ids, as they are written. A client makes one with `collect`.
#[derive(Clone, Debug, Default)]
pub struct MessageIds {
    /// A message in which the ids are the field numbered `field`.
    bytes: Bytes,
    field: u32,
    count: usize,
}

/// One of [`MessageIds`].
#[derive(Clone, Debug)]
pub struct ListedId<'a> {
    pub ledger_id: u64,
    pub entry_id: u64,
    /// `None` if it is absent or negative, as is `batch_size`.
    pub batch_index: Option<u32>,
    pub batch_size: Option<u32>,
    /// `None` if the id has no words of one. See [`MessageId::ack_set`].
    pub ack_set: Option<AckSetWords<'a>>,
}

/// Yields the words of an ack set.
#[derive(Clone, Debug)]
pub struct AckSetWords<'a> {
    fields: Fields<'a>,
    packed: &'a [u8],
}

impl Ack {
    pub(super) fn decode(body: Bytes) -> Result<Ack, DecodeError> {
        let mut ack = Ack::default();
        let mut count = 0;
        for field in Fields(&body) {
            let field = field?;
            match field.number {
                1 => ack.consumer_id = field.varint()?,
                2 if field.varint()? > 1 => return Err(DecodeError::Field("the acknowledgement's type is unknown")),
                2 => ack.is_cumulative = field.varint()? == 1,
                ACK_IDS => count += ListedId::decode(field.bytes()?).map(|_| 1)?,
                4 => ack.validation_error = Some(field.varint()? as u32),
                // Some clients write the default, which is zero in both halves and is no transaction's id.
                6 | 7 => ack.is_transactional |= field.varint()? != 0,
                8 => ack.request_id = Some(field.varint()?),
                _ => {}
            }
        }
        ack.ids = MessageIds { bytes: body, field: ACK_IDS, count };
        Ok(ack)
    }

    pub(super) fn encode_raw(&self, output: &mut Vec<u8>) {
        put_number(output, 1, self.consumer_id);
        put_number(output, 2, self.is_cumulative.into());
        self.ids.written().for_each(|id| put_bytes(output, ACK_IDS, id));
        let transaction = self.is_transactional.then_some(1);
        let optional =
            [(4, self.validation_error.map(u64::from)), (6, transaction), (7, transaction), (8, self.request_id)];
        for (field, value) in optional {
            if let Some(value) = value {
                put_number(output, field, value);
            }
        }
    }
}

impl Redeliver {
    pub(super) fn decode(body: Bytes) -> Result<Redeliver, DecodeError> {
        let mut redeliver = Redeliver::default();
        let mut count = 0;
        for field in Fields(&body) {
            let field = field?;
            match field.number {
                1 => redeliver.consumer_id = field.varint()?,
                REDELIVER_IDS => count += ListedId::decode(field.bytes()?).map(|_| 1)?,
                3 => redeliver.consumer_epoch = Some(field.varint()?),
                _ => {}
            }
        }
        redeliver.ids = MessageIds { bytes: body, field: REDELIVER_IDS, count };
        Ok(redeliver)
    }

    pub(super) fn encode_raw(&self, output: &mut Vec<u8>) {
        put_number(output, 1, self.consumer_id);
        self.ids.written().for_each(|id| put_bytes(output, REDELIVER_IDS, id));
        if let Some(epoch) = self.consumer_epoch {
            put_number(output, 3, epoch);
        }
    }
}

impl MessageIds {
    pub fn iter(&self) -> impl Iterator<Item = ListedId<'_>> + Clone {
        self.written().filter_map(|id| ListedId::decode(id).ok())
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn written(&self) -> impl Iterator<Item = &[u8]> + Clone {
        Fields(&self.bytes).flatten().filter(|field| field.number == self.field).filter_map(|field| field.bytes().ok())
    }
}

impl PartialEq for MessageIds {
    fn eq(&self, other: &MessageIds) -> bool {
        self.written().eq(other.written())
    }
}

impl FromIterator<MessageId> for MessageIds {
    fn from_iter<I: IntoIterator<Item = MessageId>>(ids: I) -> MessageIds {
        let (mut bytes, mut count) = (Vec::new(), 0);
        for id in ids {
            put_nested(&mut bytes, ACK_IDS, |bytes| id.encode_raw(bytes));
            count += 1;
        }
        MessageIds { bytes: bytes.into(), field: ACK_IDS, count }
    }
}

impl ListedId<'_> {
    #[inline]
    fn decode(bytes: &[u8]) -> Result<ListedId<'_>, DecodeError> {
        let mut id = ListedId { ledger_id: 0, entry_id: 0, batch_index: None, batch_size: None, ack_set: None };
        let mut has_words = false;
        for field in Fields(bytes) {
            let field = field?;
            match (field.number, field.value) {
                (1, _) => id.ledger_id = field.varint()?,
                (2, _) => id.entry_id = field.varint()?,
                (4, _) => id.batch_index = u32::try_from(field.varint()? as i32).ok(),
                (ACK_SET, Value::Bytes(mut packed)) => {
                    while !packed.is_empty() {
                        take_varint(&mut packed).ok_or(DecodeError::Field("a word of an ack set is cut off"))?;
                        has_words = true;
                    }
                }
                (ACK_SET, _) => has_words = field.varint().map(|_| true)?,
                (6, _) => id.batch_size = u32::try_from(field.varint()? as i32).ok(),
                _ => {}
            }
        }
        id.ack_set = has_words.then_some(AckSetWords { fields: Fields(bytes), packed: &[] });
        Ok(id)
    }
}

impl Iterator for AckSetWords<'_> {
    type Item = i64;

    fn next(&mut self) -> Option<i64> {
        while self.packed.is_empty() {
            match self.fields.by_ref().flatten().find(|field| field.number == ACK_SET)?.value {
                Value::Varint(word) => return Some(word as i64),
                Value::Bytes(packed) => self.packed = packed,
                Value::Fixed => return None,
            }
        }
        take_varint(&mut self.packed).map(|word| word as i64)
    }
}
