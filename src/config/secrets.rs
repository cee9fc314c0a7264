//! The secrets that this process knows, and their removal from any text that leaves it.
//!
//! The list is global because the log, which belongs to nobody, must be cleaned too.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use parking_lot::RwLock;
use serde_json::Value;

const MASK: &str = "[secret]";
/// Masking anything shorter would garble ordinary words and numbers.
const SHORTEST: usize = 6;

static KNOWN: RwLock<Secrets> = RwLock::new(Secrets::new());

struct Secrets {
    /// Each secret, in each of its spellings.
    spellings: BTreeSet<String>,
    /// In bytes.
    longest: usize,
    /// Built at the first use after a change.
    finder: OnceLock<AhoCorasick>,
}

impl Secrets {
    const fn new() -> Self {
        Self {
            spellings: BTreeSet::new(),
            longest: 0,
            finder: OnceLock::new(),
        }
    }

    fn add(&mut self, secret: &str) {
        if secret.chars().count() < SHORTEST || self.spellings.contains(secret) {
            return;
        }
        for spelling in spellings(secret) {
            self.longest = self.longest.max(spelling.len());
            self.spellings.insert(spelling);
        }
        self.finder.take();
    }

    fn finder(&self) -> &AhoCorasick {
        self.finder.get_or_init(|| {
            AhoCorasick::builder()
                // So that a secret which starts with another is masked whole.
                .match_kind(MatchKind::LeftmostLongest)
                // The default would take a megabyte for one long OAuth token.
                .kind(Some(AhoCorasickKind::ContiguousNFA))
                .build(&self.spellings)
                .expect("the secrets are far below the library's limit of size")
        })
    }

    fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let finder = self.finder();
        if !finder.is_match(text) {
            return text.into();
        }
        finder
            .replace_all(text, &vec![MASK; self.spellings.len()])
            .into()
    }

    fn redact_unfinished(&self, text: &str) -> String {
        let mut text = self.redact(text).into_owned();
        let begins_secret = |start: &str| {
            let mut later = self
                .spellings
                .range::<str, _>((Bound::Included(start), Bound::Unbounded));
            later.next().is_some_and(|secret| secret.starts_with(start))
        };
        // Three characters give nothing away, and many ordinary words end in a secret's first few.
        let mut starts = text.len().saturating_sub(self.longest)..text.len().saturating_sub(3);
        if let Some(at) = starts.find(|at| text.get(*at..).is_some_and(begins_secret)) {
            text.truncate(at);
        }
        text
    }
}

/// As it is, and as it would be escaped for JSON or a URL.
fn spellings(secret: &str) -> [String; 6] {
    let quoted = |text: &str| {
        let json = Value::from(text).to_string();
        json[1..json.len() - 1].to_owned()
    };
    let json = quoted(secret);
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let ascii_json = json.encode_utf16().map(escape).collect();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [
        secret.into(),
        quoted(&json),
        json.replace('/', "\\/"),
        json,
        ascii_json,
        in_url,
    ]
}

/// From now on `secret` is masked.
pub fn register(secret: &str) {
    KNOWN.write().add(secret.trim());
}

pub fn redact(text: &str) -> Cow<'_, str> {
    KNOWN.read().redact(text)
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
    KNOWN.read().redact_unfinished(text)
}

/// Whether the bytes of a file hold a secret.
pub fn is_in(bytes: &[u8]) -> bool {
    KNOWN.read().finder().is_match(bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_secret_is_masked_in_each_spelling_and_whole_where_it_starts_with_another() {
        let mut secrets = Secrets::new();
        for secret in ["tiny", "p/é\"word", "p/é\"word and more"] {
            secrets.add(secret);
        }
        let text = r#"tiny p/é"word and more, p\/é\"word, p/\u00e9\"word, p%2F%C3%A9%22word"#;
        assert_eq!(
            secrets.redact(text),
            "tiny [secret], [secret], [secret], [secret]"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_draft_shows_more_than_three_characters_of_a_secret(
            secret in "[a-c]{6,12}",
            before in "[x-zé ]{0,8}",
        ) {
            let mut secrets = Secrets::new();
            secrets.add(&secret);
            for typed in 0..=secret.len() {
                let draft = secrets.redact_unfinished(&format!("{before}{}", &secret[..typed]));
                prop_assert!(draft.starts_with(&before) && !draft.contains(&secret[..4]));
            }
        }
    }
}
