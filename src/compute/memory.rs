//! The process's memory budget. A fixed part is for models that serve predictions. From the rest each search
//! reserves what it cannot do without, and those that run share what is left over.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

#[derive(Debug, Default)]
struct Ledger {
    searches: usize,
    reserved: usize,
    learners: usize,
}

/// All in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryFigures {
    pub budget: usize,
    /// The part of the budget that is set aside for loaded models.
    pub model_cache: usize,
    /// What the running searches cannot do without.
    pub reserved: usize,
    /// What their learners' models hold beyond that.
    pub learners: usize,
}

/// A handle that is cheap to clone.
#[derive(Clone, Debug)]
pub struct Memory {
    budget: usize,
    model_cache: usize,
    threads: usize,
    ledger: Arc<Mutex<Ledger>>,
}

impl Memory {
    /// `threads` is how many train at once.
    pub fn new(budget: usize, model_cache: usize, threads: usize) -> Self {
        Self { budget, model_cache, threads, ledger: Arc::default() }
    }

    /// Three quarters of what the process's control group, or else the machine, has.
    /// The rest is for requests, the allocator's slack and the error of estimates.
    pub fn usual_budget() -> Result<usize, sysinfo::Error> {
        let mut system =
            System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()))?;
        let own = sysinfo::Pid::from_u32(std::process::id());
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
        let groups = [system.process(own).and_then(sysinfo::Process::cgroup_limits), system.cgroup_limits()];
        let least =
            groups.into_iter().flatten().map(|limits| limits.total_memory).fold(system.total_memory(), u64::min);
        Ok(least as usize / 4 * 3)
    }

    pub fn for_training(&self) -> usize {
        self.budget.saturating_sub(self.model_cache)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn figures(&self) -> MemoryFigures {
        let Ledger { reserved, learners, .. } = *self.ledger();
        MemoryFigures { budget: self.budget, model_cache: self.model_cache, reserved, learners }
    }

    /// False after a new reservation, until the other searches have made room for it.
    pub fn is_within_budget(&self) -> bool {
        let ledger = self.ledger();
        ledger.reserved + ledger.learners <= self.for_training()
    }

    /// None while the running searches leave too little.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut ledger = self.ledger();
        (bytes <= self.for_training() - ledger.reserved).then(|| {
            ledger.searches += 1;
            ledger.reserved += bytes;
            Reservation { memory: self.clone(), bytes, learners: 0 }
        })
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One search's part of the budget. Dropping it gives the part back.
#[derive(Debug)]
pub struct Reservation {
    memory: Memory,
    bytes: usize,
    learners: usize,
}

impl Reservation {
    /// This search's share of what nobody has reserved. It changes as others start and end.
    pub fn spare(&self) -> usize {
        let ledger = self.memory.ledger();
        (self.memory.for_training() - ledger.reserved) / ledger.searches
    }

    /// Records what the models of the search's learners now hold.
    pub fn report(&mut self, learners: usize) {
        let mut ledger = self.memory.ledger();
        ledger.learners = ledger.learners - std::mem::replace(&mut self.learners, learners) + learners;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut ledger = self.memory.ledger();
        ledger.searches -= 1;
        ledger.reserved -= self.bytes;
        ledger.learners -= self.learners;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_share_what_is_left_and_give_back_what_they_took() {
        let memory = Memory::new(120, 20, 1);
        let mut first = memory.reserve(60).unwrap();
        first.report(7);
        assert!(memory.reserve(41).is_none());
        let second = memory.reserve(20).unwrap();
        assert_eq!((first.spare(), second.spare(), memory.figures().learners), (10, 10, 7));
        assert!(memory.is_within_budget());
        first.report(21);
        assert!(!memory.is_within_budget());
        drop(first);
        assert_eq!(memory.figures(), MemoryFigures { budget: 120, model_cache: 20, reserved: 20, learners: 0 });
        assert_eq!(second.spare(), 80);
    }
}
