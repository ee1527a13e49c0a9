//! Bounded codecs of Kafka's messages.
