//! What the model is given to read: a tool's result, an attachment, a quoted message.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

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
        Self { length: text.len(), text, ..Self::default() }
    }

    pub fn passing(text: String) -> Self {
        Self { passing: Some(text), ..Self::new("(not kept)") }
    }

    pub fn shown(&self) -> &str {
        self.passing.as_deref().unwrap_or(&self.text)
    }

    pub fn is_whole(&self) -> bool {
        self.text.len() == self.length
    }
}

impl File {
    pub fn new(name: impl Into<String>, mime: impl Into<String>, data: impl Into<Bytes>) -> Self {
        Self { number: 0, name: name.into(), mime: mime.into(), data: data.into() }
    }

    /// Whether it is in a format that models which can see are able to take.
    pub fn is_image(&self) -> bool {
        matches!(self.mime.as_str(), "image/png" | "image/jpeg" | "image/webp")
    }
}
