//! Damage that knows a model file's structure. It changes the decoded tree and seals it with a fresh checksum,
//! as someone forging a file would.

use std::collections::BTreeMap;

use menagerie::compute::Generator;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rmpv::Value;
use xxhash_rust::xxh3::xxh3_64;

/// The magic and the version, which the checksum follows.
const PREAMBLE: usize = 16;

const INTEGERS: [u64; 12] = [0, 1, 2, 3, 31, 64, 255, 65_535, 1 << 27, 1 << 31, u32::MAX as u64, u64::MAX];
const REALS: [f32; 9] = [0.0, -1.0, 1.0, 1e-42, 1e9, f32::MAX, f32::MIN, f32::INFINITY, f32::NAN];
const WORDS: [&str; 7] = ["", "numeric", "categorical", "datetime", "text", "identifier", "x"];

/// The child to take at each level.
type Place = Vec<usize>;

pub struct Specimen {
    preamble: Vec<u8>,
    tree: Value,
    /// By field, so that one length among a million weights is picked as often as a weight.
    places: Vec<(String, Vec<Place>)>,
}

fn children(value: &mut Value) -> Vec<(String, &mut Value)> {
    match value {
        Value::Array(items) => items.iter_mut().map(|item| (String::new(), item)).collect(),
        Value::Map(fields) => fields.iter_mut().map(|(key, item)| (key.as_str().unwrap_or("").into(), item)).collect(),
        _ => Vec::new(),
    }
}

fn survey(value: &mut Value, field: &str, place: &Place, found: &mut BTreeMap<String, Vec<Place>>) {
    for (index, (name, child)) in children(value).into_iter().enumerate() {
        let (field, place) = (format!("{field}/{name}"), [place.as_slice(), &[index]].concat());
        survey(child, &field, &place, found);
        found.entry(field).or_default().push(place);
    }
}

/// Stops short where earlier damage has removed the way.
fn reach<'a>(value: &'a mut Value, place: &[usize]) -> &'a mut Value {
    let length = value.as_array().map(Vec::len).or(value.as_map().map(Vec::len)).unwrap_or(0);
    match (place.first().filter(|&&index| index < length), value) {
        (Some(&index), Value::Array(items)) => reach(&mut items[index], &place[1..]),
        (Some(&index), Value::Map(fields)) => reach(&mut fields[index].1, &place[1..]),
        (_, value) => value,
    }
}

impl Specimen {
    pub fn new(file: &[u8]) -> Self {
        let mut tree = rmpv::decode::read_value(&mut &file[PREAMBLE + 8..]).unwrap();
        let mut places = BTreeMap::new();
        survey(&mut tree, "", &Place::new(), &mut places);
        Self { preamble: file[..PREAMBLE].into(), tree, places: places.into_iter().collect() }
    }

    /// A damaged file, and the fields that were changed.
    pub fn damaged(&self, donor: &Self, random: &mut Generator) -> (Vec<u8>, Vec<&str>) {
        let (mut tree, mut fields) = (self.tree.clone(), Vec::new());
        // The parts that predict are a few of the fields, and hold nearly all of the indices.
        let mut drawn = (0..random.random_range(1..=6)).map(|_| random.random_range(0..self.places.len()));
        let first = drawn.next().unwrap();
        let first = drawn.find(|&at| self.places[at].0.starts_with("/members")).unwrap_or(first);
        for step in 0..*[1, 1, 2, 3].choose(random).unwrap() {
            // Neighbours are changed together, since each is checked against the others.
            let (field, places) = &self.places[(first + step * random.random_range(0..4)) % self.places.len()];
            let value = reach(&mut tree, places.choose(random).unwrap());
            match donor.places.iter().find(|(name, _)| name == field).filter(|_| random.random_ratio(1, 8)) {
                Some((_, places)) => *value = reach(&mut donor.tree.clone(), places.choose(random).unwrap()).clone(),
                None => change(value, random),
            }
            fields.push(field.as_str());
        }
        let mut body = Vec::new();
        rmpv::encode::write_value(&mut body, &tree).unwrap();
        if random.random_ratio(1, 20) {
            change_bytes(&mut body, random);
        }
        ([&self.preamble[..], &xxh3_64(&body).to_le_bytes(), &body].concat(), fields)
    }
}

fn change(value: &mut Value, random: &mut Generator) {
    let integer = *INTEGERS.choose(random).unwrap();
    match value {
        _ if random.random_ratio(1, 25) => *value = Value::Nil,
        Value::Nil | Value::Ext(..) => {
            *value = [integer.into(), Value::Array(Vec::new())].choose(random).unwrap().clone()
        }
        Value::Boolean(flag) => *flag = !*flag,
        Value::Integer(old) => {
            let old = old.as_u64().unwrap_or(0);
            *value = (*[integer, integer, old.wrapping_add(1), old.wrapping_sub(1)].choose(random).unwrap()).into();
        }
        Value::F32(_) | Value::F64(_) => *value = (*REALS.choose(random).unwrap()).into(),
        Value::String(_) => *value = (*WORDS.choose(random).unwrap()).into(),
        Value::Binary(bytes) => change_bytes(bytes, random),
        Value::Array(items) if random.random() => change_list(items, random),
        Value::Array(_) | Value::Map(_) => match random.random_range(0..3) {
            0 => resize(value, random.random_range(1..16), *[0, 1, 2, 40].choose(random).unwrap()),
            1 => resize(value, random.random_range(1..6), random.random_range(0..6)),
            _ => hollow(value),
        },
    }
}

fn change_list<T: Clone>(items: &mut Vec<T>, random: &mut Generator) {
    let Some(at) = (!items.is_empty()).then(|| random.random_range(0..items.len())) else { return };
    match random.random_range(0..5) {
        0 => items.truncate(at),
        1 => drop(items.remove(at)),
        2 => items.push(items[at].clone()),
        3 => items.swap(0, at),
        _ => *items = vec![items[at].clone(); items.len()],
    }
}

fn change_bytes(bytes: &mut Vec<u8>, random: &mut Generator) {
    let words = [*INTEGERS.choose(random).unwrap() as u32, REALS.choose(random).unwrap().to_bits(), random.random()];
    let (word, width) = (words.choose(random).unwrap().to_le_bytes(), 1 << random.random_range(0..3));
    match bytes.len() / width {
        slots @ 1.. if random.random_ratio(2, 3) => {
            bytes[random.random_range(0..slots) * width..][..width].copy_from_slice(&word[..width]);
        }
        _ if random.random() => bytes.resize(random.random_range(0..=bytes.len() / 4 + 2) * 4, word[0]),
        _ => change_list(bytes, random),
    }
}

/// Changes a size wherever it shows, as a number or as a length, so that the parts still agree.
fn resize(value: &mut Value, old: usize, new: usize) {
    children(value).into_iter().for_each(|(_, child)| resize(child, old, new));
    match value {
        Value::Integer(number) if number.as_u64() == Some(old as u64) => *value = new.into(),
        Value::Array(items) if items.len() == old && (new <= old || !items[0].is_map()) => {
            *items = items.iter().cycle().take(new).cloned().collect();
        }
        _ => {}
    }
}

/// Empties the lists of numbers and zeroes the sizes, which then agree.
fn hollow(value: &mut Value) {
    match value {
        Value::Integer(_) => *value = 0.into(),
        Value::Binary(bytes) => bytes.clear(),
        Value::Array(items) if items.iter().all(|item| item.is_f32() || item.is_f64()) => items.clear(),
        _ => children(value).into_iter().filter(|(name, _)| name != "v").for_each(|(_, child)| hollow(child)),
    }
}
