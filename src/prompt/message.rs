//! What is sent to a model and what comes back, whoever provides it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Size;
use crate::domain::{Arguments, File};

/// In bytes: how finely prompts are compared.
const PIECE: usize = 256;

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl ToolSpec {
    fn wire(&self) -> Value {
        json!({"type": "function", "function": self})
    }

    pub fn tokens(&self) -> usize {
        Size::of(&self.wire().to_string()).nominal()
    }
}

/// The start that all prompts share: the instructions, then the tools.
#[derive(Debug)]
pub struct Head {
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Serialized once, as it is most of every request.
    pub tools_json: Box<RawValue>,
    pub size: Size,
    hash: u64,
}

impl Head {
    pub fn new(system: String, tools: Vec<ToolSpec>) -> Self {
        let wire: Value = tools.iter().map(ToolSpec::wire).collect();
        let tools_json = serde_json::value::to_raw_value(&wire).unwrap_or_default();
        let size = (Size::of(&system) + Size::of(tools_json.get())).as_head();
        Self {
            hash: hash((&system, tools_json.get())),
            system,
            tools,
            tools_json,
            size,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub role: Role,
    pub content: String,
    pub thinking: String,
    pub images: Vec<File>,
    pub calls: Vec<(String, Arguments)>,
    /// Of a result: the tool that was called.
    pub tool: Option<String>,
}

impl Message {
    pub fn user(content: impl Into<String>) -> Self {
        Self {
            content: content.into(),
            ..Self::default()
        }
    }

    pub fn assistant(content: impl Into<String>) -> Self {
        Self {
            role: Role::Assistant,
            ..Self::user(content)
        }
    }

    fn calls_json(&self) -> String {
        if self.calls.is_empty() {
            String::new()
        } else {
            serde_json::to_string(&self.calls).unwrap_or_default()
        }
    }

    pub fn size(&self) -> Size {
        let call_overhead = self
            .calls
            .iter()
            .fold(Size::default(), |all, _| all + Size::of_message(0));
        let texts =
            Size::of(&self.content) + Size::of(&self.thinking) + Size::of(&self.calls_json());
        texts + call_overhead + Size::of_message(self.images.len())
    }
}

#[derive(Clone, Debug)]
pub struct Prompt {
    pub head: Arc<Head>,
    pub messages: Vec<Message>,
}

impl Prompt {
    pub fn size(&self) -> Size {
        self.messages
            .iter()
            .fold(self.head.size, |all, message| all + message.size())
    }

    pub fn fingerprint(&self) -> Fingerprint {
        let mut fingerprint = Fingerprint(vec![(self.head.hash, self.head.size.nominal())]);
        self.messages
            .iter()
            .for_each(|message| fingerprint.push(message));
        fingerprint
    }

    /// Its first `tokens` nominal tokens, and the rest of the piece in which they end.
    pub fn start(&self, tokens: usize) -> Self {
        let pieces = self.fingerprint().0;
        let mut wanted = pieces.iter().take_while(|(_, end)| *end < tokens).count();
        let mut messages = Vec::new();
        for message in &self.messages {
            let Some(of_content) = wanted.checked_sub(1) else {
                break;
            };
            let content =
                &message.content[..message.content.ceil_char_boundary(of_content * PIECE)];
            wanted = of_content.saturating_sub(message.content.len().div_ceil(PIECE));
            messages.push(Message {
                content: content.into(),
                ..message.clone()
            });
        }
        Self {
            head: self.head.clone(),
            messages,
        }
    }
}

/// A prompt in pieces: for each its hash, and the nominal tokens up to its end.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fingerprint(Vec<(u64, usize)>);

impl Fingerprint {
    pub fn push(&mut self, message: &Message) {
        let mut add = |hash, size: Size| self.0.push((hash, self.tokens() + size.nominal()));
        let calls = message.calls_json();
        add(
            hash((message.role, &calls, message.images.len())),
            Size::of(&calls) + Size::of_message(message.images.len()),
        );
        message
            .content
            .as_bytes()
            .chunks(PIECE)
            .for_each(|piece| add(hash(piece), Size::of(piece)));
    }

    pub fn tokens(&self) -> usize {
        self.0.last().map_or(0, |(_, tokens)| *tokens)
    }

    /// The tokens at its start that a host which holds `cached` need not read.
    pub fn shared_with(&self, cached: &Self) -> usize {
        let same = self
            .0
            .iter()
            .zip(&cached.0)
            .take_while(|(ours, theirs)| ours.0 == theirs.0);
        same.last().map_or(0, |((_, tokens), _)| *tokens)
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What kind of reply is asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyKind {
    Anything,
    /// No calls, though the tools stay in the prompt so that its cache is kept.
    WordsOnly,
    /// So many tokens.
    AtMost(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub text: String,
    pub thinking: String,
    pub calls: Vec<(String, Arguments)>,
    /// It ended for lack of room.
    pub cut_short: bool,
    pub usage: Usage,
}

impl Reply {
    /// More than any context holds: a server that gets this far is running away.
    const LONGEST: usize = 1 << 20;

    pub fn is_endless(&self) -> bool {
        self.text.len() + self.thinking.len() + self.calls.len() * 1024 > Self::LONGEST
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub prompt_tokens: usize,
    /// As the provider reports it, or else as the scheduler reckons.
    pub cached_tokens: Option<usize>,
    pub written_tokens: usize,
    pub load: Duration,
    pub prompt: Duration,
    pub writing: Duration,
}
