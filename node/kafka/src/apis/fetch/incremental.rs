//! A fetch within a session.

use firn_io::{Stopped, random_u64};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::fetch::{FetchRequest, FetchResponse};

use super::gather::{Gathered, Limits, gather};
use super::{NEW_SESSION, NO_SESSION, TOPIC_IDS_FROM};
use crate::call::Call;
use crate::sessions::{Kept, Session};

/// The request's session, with its changes made. `None` if it wants none, or there is no room for a new one.
pub(super) async fn open(request: &FetchRequest, call: &Call) -> Result<Option<Kept>, ErrorCode> {
    let (front, uses_topic_ids) = (call.front(), call.version >= TOPIC_IDS_FROM);
    let mut old = if request.session_id == 0 { None } else { front.take_session(request.session_id).await };
    let keep = |session| front.sessions.keep(session).into_iter().for_each(|kept| front.sessions.put_back(kept));
    let user = call.access.principal.user();
    if let Some(anothers) = old.take_if(|old| old.user.as_deref() != user) {
        keep(anothers);
    }
    let mut session = match (request.session_epoch, old) {
        (NO_SESSION, _) => return Ok(None),
        (NEW_SESSION, _) => Session::new((random_u64() % i32::MAX as u64) as i32 + 1, user, uses_topic_ids),
        (_, None) => return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        (epoch, Some(old)) if (epoch, uses_topic_ids) == (old.next_epoch, old.uses_topic_ids) => old,
        (epoch, Some(old)) => {
            let is_in_step = epoch == old.next_epoch;
            keep(old);
            let codes = [ErrorCode::INVALID_FETCH_SESSION_EPOCH, ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR];
            return Err(codes[usize::from(is_in_step)]);
        }
    };
    session.update(request);
    // A session without partitions is over, and the reply's session id of 0 says so.
    if session.is_empty() {
        return Ok(None);
    }
    match front.sessions.keep(session) {
        None if request.session_epoch != NEW_SESSION => Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        kept => Ok(kept),
    }
}

/// Reads the session's active partitions, and answers with those that have news.
pub(super) async fn serve(mut kept: Kept, limits: Limits, call: &mut Call) -> Result<FetchResponse, Stopped> {
    let session = &mut kept.session;
    let Gathered { mut responses, bounds } = loop {
        let topics = session.active_topics();
        if let Some(gathered) = gather(topics, limits, call, session.until_rung()).await? {
            break gathered;
        }
    };
    let (mut bounds, mut bells) = (bounds.into_iter(), Vec::new());
    for topic in &mut responses {
        topic.partitions.retain(|fetched| {
            let read = if fetched.error_code.is_error() { None } else { bounds.next() };
            let (is_news, bell) = session.note(fetched, read.map(|(_, bounds)| bounds));
            bells.extend(read.zip(bell).map(|((partition, bounds), bell)| (partition, bounds, bell)));
            is_news
        });
    }
    responses.retain(|topic| !topic.partitions.is_empty());
    session.end_reply();
    if !bells.is_empty() {
        call.engine().hang_bells(bells);
    }
    let session_id = session.id();
    call.front().sessions.put_back(kept);
    Ok(FetchResponse { session_id, responses, ..Default::default() })
}
