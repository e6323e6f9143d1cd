//! A `menagerie serve` process on a free port of loopback. The suite benchmark starts its server here too.

use std::io::{self, BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use reqwest::blocking::{Client, ClientBuilder};

/// reqwest builds no client without a provider for TLS, even one for plain HTTP.
pub fn client() -> ClientBuilder {
    #[expect(deprecated, reason = "it is the provider that the crate is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy()
}

/// Killed when dropped.
pub struct Process {
    pub child: Child,
    pub url: String,
    pub output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    /// Returns once the server listens. `configure` can add arguments and redirect the log.
    pub fn start(binary: &Path, data: &Path, configure: impl FnOnce(&mut Command) -> &mut Command) -> io::Result<Self> {
        let mut command = Command::new(binary);
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]).arg(data);
        let mut child = configure(command.env_remove("MENAGERIE_TOKEN")).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it is piped")).lines();
        let mut process = Self { child, url: String::new(), output };
        let line = process.output.next().transpose()?.unwrap_or_default();
        let url = line.strip_prefix("Listening on ").ok_or_else(|| io::Error::other("the server did not start"))?;
        process.url = url.into();
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
