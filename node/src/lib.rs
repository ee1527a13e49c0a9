//! A thread-per-core log storage node with a remote tier.
