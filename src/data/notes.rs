//! Wording that notes and errors share. All of it is bounded, whatever the file holds.

const QUOTED_CHARACTERS: usize = 80;
const LISTED: usize = 10;
const NOTES: usize = 100;

pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// The first few texts, and a count of the rest.
pub fn quoted_list(texts: &[impl AsRef<str>]) -> String {
    let listed: Vec<String> = texts.iter().take(LISTED).map(|text| quoted(text.as_ref())).collect();
    match texts.len() - listed.len() {
        0 => listed.join(", "),
        rest => format!("{} and {rest} more", listed.join(", ")),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn shortened(mut notes: Vec<String>) -> Vec<String> {
    if notes.len() > NOTES {
        let rest = notes.split_off(NOTES).len();
        notes.push(format!("Not shown: {} like these.", counted(rest, "note")));
    }
    notes
}
