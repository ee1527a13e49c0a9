use firn_metrics::{Counter, Registry};

/// One shard's cells.
pub(crate) struct Metrics {
    pub commands: Counter,
    pub refused_sends: Counter,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let refused_help = "Messages or batches of Pulsar producers that were answered with an error.";
        Self {
            commands: registry.counter("firn_pulsar_commands_total", "Pulsar commands received.", &[]),
            refused_sends: registry.counter("firn_pulsar_send_refusals_total", refused_help, &[]),
        }
    }
}
