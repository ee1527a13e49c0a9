/// The id of an entry, or of a message in one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MessageId {
    #[prost(uint64, required, tag = 1)]
    pub ledger_id: u64,
    #[prost(uint64, required, tag = 2)]
    pub entry_id: u64,
    #[prost(int32, optional, tag = 3)]
    pub partition: Option<i32>,
    #[prost(int32, optional, tag = 4)]
    pub batch_index: Option<i32>,
    /// The messages of a batch that are *not yet* acknowledged, as a Java `BitSet`: message `i` is bit `i % 64` of word
    /// `i / 64`, and words of zeros at the end may be left out. With no words, the id stands for its whole entry.
    #[prost(int64, repeated, packed = "false", tag = 5)]
    pub ack_set: Vec<i64>,
    #[prost(int32, optional, tag = 6)]
    pub batch_size: Option<i32>,
}

impl MessageId {
    pub fn new(ledger_id: u64, entry_id: u64) -> MessageId {
        MessageId { ledger_id, entry_id, ..MessageId::default() }
    }
}
