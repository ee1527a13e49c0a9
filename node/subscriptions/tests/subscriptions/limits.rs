use firn_records::{Annex, PartitionId};
use firn_subscriptions::*;

use crate::rig::*;

async fn create(rig: &Rig, partition: PartitionId, name: &str) -> Result<(), Error> {
    rig.all.create(partition, name.into(), Target::Earliest, Properties::new()).await
}

/// What is used, and the refusals.
fn figures(rig: &Rig, setting: &str) -> [u64; 2] {
    ["firn_limit_used", "firn_limit_refusals_total"].map(|name| rig.metric(&format!("{name}{{setting=\"{setting}\"}}")))
}

#[test]
fn subscriptions_beyond_the_limit_are_refused_and_those_that_exist_go_on_even_under_a_lower_one() {
    let mut machine = Machine::new();
    machine.settings.max_subscriptions = 2;
    let partition = machine.run(2, async |rig| {
        let partition = rig.create(&[]).await;
        let other = PartitionId { index: 0, ..partition };
        create(rig, partition, "pool").await.unwrap();
        let reader = rig.subscribe(partition, Kind::Exclusive, Target::Earliest, false).await;
        assert_eq!(create(rig, other, "pool").await, Err(Error::AtLimit { setting: "max.subscriptions", max: 2 }));
        assert_eq!(create(rig, partition, "pool").await, Err(Error::SubscriptionExists));
        assert_eq!(figures(rig, "max.subscriptions"), [2, 1]);
        rig.all.leave(reader.id).await.unwrap();
        create(rig, other, "pool").await.unwrap();
        partition
    });
    machine.settings.max_subscriptions = 1;
    machine.run(1, async |rig| {
        assert_eq!(figures(rig, "max.subscriptions"), [2, 0]);
        rig.publish(partition, 0..1, 1).await;
        assert_eq!(numbers(&rig.join(partition).await.take(1).await), [0]);
        rig.all.delete(partition, "pool".into(), true).await.unwrap();
        assert_eq!(figures(rig, "max.subscriptions"), [1, 0]);
    });
}

#[test]
fn a_producer_beyond_the_limit_is_refused_unless_it_replaces_another() {
    let mut machine = Machine::new();
    machine.settings.max_producers = 1;
    machine.run(2, async |rig| {
        let partition = rig.create(&[]).await;
        let other = PartitionId { index: 0, ..partition };
        let first = rig.try_produce(partition, "first", Access::Shared, None).await.unwrap();
        let refusal = rig.try_produce(other, "second", Access::Shared, None).await.err();
        assert_eq!(refusal, Some(Error::AtLimit { setting: "max.producers", max: 1 }));
        assert!(rig.all.publish(first.id, vec![entry(0..1, Annex::default())]).await.unwrap()[0].is_ok());

        let heir = rig.try_produce(partition, "heir", Access::ExclusiveWithFencing, None).await.unwrap();
        assert_eq!(figures(rig, "max.producers"), [1, 1]);
        rig.all.close_producer(heir.id).await.unwrap();
        assert!(rig.try_produce(other, "second", Access::Shared, None).await.is_ok());
    });
}
