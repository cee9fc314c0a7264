//! Reads calls that a model wrote as text, in the shapes of the common model families.

use serde_json::Value;

use crate::domain::Arguments;

pub type IsTool<'a> = &'a (dyn Fn(&str) -> bool + Sync);
type Call = (String, Arguments);

const TAGS: [&str; 7] = [
    "<tool_call>",
    "<function=",
    "[TOOL_CALLS]",
    "<|tool_call>",
    "<|tool_call|>",
    "<|python_tag|>",
    "<|tool_call_start|>",
];
/// What may stand between and after calls.
const FILLER: [&str; 9] = [
    "</tool_call>",
    "<tool_call|>",
    "<|tool_call_end|>",
    "```json",
    "```",
    "[",
    "]",
    ",",
    ";",
];
const CALL_KEYS: [&str; 6] = ["name", "arguments", "parameters", "type", "function", "id"];

pub enum Written {
    /// Calls and nothing else, to the end of the text.
    Calls(Vec<Call>),
    /// These calls, then what may yet become one.
    Unfinished(Vec<Call>),
}

enum Stop {
    Unfinished,
    NoCall,
}

/// Where calls begin, if they are the whole text or its end inside call tags.
pub fn find(text: &str, is_tool: IsTool) -> Option<(usize, Written)> {
    // Nothing that starts with a tag is an answer, so there a wrong name is a call gone wrong.
    if let Some(written) = sequence(
        text,
        if opens_with_tag(text) {
            &|_| true
        } else {
            is_tool
        },
    ) {
        return Some((0, written));
    }
    let mut in_code = false;
    for (at, mark) in text.match_indices(['<', '[', '`']) {
        let rest = &text[at..];
        if mark == "`" {
            in_code ^= !text[..at].ends_with('`');
        } else if !in_code
            && TAGS
                .iter()
                .any(|tag| rest.starts_with(tag) || tag.starts_with(rest))
            && let Some(written) = sequence(rest, is_tool)
        {
            return Some((at, written));
        }
    }
    None
}

/// Whether a tag opens `text`, and something follows it.
pub fn opens_with_tag(text: &str) -> bool {
    TAGS.iter().any(|tag| {
        text.strip_prefix(tag)
            .is_some_and(|rest| !rest.trim().is_empty())
    })
}

fn sequence(mut text: &str, is_tool: IsTool) -> Option<Written> {
    let mut calls = Vec::new();
    let mut framed = false;
    loop {
        text = text.trim_start();
        if text.is_empty() && !calls.is_empty() {
            return Some(Written::Calls(calls));
        }
        let marks = || TAGS.iter().chain(&FILLER);
        if marks().any(|mark| mark.len() > text.len() && mark.starts_with(text)) {
            return Some(Written::Unfinished(calls));
        }
        let one = if let Some(rest) = text.strip_prefix("<function=") {
            tagged(rest, is_tool)
        } else if let Some(mark) = marks().find(|mark| text.starts_with(**mark)) {
            (text, framed) = (&text[mark.len()..], framed || !mark.starts_with('`'));
            continue;
        } else if text.starts_with('{') {
            json(text, is_tool)
        } else if framed {
            named(text, is_tool)
        } else {
            return None;
        };
        match one {
            Ok((call, rest)) => {
                calls.push(call);
                text = rest;
            }
            Err(Stop::Unfinished) => return Some(Written::Unfinished(calls)),
            Err(Stop::NoCall) => return None,
        }
    }
}

/// `{"name": …, "arguments": …}`
fn json<'a>(text: &'a str, is_tool: IsTool) -> Result<(Call, &'a str), Stop> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let value = match values.next().ok_or(Stop::Unfinished)? {
        Ok(value) => value,
        Err(error) if error.is_eof() && may_become_call(text, is_tool) => {
            return Err(Stop::Unfinished);
        }
        Err(_) => return Err(Stop::NoCall),
    };
    let call = value
        .get("function")
        .filter(|inner| inner.is_object())
        .unwrap_or(&value);
    let name = call["name"]
        .as_str()
        .filter(|name| is_tool(name))
        .ok_or(Stop::NoCall)?;
    let only_call_keys = call
        .as_object()
        .is_some_and(|call| call.keys().all(|key| CALL_KEYS.contains(&key.as_str())));
    let arguments = match call.get("arguments").or(call.get("parameters")) {
        Some(Value::String(encoded)) => serde_json::from_str(encoded).ok(),
        Some(Value::Null) | None => Some(Arguments::new()),
        Some(given) => given.as_object().cloned(),
    };
    Ok((
        (
            name.into(),
            arguments.filter(|_| only_call_keys).ok_or(Stop::NoCall)?,
        ),
        &text[values.byte_offset()..],
    ))
}

/// Judges an unfinished object by its first key and value.
fn may_become_call(text: &str, is_tool: IsTool) -> bool {
    match text.splitn(5, '"').collect::<Vec<_>>()[1..] {
        [] => true,
        [begun] => CALL_KEYS.iter().any(|key| key.starts_with(begun)),
        ["name", _, name, _] => is_tool(name),
        ["type", _, kind, _] => kind == "function",
        [key, ..] => CALL_KEYS.contains(&key),
    }
}

fn name_at<'a>(text: &'a str, is_tool: IsTool) -> Result<(&'a str, &'a str), Stop> {
    let end = text
        .find(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))
        .ok_or(Stop::Unfinished)?;
    if end > 0 && is_tool(&text[..end]) {
        Ok(text.split_at(end))
    } else {
        Err(Stop::NoCall)
    }
}

fn expect<'a>(text: &'a str, mark: &str) -> Result<&'a str, Stop> {
    text.strip_prefix(mark).ok_or(if mark.starts_with(text) {
        Stop::Unfinished
    } else {
        Stop::NoCall
    })
}

/// `NAME><parameter=KEY>value</parameter></function>`. The values are typed later, by the schema.
fn tagged<'a>(text: &'a str, is_tool: IsTool) -> Result<(Call, &'a str), Stop> {
    let (name, rest) = name_at(text, is_tool)?;
    let mut rest = expect(rest, ">")?.trim_start();
    let mut arguments = Arguments::new();
    loop {
        match expect(rest, "</function>") {
            Err(Stop::NoCall) => {}
            closed => return Ok(((name.into(), arguments), closed?)),
        }
        let (key, tail) = expect(rest, "<parameter=")?
            .split_once('>')
            .ok_or(Stop::Unfinished)?;
        let (value, tail) = tail.split_once("</parameter>").ok_or(Stop::Unfinished)?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        arguments.insert(
            key.trim().into(),
            value.strip_suffix('\n').unwrap_or(value).into(),
        );
        rest = tail.trim_start();
    }
}

/// `name[ARGS]{…}`, `call:name{…}` and `name(key="value")`
fn named<'a>(text: &'a str, is_tool: IsTool) -> Result<(Call, &'a str), Stop> {
    let (name, rest) = name_at(text.strip_prefix("call:").unwrap_or(text), is_tool)?;
    let rest = if rest.starts_with(['(', '{']) {
        rest
    } else {
        expect(rest, "[ARGS]")?.trim_start()
    };
    let (object, rest) = as_json5(rest)?;
    Ok((
        (
            name.into(),
            json5::from_str(&object).map_err(|_| Stop::NoCall)?,
        ),
        rest,
    ))
}

/// The bracketed arguments at the start of `text`, respelt from Python's or Gemma's way.
fn as_json5(mut text: &str) -> Result<(String, &str), Stop> {
    const GEMMA_QUOTE: &str = "<|\"|>";
    const RESPELT: [(&str, &str); 6] = [
        ("(", "{"),
        (")", "}"),
        ("=", ":"),
        ("=True", ":true"),
        ("=False", ":false"),
        ("=None", ":null"),
    ];
    let mut object = String::new();
    let mut depth = 0;
    loop {
        let first = text.chars().next().ok_or(Stop::Unfinished)?;
        depth += i32::from("({[".contains(first)) - i32::from(")}]".contains(first));
        let (length, respelt) = if let Some(quoted) = text.strip_prefix(GEMMA_QUOTE) {
            let (inside, _) = quoted.split_once(GEMMA_QUOTE).ok_or(Stop::Unfinished)?;
            (
                inside.len() + 2 * GEMMA_QUOTE.len(),
                Some(Value::from(inside).to_string()),
            )
        } else if first == '"' || first == '\'' {
            let mut escaped = false;
            let closes = |c: char| {
                let closes = !escaped && c == first;
                escaped = !escaped && c == '\\';
                closes
            };
            (text[1..].find(closes).ok_or(Stop::Unfinished)? + 2, None)
        } else {
            let known = RESPELT.iter().rfind(|(theirs, _)| text.starts_with(theirs));
            known.map_or((first.len_utf8(), None), |(theirs, ours)| {
                (theirs.len(), Some((*ours).into()))
            })
        };
        object += respelt.as_deref().unwrap_or(&text[..length]);
        text = &text[length..];
        match depth {
            ..=0 => return Ok((object, text)),
            33.. => return Err(Stop::NoCall),
            _ => {}
        }
    }
}
