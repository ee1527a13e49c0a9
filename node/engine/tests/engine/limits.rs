//! `max.partitions`, and its metrics.

use std::time::Duration;

use firn_catalog::{Change, NewTopic, TopicError};
use firn_io::{now, timeout_at};
use firn_records::TopicId;

use crate::rig::Machine;

const USED: &str = "firn_limit_used{setting=\"max.partitions\"}";

fn one_more() -> Change {
    Change::Create(NewTopic { name: "more".into(), partitions: Some(1), ..Default::default() })
}

#[test]
fn partitions_beyond_the_limit_are_refused_and_counted_until_a_topic_is_deleted() {
    let mut machine = Machine::new(1);
    machine.max_partitions = Some(3);
    machine.run(2, async |rig| {
        let kept = rig.create("kept", 1, &[]).await[0];
        let deleted = rig.create("deleted", 2, &[]).await[0];
        let refusal = Some(TopicError::TooManyPartitions { total: 4, limit: 3 });
        assert_eq!(rig.engine.change_topics(vec![one_more()], false).await.unwrap().remove(0).err(), refusal);
        let edited = rig.engine.edit_catalog(|catalog| catalog.change(one_more(), TopicId([7; 16]))).await;
        assert_eq!(edited.unwrap().err(), refusal);
        assert_eq!(rig.metric("firn_limit_refusals_total{setting=\"max.partitions\"}"), 2);
        assert_eq!((rig.metric(USED), rig.metric("firn_limit{setting=\"max.partitions\"}")), (3, 3));
        rig.append(kept, 0..1).await;

        rig.change(Change::Delete(deleted.topic)).await;
        let deadline = now() + Duration::from_secs(600);
        while rig.metric(USED) > 1 {
            assert!(timeout_at(deadline, rig.engine.catalog_changed()).await.is_some());
        }
        rig.change(one_more()).await;
    });
    machine.run(3, async |rig| assert_eq!(rig.metric(USED), 2));
}
