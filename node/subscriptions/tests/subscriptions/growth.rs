use firn_catalog::{Alteration, Change};
use firn_records::{Codec, PartitionId, TopicId};
use firn_subscriptions::*;

use crate::rig::*;

/// From two partitions to four, as Kafka's CreatePartitions does it.
async fn grow(rig: &Rig, topic: TopicId) {
    let change = Change::Alter(topic, Alteration { partitions: Some(4), ..Alteration::default() });
    rig.engine.change_topics(vec![change], false).await.unwrap().remove(0).unwrap();
}

#[test]
fn new_partitions_durably_have_the_durable_subscriptions_once_their_topic_has_grown() {
    let (machine, properties) = (Machine::new(), Properties::from([("team".to_owned(), "billing".to_owned())]));
    let topic = machine.run(2, async |rig| {
        let topic = rig.create(&[]).await.topic;
        let first = PartitionId { topic, index: 0 };
        rig.all.create(first, "pool".into(), Target::Latest, properties.clone()).await.unwrap();
        let _reader = rig.subscribe(first, Kind::Exclusive, Target::Latest, false).await;
        grow(rig, topic).await;
        topic
    });
    machine.run(3, async |rig| {
        assert!(rig.all.names(PartitionId { topic, index: 1 }).await.unwrap().is_empty());
        for new in [2, 3].map(|index| PartitionId { topic, index }) {
            assert_eq!(rig.all.names(new).await.unwrap(), ["pool"]);
            assert_eq!(rig.pool(new).await.properties, properties);
            rig.append(new, 0..3, Codec::None).await;
            let late = rig.subscribe(new, Kind::Shared, Target::Latest, true).await;
            assert_eq!(numbers(&late.take(10).await), [0, 1, 2]);
        }
    });
}

#[test]
fn a_topic_grows_although_its_subscriptions_cannot_follow_and_they_follow_when_asked_again() {
    let mut machine = Machine::new();
    machine.settings.max_subscriptions = 1;
    let topic = machine.run(2, async |rig| {
        let topic = rig.create(&[]).await.topic;
        rig.join(PartitionId { topic, index: 0 }).await;
        grow(rig, topic).await;
        assert_eq!(rig.all.inherit(topic, 2..4).await, Err(Error::AtLimit { setting: "max.subscriptions", max: 1 }));
        topic
    });
    machine.settings.max_subscriptions = 3;
    machine.run(2, async |rig| {
        rig.all.inherit(topic, 2..4).await.unwrap();
        assert_eq!(rig.all.names(PartitionId { topic, index: 3 }).await.unwrap(), ["pool"]);
    });
}
