//! `menagerie health`: asks a server or a worker whether it is ready, for an image that has no other HTTP client.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::Duration;

use clap::Args;

use super::Result;

const PATIENCE: Duration = Duration::from_secs(4);

#[derive(Debug, Args)]
pub struct Health {
    /// The address that the server or the worker listens on
    #[arg(long, env = "MENAGERIE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
}

impl Health {
    pub fn run(self) -> Result {
        let address = reachable(self.listen);
        let line = status_line(address).map_err(|error| format!("no answer from {address}: {error}"))?;
        match line.trim_end().split_once(' ') {
            Some((_, "200 OK")) => Ok(()),
            Some((_, status)) => Err(format!("http://{address}/readyz answers {status}").into()),
            None => Err(format!("no answer from {address}").into()),
        }
    }
}

fn status_line(address: SocketAddr) -> io::Result<String> {
    let mut stream = TcpStream::connect_timeout(&address, PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")?;
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    Ok(line)
}

/// A process that listens on every address is asked on loopback.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    address
}
