//! Groups record indices by a key.

use foldhash::HashMap;

/// Groups `indices` by key, in order of first appearance.
pub fn group_indices<K: Copy + Eq + std::hash::Hash>(
    indices: impl Iterator<Item = usize>,
    get_key: impl Fn(usize) -> K,
) -> Vec<Vec<usize>> {
    let mut positions = HashMap::default();
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut previous = None;
    for index in indices {
        let key = get_key(index);
        let position = match previous {
            Some((previous_key, position)) if previous_key == key => position,
            _ => *positions.entry(key).or_insert(groups.len()),
        };
        if position == groups.len() {
            groups.push(Vec::new());
        }
        groups[position].push(index);
        previous = Some((key, position));
    }
    groups
}
