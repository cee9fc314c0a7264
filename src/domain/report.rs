//! A turn as JSON for people and their scripts: `/export` and `ask --json`. Unlike the record, it holds no token.

use serde_json::{Value, json};

use super::{Call, CallState, Enclosure, Ending, Turn};

impl Turn {
    pub fn report(&self) -> Value {
        let timing = &self.timing;
        json!({
            "asked_at": self.asked_at,
            "channel": self.place.channel.to_string(),
            "question": self.question.text,
            "enclosures": self.question.enclosures.iter().map(enclosure).collect::<Value>(),
            "calls": self.calls().map(call).collect::<Value>(),
            "answer": self.answer(),
            "ending": self.ending.as_ref().map(Ending::name),
            "error": if let Some(Ending::Failed(why)) = &self.ending { Some(why) } else { None },
            "seconds": {
                "first_word": timing.first_word.map(|wait| wait.as_secs_f64()),
                "queue": timing.queue.as_secs_f64(),
                "load": timing.load.as_secs_f64(),
                "prompt": timing.prompt.as_secs_f64(),
                "writing": timing.writing.as_secs_f64(),
                "tools": timing.tools.as_secs_f64(),
            },
            "tokens": {"prompt": timing.prompt_tokens, "cached": timing.cached_tokens, "written": timing.written_tokens},
        })
    }
}

impl Ending {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::CutShort => "cut_short",
            Self::Stopped => "stopped",
            Self::Failed(_) => "failed",
        }
    }
}

impl CallState {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Done(outcome) if outcome.failed => "failed",
            Self::Done(_) => "done",
            Self::Denied(_) => "denied",
            Self::Unknown(_) => "unknown",
            _ => "open",
        }
    }
}

fn enclosure(enclosure: &Enclosure) -> Value {
    match &enclosure.content {
        Ok(material) => {
            json!({"title": enclosure.title, "text": material.text, "whole": material.is_whole()})
        }
        Err(why) => json!({"title": enclosure.title, "error": why}),
    }
}

fn call(call: &Call) -> Value {
    let result = call.outcome().map(|outcome| &outcome.result);
    json!({
        "server": call.server,
        "tool": call.title,
        "arguments": call.arguments,
        "outcome": call.state.name(),
        "result": result.map_or_else(|| call.status().1, |result| result.text.clone()),
        "whole": result.is_none_or(|result| result.is_whole()),
    })
}
