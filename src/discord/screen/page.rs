//! One message, and the JSON that makes it. This is the only way out, so nothing pings and nothing
//! unfurls.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serenity::all::{ButtonStyle, CreateActionRow, CreateButton, MessageFlags};

use crate::config::secrets;
use crate::domain::{CallId, File, FormId, MessageId, Position, ScheduleId, TurnId};
use crate::text;

/// In characters.
pub const LONGEST: usize = 2000;
const BUTTONS_IN_ROW: usize = 5;
const MOST_ROWS: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    pub content: String,
    pub buttons: Vec<Button>,
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Button {
    pub label: String,
    pub style: ButtonStyle,
    pub action: ButtonAction,
}

/// What a button does. It travels in the button, so it works after a restart, and its JSON is a
/// stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ButtonAction {
    Stop(TurnId),
    Retry(TurnId),
    Details(TurnId),
    Approve(TurnId, CallId),
    Deny(TurnId, CallId),
    AlwaysAllow(TurnId, CallId),
    /// With the index of the first field to show.
    Fill(TurnId, FormId, usize),
    Accept(TurnId, FormId),
    Decline(TurnId, FormId),
    UndoReset(Position),
    Forget,
    /// The turns after this one.
    Export(TurnId),
    ToolsPage(usize),
    Revoke(String),
    CancelSchedule(ScheduleId),
    SetOpen(bool),
    ClearPersona,
}

impl ButtonAction {
    pub fn button(self, label: impl Into<String>, style: ButtonStyle) -> Button {
        Button {
            label: label.into(),
            style,
            action: self,
        }
    }

    pub fn parse(custom_id: &str) -> Option<Self> {
        serde_json::from_str(custom_id).ok()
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
        let button = |button: &Button| {
            CreateButton::new(button.action.custom_id())
                .style(button.style)
                .label(text::clip(&button.label, 80))
        };
        let rows = self.buttons.chunks(BUTTONS_IN_ROW).take(MOST_ROWS);
        let rows = rows.map(|row| CreateActionRow::Buttons(row.iter().map(button).collect()));
        let mut body = json!({
            "content": text::clip(&secrets::redact(&self.content), LONGEST),
            "components": rows.collect::<Vec<_>>(),
            "allowed_mentions": {"parse": []},
            "flags": MessageFlags::SUPPRESS_EMBEDS,
        });
        if !keep_files {
            body["attachments"] = (0..)
                .zip(&self.files)
                .map(|(id, file)| json!({"id": id, "filename": file.name}))
                .collect();
        }
        body
    }

    pub fn as_new(&self, nonce: &str, reply_to: Option<MessageId>) -> Value {
        let mut body = self.as_edit(false);
        body["nonce"] = nonce.into();
        body["enforce_nonce"] = true.into();
        if let Some(message) = reply_to {
            body["message_reference"] =
                json!({"message_id": message.to_string(), "fail_if_not_exists": false});
        }
        body
    }

    pub fn as_private(&self) -> Value {
        let mut body = self.as_edit(false);
        body["flags"] = json!(MessageFlags::SUPPRESS_EMBEDS | MessageFlags::EPHEMERAL);
        body
    }
}
