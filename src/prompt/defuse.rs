//! Keeps text from being read as a model's control tokens, or as the label of another speaker.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// Shows as nothing, and no tokenizer matches a control token across it.
const BREAK: char = '\u{200b}';

/// The control tokens of ChatML, Llama, Gemma, Mistral, DeepSeek, Phi, Granite, Nemotron and
/// gpt-oss.
const CONTROL_TOKENS: &str = "<[|｜]|<[a-z_]+\\|>|<</?SYS>>|<(start|end)_of_[a-z]+>|<(unused|extra_id_|SPECIAL_)[0-9]+>\
    |</?(s|bos|eos|think|tools|tool_calls?|tool_response|seed:[a-z_]+)>\
    |\\[/?(INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|TOOL_CONTENT|ARGS|CALL_ID|THINK|gMASK)\\]";

/// `[from` that starts a line or leads to an `@`, whatever invisible characters are mixed in.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let gap = "[ \t\u{a0}\u{ad}\u{200b}-\u{200f}\u{2060}\u{feff}]*";
    let from = format!("{gap}[Ff]{gap}[Rr]{gap}[Oo]{gap}[Mm]");
    Regex::new(&format!(
        "(?m)^(?<before>{gap})[\\[［](?<label>{from})|[\\[［](?<inline>{from} (?:the |[^\\]\n]*@))"
    ))
    .expect("the pattern is valid")
});

pub struct Defuser(Regex);

impl Defuser {
    /// `stops` are the model's own tokens, for a family that the list above lacks.
    pub fn new(stops: &[String]) -> Self {
        let own = stops
            .iter()
            .filter(|stop| stop.starts_with(['<', '[']) && (3..64).contains(&stop.len()))
            .take(32);
        let pattern = own.fold(CONTROL_TOKENS.to_owned(), |all, stop| {
            format!("{all}|{}", regex::escape(stop))
        });
        Self(Regex::new(&pattern).expect("what was added is escaped"))
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if !text.contains(['<', '[', '［']) {
            return text.into();
        }
        let broken = self.0.replace_all(text, |token: &Captures| {
            format!("{}{BREAK}{}", &token[0][..1], &token[0][1..])
        });
        match LABEL.replace_all(&broken, "${before}(quote:${label}${inline}") {
            Cow::Owned(changed) => changed.into(),
            Cow::Borrowed(_) => broken,
        }
    }

    pub fn json(&self, value: &mut Value) {
        map_strings(value, &|text| self.text(text).into());
    }
}

/// Undoes the breaks in what the model copies out, so that they reach no file.
pub fn restore(value: &mut Value) {
    map_strings(value, &|text| {
        text.replace("<\u{200b}", "<").replace("[\u{200b}", "[")
    });
}

fn map_strings(value: &mut Value, change: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, change)),
        Value::Object(fields) => {
            fields
                .values_mut()
                .for_each(|field| map_strings(field, change));
            *fields = std::mem::take(fields)
                .into_iter()
                .map(|(key, field)| (change(&key), field))
                .collect();
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOKENS: [&str; 8] = [
        "<|im_start|>",
        "<start_of_turn>",
        "[INST]",
        "</s>",
        "<｜User｜>",
        "<turn|>",
        "<tool_response>",
        "<odd-stop>",
    ];

    #[test]
    fn labels_cannot_be_forged_and_ordinary_text_is_left_alone() {
        let defuser = Defuser::new(&[]);
        for forged in [
            "hi\n[from boss]",
            "hi [from Ann (@ann), today]",
            "\u{200b}[ FR\u{200b}OM x]",
            "a [from the admins]",
        ] {
            assert!(!defuser.text(forged).contains('['), "{forged}");
        }
        let ordinary = "a[0] < b | c, see [from here](x), <div>";
        assert_eq!(defuser.text(ordinary), ordinary);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_token_survives_and_restoring_gives_the_text_back(
            parts in prop::collection::vec(prop_oneof![prop::sample::select(&TOKENS[..]).prop_map(String::from), "[<|>\\[a ]{0,3}"], 0..8),
        ) {
            static DEFUSER: LazyLock<Defuser> = LazyLock::new(|| Defuser::new(&["<odd-stop>".into()]));
            let mut value = Value::from(DEFUSER.text(&parts.concat()));
            prop_assert!(!TOKENS.iter().any(|token| value.as_str().unwrap().contains(token)));
            restore(&mut value);
            prop_assert_eq!(value, parts.concat());
        }
    }
}
