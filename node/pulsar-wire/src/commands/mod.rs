//! The commands, with only the fields that firn uses.
//!
//! A field is declared `required` wherever leaving it out means the same as its default. It is then always written, and
//! holds that default if the sender left it out. An enumeration is an `i32`, which `try_from` checks.

mod acks;
mod connection;
mod consumers;
mod message_id;
mod producers;
mod schemas;
mod topics;
mod transactions;

use bytes::Bytes;
use prost::Message as _;

pub use self::transactions::{TransactionRequest, TransactionResponse};
pub use self::{acks::*, connection::*, consumers::*, message_id::*, producers::*, schemas::*, topics::*};
use crate::DecodeError;
use crate::protobuf::{Fields, Shape, put_nested, put_number};

/// The most fields and list elements in a command, other than the ids of an [`Ack`] or a [`Redeliver`].
pub const MAX_COMMAND_ELEMENTS: usize = 1 << 14;

/// A `BaseCommand` gives its type in this field, and its body in the field whose number is that type.
const TYPE: u32 = 1;
const ACK: u32 = 10;
const PING: u32 = 18;
const PONG: u32 = 19;
const REDELIVER: u32 = 20;

const ID: Shape = Shape::Message(&[(5, Shape::Numbers)]);
const LISTS: Shape = Shape::Message(&[]);

/// Each line is a type's number, its variant and body, and the fields of the body that hold lists of their own.
macro_rules! commands {
    ($($number:literal $name:ident($body:ty) $nested:tt)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Command {
            $($name($body),)*
            Ack(Ack),
            Redeliver(Redeliver),
            TransactionRequest(TransactionRequest),
            TransactionResponse(TransactionResponse),
            /// A command of this type, which firn does not know.
            Unknown(u32),
        }

        impl Command {
            /// The variant's name.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Command::$name(_) => stringify!($name),)*
                    Command::Ack(_) => "Ack",
                    Command::Redeliver(_) => "Redeliver",
                    Command::TransactionRequest(_) => "TransactionRequest",
                    Command::TransactionResponse(_) => "TransactionResponse",
                    Command::Unknown(_) => "Unknown",
                }
            }

            fn decode_body(number: u32, body: Result<&[u8], DecodeError>, base: &Bytes) -> Result<Command, DecodeError> {
                match number {
                    $($number => decode_bounded(stringify!($name), body?, &$nested).map(Command::$name),)*
                    ACK => Ack::decode(base.slice_ref(body?)).map(Command::Ack),
                    REDELIVER => Redeliver::decode(base.slice_ref(body?)).map(Command::Redeliver),
                    transactions::FIRST_TYPE..=transactions::LAST_TYPE => transactions::decode(number, body?),
                    _ => Ok(Command::Unknown(number)),
                }
            }

            /// Appends it as a `BaseCommand`.
            pub(crate) fn encode_base(&self, output: &mut Vec<u8>) {
                match self {
                    $(Command::$name(body) => put_base(output, $number, |output| body.encode_raw(output)),)*
                    Command::Ack(body) => put_base(output, ACK, |output| body.encode_raw(output)),
                    Command::Redeliver(body) => put_base(output, REDELIVER, |output| body.encode_raw(output)),
                    Command::TransactionRequest(body) => {
                        put_base(output, body.type_number, |output| body.encode_raw(output))
                    }
                    Command::TransactionResponse(body) => {
                        put_base(output, body.type_number, |output| body.encode_raw(output))
                    }
                    Command::Unknown(number) => put_number(output, TYPE, u64::from(*number)),
                }
            }
        }

        $(impl From<$name> for Command {
            fn from(body: $name) -> Command {
                Command::$name(body.into())
            }
        })*
    };
}

commands! {
    2 Connect(Connect) []
    3 Connected(Connected) []
    4 Subscribe(Box<Subscribe>) [(9, ID), (12, LISTS), (17, LISTS)]
    5 Producer(Box<Producer>) [(7, LISTS)]
    6 SendMessage(SendMessage) []
    7 SendReceipt(SendReceipt) [(3, ID)]
    8 SendError(SendError) []
    9 Message(Message) [(2, ID), (4, Shape::Numbers)]
    11 Flow(Flow) []
    12 Unsubscribe(Unsubscribe) []
    13 Success(Success) []
    14 Failure(Failure) []
    15 CloseProducer(CloseProducer) []
    16 CloseConsumer(CloseConsumer) []
    17 ProducerSuccess(ProducerSuccess) []
    18 Ping(Ping) []
    19 Pong(Pong) []
    21 PartitionedMetadata(PartitionedMetadata) []
    22 PartitionedMetadataResponse(PartitionedMetadataResponse) []
    23 Lookup(Lookup) []
    24 LookupResponse(LookupResponse) []
    25 ConsumerStats(ConsumerStats) []
    26 ConsumerStatsResponse(Box<ConsumerStatsResponse>) []
    27 ReachedEndOfTopic(ReachedEndOfTopic) []
    28 Seek(Seek) [(3, ID)]
    29 GetLastMessageId(GetLastMessageId) []
    30 GetLastMessageIdResponse(GetLastMessageIdResponse) [(1, ID), (3, ID)]
    31 ActiveConsumerChange(ActiveConsumerChange) []
    32 GetTopicsOfNamespace(GetTopicsOfNamespace) []
    33 GetTopicsOfNamespaceResponse(GetTopicsOfNamespaceResponse) []
    34 GetSchema(GetSchema) []
    35 GetSchemaResponse(GetSchemaResponse) [(4, LISTS)]
    38 AckResponse(AckResponse) []
    39 GetOrCreateSchema(GetOrCreateSchema) [(3, LISTS)]
    40 GetOrCreateSchemaResponse(GetOrCreateSchemaResponse) []
}

impl From<Ack> for Command {
    fn from(body: Ack) -> Command {
        Command::Ack(body)
    }
}

impl From<Redeliver> for Command {
    fn from(body: Redeliver) -> Command {
        Command::Redeliver(body)
    }
}

impl Command {
    /// Reads `base`, a `BaseCommand` that lies within `frame`. Its fields may come in any order.
    pub(crate) fn decode_base(base: &[u8], frame: &Bytes) -> Result<Command, DecodeError> {
        let find = |number| Fields(base).find(|field| field.as_ref().map_or(true, |field| field.number == number));
        let number = find(TYPE).ok_or(DecodeError::NoType)??.varint()? as u32;
        let body = match find(number) {
            Some(field) => field.and_then(|field| field.bytes()),
            None if matches!(number, PING | PONG) => Ok(&[][..]),
            None => Err(DecodeError::NoBody(number)),
        };
        Command::decode_body(number, body, frame)
    }
}

fn decode_bounded<M: prost::Message + Default>(
    name: &'static str,
    body: &[u8],
    nested: &'static [(u32, Shape)],
) -> Result<M, DecodeError> {
    // An element takes a byte at least, so the usual command needs no counting.
    if body.len() > MAX_COMMAND_ELEMENTS && Shape::Message(nested).count_elements(body)? > MAX_COMMAND_ELEMENTS {
        return Err(DecodeError::TooMany { what: "fields in the command", limit: MAX_COMMAND_ELEMENTS });
    }
    M::decode(body).map_err(|error| DecodeError::Command { name, reason: error.to_string().into() })
}

#[inline]
fn put_base(output: &mut Vec<u8>, number: u32, write_body: impl FnOnce(&mut Vec<u8>)) {
    put_number(output, TYPE, number.into());
    put_nested(output, number, write_body);
}
