//! Limits, copies, and the corners of the protocol.

use bytes::Bytes;
use firn_records::{Batch, BatchBuilder, Checks, Codec, Epoch, Offset};

use super::{BUDGET_BYTES, decode_request, decode_response, unframed};
use crate::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use crate::fetch::{FetchRequest, FetchResponse, FetchedPartition, FetchedTopic};
use crate::find_coordinator::FindCoordinatorRequest;
use crate::metadata::{MetadataRequest, MetadataRequestTopic};
use crate::produce::{ProducePartition, ProduceRequest, ProduceTopic};
use crate::{
    ApiKey, ByteString, DecodeError, EncodeError, ErrorCode, RecordSet, Request, RequestHeader, encode_request,
    encode_response,
};

/// Decodes what follows the client id.
fn decode_body<R: Request>(api_version: i16, rest: &[u8]) -> Result<R, DecodeError> {
    let header = RequestHeader { api_key: R::KEY, api_version, correlation_id: 0, client_id: ByteString::new() };
    header.decode_body(&Bytes::copy_from_slice(rest), BUDGET_BYTES)
}

#[test]
fn a_four_byte_body_that_claims_two_billion_topics_is_refused() {
    let refusal = DecodeError::Count { count: i32::MAX as usize, left_bytes: 0 };
    assert_eq!(decode_body::<MetadataRequest>(1, &i32::MAX.to_be_bytes()), Err(refusal));
}

#[test]
fn one_byte_elements_cannot_expand_past_the_budget() {
    let request = FindCoordinatorRequest { coordinator_keys: vec![ByteString::new(); 1000], ..Default::default() };
    let bytes = unframed(&encode_request(0, 4, "", &request).unwrap());
    let needed_bytes = 1000 * size_of::<ByteString>();
    assert_eq!(decode_request(bytes.clone(), needed_bytes), Ok(request));
    let budget_bytes = needed_bytes - 1;
    let refusal = DecodeError::OverBudget { budget_bytes };
    assert_eq!(decode_request::<FindCoordinatorRequest>(bytes, budget_bytes), Err(refusal));
}

#[test]
fn the_budget_covers_all_arrays_together() {
    let topic = ProduceTopic { partition_data: vec![ProducePartition::default(); 10], ..Default::default() };
    let request = ProduceRequest { topic_data: vec![topic; 10], ..Default::default() };
    let bytes = unframed(&encode_request(0, 9, "", &request).unwrap());
    let budget_bytes = 100 * size_of::<ProducePartition>();
    assert_eq!(decode_request::<ProduceRequest>(bytes, budget_bytes), Err(DecodeError::OverBudget { budget_bytes }));
}

#[test]
fn unknown_tags_and_trailing_bytes_are_skipped() {
    let rest = [&[1, 9, 2, 0xff, 0xff][..], b"\x02a\x02b", &[2, 0, 0, 0x80, 1, 1, 0xff], b"trailing"].concat();
    let request = ApiVersionsRequest { client_software_name: "a".into(), client_software_version: "b".into() };
    assert_eq!(decode_body(3, &rest), Ok(request));
}

#[test]
fn bad_strings_and_lengths_are_named() {
    let refusal = |rest: &[u8]| decode_body::<ApiVersionsRequest>(3, rest).unwrap_err();
    assert_eq!(refusal(&[0, 0]), DecodeError::Null);
    assert_eq!(refusal(&[0, 2, 0xff]), DecodeError::Utf8);
    assert_eq!(refusal(&[0, 0x81, 0x80, 2]), DecodeError::StringTooLong(32768));
    assert_eq!(refusal(&[0, 0xff, 0xff, 0xff, 0xff, 0x10]), DecodeError::Varint);
}

#[test]
fn null_exists_only_in_the_versions_that_allow_it() {
    assert_eq!(decode_body::<MetadataRequest>(0, &[0xff; 4]), Err(DecodeError::Null));
    for (version, topics, all) in [(0, None, true), (0, Some(vec![]), true), (1, None, true), (1, Some(vec![]), false)]
    {
        let frame = encode_request(0, version, "", &MetadataRequest { topics, ..Default::default() }).unwrap();
        let request: MetadataRequest = decode_request(unframed(&frame), BUDGET_BYTES).unwrap();
        assert_eq!(request.named_topics(version).is_none(), all);
    }
}

#[test]
fn a_string_too_long_for_its_length_is_an_error() {
    let named = |length| {
        let topic = MetadataRequestTopic { name: Some("n".repeat(length).into()), ..Default::default() };
        MetadataRequest { topics: Some(vec![topic]), ..Default::default() }
    };
    for version in [1, 12] {
        let longest = encode_request(0, version, "", &named(32767)).unwrap();
        assert_eq!(decode_request(unframed(&longest), BUDGET_BYTES), Ok(named(32767)));
        assert_eq!(encode_request(0, version, "", &named(32768)).unwrap_err(), EncodeError::StringTooLong(32768));
    }
    let tagged = FetchRequest { cluster_id: Some("c".repeat(40_000).into()), ..Default::default() };
    assert_eq!(encode_request(0, 12, "", &tagged).unwrap_err(), EncodeError::StringTooLong(40_000));
}

#[test]
fn a_frame_past_two_gigabytes_is_an_error() {
    let partition = ProducePartition { index: 0, records: Some(vec![0; 1 << 20].into()) };
    let topic = ProduceTopic { partition_data: vec![partition; 2048], ..Default::default() };
    let request = ProduceRequest { topic_data: vec![topic], ..Default::default() };
    assert_eq!(encode_request(0, 9, "", &request).unwrap_err(), EncodeError::FrameTooLarge);
}

#[test]
fn a_header_is_read_whatever_its_version_and_client_id() {
    let mut frame = Bytes::from_static(b"\x00\x12\x00\x63\x00\x00\x00\x07\x00\x02a\xff");
    let header = RequestHeader::decode(&mut frame).unwrap();
    assert_eq!((header.api_key, header.correlation_id, &*header.client_id), (ApiKey::API_VERSIONS, 7, "a\u{fffd}"));
    let refusal = header.decode_body::<ApiVersionsRequest>(&frame, 0).unwrap_err();
    assert_eq!(refusal.to_string(), "version 99 of ApiVersions is not supported");
    let refusal = EncodeError::UnsupportedVersion { key: ApiKey::API_VERSIONS, version: 99 };
    assert_eq!(encode_response(7, 99, &ApiVersionsResponse::default()).unwrap_err(), refusal);
}

#[test]
fn the_highest_version_that_both_ends_know_is_chosen() {
    let api_keys =
        vec![ApiVersion::of::<ProduceRequest>(), ApiVersion { max_version: 3, ..ApiVersion::of::<FetchRequest>() }];
    let response = ApiVersionsResponse { api_keys, ..Default::default() };
    assert_eq!(response.highest_shared::<ProduceRequest>(), Some(13));
    assert_eq!(response.highest_shared::<FetchRequest>(), None);
    assert_eq!(response.highest_shared::<MetadataRequest>(), None);
}

#[test]
fn produced_records_are_copied_neither_way() {
    let records = Bytes::from(vec![7; 4096]);
    let partition_data = vec![ProducePartition { index: 0, records: Some(records.clone()) }];
    let topic = ProduceTopic { name: "logs".into(), partition_data, ..Default::default() };
    let frame = encode_request(0, 9, "", &ProduceRequest { topic_data: vec![topic], ..Default::default() }).unwrap();
    assert_eq!(frame.pieces()[1].as_ptr(), records.as_ptr());

    let bytes = unframed(&frame);
    let request: ProduceRequest = decode_request(bytes.clone(), BUDGET_BYTES).unwrap();
    let topic = &request.topic_data[0];
    assert!(bytes.as_ptr_range().contains(&topic.name.as_ptr()));
    assert!(bytes.as_ptr_range().contains(&topic.partition_data[0].records.as_ref().unwrap().as_ptr()));
}

#[test]
fn fetched_batches_keep_their_places_and_large_ones_are_not_copied() {
    let batches = [10, 5000, 5000, 10, 5000].into_iter().zip(40..).map(|(value_bytes, offset)| {
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(1, None, Some(&vec![7; value_bytes]), &[]);
        let mut batch = Batch::check(builder.finish(), Checks::default()).unwrap();
        batch.place(Offset(offset), Epoch(3));
        batch
    });
    let batches: Vec<Batch> = batches.collect();
    let partitions = vec![FetchedPartition { records: batches.clone().into(), ..Default::default() }];
    let response =
        FetchResponse { responses: vec![FetchedTopic { partitions, ..Default::default() }], ..Default::default() };
    for version in FetchRequest::VERSIONS {
        let frame = encode_response(0, version, &response).unwrap();
        let shared = frame.pieces().iter().skip(1).step_by(2).map(|piece| piece.as_ptr());
        assert!(shared.eq([1, 2, 4].map(|index| batches[index].body().as_ptr())));
        assert!(frame.pieces().iter().all(|piece| !piece.is_empty()));

        let decoded: FetchResponse = decode_response(unframed(&frame), version).unwrap();
        assert_eq!(decoded, response);
        let RecordSet::Encoded(bytes) = &decoded.responses[0].partitions[0].records else { panic!("not bytes") };
        let places = Batch::split(bytes.clone()).map(Result::unwrap).map(|batch| (batch.base_offset(), batch.epoch()));
        assert!(places.eq((40..45).map(|offset| (Offset(offset), Epoch(3)))));
    }
}

#[test]
fn error_codes_agree_with_the_oracle() {
    for code in (-1..=120).filter(|&code| code != 0) {
        let theirs = kafka_protocol::ResponseError::try_from_code(code).unwrap();
        assert_eq!(ErrorCode(code).to_string().replace('_', ""), format!("{theirs:?}").to_uppercase());
        // The Java client retries this one, and the oracle does not.
        let retriable = theirs.is_retriable() || ErrorCode(code) == ErrorCode::CONCURRENT_TRANSACTIONS;
        assert_eq!(ErrorCode(code).is_retriable(), retriable, "{theirs:?}");
    }
    assert_eq!(ErrorCode(9999).to_string(), "error code 9999");
}
