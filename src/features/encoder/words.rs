//! Free text as numbers: how many words it has, and whether it has each of the column's commonest words.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::compute::spaced;
use crate::data::fold;

/// For all text columns of a table together.
const MOST_WORDS: usize = 512;
/// Bounds the memory of word features in a long table, at four bytes a cell.
const MOST_CELLS: usize = 100_000_000;
const FEWEST_WORDS: usize = 16;
/// A word in fewer rows, or absent from fewer, cannot be told from chance.
const FEWEST_ROWS: usize = 3;
const ROWS_PER_WORD: usize = 10;
const SAMPLED_ROWS: usize = 50_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vocabulary {
    /// Sorted.
    words: Vec<String>,
}

impl Vocabulary {
    pub fn fit(codes: &[u32], texts: &[String], text_columns: usize) -> Self {
        let sample = spaced(codes.len(), SAMPLED_ROWS);
        let (rows, mut counts) = (sample.len(), HashMap::<String, usize>::default());
        for text in sample.filter_map(|row| texts.get(codes[row] as usize)) {
            let folded = fold(text);
            let mut words: Vec<&str> = words_of(&folded).collect();
            words.sort_unstable();
            words.dedup();
            for word in words {
                match counts.get_mut(word) {
                    Some(count) => *count += 1,
                    None => drop(counts.insert(word.to_owned(), 1)),
                }
            }
        }
        // A word in nearly every row says as little as one in nearly none.
        let ranked = counts.into_iter().map(|(word, count)| (Reverse(count.min(rows - count)), word));
        let mut ranked: Vec<_> = ranked.filter(|(Reverse(count), _)| *count >= FEWEST_ROWS).collect();
        ranked.sort_unstable();
        let shared = MOST_WORDS.min(MOST_CELLS / codes.len().max(1)) / text_columns.max(1);
        ranked.truncate(shared.min(rows / ROWS_PER_WORD).max(FEWEST_WORDS));
        let mut words: Vec<String> = ranked.into_iter().map(|(_, word)| word).collect();
        words.sort_unstable();
        Self { words }
    }

    pub fn check(&self) -> bool {
        self.words.len() <= MOST_WORDS && self.words.is_sorted()
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        std::iter::once("word count".to_owned()).chain(self.words.iter().map(|word| format!("has \"{word}\"")))
    }

    pub fn width(&self) -> usize {
        1 + self.words.len()
    }

    /// One column for each name. A gap has no words, and a gap for a count.
    pub fn encode(&self, codes: &[u32], texts: &[String]) -> Vec<Vec<f32>> {
        let mut features = vec![vec![0.0; codes.len()]; self.width()];
        for (row, &code) in codes.iter().enumerate() {
            let Some(text) = texts.get(code as usize) else {
                features[0][row] = f32::NAN;
                continue;
            };
            for word in words_of(&fold(text)) {
                features[0][row] += 1.0;
                if let Ok(index) = self.words.binary_search_by(|known| known.as_str().cmp(word)) {
                    features[1 + index][row] = 1.0;
                }
            }
        }
        features
    }
}

/// Runs of letters and digits. Chinese and Japanese are written without spaces, so each character is a word.
fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let stands_alone = |character: char| ('\u{3040}'..='\u{9FFF}').contains(&character);
    let runs = text.split(move |character: char| !character.is_alphanumeric() || stands_alone(character));
    runs.filter(|word| !word.is_empty()).chain(text.matches(stands_alone))
}
