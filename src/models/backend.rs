//! The kinds of server that a model can run on.

use super::Error;
use super::cloud::Cloud;
use super::ollama::{self, Ollama};
use super::request::{OnProgress, RequestOptions};
use crate::prompt::{Prompt, Reply};

pub enum Backend {
    Ollama(Box<Ollama>),
    Cloud(Box<Cloud>),
}

impl Backend {
    pub fn as_ollama(&self) -> Option<&Ollama> {
        match self {
            Self::Ollama(ollama) => Some(ollama),
            Self::Cloud(_) => None,
        }
    }

    pub async fn chat(
        &self,
        request: &RequestOptions<'_>,
        prompt: &Prompt,
        on_progress: OnProgress<'_>,
    ) -> Result<Reply, Error> {
        match self {
            Self::Ollama(server) => ollama::chat(server, request, prompt, on_progress).await,
            Self::Cloud(cloud) => cloud.chat(request, prompt, on_progress).await,
        }
    }
}
