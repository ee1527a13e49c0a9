//! The Kafka front end.
