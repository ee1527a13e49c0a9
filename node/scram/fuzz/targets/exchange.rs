//! Any bytes, cut at the first line break into a client's two messages. Nothing may panic, an answer may be little
//! longer than the greeting, and no proof may pass without the password.

#![no_main]

use std::sync::LazyLock;

use firn_scram::{Greeting, Mechanism, Verifier, random_bytes};

/// Of the server's nonce, the salt and the count of iterations.
const ADDED_BYTES: usize = 80;

static VERIFIERS: LazyLock<[Verifier; 2]> =
    LazyLock::new(|| Mechanism::ALL.map(|mechanism| Verifier::new(mechanism, &random_bytes::<32>())));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (first, last) = input.split_at(input.iter().position(|byte| *byte == b'\n').unwrap_or(input.len()));
    let last = last.get(1..).unwrap_or_default();
    for verifier in &*VERIFIERS {
        let begin = || Greeting::parse(first).ok().map(|greeting| greeting.challenge(verifier.clone()));
        let Some((challenge, answer)) = begin() else { return };
        assert!(answer.len() <= first.len() + ADDED_BYTES);
        assert!(challenge.verify(last).is_err());

        // The fuzzer cannot guess the server's nonce, so it is also given the start of a last message that has it.
        let (challenge, answer) = begin().unwrap();
        let (nonce, _) = answer.split_once(',').unwrap();
        assert!(challenge.verify(&[format!("c=biws,{nonce}").as_bytes(), last].concat()).is_err());
    }
});
