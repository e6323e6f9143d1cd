//! How fast a fitted learner scores a batch that is in memory. `scoring.py` takes the same steps for a peer.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use menagerie::compute::Stop;
use menagerie::learners::{Predictor, Recipe};

use crate::{Outcome, Part, predict};

const FEWEST_RUNS: usize = 3;
const ENOUGH_SECONDS: f64 = 0.2;

/// The least seconds that the test rows take, `repeats` times over, on each of these numbers of threads.
pub fn measure(folder: &Path, recipe: &Recipe, repeats: usize, threads: &[String]) -> Outcome<Vec<f64>> {
    let (train, test, stop) = (Part::read(folder, "train")?, Part::read(folder, "test")?, Stop::default());
    let model = recipe.fit(&train.problem(&stop, rayon::current_num_threads()))?;
    model.compile();
    let rows = test.rows.repeat(repeats);
    let least_seconds = |threads: &String| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.parse()?).build()?;
        let mut taken = Vec::new();
        while taken.len() < FEWEST_RUNS || taken.iter().sum::<f64>() < ENOUGH_SECONDS {
            let started = Instant::now();
            black_box(pool.install(|| predict(&model, &test.frame, &rows)));
            taken.push(started.elapsed().as_secs_f64());
        }
        Ok(taken.into_iter().fold(f64::INFINITY, f64::min))
    };
    threads.iter().map(least_seconds).collect()
}
