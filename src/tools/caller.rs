//! What passes between a running tool and whoever called it.

use crate::config::secrets;
use crate::domain::{Form, FormReply, Material, UserId};
use crate::prompt::results;

/// How a call that was started ended.
#[derive(Debug)]
pub enum CallResult {
    Done(Material),
    Failed(Material),
    /// It may have taken effect. The text says why nobody knows.
    Unknown(String),
}

/// Whoever waits for a call.
#[async_trait::async_trait]
pub trait Caller: Send + Sync {
    fn asker(&self) -> UserId;
    fn progress(&self, text: String);
    async fn ask(&self, form: Form) -> FormReply;
}

/// For a request that nobody is there to answer questions about.
pub struct Unattended(pub UserId);

#[async_trait::async_trait]
impl Caller for Unattended {
    fn asker(&self) -> UserId {
        self.0
    }

    fn progress(&self, _: String) {}

    async fn ask(&self, _: Form) -> FormReply {
        FormReply::Cancel
    }
}

/// Takes every secret out of something that has just come in.
pub fn redact(material: &mut Material) {
    for file in material
        .files
        .extract_if(.., |file| secrets::is_in(&file.data))
    {
        material.text += &results::withheld(&file.name);
    }
    for file in &mut material.files {
        secrets::redact_in_place(&mut file.name);
    }
    if let Some(unstored) = &mut material.unstored {
        secrets::redact_in_place(&mut unstored.text);
    }
    secrets::redact_in_place(&mut material.text);
    material.length = material.text.len();
}
