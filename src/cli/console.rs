//! Writing to standard output and standard error, whose readers may leave at any time.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

/// Writes a result. A reader that leaves, as `head` does once it has its lines, is no failure.
pub fn output(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a line to standard error. With nobody to read it, the work goes on.
pub fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

/// A name or cell from a file must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{FFFD}")
}

/// The failure to write that lies behind a CSV error, with its kind intact.
pub fn io_error(error: csv::Error) -> io::Error {
    let kind = if let csv::ErrorKind::Io(cause) = error.kind() { cause.kind() } else { io::ErrorKind::Other };
    io::Error::new(kind, error)
}
