use firn_catalog::{Catalog, CatalogSettings, NewTopic, Retention, TopicError, TopicSettings, producer_ids_record};
use firn_log::Records;
use firn_records::TopicId;
use firn_settings::Millis;

fn empty() -> Catalog {
    let settings = CatalogSettings { max_partitions: 10, ..Default::default() };
    Catalog::load(&Records::new(), settings, TopicSettings::default()).unwrap().0
}

fn new(name: &str, partitions: u32, settings: &[(&str, &str)]) -> NewTopic {
    let settings = settings.iter().map(|(key, text)| (key.to_string(), text.to_string())).collect();
    NewTopic { name: name.into(), partitions: Some(partitions), settings }
}

#[test]
fn a_stored_topic_keeps_its_own_settings_and_follows_new_defaults() {
    let mut catalog = empty();
    catalog.create(new("first", 3, &[]), TopicId([1; 16])).unwrap();
    let topic = catalog.create(new("orders", 2, &[("retention.bytes", "2MiB")]), TopicId([2; 16])).unwrap();
    assert_eq!(topic.overrides["retention.bytes"], "2097152");

    let records = Records::from([topic.record(), producer_ids_record(2000)]);
    let defaults = TopicSettings { retention_ms: Millis(5), ..Default::default() };
    let (loaded, next_producer_id) = Catalog::load(&records, CatalogSettings::default(), defaults).unwrap();
    let topic = loaded.topic("orders").unwrap();
    assert_eq!((topic.id, topic.partitions, topic.first_ordinal, next_producer_id), (TopicId([2; 16]), 2, 3, 2000));
    assert_eq!(topic.settings.local_retention(), Retention { bytes: Some(2 << 20), ms: Some(5) });
}

#[test]
fn a_topic_that_is_not_in_order_is_refused_with_its_cause() {
    let mut catalog = empty();
    catalog.create(new("taken", 4, &[]), TopicId([1; 16])).unwrap();
    let tiered = ("remote.storage.enable", "true");
    for (topic, cause) in [
        (new("taken", 1, &[]), "already exists"),
        (new("", 1, &[]), "empty"),
        (new("..", 1, &[]), "cannot be named"),
        (new("a/b", 1, &[]), "characters other than"),
        (new(&"x".repeat(250), 1, &[]), "at most 249"),
        (new("t", 0, &[]), "at least one partition"),
        (new("t", 7, &[]), "max.partitions is 10"),
        (new("t", 1, &[("retention.mss", "1")]), "did you mean retention.ms?"),
        (new("t", 1, &[("log.retention.ms", "1")]), "no topic setting"),
        (new("t", 1, &[("local.retention.ms", "-3")]), "local.retention.ms"),
        (new("t", 1, &[("cleanup.policy", "compact")]), "compaction is not supported"),
        (new("t", 1, &[tiered, ("retention.ms", "5"), ("local.retention.ms", "6")]), "keep more than retention.ms"),
        (new("t", 1, &[tiered, ("retention.bytes", "5"), ("local.retention.bytes", "-1")]), "keep more than"),
    ] {
        let error: TopicError = catalog.create(topic, TopicId([2; 16])).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(catalog.topics().len(), 1);
}
