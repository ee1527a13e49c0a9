//! Every version of every message: against the `kafka-protocol` crate, and under damage.
//!
//! That crate allocates whatever a count claims, so damaged bytes must never reach it.

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::messages as oracle;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Message};

use super::{BUDGET_BYTES, Sample, decode_request, decode_response, unframed};
use crate::{DecodeError, Request, encode_request, encode_response};

macro_rules! test_apis {
    ($($module:ident::$request:ident $(without $lacking:expr)?,)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn agrees_with_the_oracle() {
                let lacking: &[&[&str]] = &[$(&$lacking)?];
                agree::<crate::$module::$request, oracle::$request>(&lacking.concat());
            }

            #[test]
            fn round_trips_and_survives_damage() {
                round_trip::<crate::$module::$request>();
            }
        }
    )*};
}

// `without` names the fields from versions that only one of the two speaks.
test_apis! {
    alter_configs::AlterConfigsRequest,
    api_versions::ApiVersionsRequest,
    consumer_group_describe::ConsumerGroupDescribeRequest,
    consumer_group_heartbeat::ConsumerGroupHeartbeatRequest,
    create_partitions::CreatePartitionsRequest,
    create_topics::CreateTopicsRequest,
    delete_groups::DeleteGroupsRequest,
    delete_records::DeleteRecordsRequest,
    delete_topics::DeleteTopicsRequest,
    describe_cluster::DescribeClusterRequest,
    describe_configs::DescribeConfigsRequest,
    describe_groups::DescribeGroupsRequest,
    describe_log_dirs::DescribeLogDirsRequest without ["is_cordoned"],
    fetch::FetchRequest,
    find_coordinator::FindCoordinatorRequest,
    heartbeat::HeartbeatRequest,
    incremental_alter_configs::IncrementalAlterConfigsRequest,
    init_producer_id::InitProducerIdRequest
        without ["enable_2_pc", "keep_prepared_txn", "ongoing_txn_producer_id", "ongoing_txn_producer_epoch"],
    join_group::JoinGroupRequest,
    leave_group::LeaveGroupRequest,
    list_groups::ListGroupsRequest,
    list_offsets::ListOffsetsRequest,
    metadata::MetadataRequest,
    offset_commit::OffsetCommitRequest,
    offset_delete::OffsetDeleteRequest,
    offset_fetch::OffsetFetchRequest,
    offset_for_leader_epoch::OffsetForLeaderEpochRequest,
    produce::ProduceRequest,
    sasl_authenticate::SaslAuthenticateRequest,
    sasl_handshake::SaslHandshakeRequest,
    sync_group::SyncGroupRequest,
}

/// The oracle must read the same values from our bytes, and write the very bytes that `round_trip` shows we read.
fn agree<Ours, Theirs>(lacking: &[&str])
where
    Ours: Request<Response: Sample + Debug> + Sample + Debug,
    Theirs: kafka_protocol::protocol::Request<Response: Debug> + Debug,
{
    assert_eq!(Ours::KEY.0, Theirs::KEY);
    let known = <Theirs as Message>::VERSIONS;
    assert_eq!(*Ours::VERSIONS.start(), known.min);
    let rng = &mut Rng::with_seed(1);
    for version in known.min..=known.max.min(*Ours::VERSIONS.end()) {
        for _ in 0..30 {
            let id = rng.i32(..);
            let request = Ours::sample(rng, version);
            let bytes = unframed(&encode_request(id, version, "client", &request).unwrap());
            let (header, theirs) = through_oracle::<oracle::RequestHeader, Theirs>(&bytes, version);
            assert_eq!((header.request_api_key, header.request_api_version), (Theirs::KEY, version));
            assert_eq!((header.correlation_id, header.client_id.as_deref()), (id, Some("client")));
            assert_eq!(values(&request, lacking), values(&theirs, lacking), "request version {version}");

            let response = Ours::Response::sample(rng, version);
            let bytes = unframed(&encode_response(id, version, &response).unwrap());
            let (header, theirs) = through_oracle::<oracle::ResponseHeader, Theirs::Response>(&bytes, version);
            assert_eq!(header.correlation_id, id);
            assert_eq!(values(&response, lacking), values(&theirs, lacking), "response version {version}");
        }
    }
}

fn through_oracle<Header, Body>(bytes: &Bytes, version: i16) -> (Header, Body)
where
    Header: Decodable + Encodable,
    Body: Decodable + Encodable + HeaderVersion,
{
    let mut rest = bytes.clone();
    let header = Header::decode(&mut rest, Body::header_version(version)).unwrap();
    let body = Body::decode(&mut rest, version).unwrap();
    let mut rewritten = BytesMut::new();
    header.encode(&mut rewritten, Body::header_version(version)).unwrap();
    body.encode(&mut rewritten, version).unwrap();
    assert_eq!(rewritten, bytes, "version {version}");
    (header, body)
}

/// The field names and values in a message's `Debug` form. Equal bytes alone would hide two swapped fields.
///
/// Type names are dropped, and with them `None`: the crates differ on whether an absent field is null or empty.
fn values(message: &impl Debug, lacking: &[&str]) -> Vec<String> {
    let text = format!("{message:?}").replace("b\"", "\"");
    let mut words = text.split(|c| " \"(){}[],:".contains(c)).filter(|word| !word.is_empty());
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        if lacking.contains(&word) {
            words.next();
        } else if word != "unknown_tagged_fields" && !word.starts_with(char::is_uppercase) {
            // The oracle puts hyphens in a UUID.
            kept.push(if word.len() == 36 { word.replace('-', "") } else { word.to_owned() });
        }
    }
    kept
}

fn round_trip<R>()
where
    R: Request<Response: Sample + Debug + PartialEq> + Sample + Debug + PartialEq,
{
    let rng = &mut Rng::with_seed(2);
    for version in R::VERSIONS {
        for _ in 0..10 {
            let request = R::sample(rng, version);
            let bytes = unframed(&encode_request(1, version, "client", &request).unwrap());
            decode_whole_and_damaged(rng, &bytes, request, |bytes| decode_request(bytes, BUDGET_BYTES));

            let response = R::Response::sample(rng, version);
            let bytes = unframed(&encode_response(1, version, &response).unwrap());
            decode_whole_and_damaged(rng, &bytes, response, |bytes| decode_response(bytes, version));
        }
    }
}

fn decode_whole_and_damaged<M: Debug + PartialEq>(
    rng: &mut Rng,
    bytes: &Bytes,
    message: M,
    decode: impl Fn(Bytes) -> Result<M, DecodeError>,
) {
    assert_eq!(decode(bytes.clone()), Ok(message));
    for _ in 0..60 {
        assert!(decode(bytes.slice(..rng.usize(..bytes.len()))).is_err());

        let mut mutated = bytes.to_vec();
        let start = rng.usize(..bytes.len());
        let random = rng.u8(..);
        mutated[start..bytes.len().min(start + rng.usize(1..6))].fill(rng.choice([0, 0x7f, 0xff, random]).unwrap());
        // A mutation may leave a valid message, so all that is asked is that decoding returns.
        drop(decode(mutated.into()));
    }
}
