//! The second stage: starting requests, one after the other.

use std::future::poll_fn;
use std::task::Poll;

use firn_front::Received;
use firn_io::yield_if_needed;
use firn_kafka_wire::RequestHeader;

use super::{Connection, Started, from_earlier_stage, pop};
use crate::apis::APIS;
use crate::close::Close;

/// Requests of one connection that may be under way at once.
const MAX_DEPTH: usize = 256;

impl Connection<'_> {
    pub(super) async fn start(&self) {
        while let Some(request) = from_earlier_stage(|| self.next_request()).await {
            let started = self.start_one(request).await.unwrap_or_else(|reason| Started::Finished(Err(reason)));
            let is_last = matches!(started, Started::Finished(Err(_)));
            self.running.update(|running| running + usize::from(matches!(started, Started::Running(_))));
            self.started.borrow_mut().push_back(started);
            if is_last {
                return;
            }
            yield_if_needed().await;
        }
    }

    fn next_request(&self) -> Poll<Option<Received>> {
        match pop(&mut self.backlog.borrow_mut()) {
            Some(request) => {
                self.backlog_bytes.update(|bytes| bytes - request.charge.size_bytes());
                if self.has_backlog_room() {
                    // At once, as this request may be a long poll.
                    self.peer.set_backlogged(false);
                    self.backlog_shrank.notify();
                }
                Poll::Ready(Some(request))
            }
            None if self.is_all_received.get() => Poll::Ready(None),
            None => Poll::Pending,
        }
    }

    /// Drives a request until the next one may start: to its end, unless it says that it is queued.
    async fn start_one(&self, mut request: Received) -> Result<Started, Close> {
        let (peer, size_bytes) = (self.peer, request.bytes.len());
        if self.caller.sasl.borrow().is_bare() {
            // Boxed, so that an idle connection does not carry room for it.
            return Ok(Started::Finished(Box::pin(self.caller.answer_bare(request)).await));
        }
        let header = RequestHeader::decode(&mut request.bytes).map_err(Close::UndecodableHeader)?;
        let Some(place) = APIS.iter().position(|api| api.key == header.api_key) else {
            return Err(Close::Unsupported { key: header.api_key, version: header.api_version });
        };
        let api = &APIS[place];
        // A client that does not take its replies gets no more of them.
        let has_room = || self.started.borrow().len() < MAX_DEPTH && !peer.sending.is_active();
        self.started_shrank.until(|| has_room() && (api.is_pipelined || self.running.get() == 0)).await;

        self.caller.front.metrics.requests[place].increment();
        self.caller.is_queued.set(false);
        let mut serving = (api.serve)(self.caller.clone(), header, request, size_bytes);
        let answer = poll_fn(|context| match serving.as_mut().poll(context) {
            Poll::Pending if self.caller.is_queued.get() => Poll::Ready(None),
            progress => progress.map(Some),
        });
        Ok(match answer.await {
            Some(answer) => Started::Finished(answer),
            None => Started::Running(serving),
        })
    }
}
