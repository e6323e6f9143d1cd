//! A window of UTF-8 text that moves through a file, whatever its encoding and compression.

use std::io::Read;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;

use super::Source;
use crate::data::grid::Request;
use crate::data::{DataError, Limits, Result};

/// Enough to tell the format and, in most files, the layout.
const FIRST_BYTES: usize = 256 << 10;

pub struct Text<'a> {
    input: Box<dyn Read + Send + 'a>,
    gzipped: bool,
    file_bytes: u64,
    limits: &'a Limits,
    /// None for as long as every byte has been ASCII.
    decoder: Option<Decoder>,
    pending: Vec<u8>,
    bytes_read: u64,
    ended: bool,
}

impl<'a> Text<'a> {
    pub fn new(source: Source<'a>, gzipped: bool, request: Request<'a>) -> Result<Self> {
        let named = |label: &String| {
            Encoding::for_label(label.as_bytes()).ok_or_else(|| DataError::UnknownEncoding(label.clone()))
        };
        let input = source.open()?;
        let mut text = Self {
            input: if gzipped { Box::new(MultiGzDecoder::new(input)) } else { input },
            gzipped,
            file_bytes: source.size()?,
            limits: request.limits,
            decoder: request.options.encoding.as_ref().map(named).transpose()?.map(Encoding::new_decoder),
            pending: Vec::with_capacity(1000),
            bytes_read: 0,
            ended: false,
        };
        text.read_more(FIRST_BYTES)?;
        Ok(text)
    }

    /// What has been read and not yet consumed. Once the file has ended, it ends with a line end.
    pub fn pending(&self) -> &[u8] {
        &self.pending
    }

    /// What is pending, less a final carriage return whose line feed may be yet to come.
    pub fn settled(&self) -> &[u8] {
        self.pending.strip_suffix(b"\r").filter(|_| !self.ended).unwrap_or(&self.pending)
    }

    /// Reads to the end without keeping anything, which is how a file past the limit is refused in little memory.
    pub fn skip_rest(mut self) -> Result<()> {
        while !self.ended {
            self.pending.clear();
            self.read_more(FIRST_BYTES)?;
        }
        Ok(())
    }

    /// How much of the file has been read, from 0 to 1. Unknown if it is compressed.
    pub fn share_read(&self) -> Option<f64> {
        (!self.gzipped).then(|| self.bytes_read as f64 / self.file_bytes as f64)
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn consume(&mut self, bytes: usize) {
        self.pending.drain(..bytes);
    }

    pub fn read_more(&mut self, bytes: usize) -> Result<()> {
        if self.ended {
            return Ok(());
        }
        let start = self.pending.len();
        let read = self.input.by_ref().take(bytes as u64).read_to_end(&mut self.pending).map_err(|error| {
            if self.gzipped && error.raw_os_error().is_none() {
                DataError::malformed("gzip", error)
            } else {
                error.into()
            }
        })?;
        self.bytes_read += read as u64;
        self.limits.check_bytes(self.bytes_read)?;
        self.ended = read < bytes;
        self.decode_from(start)?;
        if self.ended && !matches!(self.pending.last(), None | Some(b'\n' | b'\r')) {
            self.pending.push(b'\n');
        }
        Ok(())
    }

    fn decode_from(&mut self, start: usize) -> Result<()> {
        if self.decoder.is_none() && self.pending[start..].is_ascii() {
            return Ok(());
        }
        let raw = self.pending.split_off(start);
        let decoder = self.decoder.get_or_insert_with(|| encoding_of(&raw, self.ended).new_decoder());
        self.pending.resize(start + decoder.max_utf8_buffer_length_without_replacement(raw.len()).unwrap_or(0), 0);
        let (result, _, written) =
            decoder.decode_to_utf8_without_replacement(&raw, &mut self.pending[start..], self.ended);
        self.pending.truncate(start + written);
        if result != encoding_rs::DecoderResult::InputEmpty {
            return Err(DataError::malformed(
                decoder.encoding().name(),
                "it mixes encodings, or the setting encoding must name its own",
            ));
        }
        Ok(())
    }

    pub fn encoding_note(&self) -> Option<String> {
        let encoding = self.decoder.as_ref()?.encoding();
        (encoding != UTF_8).then(|| format!("The text was read as {}; set encoding to change that.", encoding.name()))
    }
}

/// A byte-order mark overrides this inside the decoder.
fn encoding_of(bytes: &[u8], ended: bool) -> &'static Encoding {
    // The detector would say UTF-8 too, a thousand times more slowly.
    if Encoding::utf8_valid_up_to(bytes) + if ended { 0 } else { 3 } >= bytes.len() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..bytes.len().min(Encoding::utf8_valid_up_to(bytes) + FIRST_BYTES)], false);
    // A table has little prose to go by. The hint of a Western domain keeps a lone £ or ° in Windows-1252.
    detector.guess(Some(b"uk"), Utf8Detection::Allow)
}

/// Text has next to no control characters besides white space.
pub fn is_binary(start: &[u8]) -> bool {
    let start = &start[..start.len().min(1024)];
    let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let controls = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte < 9 || (14..27).contains(&byte)).count();
    controls(first_line) > 1 || controls(start) * 16 > start.len()
}
