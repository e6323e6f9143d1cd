//! The categories that have statistics, and a growing pool of their combinations. What the last tree
//! used is extended by one category; each tree is offered a few, in step with how often they were used.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::ObliviousGbdt;
use super::columns::Column;
use super::statistics::Encoder;
use super::table::{Digits, Table};
use crate::compute::{Generator, Interrupted};
use crate::features::FeatureKind;
use crate::learners::Problem;

pub const OFFERED_COMBINATIONS: usize = 10;
/// The pool stops growing at this count, or at this much memory.
pub const POOL_COMBINATIONS: usize = 64;
const POOL_BYTES: usize = 192 << 20;

struct Entry {
    table: Table,
    columns: Vec<Column>,
    offers: f32,
    uses: f32,
}

pub struct Categories<'a> {
    encoder: Encoder<'a>,
    /// Every category of the frame that varies, with its level count.
    members: Vec<(u32, u32)>,
    /// The single categories, then the combinations.
    entries: Vec<Entry>,
    singles: usize,
    combination_size: usize,
    offered: Vec<usize>,
    lately_used: Vec<usize>,
    bytes: usize,
}

impl<'a> Categories<'a> {
    /// Nothing, when every category is one-hot.
    pub fn new(settings: &ObliviousGbdt, problem: &'a Problem) -> Result<Option<Self>, Interrupted> {
        let member = |(feature, kind)| match kind {
            FeatureKind::Categorical { levels } if levels > 1 => Some((feature, levels)),
            _ => None,
        };
        let members: Vec<(u32, u32)> = (0..).zip(problem.frame.kinds()).filter_map(member).collect();
        let many_levelled = members.iter().filter(|member| member.1 as usize > settings.one_hot_levels);
        let singles: Vec<Digits> =
            many_levelled.map(|&(feature, levels)| Digits { features: vec![feature], levels: vec![levels] }).collect();
        if singles.is_empty() {
            return Ok(None);
        }
        let mut categories = Self {
            encoder: Encoder::new(problem, settings.category_smoothing, settings.orders)?,
            members,
            entries: Vec::new(),
            singles: singles.len(),
            combination_size: settings.combination_size,
            offered: Vec::new(),
            lately_used: Vec::new(),
            bytes: 0,
        };
        singles.into_iter().try_for_each(|digits| categories.add(digits))?;
        Ok(Some(categories))
    }

    fn add(&mut self, digits: Digits) -> Result<(), Interrupted> {
        let (table, columns) = self.encoder.encode(digits, self.entries.len() as u32)?;
        self.bytes += table.bytes() + columns.iter().flat_map(|column| &column.versions).map(Vec::len).sum::<usize>();
        self.entries.push(Entry { table, columns, offers: 0.0, uses: 0.0 });
        Ok(())
    }

    /// Chooses the combinations for the next tree.
    pub fn advance(&mut self, random: &mut Generator) -> Result<(), Interrupted> {
        if let Some(digits) = self.extension(random) {
            self.add(digits)?;
        }

        // An exponential race: the first to finish are a weighted sample without replacement.
        let finish = |(at, entry): (usize, &Entry)| {
            let rate = (entry.uses + 0.3) / (entry.offers + 1.0);
            (if entry.offers == 0.0 { 0.0 } else { -random.random::<f32>().ln() / rate }, at)
        };
        let mut race: Vec<(f32, usize)> = self.entries.iter().enumerate().skip(self.singles).map(finish).collect();
        race.sort_by(|a, b| a.0.total_cmp(&b.0));

        self.offered = (0..self.singles).chain(race.into_iter().take(OFFERED_COMBINATIONS).map(|(_, at)| at)).collect();
        self.offered.iter().for_each(|&at| self.entries[at].offers += 1.0);
        self.lately_used.clear();
        Ok(())
    }

    fn extension(&self, random: &mut Generator) -> Option<Digits> {
        const TRIES: usize = 4;
        if self.entries.len() - self.singles >= POOL_COMBINATIONS || self.bytes > POOL_BYTES {
            return None;
        }
        (0..TRIES).find_map(|_| {
            let &(feature, levels) = self.members.choose(random)?;
            let digits = self.entries[*self.lately_used.choose(random)?].table.digits.with(feature, levels)?;
            let is_new = self.entries.iter().all(|entry| entry.table.digits != digits);
            (is_new && digits.features.len() <= self.combination_size).then_some(digits)
        })
    }

    pub fn offered(&self) -> impl Iterator<Item = &Column> {
        self.offered.iter().flat_map(|&at| &self.entries[at].columns)
    }

    pub fn record_use(&mut self, table: u32) {
        self.entries[table as usize].uses += 1.0;
        self.lately_used.push(table as usize);
    }

    pub fn into_tables(self) -> Vec<Table> {
        self.entries.into_iter().map(|entry| entry.table).collect()
    }
}
