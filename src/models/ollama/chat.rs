//! `/api/chat`, streamed. ollama-rs cannot turn truncation off and hides errors in a stream, so
//! this is our own.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::RequestBuilder;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Ollama, fetch, send};
use crate::config::Think;
use crate::domain::Arguments;
use crate::models::Error;
use crate::models::request::{OnProgress, RequestOptions};
use crate::prompt::{Head, Message, Prompt, Reply, Role, ToolSpec, Usage};
use crate::text;

const ANSWER: &str = "answer";
const LONGEST_LINE: usize = 16 << 20;

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    messages: Vec<SentMessage<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tools: Option<&'a RawValue>,
    /// Ollama has no way to forbid calls, but a reply that must be this JSON cannot be one.
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Value>,
    think: Think,
    keep_alive: u64,
    /// Left on, these two would drop the start of a long prompt without a word.
    truncate: bool,
    shift: bool,
    options: Options,
    stream: bool,
    #[serde(
        rename = "_debug_render_only",
        skip_serializing_if = "std::ops::Not::not"
    )]
    render_only: bool,
}

#[derive(Serialize)]
struct Options {
    num_ctx: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    num_predict: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
}

#[derive(Default, Serialize)]
struct SentMessage<'a> {
    role: Role,
    content: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    thinking: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_name: Option<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    message: ReceivedMessage,
    error: Option<String>,
    done: bool,
    done_reason: String,
    prompt_eval_count: usize,
    prompt_eval_cached_count: Option<usize>,
    eval_count: usize,
    load_duration: u64,
    prompt_eval_duration: u64,
    eval_duration: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ReceivedMessage {
    content: String,
    thinking: String,
    tool_calls: Option<Vec<ReceivedCall>>,
}

#[derive(Deserialize)]
struct ReceivedCall {
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: Option<Arguments>,
}

impl<'a> Body<'a> {
    fn new(request: &RequestOptions<'a>, prompt: &'a Prompt) -> Self {
        let system = SentMessage {
            role: Role::System,
            content: &prompt.head.system,
            ..SentMessage::default()
        };
        let call = |(name, arguments): &(String, Arguments)| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"function": function})
        };
        let messages = prompt.messages.iter().map(|message| SentMessage {
            role: message.role,
            content: &message.content,
            thinking: &message.thinking,
            images: message
                .images
                .iter()
                .map(|image| BASE64_STANDARD.encode(&image.data))
                .collect(),
            tool_calls: message.calls.iter().map(call).collect(),
            tool_name: message.tool.as_deref(),
        });
        Self {
            model: request.model,
            messages: std::iter::once(system).chain(messages).collect(),
            tools: (!prompt.head.tools.is_empty()).then_some(&prompt.head.tools_json),
            format: request.words_only.then(answer_format),
            think: request.think,
            keep_alive: request.keep_alive.as_secs(),
            truncate: false,
            shift: false,
            options: Options {
                num_ctx: request.context,
                num_predict: request.most_tokens,
                temperature: request.temperature,
            },
            stream: true,
            render_only: false,
        }
    }
}

fn answer_format() -> Value {
    json!({"type": "object", "properties": {ANSWER: {"type": "string"}}, "required": [ANSWER]})
}

/// The answer in a reply that followed `format`, even if it was cut short.
fn unwrapped(reply: &str) -> Option<String> {
    let whole = ["", "}", "\"}"]
        .iter()
        .find_map(|end| serde_json::from_str::<Value>(&format!("{reply}{end}")).ok())?;
    Some(whole[ANSWER].as_str()?.into())
}

pub async fn chat(
    ollama: &Ollama,
    request: &RequestOptions<'_>,
    prompt: &Prompt,
    on_progress: OnProgress<'_>,
) -> Result<Reply, Error> {
    let post = ollama.post("chat", &Body::new(request, prompt));
    let mut lines = std::pin::pin!(lines(post, request.silence).await?);
    let mut reply = Reply::default();
    while let Some(line) = lines.try_next().await? {
        if let Some(error) = line.error {
            return Err(Error::from_server(200, &error));
        }
        let calls = line.message.tool_calls.into_iter().flatten();
        reply.calls.extend(calls.map(|ReceivedCall { function }| {
            (function.name, function.arguments.unwrap_or_default())
        }));
        reply.thinking += &line.message.thinking;
        reply.text += &line.message.content;
        // With `words_only` the text is JSON until it is complete.
        on_progress(if request.words_only { "" } else { &reply.text });
        if line.done || reply.is_endless() {
            reply.cut_short = !line.done || line.done_reason == "length";
            reply.usage = Usage {
                prompt_tokens: line.prompt_eval_count,
                cached_tokens: line.prompt_eval_cached_count,
                written_tokens: line.eval_count,
                load: Duration::from_nanos(line.load_duration),
                prompt: Duration::from_nanos(line.prompt_eval_duration),
                writing: Duration::from_nanos(line.eval_duration),
            };
            if line.done {
                // Reading to the end lets the connection be used again.
                tokio::time::timeout(Duration::from_millis(20), lines.try_next())
                    .await
                    .ok();
            }
            if request.words_only {
                reply.text = unwrapped(&reply.text).unwrap_or(reply.text);
            }
            return Ok(reply);
        }
    }
    Err(Error::Transient("the reply broke off".into()))
}

/// Whether two different conversations are rendered alike as far as the end of their tools.
pub async fn template_keeps_cache(
    ollama: &Ollama,
    request: &RequestOptions<'_>,
    tools: bool,
) -> Option<bool> {
    const MARK: &str = "cache_probe";
    let tool = ToolSpec {
        name: MARK.into(),
        description: String::new(),
        parameters: json!({"type": "object"}),
    };
    let head = if tools {
        Head::new("Hello.".into(), vec![tool])
    } else {
        Head::new(MARK.into(), Vec::new())
    };
    let mut prompt = Prompt {
        head: head.into(),
        messages: vec![Message::user("one")],
    };
    let first = render(ollama, request, &prompt).await?;
    prompt.messages = vec![
        Message::user("two"),
        Message::assistant("three"),
        Message::user("four"),
    ];
    let second = render(ollama, request, &prompt).await?;
    Some(second.starts_with(&first[..first.find(MARK)? + MARK.len()]))
}

async fn render(ollama: &Ollama, request: &RequestOptions<'_>, prompt: &Prompt) -> Option<String> {
    let body = Body {
        render_only: true,
        stream: false,
        ..Body::new(request, prompt)
    };
    let rendered: Value = fetch(ollama.post("chat", &body).timeout(request.silence))
        .await
        .ok()?;
    Some(
        rendered["_debug_info"]["rendered_template"]
            .as_str()?
            .into(),
    )
}

/// The lines of a streamed reply, each of which must come within `silence`.
async fn lines(
    request: RequestBuilder,
    silence: Duration,
) -> Result<impl Stream<Item = Result<Line, Error>>, Error> {
    let response = tokio::time::timeout(silence, send(request))
        .await
        .map_err(|_| Error::Silent)??;
    let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
    let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LONGEST_LINE));
    let lines = lines.try_filter(|line| std::future::ready(!line.trim().is_empty()));
    Ok(
        tokio_stream::StreamExt::timeout(lines, silence).map(|line| {
            let line = line.map_err(|_| Error::Silent)?;
            let line = line.map_err(|error| Error::Transient(text::root_cause(&error)))?;
            serde_json::from_str(&line)
                .map_err(|_| Error::Transient("the reply held a line that is not Ollama's".into()))
        }),
    )
}
