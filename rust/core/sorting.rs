//! Sorting and selection of floats, on keys that are converted to integers once instead of in every comparison.

/// Up to this length, counting each value's rank is faster than a sort that branches on its comparisons.
const MAX_COUNTED_LENGTH: usize = 24;

/// Maps the bits of a float to an integer in the order of [`f64::total_cmp`], and back.
#[inline(always)]
fn flip_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

/// Calls `reorder` on integers that have the order of `values`.
fn reorder_as_integers(values: &mut [f64], reorder: impl FnOnce(&mut [i64])) {
    let keys: &mut [i64] = bytemuck::cast_slice_mut(values);
    keys.iter_mut().for_each(|key| *key = flip_negative(*key));
    reorder(keys);
    keys.iter_mut().for_each(|key| *key = flip_negative(*key));
}

/// Sorts `values` in increasing order.
pub fn sort_floats(values: &mut [f64]) {
    if values.len() > MAX_COUNTED_LENGTH || values.iter().any(|value| value.is_nan()) {
        return reorder_as_integers(values, <[i64]>::sort_unstable);
    }
    let mut sorted = [f64::NEG_INFINITY; MAX_COUNTED_LENGTH];
    for &value in &*values {
        sorted[values.iter().filter(|&&other| other < value).count()] = value;
    }
    // Equal values have one rank, and leave gaps after it.
    let mut previous = f64::NEG_INFINITY;
    for (value, ranked) in values.iter_mut().zip(sorted) {
        previous = if ranked > previous { ranked } else { previous };
        *value = previous;
    }
}

/// Moves the value of rank `index` to that index, with none larger before it.
pub fn select_rank(values: &mut [f64], index: usize) {
    if values.len() <= MAX_COUNTED_LENGTH {
        return sort_floats(values);
    }
    reorder_as_integers(values, |keys| _ = keys.select_nth_unstable(index));
}

/// Sets `order` to the indices of `keys` in increasing order of the keys, which are overwritten.
///
/// Each index replaces the last bits of its key, so keys that differ only in those are ordered by their indices.
pub fn sort_indices(keys: &mut [f64], order: &mut Vec<usize>) {
    let index_mask = keys.len().next_power_of_two() as u64 - 1;
    for (index, key) in (0..).zip(&mut *keys) {
        let finite = if key.is_nan() { f64::MAX } else { key.clamp(f64::MIN, f64::MAX) };
        *key = f64::from_bits(finite.to_bits() & !index_mask | index);
    }
    sort_floats(keys);
    order.clear();
    order.extend(keys.iter().map(|key| (key.to_bits() & index_mask) as usize));
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::stream;

    #[test]
    fn orders_agree_with_the_standard_sort() {
        let mut random = stream(0, &[]);
        for length in 1..60 {
            let draw_value =
                |_| [f64::NEG_INFINITY, -2.5, -1.0, 0.0, 1.0, 1.5, f64::INFINITY][random.random_range(0..7)];
            let values: Vec<f64> = (0..length).map(draw_value).collect();
            let (mut expected, mut sorted, mut selected) = (values.clone(), values.clone(), values.clone());
            expected.sort_by(f64::total_cmp);
            sort_floats(&mut sorted);
            assert_eq!(sorted, expected);
            select_rank(&mut selected, length / 2);
            assert_eq!(selected[length / 2], expected[length / 2]);
            let mut order = Vec::new();
            sort_indices(&mut values.clone(), &mut order);
            assert_eq!(order.iter().map(|&index| values[index]).collect::<Vec<_>>(), expected);
            order.sort_unstable();
            assert_eq!(order, (0..length).collect::<Vec<_>>());
        }
    }
}
