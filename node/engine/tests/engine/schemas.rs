use firn_catalog::{Change, Compatibility, Schema, SchemaError, SchemaKind};
use firn_engine::SchemaRefusal;
use futures_util::future::join_all;

use crate::rig::Machine;

/// With one field, which has a default.
fn record(field: &str, kind: &str) -> Schema {
    let definition =
        format!(r#"{{"type":"record","name":"R","fields":[{{"name":"{field}","type":"{kind}","default":0}}]}}"#);
    Schema { kind: SchemaKind::Avro, definition: definition.into(), properties: Default::default() }
}

fn is_incompatible<T>(outcome: &Result<T, SchemaRefusal>) -> bool {
    matches!(outcome, Err(SchemaRefusal::Schema(SchemaError::Incompatible { .. })))
}

#[test]
fn producers_evolve_a_schema_that_outlives_the_process_but_not_the_topic() {
    let machine = Machine::new(1);
    let topic = machine.run(2, async |rig| {
        assert_eq!(rig.engine.upload_schema("t", record("a", "int")).await, Ok(0));
        let topic = rig.create("t", 2, &[]).await[0].topic;
        assert_eq!(rig.engine.register_schema(topic, Some(record("b", "int"))).await, Ok(Some(1)));
        assert!(is_incompatible(&rig.engine.register_schema(topic, Some(record("b", "long"))).await));
        topic
    });
    machine.simulation.faults().lose_power();
    machine.run(3, async |rig| {
        assert_eq!(rig.engine.register_schema(topic, Some(record("a", "int"))).await, Ok(Some(0)));
        assert_eq!(rig.engine.test_schema("t", record("c", "int")).await, Ok(Compatibility::Full));
        assert_eq!(rig.engine.find_schema("t", record("c", "int")).await, Ok(None));
        rig.change(Change::Delete(topic)).await;
        assert!(rig.engine.register_schema(topic, Some(record("a", "int"))).await.is_err());
        assert_eq!(rig.engine.catalog().schemas("t").versions(), []);
    });
}

#[test]
fn of_rivals_on_different_shards_one_wins_and_its_equals_share_its_version() {
    for seed in 0..8 {
        Machine::new(seed).run(4, async |rig| {
            let topic = rig.create("t", 1, &[]).await[0].topic;
            let register = |shard: firn_io::ShardId| {
                let schema = record("a", ["int", "string"][shard.0 % 2]);
                rig.engine.handle().call(shard, async move |engine| engine.register_schema(topic, Some(schema)).await)
            };
            let outcomes =
                Vec::from_iter(join_all(rig.engine.handle().shards().map(register)).await.into_iter().flatten());
            assert_eq!(outcomes.iter().filter(|outcome| **outcome == Ok(Some(0))).count(), 2, "{outcomes:?}");
            assert_eq!(outcomes.iter().filter(|outcome| is_incompatible(outcome)).count(), 2, "{outcomes:?}");
        });
    }
}

#[test]
fn settings_keep_out_producers_with_new_schemas_or_none() {
    Machine::new(2).run(1, async |rig| {
        let settings = [("schema.auto.update", "false"), ("schema.validation.enforce", "true")];
        let partition = rig.create("t", 1, &settings).await[0];
        let register = async |schema| rig.engine.register_schema(partition.topic, schema).await;
        assert_eq!(register(None).await, Ok(None));
        assert_eq!(register(Some(record("a", "int"))).await, Err(SchemaError::NotUploaded.into()));
        assert_eq!(rig.engine.upload_schema("t", record("a", "int")).await, Ok(0));
        assert_eq!(register(Some(record("a", "int"))).await, Ok(Some(0)));
        assert_eq!(register(None).await, Err(SchemaError::Required.into()));
        rig.alter(partition, &[("schema.auto.update", "true"), ("schema.compatibility", "BACKWARD")]).await;
        assert_eq!(register(Some(record("a", "long"))).await, Ok(Some(1)));
    });
}

#[test]
fn a_consumer_gives_a_schema_only_to_an_unused_topic() {
    Machine::new(3).run(2, async |rig| {
        let partitions = rig.create("t", 2, &[]).await;
        let check = async |index: usize, kind, is_idle| {
            rig.engine.check_consumer_schema(partitions[index], record("a", kind), is_idle, true).await
        };
        rig.append(partitions[0], 0..1).await;
        assert_eq!(check(0, "int", true).await, Err(SchemaError::InUseWithout.into()));
        assert_eq!(check(1, "int", false).await, Err(SchemaError::InUseWithout.into()));
        assert_eq!(check(1, "int", true).await, Ok(()));
        assert_eq!(check(1, "long", true).await, Ok(()));
        assert!(is_incompatible(&check(1, "string", true).await));
        assert_eq!(rig.engine.catalog().schemas("t").versions().len(), 1);
    });
}

#[test]
fn no_crash_during_a_deletion_lets_a_version_be_used_again() {
    let test = async |_: &Machine, rig: crate::rig::Rig, arm: &dyn Fn()| {
        rig.create("t", 1, &[]).await;
        for field in ["a", "b"] {
            rig.engine.upload_schema("t", record(field, "int")).await.unwrap();
        }
        arm();
        assert_eq!(rig.engine.delete_schemas("t").await, Ok(2));
    };
    let steps = Machine::crash_everywhere(test, async |_, rig, _| {
        assert!(rig.engine.upload_schema("t", record("c", "int")).await.unwrap() >= 2);
    });
    assert!(steps > 1);
}
