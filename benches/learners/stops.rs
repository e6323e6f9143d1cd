//! Stops a fit on one thread at moments from its start to its end, and measures how long it runs on.
//! All times are CPU time, so other programs on the machine do not count.

use std::path::Path;
use std::thread;
use std::time::Duration;

use cpu_time::ProcessTime;
use menagerie::compute::Stop;
use menagerie::learners::{FitError, Recipe};
use serde::Serialize;

use super::{Outcome, Part};

/// A longer fit is cut here. By then it only repeats its trees, rounds or epochs.
const LONGEST_FIT: Duration = Duration::from_secs(3);
/// Each moment is this share of the one before, so most fall among the varied steps that open a fit.
const SHRINK: f64 = 0.7;
const EARLIEST: Duration = Duration::from_millis(2);

#[derive(Serialize)]
pub struct Waits {
    fit_seconds: f64,
    stops: usize,
    longest_seconds: f64,
}

pub fn measure(folder: &Path, recipe: &Recipe) -> Outcome<Waits> {
    let (fit, mut longest) = stop_at(folder, recipe, LONGEST_FIT)?;
    let (mut moment, mut stops) = (fit.mul_f64(0.9), 0);
    while moment >= EARLIEST {
        longest = longest.max(stop_at(folder, recipe, moment)?.1);
        (moment, stops) = (moment.mul_f64(SHRINK), stops + 1);
    }
    Ok(Waits { fit_seconds: fit.as_secs_f64(), stops, longest_seconds: longest.as_secs_f64() })
}

/// How long the fit ran, and how much of that was after the stop. It reads the data anew, so binning counts too.
fn stop_at(folder: &Path, recipe: &Recipe, moment: Duration) -> Outcome<(Duration, Duration)> {
    let (train, stop) = (Part::read(folder, "train")?, Stop::default());
    let started = ProcessTime::now();
    thread::scope(|scope| {
        let fit = scope.spawn(|| {
            let failure = recipe.fit(&train.problem(&stop, 1)).err();
            (failure, started.elapsed())
        });
        while !fit.is_finished() && started.elapsed() < moment {
            thread::sleep(Duration::from_millis(1));
        }
        stop.request();
        let requested = started.elapsed();
        match fit.join().map_err(|_| "the fit panicked")? {
            (Some(FitError::Failed(reason)), _) => Err(reason.into()),
            (_, ended) => Ok((ended, ended.saturating_sub(requested))),
        }
    })
}
