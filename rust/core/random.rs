//! Random streams keyed by task and never by thread, so that results do not depend on scheduling.

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// A generator whose output is the same on every platform.
pub type Stream = Xoshiro256PlusPlus;

/// The stream for one task, identified by the user's `seed` and a `key` such as `[stage, chain]`.
pub fn stream(seed: u64, key: &[u64]) -> Stream {
    let scramble = |state: u64| SplitMix64::seed_from_u64(state).next_u64();
    Stream::seed_from_u64(key.iter().fold(scramble(seed), |state, &part| scramble(state ^ part)))
}
