//! Subscriptions: per-message acknowledgement and dispatch, and the producers whose access they govern.
//!
//! A subscription lives with its partition. Its `cursor` knows what is acknowledged, its `dispatcher` is the state
//! machine that deals entries to consumers, and its `pump` reads them. [`Subscriptions`] reaches them from any thread:
//! `consuming` and `producing` have the calls of a front end, `operator` and `report` those of an operator.
//! This crate knows nothing of wire formats or files.

mod acknowledging;
mod clamp;
mod consuming;
mod cursor;
mod dispatcher;
mod error;
mod growth;
mod host;
mod locate;
mod meter;
mod metrics;
mod offset_set;
mod operator;
mod partition;
mod places;
mod producers;
mod producing;
mod pump;
mod report;
mod settings;
mod stored;
mod subscription;
mod unread;
mod upkeep;
mod window;

pub use acknowledging::{Ack, Part};
pub use clamp::clamp_cursors;
pub use consuming::{ConsumerEvent, ConsumerId, Delivery, Subscribe};
pub use dispatcher::{KeyRule, Kind};
pub use error::Error;
pub use host::{Outlet, Profile, Properties, Subscriptions};
pub use locate::{LastEntry, MessageId, Target};
pub use meter::Flow;
pub use places::Place;
pub use producers::{Access, Admitted, Produce, ProducerEvent};
pub use producing::ProducerId;
pub use report::{ConsumerReport, CursorReport, PartitionReport, ProducerReport, SubscriptionReport};
pub use settings::SubscriptionSettings;
pub use unread::yet_to_read;
