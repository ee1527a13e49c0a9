//! Any bytes, taken as a request and as a record batch. Nothing may panic or allocate beyond its budget, and whatever
//! decodes must survive being encoded again.

#![no_main]

use std::fmt::Debug;

use bytes::Bytes;
use firn_kafka_wire::*;
use firn_records::{Batch, Checks};

const BUDGET_BYTES: usize = 1 << 20;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut frame = Bytes::copy_from_slice(input);
    // Batches are read without their CRC, which the fuzzer could not get past.
    if let Ok(batch) = Batch::from_stored(frame.clone()) {
        let count = batch.records(BUDGET_BYTES).map(|records| records.iter().count());
        assert!(count.is_err() || count == Ok(batch.record_count() as usize));
        let sealed = batch.with_append_time(0);
        let checks = Checks { max_decompressed_bytes: BUDGET_BYTES, needs_keys: true, ..Checks::DEFAULT };
        drop(Batch::check([&sealed.prefix(), sealed.body()].concat().into(), checks));
    }
    if let Ok(header) = RequestHeader::decode(&mut frame) {
        DECODERS.iter().for_each(|decode| decode(&header, &frame));
    }
});

const DECODERS: &[fn(&RequestHeader, &Bytes)] = &[
    round_trip::<alter_configs::AlterConfigsRequest>,
    round_trip::<api_versions::ApiVersionsRequest>,
    round_trip::<consumer_group_describe::ConsumerGroupDescribeRequest>,
    round_trip::<consumer_group_heartbeat::ConsumerGroupHeartbeatRequest>,
    round_trip::<create_partitions::CreatePartitionsRequest>,
    round_trip::<create_topics::CreateTopicsRequest>,
    round_trip::<delete_groups::DeleteGroupsRequest>,
    round_trip::<delete_records::DeleteRecordsRequest>,
    round_trip::<delete_topics::DeleteTopicsRequest>,
    round_trip::<describe_cluster::DescribeClusterRequest>,
    round_trip::<describe_configs::DescribeConfigsRequest>,
    round_trip::<describe_groups::DescribeGroupsRequest>,
    round_trip::<describe_log_dirs::DescribeLogDirsRequest>,
    round_trip::<fetch::FetchRequest>,
    round_trip::<find_coordinator::FindCoordinatorRequest>,
    round_trip::<heartbeat::HeartbeatRequest>,
    round_trip::<incremental_alter_configs::IncrementalAlterConfigsRequest>,
    round_trip::<init_producer_id::InitProducerIdRequest>,
    round_trip::<join_group::JoinGroupRequest>,
    round_trip::<leave_group::LeaveGroupRequest>,
    round_trip::<list_groups::ListGroupsRequest>,
    round_trip::<list_offsets::ListOffsetsRequest>,
    round_trip::<metadata::MetadataRequest>,
    round_trip::<offset_commit::OffsetCommitRequest>,
    round_trip::<offset_delete::OffsetDeleteRequest>,
    round_trip::<offset_fetch::OffsetFetchRequest>,
    round_trip::<offset_for_leader_epoch::OffsetForLeaderEpochRequest>,
    round_trip::<produce::ProduceRequest>,
    round_trip::<sasl_authenticate::SaslAuthenticateRequest>,
    round_trip::<sasl_handshake::SaslHandshakeRequest>,
    round_trip::<sync_group::SyncGroupRequest>,
];

fn round_trip<R: Request + Debug + PartialEq>(header: &RequestHeader, body: &Bytes) {
    let decoded = (header.api_key == R::KEY).then(|| header.decode_body::<R>(body, BUDGET_BYTES));
    let Some(Ok(request)) = decoded else { return };
    let Ok(frame) = encode_request(0, header.api_version, "", &request) else { return };
    let mut frame = frame.to_bytes().slice(4..);
    let header = RequestHeader::decode(&mut frame).expect("the header was just written");
    assert_eq!(header.decode_body(&frame, BUDGET_BYTES), Ok(request));
}
