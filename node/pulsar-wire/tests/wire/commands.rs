//! Commands and frames.

use bytes::Bytes;
use fastrand::Rng;
use firn_pulsar_wire::*;

use crate::sample::{self, decode, encode, framed, unhex};

#[test]
fn commands_survive_a_round_trip() {
    for command in (0..200).flat_map(|seed| sample::commands(&mut Rng::with_seed(seed))) {
        assert_eq!(decode(&encode(command.clone())), Frame { command, payload: Bytes::new() });
    }
}

#[test]
fn a_body_keeps_its_length_on_both_sides_of_each_varint_boundary() {
    for length in (110..140).chain(16_365..16_395) {
        let failure = Failure { message: "x".repeat(length), ..Default::default() };
        assert_eq!(decode(&encode(failure.clone())).command, failure.into());
    }
}

#[test]
fn required_fields_are_written_even_when_zero() {
    assert_eq!(encode(Ping {})[8..], unhex("0812 9201 00"));
    assert_eq!(encode(Flow::default())[8..], unhex("080b 5a04 0800 1000"));
    assert_eq!(encode(Ack::default())[8..], unhex("080a 5204 0800 1000"));
    assert_eq!(encode(Failure::default())[8..], unhex("080e 7206 0800 1000 1a00"));
    assert_eq!(encode(SendReceipt::default())[8..], unhex("0807 3a0c 0800 1000 1a04 0800 1000 2000"));
}

#[test]
fn absent_fields_take_the_protocols_defaults_and_order_does_not_matter() {
    let read = |base| Frame::decode(framed(&unhex(base))).map(|frame| frame.command);
    let Ok(Command::Subscribe(subscribe)) = read("2200 0804") else { panic!() };
    assert!(subscribe.durable && subscribe.force_topic_creation);
    let Ok(Command::PartitionedMetadata(request)) = read("0815 aa01 00") else { panic!() };
    assert!(request.metadata_auto_creation_enabled);
    assert_eq!(read("0812"), Ok(Ping {}.into()));
    assert_eq!(read("0840 8204 02 0801"), Ok(Command::Unknown(64)));
    assert_eq!(read("080b"), Err(DecodeError::NoBody(11)));
    assert_eq!(read("5a00"), Err(DecodeError::NoType));
}

#[test]
fn a_transaction_request_is_refused_with_its_own_response() {
    for (request, response) in [
        ("0832 9203 02 0809", "0833 9a03 07 0809 2016 2a0178"),
        ("083e f203 04 0809 1000", "083f fa03 07 0809 1016 1a0178"),
    ] {
        let Command::TransactionRequest(request) = Frame::decode(framed(&unhex(request))).unwrap().command else {
            panic!()
        };
        assert_eq!(encode(request.refuse(ServerError::NotAllowed, "x"))[8..], unhex(response));
    }
}

#[test]
fn listed_ids_read_as_they_were_written() {
    let mut random = Rng::with_seed(1);
    let ids: Vec<_> = (0..500).map(|_| sample::id(&mut random)).collect();
    let frame = encode(Redeliver { ids: ids.iter().cloned().collect(), ..Default::default() });
    let Command::Redeliver(redeliver) = decode(&frame).command else { panic!() };
    assert_eq!((redeliver.ids.len(), redeliver.ids.iter().count()), (500, 500));
    for (listed, id) in redeliver.ids.iter().zip(ids) {
        assert_eq!((listed.ledger_id, listed.entry_id), (id.ledger_id, id.entry_id));
        assert_eq!(listed.batch_index, id.batch_index.and_then(|index| index.try_into().ok()));
        assert_eq!(listed.batch_size, id.batch_size.map(|size| size as u32));
        assert_eq!(listed.ack_set.map(Vec::from_iter), Some(id.ack_set).filter(|words| !words.is_empty()));
    }
}

#[test]
fn an_ack_set_may_be_packed() {
    let frame = Frame::decode(framed(&unhex("080a 520f 1a0d 0801 1002 2a03 8101 05 2a00 2807"))).unwrap();
    let Command::Ack(ack) = frame.command else { panic!() };
    assert_eq!(ack.ids.iter().flat_map(|id| id.ack_set.unwrap()).collect::<Vec<_>>(), [129, 5, 7]);
}

#[test]
fn a_payload_may_lack_its_checksum_or_follow_a_brokers_metadata() {
    let metadata = unhex("0a0170 1007 18e807");
    let expected = Payload { metadata: &metadata, body: b"body" };
    let mut frame = Vec::new();
    Command::from(SendMessage::default()).encode_with(&sample::plain(), b"body", &mut frame);
    let mut checked = decode(&frame).payload.to_vec();
    assert_eq!(checked[2..6], firn_checksum::crc32c(&unhex("00000008 0a0170 1007 18e807 626f6479")).to_be_bytes());
    for bytes in [&checked[..], &checked[6..], &[&unhex("0e02 00000002 0801"), &checked[..]].concat()] {
        assert_eq!(Payload::decode(bytes), Ok(expected));
    }
    checked[12] ^= 1;
    assert!(matches!(Payload::decode(&checked), Err(DecodeError::Checksum { .. })));
}

#[test]
fn the_hot_commands_allocate_nothing() {
    let ids = (0..1000).map(|entry| MessageId { ack_set: vec![1], ..MessageId::new(1, entry) }).collect();
    let frames = [
        encode(SendMessage::default()),
        encode(SendReceipt::default()),
        encode(Message::default()),
        encode(Flow::default()),
        encode(Ack { ids, ..Default::default() }),
    ];
    let frames = frames.map(|frame| Bytes::from(frame).slice(SIZE_BYTES..));
    let (mut output, mut words) = (Vec::with_capacity(1 << 20), 0);
    let allocations = allocation_counter::measure(|| {
        for frame in frames {
            let command = Frame::decode(frame).unwrap().command;
            command.encode(&mut output);
            if let Command::Ack(ack) = command {
                words = ack.ids.iter().flat_map(|id| id.ack_set.unwrap()).sum();
            }
        }
    });
    assert_eq!((allocations.count_total, words), (0, 1000));
}
