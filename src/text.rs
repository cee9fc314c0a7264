//! Small text helpers that every layer shares.

use std::borrow::Cow;
use std::time::Duration;

/// Decodes a file as people save it: UTF-8, or UTF-16 with a byte-order mark. Line ends become
/// `\n`.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then(|| text.replace("\r\n", "\n"))
}

/// At most `most` characters, the last of them `…` if any were left out.
pub fn clip(text: &str, most: usize) -> Cow<'_, str> {
    let mut starts = text
        .char_indices()
        .map(|(at, _)| at)
        .skip(most.saturating_sub(1));
    match (starts.next(), starts.next()) {
        (Some(end), Some(_)) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
}

/// The start of `text` in at most `most` bytes, ending with a line if one ends nearby.
pub fn start(text: &str, most: usize) -> &str {
    if text.len() <= most {
        return text;
    }
    let head = &text[..text.floor_char_boundary(most)];
    match head.rfind('\n') {
        Some(end) if end >= most - most / 4 => &head[..=end],
        _ => head,
    }
}

/// The end of `text` in at most `most` bytes, starting with a line if one starts nearby.
pub fn end(text: &str, most: usize) -> &str {
    if text.len() <= most {
        return text;
    }
    let tail = &text[text.ceil_char_boundary(text.len() - most)..];
    match tail.find('\n') {
        Some(at) if at <= most / 2 => &tail[at + 1..],
        _ => tail,
    }
}

/// One clipped line, with each run of white space or control characters made a single space.
pub fn line(text: &str, most: usize) -> String {
    let head = &text[..text.floor_char_boundary(most.saturating_mul(8))];
    let words = head
        .split(|c: char| c.is_whitespace() || is_hidden(c))
        .filter(|word| !word.is_empty());
    clip(&words.collect::<Vec<_>>().join(" "), most).into_owned()
}

/// Characters that move the cursor, reorder text or show as nothing.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Indented JSON in which no character can hide, for a person who has to judge it.
pub fn plain_json(value: &impl serde::Serialize) -> String {
    let mut shown = String::new();
    for c in serde_json::to_string_pretty(value)
        .unwrap_or_default()
        .chars()
    {
        if is_hidden(c) && c != '\n' {
            shown.extend(
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}")),
            );
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(time: Duration) -> String {
    match time.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        ..60_000 => format!("{:.1} s", time.as_secs_f64()),
        _ => humantime::format_duration(Duration::from_secs(time.as_secs())).to_string(),
    }
}

pub fn bytes(size: u64) -> String {
    indicatif::HumanBytes(size).to_string()
}

/// `candidates`, the most like `word` first.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let word = clip(word, 100);
    let likeness = |other| {
        strsim::normalized_damerau_levenshtein(&word, other) + strsim::sorensen_dice(&word, other)
    };
    let mut ranked: Vec<_> = candidates
        .into_iter()
        .map(|other| (likeness(other), other))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().map(|(_, other)| other).collect()
}

/// The innermost cause, which for network errors is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string()
}

/// Eight bytes of SHA-256: the same on every machine and in every release.
pub fn digest(text: &str) -> u64 {
    use sha2::Digest;
    sha2::Sha256::digest(text)
        .iter()
        .take(8)
        .fold(0, |all, byte| all << 8 | u64::from(*byte))
}
