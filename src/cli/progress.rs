//! How far a search has come, on standard error: a bar on a terminal, and a line now and then in a log.

use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::console;
use crate::evolve::{Generation, Params};

/// The bar's length stands for the whole search.
const STEPS: u64 = 1000;
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// Its clones share one bar.
#[derive(Clone, Debug)]
pub struct Progress {
    bar: ProgressBar,
    last_generation: Option<u32>,
    metric: &'static str,
    next_line: Instant,
}

impl Progress {
    /// The bar shows the share of the time or of the generations that is used, whichever is larger.
    pub fn start(params: &Params, started: Instant) -> Self {
        let is_bounded = params.time_limit_s.is_some() || params.generations.is_some();
        let gauge = if is_bounded { "{bar:24.cyan} {percent:>3}%" } else { "{spinner}" };
        let style = ProgressStyle::with_template(&format!("{gauge} {{elapsed:>4}}  {{wide_msg}}"));
        let bar = ProgressBar::new(STEPS)
            .with_style(style.expect("the template is valid").progress_chars("━╸─"))
            .with_elapsed(started.elapsed())
            .with_message("training the first learners");
        if !bar.is_hidden() {
            let (bar, limit) = (bar.downgrade(), params.time_limit_s.unwrap_or(f64::INFINITY));
            // One generation can take the whole time, so the clock moves the bar too.
            thread::spawn(move || {
                while let Some(bar) = bar.upgrade().filter(|bar| !bar.is_finished()) {
                    advance(&bar, started.elapsed().as_secs_f64() / limit);
                    thread::sleep(REDRAW_INTERVAL);
                }
            });
        }
        Self { bar, last_generation: params.generations, metric: params.metric.name(), next_line: started }
    }

    pub fn show(&mut self, Generation { generation, best_ever, elapsed_s, .. }: &Generation) {
        let message = format!("generation {generation}, best fitness {best_ever:.4} ({})", self.metric);
        if self.bar.is_hidden() && Instant::now() >= self.next_line {
            self.next_line = Instant::now() + LINE_INTERVAL;
            console::tell(format_args!("{elapsed_s:>6.1} s  {message}"));
        }
        self.bar.set_message(message);
        if let Some(last) = self.last_generation {
            advance(&self.bar, (f64::from(*generation) + 1.0) / (f64::from(last) + 1.0));
        }
    }

    pub fn show_ending(&self) {
        self.bar.set_message("choosing and evaluating the winner");
    }

    /// A line above the bar.
    pub fn tell(&self, message: &str) {
        self.bar.suspend(|| console::tell(message));
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

fn advance(bar: &ProgressBar, share: f64) {
    let position = (share.min(1.0) * STEPS as f64) as u64;
    bar.update(|state| state.set_pos(state.pos().max(position)));
}
