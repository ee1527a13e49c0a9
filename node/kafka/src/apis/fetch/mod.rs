//! Fetch: `gather` reads the partitions, and `incremental` decides which those are when there is a session.

mod gather;
mod incremental;

use std::future::pending;

use firn_kafka_wire::fetch::{FetchRequest, FetchResponse};

use self::gather::{Limits, gather};
use super::Api;
use crate::call::Call;
use crate::close::Close;

const TOPIC_IDS_FROM: i16 = 13;
/// The session epochs of a request that names all its partitions.
const NEW_SESSION: i32 = 0;
const NO_SESSION: i32 = -1;

impl Api for FetchRequest {
    async fn serve(mut self, call: &mut Call) -> Result<Option<FetchResponse>, Close> {
        let mut limits = Limits::of(&self, call);
        match incremental::open(&self, call).await {
            Ok(Some(kept)) => return Ok(Some(incremental::serve(kept, limits, call).await?)),
            Ok(None) => {}
            Err(error_code) => return Ok(Some(FetchResponse { error_code, ..Default::default() })),
        }
        if self.topics.iter().all(|topic| topic.partitions.is_empty()) {
            limits.forgo_wait();
        }
        let gathered = gather(std::mem::take(&mut self.topics), limits, call, pending()).await?;
        let responses = gathered.expect("nothing interrupts it").responses;
        Ok(Some(FetchResponse { responses, ..Default::default() }))
    }
}
