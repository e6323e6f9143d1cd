//! The levels of a category: spellings that mean the same are merged, and the order does not depend on the rows'.

use std::cmp::Reverse;

use crate::data::Values;
use crate::data::cell::{NO_LEVEL, level_key};
use crate::data::grid::Dictionary;
use crate::data::notes::{counted, quoted, quoted_list};

pub const MOST_LEVELS: usize = 100_000;

/// A column as codes into its distinct spellings. A spelling that no code points to has a count of 0.
pub struct Spellings {
    pub texts: Dictionary,
    pub counts: Vec<u32>,
    pub codes: Vec<u32>,
}

impl Spellings {
    pub fn into_texts(self) -> Values {
        Values::Texts { texts: self.texts.iter().map(str::to_owned).collect(), codes: self.codes }
    }

    /// Each row's level, given each spelling's.
    pub fn recode(mut self, levels: &[u32]) -> Vec<u32> {
        self.codes.iter_mut().for_each(|code| *code = levels.get(*code as usize).copied().unwrap_or(NO_LEVEL));
        self.codes
    }
}

/// The levels, each in its commonest spelling; each row's level; and the count of levels before any were cut.
/// Numbers come first, by value.
pub fn merge_levels(name: &str, spellings: Spellings, notes: &mut Vec<String>) -> (Vec<String>, Vec<u32>, usize) {
    let Spellings { texts, counts, .. } = &spellings;
    let keyed = |code: u32| {
        let key = level_key(texts.get(code));
        (key.parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(f64::INFINITY), key, code)
    };
    let mut sorted: Vec<_> = (0..texts.len() as u32).filter(|&code| counts[code as usize] > 0).map(keyed).collect();
    let rank = |code: u32| (Reverse(counts[code as usize]), texts.get(code));
    sorted.sort_unstable_by(|a, b| {
        a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)).then_with(|| rank(a.2).cmp(&rank(b.2)))
    });
    let mut groups: Vec<_> = sorted.chunk_by(|a, b| a.1 == b.1).collect();
    if let Some(group) = groups.iter().find(|group| group.len() > 1) {
        let merged: Vec<&str> = group.iter().map(|spelling| texts.get(spelling.2)).collect();
        notes.push(format!("In {}, spellings such as {} were read as one value.", quoted(name), quoted_list(&merged)));
    }
    let distinct = groups.len();
    if distinct > MOST_LEVELS {
        groups
            .sort_by_cached_key(|group| Reverse(group.iter().map(|spelling| counts[spelling.2 as usize]).sum::<u32>()));
        groups.truncate(MOST_LEVELS);
        notes.push(format!(
            "In {}, the rarest {} were read as gaps.",
            quoted(name),
            counted(distinct - MOST_LEVELS, "level")
        ));
    }
    let mut level_of = vec![NO_LEVEL; texts.len()];
    for (group, level) in groups.iter().zip(0..) {
        group.iter().for_each(|spelling| level_of[spelling.2 as usize] = level);
    }
    let levels = groups.iter().map(|group| texts.get(group[0].2).to_owned()).collect();
    (levels, spellings.recode(&level_of), distinct)
}
