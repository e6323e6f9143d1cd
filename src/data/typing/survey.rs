//! One pass over a column that counts what its cells could be, and the conversions that follow from it.

use foldhash::HashMap;

use super::{Spellings, count_distinct};
use crate::data::cell::{DateForm, Gaps, Meaning, NO_LEVEL, Number, NumberForm, moment_from_number};
use crate::data::grid::{Cell, Cells, Content};
use crate::data::notes::{counted, quoted};
use crate::data::{DateOrder, DecimalMark, Kind};

/// Anything larger is a gap, like infinity: it would swamp every mean and scale.
pub const LARGEST_NUMBER: f64 = 1e30;
pub const LOCATED_STRAYS: usize = 3;

/// Counts of cells. Arrays are indexed by [`DecimalMark`] or [`DateOrder`].
#[derive(Debug, Default)]
pub struct Survey {
    pub gaps: usize,
    pub spelled_gaps: usize,
    pub numbers: usize,
    pub percents: usize,
    pub huge: usize,
    pub dates: usize,
    pub proven_marks: [usize; 2],
    pub doubtful_marks: [usize; 2],
    pub proven_orders: [usize; 2],
    pub doubtful_dates: usize,
    pub dotted_dates: usize,
}

impl Survey {
    pub fn merge(&mut self, more: &Self) {
        self.gaps += more.gaps;
        self.spelled_gaps += more.spelled_gaps;
        self.numbers += more.numbers;
        self.percents += more.percents;
        self.huge += more.huge;
        self.dates += more.dates;
        self.doubtful_dates += more.doubtful_dates;
        self.dotted_dates += more.dotted_dates;
        for choice in 0..2 {
            self.proven_marks[choice] += more.proven_marks[choice];
            self.doubtful_marks[choice] += more.doubtful_marks[choice];
            self.proven_orders[choice] += more.proven_orders[choice];
        }
    }

    #[inline(always)]
    fn add(&mut self, meaning: Meaning, cells: usize) {
        match meaning {
            Meaning::Gap => self.spelled_gaps += cells,
            Meaning::Number(number) => {
                self.numbers += cells;
                self.percents += cells * usize::from(number.percent);
                self.huge += cells * usize::from(number.written.abs() > LARGEST_NUMBER);
                match number.form {
                    NumberForm::Plain => {}
                    NumberForm::Proves(mark) => self.proven_marks[mark as usize] += cells,
                    NumberForm::Either(mark) => self.doubtful_marks[mark as usize] += cells,
                }
            }
            Meaning::Date(moment) => {
                self.dates += cells;
                match moment.form {
                    DateForm::Plain => {}
                    DateForm::Proves(order) => self.proven_orders[order as usize] += cells,
                    DateForm::Either { dotted, .. } => {
                        self.doubtful_dates += cells;
                        self.dotted_dates += cells * usize::from(dotted);
                    }
                }
            }
            Meaning::Other => {}
        }
    }
}

pub struct Surveyed<'a> {
    pub cells: Cells,
    pub survey: Survey,
    /// For each text of the dictionary, what it means and how many cells hold it.
    meanings: Vec<Meaning>,
    counts: Vec<u32>,
    gaps: &'a Gaps,
    excerpt: Option<Excerpt>,
}

/// What a few cells need in order to stand for the column that they were taken from.
#[derive(Default)]
pub struct Excerpt {
    /// The row of each, from 0.
    pub rows: Vec<usize>,
    pub filled: usize,
    pub strays: usize,
}

#[inline(always)]
fn meaning_of(cell: Cell, meanings: &[Meaning], gaps: &Gaps) -> Meaning {
    let number = match cell.content() {
        Content::Blank => return Meaning::Gap,
        Content::Text(code) => return meanings[code as usize],
        Content::Decimal(decimal) => decimal.number(),
        Content::Float(value) => Number::plain(value),
    };
    if gaps.has_number(number.written) { Meaning::Gap } else { Meaning::Number(number) }
}

impl<'a> Surveyed<'a> {
    pub fn new(cells: Cells, gaps: &'a Gaps) -> Self {
        let meanings: Vec<Meaning> = cells.texts.iter().map(|text| Meaning::of(text, gaps)).collect();
        let (mut survey, mut counts) = (Survey::default(), vec![0; meanings.len()]);
        for &cell in &cells.cells {
            match cell.content() {
                Content::Blank => survey.gaps += 1,
                Content::Text(code) => counts[code as usize] += 1,
                _ => survey.add(meaning_of(cell, &[], gaps), 1),
            }
        }
        meanings.iter().zip(&counts).for_each(|(&meaning, &count)| survey.add(meaning, count as usize));
        survey.gaps += survey.spelled_gaps;
        Self { cells, survey, meanings, counts, gaps, excerpt: None }
    }

    pub(super) fn standing_for(self, survey: Survey, excerpt: Excerpt) -> Self {
        Self { survey, excerpt: Some(excerpt), ..self }
    }

    pub fn filled(&self) -> usize {
        self.excerpt.as_ref().map_or_else(|| self.cells.cells.len() - self.survey.gaps, |excerpt| excerpt.filled)
    }

    pub fn meanings(&self) -> impl Iterator<Item = Meaning> + Clone {
        self.cells.cells.iter().map(|&cell| meaning_of(cell, &self.meanings, self.gaps))
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> + Clone {
        self.meanings()
            .filter_map(|meaning| if let Meaning::Number(number) = meaning { Some(number.written) } else { None })
    }

    /// Each distinct text that is not a plain number or a gap, with its meaning and its count.
    pub fn texts(&self) -> impl Iterator<Item = (&str, Meaning, usize)> {
        let texts = self.cells.texts.iter().zip(&self.meanings).zip(&self.counts);
        texts
            .map(|((text, &meaning), &count)| (text, meaning, count as usize))
            .filter(|text| text.1 != Meaning::Gap && text.2 > 0)
    }

    /// Of spellings, gaps aside.
    pub fn distinct(&self) -> usize {
        let texts =
            self.meanings.iter().zip(&self.counts).filter(|&(&meaning, &count)| meaning != Meaning::Gap && count > 0);
        let is_number = |&cell: &Cell| {
            !matches!(cell.content(), Content::Text(_)) && meaning_of(cell, &[], self.gaps) != Meaning::Gap
        };
        let numbers = self.cells.cells.iter().copied().filter(is_number).map(Cell::bits);
        texts.count() + if self.survey.numbers > 0 { count_distinct(numbers, self.survey.numbers) } else { 0 }
    }

    pub fn gap_spellings(&self) -> impl Iterator<Item = String> {
        let texts = self.cells.texts.iter().zip(&self.meanings).filter(|&(_, &meaning)| meaning == Meaning::Gap);
        texts.map(|(text, _)| text.to_owned()).chain(self.gaps.numbers().iter().map(f64::to_string))
    }

    /// The row, from 1, and the spelling of each cell that passes `test`.
    pub fn locate(&self, test: impl Fn(Meaning) -> bool) -> impl Iterator<Item = (usize, String)> {
        let found = self.meanings().enumerate().filter(move |&(_, meaning)| test(meaning));
        let in_file = |row: usize| self.excerpt.as_ref().map_or(row, |excerpt| excerpt.rows[row]);
        found.map(move |(row, _)| (in_file(row) + 1, self.cells.spelling(row).into_owned()))
    }

    /// The filled cells that a numeric or datetime column cannot use.
    pub fn strays(&self, kind: Kind) -> impl Iterator<Item = (usize, String)> {
        self.locate(move |meaning| is_stray(meaning, kind))
    }

    pub fn count_strays(&self, kind: Kind) -> usize {
        if let Some(excerpt) = &self.excerpt {
            return excerpt.strays;
        }
        match kind {
            Kind::Numeric => self.filled() - self.survey.numbers,
            _ if self.survey.numbers == 0 => self.filled() - self.survey.dates,
            _ => self.meanings().filter(|&meaning| is_stray(meaning, kind)).count(),
        }
    }

    /// Says which cells become gaps, and gives the count of strays.
    pub fn note_strays(&self, kind: Kind, notes: &mut Vec<String>) -> usize {
        let mut note = |count: usize, what: &str, cells: &mut dyn Iterator<Item = (usize, String)>| {
            let places: Vec<String> =
                cells.take(LOCATED_STRAYS).map(|(row, cell)| format!("{} in row {row}", quoted(&cell))).collect();
            let (name, rest) = (quoted(&self.cells.name), if count > LOCATED_STRAYS { " and others" } else { "" });
            notes.push(format!(
                "In {name}, read {} {what} as gaps: {}{rest}.",
                counted(count, "cell"),
                places.join(", ")
            ));
        };
        let strays = self.count_strays(kind);
        if strays > 0 {
            note(strays, if kind == Kind::Numeric { "with no number" } else { "with no date" }, &mut self.strays(kind));
        }
        if kind == Kind::Numeric && self.survey.huge > 0 {
            let is_huge = |meaning| matches!(meaning, Meaning::Number(number) if number.written.abs() > LARGEST_NUMBER);
            note(self.survey.huge, "with an infinite number, or one beyond 1e30,", &mut self.locate(is_huge));
        }
        strays
    }

    pub fn into_numbers(self, decimal: DecimalMark) -> Vec<f64> {
        self.into_floats(|meaning| match meaning {
            Meaning::Number(number) if number.written.abs() <= LARGEST_NUMBER => number.value(decimal) + 0.0,
            _ => f64::NAN,
        })
    }

    pub fn into_moments(self, order: Option<DateOrder>) -> Vec<f64> {
        const YEAR: f64 = 365.25 * 86_400.0;
        // Nobody is born in the future: in a column of births, 1/13/40 is 1940. A due date is less than a year off.
        let name = self.cells.name.to_lowercase();
        let is_birth =
            name.contains("birth") || name.split(|letter: char| !letter.is_alphabetic()).any(|word| word == "dob");
        let latest = if is_birth { jiff::Timestamp::now().as_second() as f64 + YEAR } else { f64::INFINITY };
        self.into_floats(|meaning| match meaning {
            Meaning::Date(moment) if moment.seconds(order) > latest => moment.seconds(order) - 100.0 * YEAR,
            Meaning::Date(moment) => moment.seconds(order),
            Meaning::Number(number) => moment_from_number(number.written).unwrap_or(f64::NAN),
            _ => f64::NAN,
        })
    }

    /// Cells and floats are the same size, so this reuses the column's memory.
    fn into_floats(self, value: impl Fn(Meaning) -> f64) -> Vec<f64> {
        self.cells.cells.into_iter().map(|cell| value(meaning_of(cell, &self.meanings, self.gaps))).collect()
    }

    pub fn into_spellings(self) -> Spellings {
        let Cells { cells, mut texts, .. } = self.cells;
        let (mut numbers, mut counts) = (HashMap::default(), self.counts);
        counts
            .iter_mut()
            .zip(&self.meanings)
            .filter(|(_, meaning)| **meaning == Meaning::Gap)
            .for_each(|(count, _)| *count = 0);
        let code = |&cell: &Cell| match cell.content() {
            Content::Text(code) if counts[code as usize] > 0 => code,
            _ if meaning_of(cell, &self.meanings, self.gaps) == Meaning::Gap => NO_LEVEL,
            _ => {
                let code = *numbers.entry(cell).or_insert_with(|| {
                    let spelling = cell.spelling(&texts).into_owned();
                    texts.intern(&spelling)
                });
                counts.resize(texts.len(), 0);
                counts[code as usize] += 1;
                code
            }
        };
        let codes = cells.iter().map(code).collect();
        Spellings { texts, counts, codes }
    }
}

pub fn is_stray(meaning: Meaning, kind: Kind) -> bool {
    match meaning {
        Meaning::Gap => false,
        Meaning::Number(number) => kind != Kind::Numeric && moment_from_number(number.written).is_none(),
        Meaning::Date(_) => kind == Kind::Numeric,
        Meaning::Other => true,
    }
}
