//! Finds a file's format from its first bytes and reads it into a grid.

mod arff;
mod delimited;
mod dialect;
mod json;
mod json_window;
mod layout;
mod on_disk;
mod parquet;
mod records;
mod rows;
mod text;
mod xlsx;

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use sha2::{Digest, Sha256};

use super::grid::{Grid, Request, Spill};
use super::{DataError, Result};
pub(super) use json::{Object as JsonObject, each_row as each_json_row, push_value as push_json};
use text::Text;

#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    Path(&'a Path),
    Bytes(&'a [u8]),
}

impl<'a> Source<'a> {
    fn open(self) -> Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::Path(path) => Box::new(File::open(path)?),
            Self::Bytes(bytes) => Box::new(bytes),
        })
    }

    fn bytes(self) -> Result<Cow<'a, [u8]>> {
        Ok(match self {
            Self::Path(path) => std::fs::read(path)?.into(),
            Self::Bytes(bytes) => bytes.into(),
        })
    }

    pub(super) fn sha256(self) -> Result<String> {
        let (mut reader, mut hasher) = (BufReader::with_capacity(1 << 16, self.open()?), Sha256::new());
        while let read @ 1.. = reader.fill_buf()?.len() {
            hasher.update(reader.buffer());
            reader.consume(read);
        }
        Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    fn size(self) -> Result<u64> {
        Ok(match self {
            Self::Path(path) => path.metadata()?.len(),
            Self::Bytes(bytes) => bytes.len() as u64,
        })
    }
}

pub fn read(source: Source, request: Request) -> Result<Grid> {
    read_spilling(source, request, &mut Spill::default())
}

/// The grid counts all the file's rows, and its columns hold those that `spill` has not taken.
pub fn read_spilling(source: Source, request: Request, spill: &mut Spill) -> Result<Grid> {
    request.limits.check_bytes(source.size()?)?;
    let mut magic = Vec::with_capacity(8);
    source.open()?.take(8).read_to_end(&mut magic)?;
    let grid = match magic[..] {
        [0xD0, 0xCF, 0x11, 0xE0, ..] => Err(DataError::Unsupported("an old or password-protected Office document")),
        [b'%', b'P', b'D', b'F', b'-', ..] => Err(DataError::Unsupported("a PDF document")),
        [b'P', b'K', 3, 4, ..] => guarded("xlsx", || xlsx::read(&source.bytes()?, request)),
        [b'P', b'A', b'R', b'1', ..0x20, ..] => guarded("Parquet", || parquet::read(source, request, spill)),
        [0x1F, 0x8B, ..] => read_gzipped(source, request, spill),
        _ => read_text(Text::new(source, false, request)?, request, spill),
    }?;
    if grid.rows == 0 { Err(DataError::NoRows) } else { Ok(grid) }
}

/// The libraries for binary formats panic on some damaged files.
fn guarded(format: &'static str, read: impl FnOnce() -> Result<Grid>) -> Result<Grid> {
    catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|_| Err(DataError::malformed(format, "it is damaged")))
}

fn read_gzipped(source: Source, request: Request, spill: &mut Spill) -> Result<Grid> {
    let open = || Text::new(source, true, request);
    let text = open()?;
    // JSON may be held whole, so its size is checked first.
    if json::starts(text.pending().trim_ascii_start()) {
        open()?.skip_rest()?;
    }
    read_text(text, request, spill)
}

fn read_text(text: Text, request: Request, spill: &mut Spill) -> Result<Grid> {
    let start = text.pending().trim_ascii_start();
    if start.is_empty() && text.has_ended() {
        Err(DataError::Empty)
    } else if json::starts(start) {
        json::read(text, request, spill)
    } else if arff::starts(start) {
        arff::read(text, request, spill)
    } else if start.starts_with(b"```") {
        Err(DataError::Unsupported("wrapped in a Markdown code fence (```), which must be removed"))
    } else if text::is_binary(start) {
        Err(DataError::Unsupported("binary, or UTF-16 with no byte-order mark (for which, set encoding)"))
    } else {
        delimited::read(text, request, spill)
    }
}
