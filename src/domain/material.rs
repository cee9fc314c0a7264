//! What the model is given to read: a tool's result, an attachment, a quoted message.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Bytes that are stored beside a turn, under the number of their material or file.
pub type Blob = (u32, Bytes);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Material {
    /// Within its turn; 0 until the turn takes it in.
    pub number: u32,
    /// As much as the model is shown. When that is not all, the store has the whole.
    pub text: String,
    /// Of the whole text, in bytes.
    pub length: usize,
    pub files: Vec<File>,
    /// Shown in place of `text` during the turn, and never stored.
    #[serde(skip)]
    pub passing: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub number: u32,
    pub name: String,
    pub mime: String,
    /// Stored beside the turn.
    #[serde(skip)]
    pub data: Bytes,
}

impl Material {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            length: text.len(),
            text,
            ..Self::default()
        }
    }

    pub fn passing(text: String) -> Self {
        Self {
            passing: Some(text),
            ..Self::new("(shown once and not kept)")
        }
    }

    pub fn shown(&self) -> &str {
        self.passing.as_deref().unwrap_or(&self.text)
    }

    /// Keeps the first `longest` bytes. Returns the whole text, if this is the first time that any of it goes.
    pub fn shorten(&mut self, longest: usize) -> Option<Blob> {
        if let Some(passing) = &mut self.passing {
            passing.truncate(crate::text::start(passing, longest).len());
            return None;
        }
        let (was_whole, start) = (
            self.is_whole(),
            crate::text::start(&self.text, longest).to_owned(),
        );
        let before = std::mem::replace(&mut self.text, start);
        (was_whole && !self.is_whole()).then(|| (self.number, before.into()))
    }

    pub fn is_whole(&self) -> bool {
        self.text.len() == self.length
    }
}

impl File {
    pub fn new(name: impl Into<String>, mime: impl Into<String>, data: impl Into<Bytes>) -> Self {
        Self {
            number: 0,
            name: name.into(),
            mime: mime.into(),
            data: data.into(),
        }
    }

    /// Its name comes from a tool, and must not lead anywhere.
    pub fn safe_name(&self) -> String {
        let tail = &self.name[self
            .name
            .ceil_char_boundary(self.name.len().saturating_sub(80))..];
        tail.replace(|c: char| !c.is_alphanumeric() && !"._-".contains(c), "_")
    }

    /// Whether it is in a format that models which can see are able to take.
    pub fn is_image(&self) -> bool {
        matches!(
            self.mime.as_str(),
            "image/png" | "image/jpeg" | "image/webp"
        )
    }
}
