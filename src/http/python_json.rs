//! JSON as Python's clients send it, walked without building it in memory.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Problem;

/// Python writes a gap as a bare `NaN` and an infinity as `Infinity`, which JSON does not have.
const MENDS: [(&[u8], &[u8]); 2] = [(b"NaN", b"null"), (b"Infinity", b"1e999")];

pub fn mended(json: &[u8]) -> Cow<'_, [u8]> {
    let (mut mended, mut copied, mut quoted, mut escaped) = (Vec::new(), 0, false, false);
    for (at, &byte) in json.iter().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => quoted = !quoted,
            b'N' | b'I' if !quoted && at >= copied => {
                if let Some((word, mend)) = MENDS.iter().find(|(word, _)| json[at..].starts_with(word)) {
                    mended.extend_from_slice(&json[copied..at]);
                    mended.extend_from_slice(mend);
                    copied = at + word.len();
                }
            }
            _ => {}
        }
    }
    if copied == 0 {
        return json.into();
    }
    mended.extend_from_slice(&json[copied..]);
    mended.into()
}

/// An error names the field at fault.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Problem> {
    // Following the path allocates for every key, so that is left until there is a fault to find.
    if let Ok(parsed) = serde_json::from_slice(json) {
        return Ok(parsed);
    }
    let invalid = |error: &dyn fmt::Display| Problem::bad_request(format!("the body is not valid JSON: {error}"));
    let mut parser = serde_json::Deserializer::from_slice(json);
    let parsed = serde_path_to_error::deserialize(&mut parser)
        .map_err(|error| if error.inner().is_data() { Problem::unprocessable(error) } else { invalid(&error) })?;
    parser.end().map(|()| parsed).map_err(|error| invalid(&error))
}

/// Gives each item of `array` to `visit` with its index, and returns their number; None if it is not an array.
pub fn each_item<'a>(
    array: &'a RawValue,
    mut visit: impl FnMut(usize, &'a RawValue) -> Result<(), Problem>,
) -> Result<Option<usize>, Problem> {
    let mut failure = None;
    let count =
        array.deserialize_seq(Items(|index, item| visit(index, item).map_err(|error| failure = Some(error)).is_ok()));
    failure.map_or(Ok(count.ok()), Err)
}

struct Items<F>(F);

impl<'a, F: FnMut(usize, &'a RawValue) -> bool> Visitor<'a> for Items<F> {
    type Value = usize;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<usize, S::Error> {
        let mut count = 0;
        while let Some(item) = items.next_element()? {
            if !self.0(count, item) {
                return Err(S::Error::custom("an item was refused"));
            }
            count += 1;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_words_are_mended() {
        let json = br#"{"NaN \" NaN\\": [NaN,-Infinity, "Infinity", NaN]}"#;
        assert_eq!(*mended(json), *br#"{"NaN \" NaN\\": [null,-1e999, "Infinity", null]}"#);
    }
}
