//! The secrets that this process knows, and their removal from any text that leaves it.
//!
//! The list is global because the log, which belongs to nobody, must be cleaned too.

use std::borrow::Cow;

use parking_lot::RwLock;
use serde_json::Value;

const MASK: &str = "[secret]";
/// Masking anything shorter would garble ordinary words and numbers.
const SHORTEST: usize = 6;

/// Longest first, so that a secret which contains another is masked whole.
static KNOWN: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// From now on `secret` is masked, also where it appears escaped for JSON or a URL.
pub fn register(secret: &str) {
    let secret = secret.trim();
    if secret.chars().count() < SHORTEST || KNOWN.read().iter().any(|known| known == secret) {
        return;
    }
    let quoted = |text: &str| {
        let json = Value::from(text).to_string();
        json[1..json.len() - 1].to_owned()
    };
    let json = quoted(secret);
    let ascii_json: String = (json.encode_utf16())
        .map(|unit| {
            u8::try_from(unit)
                .ok()
                .filter(u8::is_ascii)
                .map_or(format!("\\u{unit:04x}"), |b| char::from(b).into())
        })
        .collect();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut known = KNOWN.write();
    known.extend([
        secret.into(),
        quoted(&json),
        json.replace('/', "\\/"),
        json,
        ascii_json,
        in_url,
    ]);
    known.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
    known.dedup();
}

pub fn redact(text: &str) -> Cow<'_, str> {
    KNOWN.read().iter().fold(text.into(), |text, secret| {
        if text.contains(secret.as_str()) {
            text.replace(secret, MASK).into()
        } else {
            text
        }
    })
}

pub fn redact_in_place(text: &mut String) {
    if let Cow::Owned(clean) = redact(text) {
        *text = clean;
    }
}

pub fn redact_json(value: &mut Value) {
    match value {
        Value::String(text) => redact_in_place(text),
        Value::Array(items) => items.iter_mut().for_each(redact_json),
        Value::Object(fields) => fields.values_mut().for_each(redact_json),
        _ => {}
    }
}

/// For text that is still growing: also holds back a last word that may turn out to be a secret.
pub fn redact_unfinished(text: &str) -> String {
    let mut text = redact(text).into_owned();
    let known = KNOWN.read();
    let from = text.ceil_char_boundary(
        text.len()
            .saturating_sub(known.first().map_or(0, String::len)),
    );
    // Three characters give nothing away, and many ordinary words end in a secret's first few.
    let mut starts = (from..text.len().saturating_sub(3)).filter(|at| text.is_char_boundary(*at));
    if let Some(at) = starts.find(|at| known.iter().any(|secret| secret.starts_with(&text[*at..])))
    {
        text.truncate(at);
    }
    text
}

/// The bytes of a file, unless they hold a secret.
pub fn is_in(bytes: &[u8]) -> bool {
    KNOWN
        .read()
        .iter()
        .any(|secret| memchr::memmem::find(bytes, secret.as_bytes()).is_some())
}
