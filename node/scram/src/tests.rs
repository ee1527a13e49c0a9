use std::num::NonZeroU32;

use crate::text::decode;
use crate::{Attempt, Greeting, Mechanism, ScramError, Verifier};

fn verifier(mechanism: Mechanism) -> Verifier {
    let salt = decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    Verifier::salted(mechanism, b"pencil", salt, NonZeroU32::new(4096).unwrap())
}

#[test]
fn both_sides_say_what_the_example_of_rfc_7677_says() {
    let (attempt, greeting) = Attempt::begin_with(Mechanism::Sha256, "user", "rOprNGfwEbeRWgbNEkqO".into());
    assert_eq!(greeting, "n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
    let greeting = Greeting::parse(greeting.as_bytes()).unwrap();
    let (challenge, asked) = greeting.challenge_with(verifier(Mechanism::Sha256), "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
    let (proved, proof) = attempt.prove(asked.as_bytes(), b"pencil").unwrap();
    assert!(proof.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="), "{proof}");
    let signature = challenge.verify(proof.as_bytes()).unwrap();
    assert_eq!(signature, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(proved.verify(signature.as_bytes()), Ok(()));
}

#[test]
fn only_the_password_passes_and_a_proof_serves_once() {
    for mechanism in Mechanism::ALL {
        let verifier = verifier(mechanism);
        assert!(verifier.matches(b"pencil") && !verifier.matches(b"pen"));
        for (password, expected) in [("pencil", Ok(())), ("pen", Err(ScramError::WrongProof))] {
            let (attempt, greeting) = Attempt::begin(mechanism, "a=b,c");
            let challenge = || Greeting::parse(greeting.as_bytes()).unwrap().challenge(verifier.clone());
            assert_eq!(Greeting::parse(greeting.as_bytes()).unwrap().user, "a=b,c");
            let (first, asked) = challenge();
            let (proved, proof) = attempt.prove(asked.as_bytes(), password.as_bytes()).unwrap();
            assert_eq!(first.verify(proof.as_bytes()).map(drop), expected);
            assert!(challenge().0.verify(proof.as_bytes()).is_err());
            assert_eq!(proved.verify(b"v=AAAA"), Err(ScramError::WrongProof));
        }
    }
}

#[test]
fn a_greeting_that_is_not_plain_is_refused() {
    for greeting in ["", "n,,", "p=tls-unique,,n=a,r=b", "n,a=root,n=a,r=b", "n,,m=x,n=a,r=b", "n,,n=,r=b", "n,,n=a"] {
        assert!(Greeting::parse(greeting.as_bytes()).is_err(), "{greeting}");
    }
    assert_eq!(Greeting::parse(b"y,a=a,n=a,r=b,tokenauth=false").unwrap().user, "a");
}

#[test]
fn a_decoy_looks_like_a_verifier_and_keeps_its_salt() {
    let [first, again, other] = ["a", "a", "b"].map(|user| Verifier::decoy(Mechanism::Sha512, b"secret", user));
    assert!(first.salt == again.salt && first.salt != other.salt);
    let real = Verifier::new(Mechanism::Sha512, b"pencil");
    assert_eq!((first.salt.len(), first.iterations), (real.salt.len(), real.iterations));
}
