//! Calls from any thread into a shard.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_channel::oneshot;

use crate::task::yield_if_needed;

type Message<T> = Box<dyn FnOnce(&Rc<T>) + Send>;

/// Runs closures against a shard's state `T`, in the order that each sender sent them.
///
/// The queue has no limit of its own: every sender holds a lease or waits for its reply.
pub struct Mailbox<T>(flume::Sender<Message<T>>);

/// The shard's end of a [`Mailbox`].
pub struct Inbox<T>(flume::Receiver<Message<T>>);

/// The shard stopped before it answered.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("the node is stopping")]
pub struct Stopped;

pub fn mailbox<T>() -> (Mailbox<T>, Inbox<T>) {
    let (sender, receiver) = flume::unbounded();
    (Mailbox(sender), Inbox(receiver))
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Mailbox<T> {
    /// The message is dropped if the shard has stopped.
    pub fn send(&self, message: impl FnOnce(&Rc<T>) + Send + 'static) {
        let _ = self.0.send(Box::new(message));
    }

    /// Sends at once, not at the first poll. `message` answers through its second argument, now or later.
    pub fn call<R: Send + 'static>(
        &self,
        message: impl FnOnce(&Rc<T>, oneshot::Sender<R>) + Send + 'static,
    ) -> Reply<R> {
        let (answer, reply) = Reply::channel();
        self.send(move |state| message(state, answer));
        reply
    }
}

impl<T> Inbox<T> {
    /// Runs messages until every mailbox is gone.
    pub async fn serve(self, state: Rc<T>) {
        while let Ok(message) = self.0.recv_async().await {
            message(&state);
            yield_if_needed().await;
        }
    }
}

/// The answer to a call.
#[derive(Debug)]
pub struct Reply<R>(oneshot::Receiver<R>);

impl<R> Reply<R> {
    pub fn channel() -> (oneshot::Sender<R>, Self) {
        let (sender, receiver) = oneshot::channel();
        (sender, Self(receiver))
    }
}

impl<R> Future for Reply<R> {
    type Output = Result<R, Stopped>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context).map_err(|_| Stopped)
    }
}
