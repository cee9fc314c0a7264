//! The gateway's events that the bot acts on.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serenity::all::{
    Guild, GuildChannel, GuildRoleCreateEvent, Interaction, Message, MessageDeleteBulkEvent,
    MessageDeleteEvent, MessageId, PartialGuild, Role, TypingStartEvent, UnavailableGuild,
};

use crate::domain::{ChannelId, GuildId};

pub enum Event {
    /// A new session has begun, so events may have been missed.
    Ready {
        guilds: Vec<GuildId>,
        carries_dms: bool,
    },
    GuildAvailable(Box<Guild>),
    GuildChanged(Box<PartialGuild>),
    /// The bot was removed from it. An outage is no such event.
    GuildLeft(GuildId),
    RoleChanged(Box<Role>),
    /// A channel or thread was created or changed.
    ChannelChanged(Box<GuildChannel>),
    ChannelDeleted(ChannelId),
    MessagePosted(Box<Message>),
    MessageEdited(Box<Message>),
    MessagesDeleted(ChannelId, Vec<MessageId>),
    Typing(Box<TypingStartEvent>),
    Interaction(Box<Interaction>),
}

#[derive(Deserialize)]
pub(super) struct Ready {
    pub session_id: String,
    pub resume_gateway_url: Option<String>,
    pub guilds: Vec<WithId<GuildId>>,
}

#[derive(Deserialize)]
pub(super) struct WithId<Id> {
    pub id: Id,
}

/// An update also comes when a link unfurls or a message is pinned, and then may lack most fields.
#[derive(Deserialize)]
struct Update {
    edited_timestamp: Option<String>,
    content: Option<String>,
}

#[derive(Deserialize)]
struct Availability {
    #[serde(default)]
    unavailable: bool,
}

/// None for an event that the bot has no use for, which is then not even parsed.
pub(super) fn parse(name: &str, data: &str) -> serde_json::Result<Option<Event>> {
    Ok(Some(match name {
        "GUILD_CREATE" if read::<Availability>(data)?.unavailable => return Ok(None),
        "GUILD_CREATE" => Event::GuildAvailable(read(data)?),
        "GUILD_UPDATE" => Event::GuildChanged(read(data)?),
        "GUILD_DELETE" => match read::<UnavailableGuild>(data)? {
            guild if guild.unavailable => return Ok(None),
            guild => Event::GuildLeft(guild.id.into()),
        },
        "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" => {
            Event::RoleChanged(read::<GuildRoleCreateEvent>(data)?.role.into())
        }
        "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE" => {
            Event::ChannelChanged(read(data)?)
        }
        "CHANNEL_DELETE" | "THREAD_DELETE" => Event::ChannelDeleted(read::<WithId<_>>(data)?.id),
        "MESSAGE_CREATE" => Event::MessagePosted(read(data)?),
        "MESSAGE_UPDATE" => match read(data)? {
            Update {
                edited_timestamp: Some(_),
                content: Some(_),
            } => Event::MessageEdited(read(data)?),
            _ => return Ok(None),
        },
        "MESSAGE_DELETE" => {
            let event: MessageDeleteEvent = read(data)?;
            Event::MessagesDeleted(event.channel_id.into(), vec![event.message_id])
        }
        "MESSAGE_DELETE_BULK" => {
            let event: MessageDeleteBulkEvent = read(data)?;
            Event::MessagesDeleted(event.channel_id.into(), event.ids)
        }
        "TYPING_START" => Event::Typing(read(data)?),
        "INTERACTION_CREATE" => Event::Interaction(read(data)?),
        _ => return Ok(None),
    }))
}

/// From bytes, as the answers to requests are, so that each type's parser is compiled once.
fn read<T: DeserializeOwned>(data: &str) -> serde_json::Result<T> {
    serde_json::from_slice(data.as_bytes())
}
