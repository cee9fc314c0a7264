//! One message, and the JSON that makes it. This is the only way out, so nothing pings and nothing unfurls.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::secrets;
use crate::domain::{File, Id};
use crate::text;

/// In characters.
pub const LONGEST: usize = 2000;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const EPHEMERAL: u32 = 1 << 6;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub content: String,
    pub buttons: Vec<Button>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Button {
    pub label: String,
    pub style: Style,
    pub press: Press,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Primary = 1,
    Plain,
    Good,
    Danger,
}

/// What a button does. It travels in the button, so it works after a restart, and its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Press {
    Stop(Id),
    Retry(Id),
    Details(Id),
    /// A turn, and the number of a call.
    Approve(Id, u32),
    Deny(Id, u32),
    AlwaysAllow(Id, u32),
    /// A turn, the number of a form, and the first field to show.
    Fill(Id, u32, usize),
    Accept(Id, u32),
    Decline(Id, u32),
    UndoReset(i64),
    Forget,
    /// The turns after this one.
    Export(Id),
    ToolsPage(usize),
    Revoke(String),
    CancelSchedule(Id),
    SetOpen(bool),
    ClearPersona,
}

impl Press {
    pub fn button(self, label: impl Into<String>, style: Style) -> Button {
        Button {
            label: label.into(),
            style,
            press: self,
        }
    }

    pub fn custom_id(&self) -> String {
        json!(self).to_string()
    }
}

impl Page {
    pub fn text(content: impl Into<String>) -> Self {
        Self {
            content: content.into(),
            ..Self::default()
        }
    }

    pub fn with(mut self, buttons: impl IntoIterator<Item = Button>) -> Self {
        self.buttons.extend(buttons);
        self
    }

    pub fn attach(mut self, name: &str, content: String) -> Self {
        self.files.push(File::new(name, "text/plain", content));
        self
    }

    pub fn as_edit(&self, keep_files: bool) -> Value {
        let button = |button: &Button| json!({"type": 2, "style": button.style as u8, "label": text::clip(&button.label, 80), "custom_id": button.press.custom_id()});
        let rows =
            self.buttons.chunks(5).take(5).map(
                |row| json!({"type": 1, "components": row.iter().map(button).collect::<Value>()}),
            );
        let mut body = json!({
            "content": text::clip(&secrets::redact(&self.content), LONGEST),
            "components": rows.collect::<Value>(),
            "allowed_mentions": {"parse": []},
            "flags": SUPPRESS_EMBEDS,
        });
        if !keep_files {
            body["attachments"] = (0..)
                .zip(&self.files)
                .map(|(id, file)| json!({"id": id, "filename": file.name}))
                .collect();
        }
        body
    }

    pub fn as_new(&self, nonce: &str, reply_to: Option<Id>) -> Value {
        let mut body = self.as_edit(false);
        (body["nonce"], body["enforce_nonce"]) = (nonce.into(), true.into());
        if let Some(message) = reply_to {
            body["message_reference"] =
                json!({"message_id": message.to_string(), "fail_if_not_exists": false});
        }
        body
    }

    pub fn as_private(&self) -> Value {
        let mut body = self.as_edit(false);
        body["flags"] = (SUPPRESS_EMBEDS | EPHEMERAL).into();
        body
    }
}
