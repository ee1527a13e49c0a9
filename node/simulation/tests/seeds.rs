use firn_simulation::{Event, run_seed, run_seeds};

#[test]
fn three_hundred_histories_keep_the_promises_and_meet_every_kind_of_event() {
    let tally = run_seeds(0..300, std::thread::available_parallelism().map_or(1, usize::from)).unwrap();
    let unmet = Vec::from_iter(Event::ALL.iter().filter(|&&event| tally.count(event) == 0));
    assert!(unmet.is_empty(), "no history had {unmet:?}");
}

#[test]
fn a_seed_replays_its_history_exactly() {
    let histories = || Vec::from_iter((0..12).map(|seed| run_seed(seed).unwrap()));
    let first = histories();
    assert_eq!(first, histories());
    assert!(first.windows(2).all(|pair| pair[0].fingerprint != pair[1].fingerprint));
}
