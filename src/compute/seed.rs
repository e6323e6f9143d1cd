//! Seeds form a tree: each piece of work derives its own from its parent's and its name,
//! so results do not depend on the order or the thread in which the pieces run.

use rand::SeedableRng;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A named generator: `StdRng` may change between releases of `rand`.
pub type Generator = rand::rngs::Xoshiro256PlusPlus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(pub u64);

impl Seed {
    /// The seed of the part called `name`.
    pub fn named(self, name: &str) -> Seed {
        Seed(xxh3_64_with_seed(name.as_bytes(), self.0))
    }

    /// The seed of the part numbered `index`.
    pub fn at(self, index: u64) -> Seed {
        Seed(xxh3_64_with_seed(&index.to_le_bytes(), self.0))
    }

    pub fn generator(self) -> Generator {
        Generator::seed_from_u64(self.0)
    }
}
