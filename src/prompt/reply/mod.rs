//! Separates what a model meant for the reader from its reasoning and from calls that it wrote as
//! text.

mod written;

use self::written::{IsTool, Written};
use crate::domain::Arguments;
use crate::prompt::Reply;

const THINKING: [(&str, &str); 3] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
];
const LABEL: &str = "[from ";

#[derive(Debug, Default, PartialEq)]
pub struct ParsedReply {
    pub text: String,
    pub calls: Vec<(String, Arguments)>,
}

impl ParsedReply {
    pub fn is_empty(&self) -> bool {
        let is_blank = |c: char| c.is_whitespace() || crate::text::is_hidden(c);
        self.calls.is_empty() && self.text.chars().all(is_blank)
    }
}

/// A finished reply. With neither text nor calls, it failed.
pub fn parse(reply: &Reply, is_tool: IsTool) -> ParsedReply {
    // Where the template opens the thinking, only its end is in the reply.
    let after_thinking = reply
        .text
        .split_once("\n</think>\n")
        .filter(|(before, _)| !before.contains(['`', '<']));
    let text = body(after_thinking.map_or(&reply.text, |(_, after)| after));
    let (said, calls) = match written::find(text, is_tool) {
        Some((at, Written::Calls(calls))) => (&text[..at], calls),
        Some((at, Written::Unfinished(calls)))
            if !calls.is_empty() || written::opens_with_tag(&text[at..]) =>
        {
            (&text[..at], calls)
        }
        _ => (text, Vec::new()),
    };
    ParsedReply {
        text: said.trim_end().into(),
        calls: if reply.calls.is_empty() {
            calls
        } else {
            reply.calls.clone()
        },
    }
}

/// Of a reply that is still growing: as much as is certain to be for the reader.
pub fn visible<'a>(raw: &'a str, is_tool: IsTool) -> &'a str {
    let text = body(raw);
    let may_be_label =
        LABEL.starts_with(text) || (text.starts_with(LABEL) && !text.contains([']', '\n']));
    if may_be_label || THINKING.iter().any(|(open, _)| open.starts_with(text)) {
        return "";
    }
    written::find(text, is_tool)
        .map_or(text, |(at, _)| &text[..at])
        .trim_end()
}

/// What follows the thinking, and the speaker's label that small models copy.
fn body(raw: &str) -> &str {
    let mut text = raw.trim_start();
    while let Some((inside, close)) = THINKING
        .iter()
        .find_map(|(open, close)| Some((text.strip_prefix(open)?, close)))
    {
        text = inside
            .split_once(close)
            .map_or("", |(_, after)| after)
            .trim_start();
    }
    let label = text
        .strip_prefix(LABEL)
        .and_then(|rest| rest.split_once(']'));
    label
        .filter(|(inside, _)| inside.contains('@') && !inside.contains('\n'))
        .map_or(text, |(_, after)| after.trim_start())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn is_tool(name: &str) -> bool {
        name == "notes__read"
    }

    fn finished(text: &str) -> ParsedReply {
        parse(
            &Reply {
                text: text.into(),
                ..Reply::default()
            },
            &is_tool,
        )
    }

    fn drafts(text: &str) -> impl Iterator<Item = &str> {
        text.char_indices()
            .map(|(at, c)| visible(&text[..at + c.len_utf8()], &is_tool))
    }

    #[test]
    fn each_shape_of_written_call_is_run_and_never_shown() {
        let object = r#"{"name": "notes__read", "arguments": {"path": "a, b"}}"#;
        let shapes = [
            object.to_owned(),
            object.replace("arguments", "parameters"),
            format!("```json\n{object}\n```"),
            format!("[{object}]"),
            format!("<tool_call>\n{object}\n</tool_call>"),
            format!("<tool_call>[{object}]"),
            format!("<think>hm</think>\n<|python_tag|>{object}"),
            r#"{"arguments": {"path": "a, b"}, "name": "notes__read"}"#.into(),
            r#"{"type": "function", "function": {"name": "notes__read", "arguments": "{\"path\": \"a, b\"}"}}"#.into(),
            "<function=notes__read>\n<parameter=path>\na, b\n</parameter>\n</function>\n</tool_call>".into(),
            r#"[TOOL_CALLS]notes__read[ARGS]{"path": "a, b"}"#.into(),
            r#"<|tool_call>call:notes__read{path:<|"|>a, b<|"|>}<tool_call|>"#.into(),
            r#"[notes__read(path="a, b")]"#.into(),
        ];
        let call = (
            "notes__read".to_owned(),
            json!({"path": "a, b"}).as_object().unwrap().clone(),
        );
        for shape in shapes {
            assert_eq!(
                finished(&shape),
                ParsedReply {
                    text: String::new(),
                    calls: vec![call.clone()]
                },
                "{shape}"
            );
            assert_eq!(
                drafts(&shape).find(|draft| !draft.is_empty()),
                None,
                "{shape}"
            );
        }
        assert_eq!(finished(&format!("{object}\n{object}")).calls.len(), 2);
        let after_prose = format!("Let me look.\n<tool_call>{object}</tool_call>");
        assert_eq!(
            finished(&after_prose),
            ParsedReply {
                text: "Let me look.".into(),
                calls: vec![call]
            }
        );
        assert!(drafts(&after_prose).all(|draft| "Let me look.".starts_with(draft)));
    }

    #[test]
    fn answers_that_only_look_like_calls_are_untouched_and_shown_early() {
        let answers = [
            r#"{"name": "Ann", "age": 3}"#,
            r#"{"colour": "teal"}"#,
            "```json\n[1, 2, 3]\n```",
            "```python\nprint(1)\n```",
            "[a link](https://example.com) to read",
            "[from here on] it gets easier",
            r#"{"name": "notes__read", "arguments": {}} is what a call looks like."#,
            r#"Write `<tool_call>{"name": "notes__read", "arguments": {}}</tool_call>`"#,
            "Like so:\n```\n<function=notes__read></function>\n```",
            "Models put <think> before and </think> after their reasoning, and <tool_call> before calls.",
            r#"Such as <tool_call>{"name": "other", "arguments": {}}</tool_call>"#,
        ];
        for answer in answers {
            assert_eq!(
                finished(answer),
                ParsedReply {
                    text: answer.into(),
                    calls: Vec::new()
                }
            );
            assert_eq!(
                visible(&answer[..answer.len() - 1], &is_tool),
                answer[..answer.len() - 1].trim_end()
            );
        }
    }

    #[test]
    fn reasoning_labels_and_broken_calls_are_no_answer() {
        assert_eq!(finished("hm, so\n</think>\n\nFour.").text, "Four.");
        assert_eq!(finished("[from @llama, Sat 10:00]\nFour.").text, "Four.");
        assert_eq!(finished("<think>and so on"), ParsedReply::default());
        assert_eq!(
            finished(r#"<tool_call>{"name": "notes__read", "argu"#),
            ParsedReply::default()
        );
        assert_eq!(
            finished(r#"<tool_call>{"name": "invented", "arguments": {}}</tool_call>"#).calls[0].0,
            "invented"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn what_was_shown_is_never_taken_back(
            pieces in prop::collection::vec(prop::sample::select(&[
                "<tool_call>", "</tool_call>", "<function=", "notes__read", ">", "</function>", "{", "}", "[", "]", "é ", "\n",
                "\"name\":", "\"notes__read\"", "(", ")", "<think>", "word", "<",
            ][..]), 0..10),
        ) {
            let text = pieces.concat();
            let said = finished(&text).text;
            prop_assert!(drafts(&text).all(|draft| said.starts_with(draft)), "{:?} ends as {:?}", text, said);
        }
    }
}
