//! The question that a message asks, with what it points at. Files are only named here: the turn
//! fetches them once it exists.

use serenity::all::{Attachment, Message};

use super::{Client, message_text};
use crate::domain::{
    Author, Content, Download, Enclosure, EnclosureKind, GuildId, Material, Question, Unreadable,
    UserId,
};
use crate::engine::Engine;
use crate::prompt::results;
use crate::text;

/// The model has its own earlier answer, or can recall it, so it needs only to know which is meant.
const OWN_QUOTE: usize = 300;

/// Changes with an edit, but not when a link unfurls.
pub fn digest(message: &Message) -> u64 {
    let files = message
        .attachments
        .iter()
        .map(|file| format!(" {}", file.id));
    text::digest(&format!("{}{}", message.content, files.collect::<String>()))
}

pub async fn from_message(client: &Client, engine: &Engine, message: &Message) -> Question {
    let guild = message.guild_id.map(Into::into);
    let mut text = message_text::plain(client, &message.content, &message.mentions, guild);
    for sticker in &message.sticker_items {
        text += &results::sticker_mention(&sticker.name);
    }
    let mut own = Vec::new();
    for original in &message.message_snapshots {
        let said = message_text::forwarded(client, original, guild);
        own.push(Enclosure::new(
            EnclosureKind::Forwarded,
            Content::Read(Material::new(said)),
        ));
        own.extend(original.attachments.iter().map(file));
    }
    own.extend(message.attachments.iter().map(file));

    // A reply whose own text Discord withholds asks nothing that the bot can know of.
    let is_blank = text.is_empty() && message.content.is_empty() && own.is_empty();
    let mut enclosures = match &message.referenced_message {
        Some(earlier) if !is_blank => {
            quote(client, engine, earlier, guild, EnclosureKind::RepliedTo).await
        }
        _ => Vec::new(),
    };
    enclosures.extend(own);
    Question {
        enclosures,
        digest: digest(message),
        ..Question::new(text)
    }
}

/// Another message, with its files.
pub async fn quote(
    client: &Client,
    engine: &Engine,
    message: &Message,
    guild: Option<GuildId>,
    kind: fn(Author) -> EnclosureKind,
) -> Vec<Enclosure> {
    let said = message_text::whole(client, message, guild);
    if UserId::from(message.author.id) == client.me() {
        let is_latest = engine
            .histories()
            .shows_latest_turn(message.id.into())
            .await;
        if said.is_empty() || is_latest.unwrap_or(false) {
            return Vec::new();
        }
        let content = Content::Read(Material::new(text::clip(&said, OWN_QUOTE)));
        return vec![Enclosure::new(kind(Author::Bot), content)];
    }
    let is_withheld =
        said.is_empty() && message.attachments.is_empty() && !client.application().reads_content;
    let quoted = Enclosure::new(
        kind(Author::Person(message.author.name.clone())),
        if is_withheld {
            Content::Unreadable(Unreadable::Withheld)
        } else {
            Content::Read(Material::new(said))
        },
    );
    [quoted]
        .into_iter()
        .chain(message.attachments.iter().map(file))
        .collect()
}

pub fn file(attachment: &Attachment) -> Enclosure {
    Enclosure {
        kind: EnclosureKind::File(text::line(&attachment.filename, 100)),
        content: Content::Unread(Download {
            url: attachment.url.clone(),
            size: attachment.size.into(),
        }),
        attachment: Some(attachment.id.into()),
    }
}
