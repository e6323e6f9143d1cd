//! A column that is surveyed a block at a time. It keeps the counts of the whole and the few cells that a note or an
//! error could quote, so that whatever is decided from it is what the whole column would have given.

use super::survey::{Excerpt, LARGEST_NUMBER, LOCATED_STRAYS, Survey, Surveyed, is_stray};
use crate::data::Kind;
use crate::data::cell::{DateForm, Gaps, Meaning, NumberForm};
use crate::data::grid::Cells;

const SORTS: usize = 56;
const MOST_TEXTS: usize = 1000;

pub struct Evidence {
    kind: Kind,
    survey: Survey,
    excerpt: Excerpt,
    examples: Cells,
    /// How many examples there are of each sort.
    found: [usize; SORTS],
}

impl Evidence {
    pub fn new(name: &str, kind: Kind) -> Self {
        let examples = Cells { name: name.to_owned(), ..Cells::default() };
        Self { kind, survey: Survey::default(), excerpt: Excerpt::default(), examples, found: [0; SORTS] }
    }

    pub fn add(&mut self, block: &Surveyed, rows_before: usize) {
        self.survey.merge(&block.survey);
        self.excerpt.filled += block.filled();
        for spelling in block.gap_spellings().take(MOST_TEXTS.saturating_sub(self.examples.texts.len())) {
            self.examples.texts.intern(&spelling);
        }
        if !matches!(self.kind, Kind::Numeric | Kind::Datetime) {
            return;
        }
        self.excerpt.strays += block.count_strays(self.kind);
        for (row, meaning) in block.meanings().enumerate() {
            let found = &mut self.found[sort(meaning, self.kind)];
            if *found < LOCATED_STRAYS {
                *found += 1;
                self.examples.push_from(&block.cells, row);
                self.excerpt.rows.push(rows_before + row);
            }
        }
    }

    pub fn into_surveyed(self, gaps: &Gaps) -> Surveyed<'_> {
        Surveyed::new(self.examples, gaps).standing_for(self.survey, self.excerpt)
    }
}

/// Two cells are of one sort only if no test that is given to [`Surveyed::locate`] can tell them apart.
fn sort(meaning: Meaning, kind: Kind) -> usize {
    let sort = match meaning {
        Meaning::Gap => 0,
        Meaning::Other => 1,
        Meaning::Date(moment) => 2 + usize::from(matches!(moment.form, DateForm::Either { .. })),
        Meaning::Number(number) => {
            let doubt = if let NumberForm::Either(mark) = number.form { 1 + mark as usize } else { 0 };
            let size = [1.0, 10.0, LARGEST_NUMBER].into_iter().filter(|&bound| number.written.abs() > bound).count();
            4 + 8 * doubt + 2 * size + usize::from(number.percent)
        }
    };
    2 * sort + usize::from(is_stray(meaning, kind))
}
