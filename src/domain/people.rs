//! Who asks, and where.

use serde::{Deserialize, Serialize};

use super::{ChannelId, GuildId, RoleId, ScopeId, UserId};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub id: UserId,
    /// Unique, unlike the nickname.
    pub username: String,
    pub nickname: Option<String>,
    pub roles: Vec<RoleId>,
    /// As of the last time that their access was checked.
    pub admin: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// None in a DM and in the terminal.
    pub guild: Option<GuildId>,
    pub channel: ChannelId,
    /// The channel that a thread belongs to.
    pub parent: Option<ChannelId>,
}

impl Place {
    pub fn is_among(&self, channels: &[ChannelId]) -> bool {
        channels.contains(&self.channel)
            || self.parent.is_some_and(|parent| channels.contains(&parent))
    }

    pub fn scope(&self) -> ScopeId {
        ScopeId(self.guild.map_or(self.channel.0, |guild| guild.0))
    }
}

/// Someone who wants something done, and where they are. Their rights depend on both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Actor {
    pub person: Person,
    pub place: Place,
}
