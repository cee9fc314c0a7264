//! What goes to a provider along with a prompt.

use std::time::Duration;

use crate::config::{self, Think};
use crate::domain::Profile;
use crate::prompt::ReplyKind;

/// Is given the reply's text so far at each sign of life, whether or not that has grown.
pub type OnProgress<'a> = &'a mut (dyn FnMut(&str) + Send);

/// What shapes the model's memory is the same in every request, or Ollama would load it again.
pub struct RequestOptions<'a> {
    pub model: &'a str,
    pub context: usize,
    pub temperature: Option<f64>,
    pub most_tokens: Option<usize>,
    pub words_only: bool,
    pub think: Think,
    pub keep_alive: Duration,
    /// How long the host may send nothing.
    pub silence: Duration,
}

impl<'a> RequestOptions<'a> {
    pub fn new(
        profile: &'a Profile,
        settings: &config::ModelSettings,
        kind: ReplyKind,
        silence: Duration,
    ) -> Self {
        Self {
            model: &profile.name,
            context: profile.context,
            temperature: settings.temperature,
            most_tokens: match kind {
                ReplyKind::AtMost(most) => Some(most),
                _ => settings.max_tokens.map(usize::from),
            },
            words_only: kind == ReplyKind::WordsOnly,
            think: if profile.thinking {
                settings.think
            } else {
                Think::Switch(false)
            },
            keep_alive: settings.keep_alive.0,
            silence,
        }
    }
}
