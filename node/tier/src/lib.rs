//! The remote tier: offload, chunk cache and prefetch.
