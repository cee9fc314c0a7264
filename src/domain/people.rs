//! Who asks, and where.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::text;

/// The id of a person, channel, server, message or turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Id(pub i64);

impl Id {
    /// The same for the same name, and negative, so that nothing in Discord has it.
    pub fn named(name: &str) -> Id {
        Id(text::digest(name).cast_signed() | i64::MIN)
    }

    /// A person's private conversation in this channel.
    pub fn private_to(self, person: Id) -> Id {
        Id::named(&format!("{self}/{person}"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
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
            Written::Number(id) => Ok(Id(id)),
            Written::Text(id) => id.trim().parse().map(Id).map_err(|_| {
                de::Error::custom(format!(
                    "`{id}` is not a Discord id; with Developer Mode on, right-click and Copy ID"
                ))
            }),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub id: Id,
    /// Unique, unlike the nickname.
    pub username: String,
    pub nickname: Option<String>,
    pub roles: Vec<Id>,
    /// As of the last time that their access was checked.
    pub admin: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// None in a DM and in the terminal.
    pub guild: Option<Id>,
    pub channel: Id,
    /// Of a thread.
    pub parent: Option<Id>,
}

impl Place {
    pub fn is_among(&self, channels: &[Id]) -> bool {
        channels.contains(&self.channel)
            || self.parent.is_some_and(|parent| channels.contains(&parent))
    }

    /// What an `Always allow` given here covers.
    pub fn scope(&self) -> Id {
        self.guild.unwrap_or(self.channel)
    }
}
