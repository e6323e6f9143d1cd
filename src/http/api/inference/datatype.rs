//! The types of a tensor's elements, and how each is written in JSON and in binary.

use std::fmt::{Display, Write};

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::data::Given;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Datatype {
    Bool,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
    Bytes,
}

impl Datatype {
    /// Whether a JSON value is one of this type. Null is a gap in any.
    pub fn admits(self, json: &str) -> bool {
        match self {
            _ if json == "null" => true,
            Self::Bool => matches!(json, "true" | "false"),
            Self::Uint8 => json.parse::<u8>().is_ok(),
            Self::Uint16 => json.parse::<u16>().is_ok(),
            Self::Uint32 => json.parse::<u32>().is_ok(),
            Self::Uint64 => json.parse::<u64>().is_ok(),
            Self::Int8 => json.parse::<i8>().is_ok(),
            Self::Int16 => json.parse::<i16>().is_ok(),
            Self::Int32 => json.parse::<i32>().is_ok(),
            Self::Int64 => json.parse::<i64>().is_ok(),
            Self::Fp16 | Self::Bf16 | Self::Fp32 | Self::Fp64 => {
                json.starts_with(|first: char| first == '-' || first.is_ascii_digit())
            }
            Self::Bytes => json.starts_with('"'),
        }
    }

    /// Takes one little-endian element off `bytes`, and spells it in `text`. An error says what is wrong with it.
    pub fn take<'a>(self, bytes: &mut &[u8], text: &'a mut String) -> Result<Given<'a>, &'static str> {
        text.clear();
        Ok(match self {
            Self::Bool => Given::Text(if next::<1>(bytes)? == [0] { "false" } else { "true" }),
            Self::Uint8 => number(text, u8::from_le_bytes(next(bytes)?)),
            Self::Uint16 => number(text, u16::from_le_bytes(next(bytes)?)),
            Self::Uint32 => number(text, u32::from_le_bytes(next(bytes)?)),
            Self::Uint64 => number(text, u64::from_le_bytes(next(bytes)?)),
            Self::Int8 => number(text, i8::from_le_bytes(next(bytes)?)),
            Self::Int16 => number(text, i16::from_le_bytes(next(bytes)?)),
            Self::Int32 => number(text, i32::from_le_bytes(next(bytes)?)),
            Self::Int64 => number(text, i64::from_le_bytes(next(bytes)?)),
            Self::Fp16 => number(text, f16::from_le_bytes(next(bytes)?).to_f32()),
            Self::Bf16 => number(text, bf16::from_le_bytes(next(bytes)?).to_f32()),
            // The shortest spelling that gives the same float: 0.1, as the training file had it.
            Self::Fp32 => number(text, f32::from_le_bytes(next(bytes)?)),
            Self::Fp64 => number(text, f64::from_le_bytes(next(bytes)?)),
            Self::Bytes => {
                let length = u32::from_le_bytes(next(bytes)?) as usize;
                let element = bytes.split_off(..length).ok_or(CUT_SHORT)?;
                text.push_str(str::from_utf8(element).map_err(|_| "is not UTF-8")?);
                Given::Text(text)
            }
        })
    }
}

const CUT_SHORT: &str = "runs past the end of the input's `binary_data_size`";

fn next<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], &'static str> {
    let (element, rest) = bytes.split_first_chunk().ok_or(CUT_SHORT)?;
    *bytes = rest;
    Ok(*element)
}

/// NaN is a gap.
fn number(text: &mut String, value: impl Display) -> Given<'_> {
    write!(text, "{value}").expect("a string takes any text");
    if text == "NaN" { Given::Text("") } else { Given::Number(text) }
}
