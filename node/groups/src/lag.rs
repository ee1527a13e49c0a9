//! How far each group is behind, for `/metrics`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use firn_engine::Query;
use firn_io::{sleep, yield_if_needed};
use firn_records::TopicId;

use crate::service::Host;

/// Of each metric, on each shard. The largest lags are kept.
const MAX_SERIES: usize = 2000;
/// A group with a longer id has no series.
const MAX_LABEL_BYTES: usize = 512;

impl Host {
    /// Sleeps for as long as no group has offsets.
    pub(crate) async fn measure_lag(self: Rc<Self>) {
        let interval = self.coordinator.borrow().context.settings.lag_interval.duration();
        loop {
            let (written, ids) = (self.written.get(), self.measured_groups());
            let (mut groups, mut topics) = (Vec::new(), Vec::new());
            for id in &ids {
                let (lags, catalog) = (self.lag_of(id).await, self.engine.catalog());
                groups.push((lags.values().copied().fold(0, i64::saturating_add), id, None));
                topics.extend(
                    lags.into_iter()
                        .filter_map(|(topic, lag)| Some((lag, id, Some(catalog.topic_by_id(topic)?.clone())))),
                );
                yield_if_needed().await;
            }
            let [groups, topics] = [groups, topics].map(|mut rows| {
                rows.sort_by_key(|(lag, ..)| Reverse(*lag));
                let series = rows.into_iter().take(MAX_SERIES).map(|(lag, id, topic)| {
                    let topic = topic.map(|topic| ("topic", topic.name.clone()));
                    ([("group", id.to_string())].into_iter().chain(topic).collect(), lag)
                });
                series.collect()
            });
            {
                let metrics = &self.coordinator.borrow().context.metrics;
                metrics.lag.replace(groups);
                metrics.topic_lag.replace(topics);
            }
            if ids.is_empty() {
                self.wrote.until(|| self.written.get() != written).await;
            }
            sleep(interval).await;
        }
    }

    fn measured_groups(&self) -> Vec<Rc<str>> {
        let groups = &self.coordinator.borrow().groups;
        let measured = groups.iter().filter(|(id, group)| id.len() <= MAX_LABEL_BYTES && !group.offsets.is_empty());
        measured.map(|(id, _)| id.clone()).collect()
    }

    async fn lag_of(&self, id: &str) -> BTreeMap<TopicId, i64> {
        let offsets: Vec<_> = {
            let coordinator = self.coordinator.borrow();
            let offsets = coordinator.group(id).into_iter().flat_map(|group| group.offsets.iter());
            offsets.filter(|(_, it)| it.offset >= 0).map(|(partition, it)| (partition, it.offset)).collect()
        };
        let queries = offsets.iter().map(|(partition, _)| (*partition, Query::End)).collect();
        let mut lags = BTreeMap::<TopicId, i64>::new();
        for ((partition, offset), end) in
            offsets.into_iter().zip(self.engine.look_up(queries).await.unwrap_or_default())
        {
            if let Ok(Some(end)) = end {
                let lag = lags.entry(partition.topic).or_default();
                *lag = lag.saturating_add((end.offset.0 as i64 - offset).max(0));
            }
        }
        lags
    }
}
