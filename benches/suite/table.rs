//! The printed result: a row for each dataset as it ends, then geometric means against each peer.

use crate::folder::Suite;
use crate::trial::Measurement;

pub struct Table<'a> {
    suite: &'a Suite,
    rows: Vec<Measurement>,
}

impl<'a> Table<'a> {
    pub fn start(suite: &'a Suite) -> Self {
        println!("error: 1 - AUC for two classes, log loss for more. fit s: from submission to the saved model.");
        println!("cores: the server's CPU time over that. Under each peer: our error over theirs.\n");
        let table = Self { suite, rows: Vec::new() };
        table.print("dataset", ["error", "MCC", "fit s", "limit s", "cores"].map(String::from), str::to_owned);
        table
    }

    pub fn add(&mut self, row: Measurement) {
        let cells = [
            figure(Some(row.scores.error), 5),
            figure(Some(row.scores.mcc), 4),
            figure(Some(row.fit_s), 2),
            figure(row.time_limit_s, 2),
            figure(row.cpu_s.map(|cpu_s| cpu_s / row.fit_s), 2),
        ];
        self.print(&row.dataset, cells, |peer| figure(self.error_ratio(&row, peer), 3));
        self.rows.push(row);
    }

    pub fn finish(self) {
        let blank = String::new;
        let (error, fit_s) = (self.mean(|row| Some(row.scores.error)), self.mean(|row| Some(row.fit_s)));
        println!();
        self.print("geometric mean", [figure(error, 5), blank(), figure(fit_s, 2), blank(), blank()], |peer| {
            figure(self.mean(|row| self.error_ratio(row, peer)), 3)
        });
        self.print("times as fast", Default::default(), |peer| {
            figure(self.mean(|row| Some(self.suite.result(peer, &row.dataset)?.fit_s / row.fit_s)), 2)
        });
        self.print("datasets compared", Default::default(), |peer| {
            self.rows.iter().filter_map(|row| self.error_ratio(row, peer)).count().to_string()
        });
        let overruns = self.rows.iter().filter_map(|row| Some((row.fit_s - row.time_limit_s?, &row.dataset)));
        if let Some((overrun, dataset)) = overruns.max_by(|a, b| a.0.total_cmp(&b.0)) {
            println!("\nLatest against its limit: {dataset}, {overrun:+.3} s");
        }
    }

    fn error_ratio(&self, row: &Measurement, peer: &str) -> Option<f64> {
        Some(row.scores.error / self.suite.result(peer, &row.dataset)?.error)
    }

    /// The geometric mean over the rows that have a value.
    fn mean(&self, value: impl Fn(&Measurement) -> Option<f64>) -> Option<f64> {
        let logarithms: Vec<_> = self.rows.iter().filter_map(value).map(f64::ln).collect();
        (!logarithms.is_empty()).then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
    }

    fn print(&self, label: &str, cells: [String; 5], for_peer: impl Fn(&str) -> String) {
        let mut line = format!("{label:<20}");
        line.extend(cells.map(|cell| format!("{cell:>9}")));
        line.extend(
            self.suite.peers().into_iter().map(|peer| format!("{:>1$}", for_peer(peer), peer.len().max(6) + 2)),
        );
        println!("{line}");
    }
}

fn figure(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}
