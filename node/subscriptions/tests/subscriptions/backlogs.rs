use firn_catalog::QuotaPolicy;
use firn_records::Codec;
use firn_store::{ErrorKind, Verdict};
use firn_subscriptions::*;

use crate::rig::*;

#[test]
fn nothing_expires_before_it_is_acknowledged_not_even_during_a_start() {
    for tiering in [&[][..], &EVICTING] {
        let machine = Machine::new();
        let partition = machine.run(2, async |rig| {
            let partition = rig.create(&[tiering, &[("retention.ms", "10000")]].concat()).await;
            let (consumer, sent) = (rig.join(partition).await, rig.publish(partition, 0..100, 1).await);
            consumer.take(100).await;
            consumer.ack(sent.iter().copied().filter(|id| *id != sent[50]), Part::Whole).await;
            pass(60).await;
            assert_eq!(rig.bounds(partition).await.start.0, 50 - sent[50].entry as u64);
            partition
        });
        machine.run(1, async |rig| {
            let consumer = rig.join(partition).await;
            let taken = consumer.take(100).await;
            assert_eq!(numbers(&taken), [50]);
            assert!(rig.metric("firn_subscription_backlog_age_seconds") > 100);
            assert_eq!(rig.metric("firn_subscription_backlog_messages"), 1);
            consumer.ack(ids(&taken), Part::Whole).await;
            pass(10).await;
            assert_eq!(rig.bounds(partition).await.start.0, 100);
        });
    }
}

#[test]
fn a_time_to_live_skips_exactly_what_is_too_old() {
    Machine::new().run(1, async |rig| {
        let partition = rig.create(&[("message.ttl.ms", "30000")]).await;
        let consumer = rig.join(partition).await;
        rig.publish(partition, 0..300, 2).await;
        pass(20).await;
        rig.append(partition, 300..310, Codec::None).await;
        assert_eq!(rig.pool(partition).await.backlog_messages, 310);
        pass(15).await;
        assert_eq!(numbers(&consumer.take(1000).await), Vec::from_iter(300..310));
        assert_eq!(rig.pool(partition).await.expired.messages, 300);
    });
}

#[test]
fn a_quota_keeps_producers_out_until_the_backlog_shrinks() {
    for quota in [("backlog.quota.bytes", "30000"), ("backlog.quota.ms", "1000")] {
        Machine::new().run(1, async |rig| {
            let partition = rig.create(&[quota]).await;
            let (_, producer) =
                (rig.join(partition).await, rig.try_produce(partition, "p", Access::Shared, None).await.unwrap());
            rig.publish(partition, 0..40, 1).await;
            pass(4).await;
            let refusal = Error::OverQuota(QuotaPolicy::Hold);
            assert!(matches!(producer.events.try_recv(), Ok(ProducerEvent::Closed(reason)) if reason == refusal));
            assert_eq!(rig.try_produce(partition, "p", Access::Shared, None).await.err(), Some(refusal));
            rig.all.skip(partition, "pool".into(), None).await.unwrap();
            rig.try_produce(partition, "p", Access::Shared, None).await.unwrap();
        });
    }
}

#[test]
fn a_quota_that_skips_keeps_the_newest() {
    Machine::new().run(1, async |rig| {
        let partition = rig.create(&[("backlog.quota.bytes", "33400"), ("backlog.quota.size.policy", "skip")]).await;
        let consumer = rig.join(partition).await;
        rig.publish(partition, 0..100, 1).await;
        pass(3).await;
        assert_eq!(numbers(&consumer.take(100).await), Vec::from_iter(73..100));
    });
}

#[test]
fn a_backlog_in_the_bucket_keeps_its_ids_and_is_dealt_within_the_limits() {
    Machine::new().run(1, async |rig| {
        let partition = rig.create(&[&EVICTING[..], &[("max.unacked.per.consumer", "700")]].concat()).await;
        let (consumer, sent) = (rig.join(partition).await, rig.publish(partition, 0..3000, 2).await);
        pass(60).await;
        assert!(rig.bounds(partition).await.local.0 > 2900);
        let (mut taken, mut permits) = (Vec::new(), u32::MAX);
        while let more @ [_, ..] = &consumer.take(std::mem::take(&mut permits)).await[..] {
            assert!(more.len() <= 350 && rig.metric("firn_subscription_memory_bytes") < 1 << 20);
            consumer.ack(ids(more), Part::Whole).await;
            taken.extend(ids(more));
        }
        assert_eq!(taken, sent);
        assert!(rig.metric("firn_prefetch_hit_bytes") > 0);
        assert_eq!(rig.all.entry(partition, sent[7]).await.unwrap().unwrap().1.offsets.start.0, 14);
    });
}

#[test]
fn a_backlog_in_the_bucket_waits_out_an_outage_and_skips_nothing() {
    let machine = Machine::new();
    machine.run(1, async |rig| {
        let partition = rig.create(&EVICTING).await;
        let sent = rig.publish(partition, 0..100, 1).await;
        pass(20).await;
        machine.store.set_hook(|_| async { Verdict::Fail(ErrorKind::Unavailable) });
        let consumer = rig.join(partition).await;
        rig.all.grant(consumer.id, 1000);
        let sent = [sent, rig.publish(partition, 100..110, 1).await].concat();
        pass(600).await;
        assert!(consumer.events.try_recv().is_err());
        machine.store.clear_hook();
        pass(10).await;
        assert_eq!(ids(&consumer.take(0).await), sent);
    });
}

#[test]
fn a_consumer_that_does_not_read_is_dealt_little_whatever_its_permits() {
    Machine::new().run(1, async |rig| {
        let partition = rig.create(&[]).await;
        let (stuck, healthy) = (rig.join(partition).await, rig.join(partition).await);
        rig.all.grant(stuck.id, u32::MAX);
        rig.publish(partition, 0..3000, 10).await;
        pass(5).await;
        assert_eq!(numbers(&healthy.take(5000).await), Vec::from_iter(1030..3000));
    });
}

#[test]
fn an_operator_peeks_and_skips_by_entries_of_either_protocol() {
    Machine::new().run(1, async |rig| {
        let partition = rig.create(&[]).await;
        let (consumer, sent) = (rig.join(partition).await, rig.publish(partition, 0..9, 3).await);
        rig.append(partition, 9..12, Codec::Lz4).await;
        consumer.ack([sent[1]], Part::Whole).await;
        let start = |found: Option<(MessageId, firn_records::Entry)>| found.map(|(_, entry)| entry.offsets.start.0);
        for (before, first, last) in
            [(0, Some(0), Some(11)), (1, Some(6), Some(10)), (4, Some(11), Some(3)), (6, None, None)]
        {
            assert_eq!(start(rig.all.peek(partition, "pool".into(), before).await.unwrap()), first);
            assert_eq!(start(rig.all.entry_from_end(partition, before).await.unwrap()), last);
        }
        rig.all.skip(partition, "pool".into(), Some(3)).await.unwrap();
        assert_eq!(numbers(&consumer.take(100).await), [10, 11]);
    });
}

#[test]
fn retention_counts_from_the_append_however_old_the_event_is() {
    Machine::new().run(1, async |rig| {
        let partition = rig.create(&[("retention.ms", "60000")]).await;
        let producer = rig.try_produce(partition, "p", Access::Shared, None).await.unwrap();
        let mut builder = firn_records::BatchBuilder::new(Codec::None);
        builder.push(1000, None, Some(b"old"), &[]);
        rig.all.publish(producer.id, vec![builder.finish_with(&Default::default(), 1)]).await.unwrap();
        pass(50).await;
        let newest = rig.engine.look_up(vec![(partition, firn_engine::Query::MaxTimestamp)]).await.unwrap().remove(0);
        assert_eq!(newest.unwrap().unwrap().timestamp_ms, Some(1000));
        pass(20).await;
        assert_eq!(rig.bounds(partition).await.start.0, 1);
    });
}
