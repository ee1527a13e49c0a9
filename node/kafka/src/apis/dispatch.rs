//! What every API has in common: decoding, encoding, and the memory that both take.

use std::pin::Pin;
use std::rc::Rc;

use bytes::Bytes;
use firn_auth::Refused;
use firn_front::{Charge, Peer, Purpose, Received};
use firn_kafka_wire::{ApiKey, Frame, RequestHeader, encode_response};

use super::Api;
use crate::call::{Call, Caller};
use crate::close::Close;

/// For each byte of a decoded request, what it, the engine's calls and the reply take together.
const WORK_FACTOR: usize = 8;
/// A request's future and the engine's channels.
const BASE_WORK_BYTES: usize = 1024;
/// What a small encoded reply takes beyond its size.
const REPLY_OVERHEAD_BYTES: usize = 256;

pub(crate) struct Reply {
    pub frame: Frame,
    pub charge: Charge,
}

pub(crate) type Answer = Result<Option<Reply>, Close>;
pub(crate) type Serving = Pin<Box<dyn Future<Output = Answer>>>;

pub(crate) struct Entry {
    pub key: ApiKey,
    pub min_version: i16,
    pub max_version: i16,
    pub is_pipelined: bool,
    /// Takes the request after its header, and the size of the whole.
    pub serve: fn(Rc<Caller>, RequestHeader, Received, usize) -> Serving,
}

impl Entry {
    pub(super) const fn of<A: Api>() -> Self {
        Self {
            key: A::KEY,
            min_version: A::ADVERTISED_FROM,
            max_version: *A::VERSIONS.end(),
            is_pipelined: A::IS_PIPELINED,
            serve: |caller, header, body, request_bytes| Box::pin(serve::<A>(caller, header, body, request_bytes)),
        }
    }
}

async fn serve<A: Api>(caller: Rc<Caller>, header: RequestHeader, body: Received, request_bytes: usize) -> Answer {
    let version = header.api_version;
    if !A::IS_OPEN && caller.peer.is_stranger() {
        return Err(Refused::Anonymous.into());
    }
    if !A::VERSIONS.contains(&version) {
        let response = A::refuse_version().ok_or(Close::Unsupported { key: A::KEY, version })?;
        let frame = encode_response(header.correlation_id, 0, &response)?;
        return Ok(Some(reply(frame, Charge::acquire(&caller.peer, Purpose::Work, BASE_WORK_BYTES).await)));
    }
    let (request, work) = decode::<A>(&caller.peer, &header, &body.bytes).await?;
    let RequestHeader { correlation_id, client_id, .. } = header;
    let (access, request_held) = (caller.peer.access(), Some(body));
    let mut call =
        Call { caller, access, version, request_bytes, client_id, request: request_held, work, reserved: None };
    let Some(response) = request.serve(&mut call).await? else { return Ok(None) };
    let frame = encode_response(correlation_id, version, &response)?;
    Ok(Some(reply(frame, call.reserved.unwrap_or(call.work))))
}

async fn decode<A: Api>(peer: &Rc<Peer>, header: &RequestHeader, body: &Bytes) -> Result<(A, Charge), Close> {
    let budget_bytes = peer.memory.pool(Purpose::Work).capacity_bytes() / WORK_FACTOR;
    let undecodable = |cause| Close::Undecodable { key: A::KEY, version: header.api_version, cause };
    let work_bytes = {
        let (request, decoded_bytes) = header.decode_measured(body, budget_bytes).map_err(undecodable)?;
        let work_bytes = BASE_WORK_BYTES + decoded_bytes * WORK_FACTOR;
        match Charge::try_acquire(peer, Purpose::Work, work_bytes) {
            Some(work) => return Ok((request, work)),
            // It is decoded again, so that nothing uncounted is held during the wait.
            None => work_bytes,
        }
    };
    let work = Charge::acquire(peer, Purpose::Work, work_bytes).await;
    Ok((header.decode_body(body, budget_bytes).map_err(undecodable)?, work))
}

pub(super) fn reply(frame: Frame, mut charge: Charge) -> Reply {
    charge.resize(frame.size_bytes() + REPLY_OVERHEAD_BYTES);
    Reply { frame, charge }
}
