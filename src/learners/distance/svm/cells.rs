//! Splits points into compact cells, so that work which grows faster than their number stays bounded.

/// Halves `items` along the line between two far-apart ones, again and again until each part
/// `is_small`. `distance` is a squared distance.
pub fn split(
    items: Vec<usize>,
    is_small: impl Fn(&[usize]) -> bool,
    distance: impl Fn(usize, usize) -> f32,
) -> Vec<Vec<usize>> {
    let (mut open, mut cells) = (vec![items], Vec::new());
    while let Some(items) = open.pop() {
        if items.len() < 2 || is_small(&items) {
            cells.push(items);
            continue;
        }
        // The very farthest item is often an outlier, which says little about where the others lie.
        let far_from =
            |from: usize| ranked(&items, items.len() * 9 / 10, |item| distance(from, item))[items.len() * 9 / 10];
        let one_end = far_from(items[0]);
        let other_end = far_from(one_end);
        let mut near = ranked(&items, items.len() / 2, |item| distance(one_end, item) - distance(other_end, item));
        let far = near.split_off(items.len() / 2);
        open.extend([near, far]);
    }
    cells
}

/// The items, with the one of this rank by `score` in its place and the lower ones before it.
fn ranked(items: &[usize], rank: usize, score: impl Fn(usize) -> f32) -> Vec<usize> {
    let mut scored: Vec<(f32, usize)> = items.iter().map(|&item| (score(item), item)).collect();
    scored.select_nth_unstable_by(rank, |a, b| a.0.total_cmp(&b.0));
    scored.into_iter().map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_on_a_line_fall_into_runs() {
        let shuffled = (0..64).map(|item| item * 27 % 64).collect();
        let mut cells = split(shuffled, |cell| cell.len() <= 16, |a, b| a.abs_diff(b).pow(2) as f32);
        cells.iter_mut().for_each(|cell| cell.sort_unstable());
        cells.sort();
        assert_eq!(cells, (0..4).map(|run| (16 * run..16 * run + 16).collect()).collect::<Vec<Vec<_>>>());
    }
}
