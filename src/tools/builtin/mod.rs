//! Tools that need no server. Their descriptions are read with every prompt, so they are brief.

mod basics;
mod memory;

use std::sync::Arc;

use serde::de::DeserializeOwned;

pub use self::basics::{Effort, FIND_TOOLS, suggest};
pub use self::memory::{READ_RESULT, result_id};
use super::Occasion;
use crate::config::Settings;
use crate::domain::{Arguments, Material, Turn};
use crate::store::Store;

pub struct Description {
    pub name: &'static str,
    pub purpose: &'static str,
    pub properties: serde_json::Value,
    pub required: &'static [&'static str],
    /// If not, the asker confirms each call.
    pub read_only: bool,
}

#[async_trait::async_trait]
pub trait Builtin: Send + Sync {
    fn describe(&self) -> Description;

    /// Settles the arguments before anybody is asked to confirm them.
    async fn prepare(&self, arguments: Arguments, _turn: &Turn) -> Result<Arguments, String> {
        Ok(arguments)
    }

    async fn run(&self, arguments: Arguments, occasion: Occasion<'_>) -> anyhow::Result<Material>;
}

/// The ones that every front end has.
pub fn standard(settings: &Settings, store: &Store) -> Vec<Arc<dyn Builtin>> {
    vec![
        Arc::new(basics::CurrentTime(settings.clone())),
        Arc::new(basics::Calculate),
        Arc::new(memory::Recall(store.clone())),
        Arc::new(memory::ReadResult(store.clone())),
        Arc::new(basics::FindTools),
    ]
}

pub fn parse<T: DeserializeOwned>(arguments: Arguments) -> serde_json::Result<T> {
    serde_json::from_value(arguments.into())
}

/// A text argument, empty if it was left out.
pub fn text_of<'a>(arguments: &'a Arguments, name: &str) -> &'a str {
    arguments
        .get(name)
        .and_then(|value| value.as_str())
        .unwrap_or_default()
        .trim()
}
