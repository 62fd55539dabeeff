//! Reorders a list without a sort, because each use of a sort adds its own copy to the WASM module.

/// Puts the items for which `is_first` holds before the others, and otherwise keeps their order.
pub fn moved_to_front<T>(items: impl IntoIterator<Item = T>, is_first: impl FnMut(&T) -> bool) -> Vec<T> {
    let (mut first, others): (Vec<_>, _) = items.into_iter().partition(is_first);
    first.extend(others);
    first
}
