use std::collections::HashSet;

use geosieve::random::stream;
use rand::Rng;

#[test]
fn each_seed_and_key_selects_a_distinct_stream() {
    let draws: HashSet<u64> = (0..1000).map(|n| stream(n / 100, &[n / 10 % 10, n % 10]).next_u64()).collect();
    assert_eq!(draws.len(), 1000);
}

/// The expected values were computed from the published definitions of SplitMix64 and xoshiro256++.
#[test]
fn streams_match_reference_values() {
    assert_eq!(stream(0, &[]).next_u64(), 9_579_327_875_526_494_010);
    assert_eq!(stream(3, &[2, 1]).next_u64(), 3_934_947_937_461_851_638);
}
