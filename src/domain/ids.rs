//! One type for each kind of id, so that the compiler notices a mix-up.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::text;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(#[serde(deserialize_with = "number_or_text")] pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    UserId;
    RoleId;
    /// For a setting that takes either.
    UserOrRoleId;
    /// A Discord server. The code says "guild", as Discord's API does, and keeps "server" for MCP.
    GuildId;
    /// A channel, a thread or a DM.
    ChannelId;
    MessageId;
    AttachmentId;
    /// What asked a question: a message, an interaction or one run of a schedule.
    SourceId;
    /// A channel's shared history, or one person's private history there.
    ConversationId;
    /// Where an `Always allow` holds: a guild, or a DM.
    ScopeId;
    TurnId;
    ScheduleId;
}

/// A call, within its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub u32);

/// A tool's question to the asker, within its turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FormId(pub u32);

impl SourceId {
    pub fn scheduled(schedule: ScheduleId, due: jiff::Timestamp) -> Self {
        Self(derived(&format!("schedule {schedule} {due}")))
    }
}

impl From<MessageId> for SourceId {
    fn from(message: MessageId) -> Self {
        Self(message.0)
    }
}

impl ConversationId {
    pub fn private(channel: ChannelId, person: UserId) -> Self {
        Self(derived(&format!("{channel}/{person}")))
    }
}

impl From<ChannelId> for ConversationId {
    fn from(channel: ChannelId) -> Self {
        Self(channel.0)
    }
}

/// The same for the same name, and negative, so that nothing in Discord has it.
fn derived(name: &str) -> i64 {
    text::digest(name).cast_signed() | i64::MIN
}

fn number_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<i64, D::Error> {
    #[derive(Deserialize)]
    #[serde(
        untagged,
        expecting = "expected a Discord id, such as \"123456789012345678\""
    )]
    enum Written {
        Number(i64),
        Text(String),
    }
    match Written::deserialize(deserializer)? {
        Written::Number(id) => Ok(id),
        Written::Text(id) => id.trim().parse().map_err(|_| {
            de::Error::custom(format!(
                "`{id}` is not a Discord id; with Developer Mode on, right-click and Copy ID"
            ))
        }),
    }
}
