use firn_engine::Table;

use crate::rig::Machine;

#[test]
fn a_search_gets_each_shards_records_under_a_prefix_whether_they_are_few_or_many() {
    Machine::new(1).run(2, async |rig| {
        let table = Table(2);
        assert_eq!(rig.engine.handle().table_owner(table), rig.engine.shard());
        for (prefix, count) in [(1u8, 3u8), (2, 100)] {
            for number in 0..count {
                rig.engine.put(table, vec![prefix, number].into(), Some(vec![0u8; 400].into()));
            }
        }
        let counts = rig.engine.search_tables(vec![1u8, 2, 3], move |lookup, prefix| lookup(table, &[prefix]).len());
        assert_eq!(counts.await.unwrap(), [[3, 0], [100, 0], [0, 0]]);
    });
}
