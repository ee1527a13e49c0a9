use firn_metrics::{Counter, Registry};

/// One listener's cells.
#[derive(Clone)]
pub struct AuthMetrics {
    pub failures: Counter,
    pub denials: Counter,
}

impl AuthMetrics {
    pub fn new(registry: &Registry, listener: &'static str) -> Self {
        let counter = |name, help| registry.counter(name, help, &[("listener", listener)]);
        Self {
            failures: counter("firn_auth_failures_total", "Attempts to sign in that were refused."),
            denials: counter("firn_auth_denials_total", "Requests, or parts of them, that a user was not granted."),
        }
    }
}
