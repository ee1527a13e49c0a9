//! The APIs. To add one, implement [`Api`] for its request in a file of its own, and give it a line in [`APIS`].

mod admin;
mod api_versions;
mod dispatch;
mod errors;
mod fetch;
mod groups;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod partitions;
mod permissions;
mod produce;
mod recoding;
mod sasl;

use firn_kafka_wire::{self as wire, Request};

pub(crate) use self::dispatch::{Answer, Entry, Serving};
pub use self::groups::EMBEDDED;
pub(crate) use self::sasl::Sasl;
use crate::call::Call;
use crate::close::Close;

/// Everything that is served and advertised. The busiest come first.
pub(crate) const APIS: &[Entry] = &[
    Entry::of::<wire::produce::ProduceRequest>(),
    Entry::of::<wire::fetch::FetchRequest>(),
    Entry::of::<wire::offset_commit::OffsetCommitRequest>(),
    Entry::of::<wire::heartbeat::HeartbeatRequest>(),
    Entry::of::<wire::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest>(),
    Entry::of::<wire::list_offsets::ListOffsetsRequest>(),
    Entry::of::<wire::metadata::MetadataRequest>(),
    Entry::of::<wire::api_versions::ApiVersionsRequest>(),
    Entry::of::<wire::sasl_handshake::SaslHandshakeRequest>(),
    Entry::of::<wire::sasl_authenticate::SaslAuthenticateRequest>(),
    Entry::of::<wire::init_producer_id::InitProducerIdRequest>(),
    Entry::of::<wire::offset_for_leader_epoch::OffsetForLeaderEpochRequest>(),
    Entry::of::<wire::find_coordinator::FindCoordinatorRequest>(),
    Entry::of::<wire::join_group::JoinGroupRequest>(),
    Entry::of::<wire::sync_group::SyncGroupRequest>(),
    Entry::of::<wire::leave_group::LeaveGroupRequest>(),
    Entry::of::<wire::offset_fetch::OffsetFetchRequest>(),
    Entry::of::<wire::offset_delete::OffsetDeleteRequest>(),
    Entry::of::<wire::describe_groups::DescribeGroupsRequest>(),
    Entry::of::<wire::consumer_group_describe::ConsumerGroupDescribeRequest>(),
    Entry::of::<wire::list_groups::ListGroupsRequest>(),
    Entry::of::<wire::delete_groups::DeleteGroupsRequest>(),
    Entry::of::<wire::create_topics::CreateTopicsRequest>(),
    Entry::of::<wire::create_partitions::CreatePartitionsRequest>(),
    Entry::of::<wire::delete_topics::DeleteTopicsRequest>(),
    Entry::of::<wire::delete_records::DeleteRecordsRequest>(),
    Entry::of::<wire::describe_configs::DescribeConfigsRequest>(),
    Entry::of::<wire::alter_configs::AlterConfigsRequest>(),
    Entry::of::<wire::incremental_alter_configs::IncrementalAlterConfigsRequest>(),
    Entry::of::<wire::describe_cluster::DescribeClusterRequest>(),
    Entry::of::<wire::describe_log_dirs::DescribeLogDirsRequest>(),
];

trait Api: Request + 'static {
    const ADVERTISED_FROM: i16 = *Self::VERSIONS.start();

    /// Whether it may start while earlier requests are still running. Otherwise it sees all their effects.
    const IS_PIPELINED: bool = false;

    /// Whether a client may call it before it has signed in.
    const IS_OPEN: bool = false;

    /// `None` sends no reply. An error closes the connection, after the replies to earlier requests.
    async fn serve(self, call: &mut Call) -> Result<Option<Self::Response>, Close>;

    /// What a version that cannot be decoded is answered with, in version 0. `None` closes the connection.
    fn refuse_version() -> Option<Self::Response> {
        None
    }
}
