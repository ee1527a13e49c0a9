//! A load generator for any Kafka-protocol broker.
