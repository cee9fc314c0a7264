//! A message as a person reads it: names in place of mentions, and the text of its embeds.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serenity::all::{Embed, Message, MessageSnapshot, User};

use super::Client;
use crate::domain::{ChannelId, GuildId, RoleId, UserId};

/// A mention of a user, role or channel, a time, or a custom emoji.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let mention = "<(?<kind>@!?|@&|#|t:)(?<id>[0-9]{1,19})(:[a-zA-Z])?>";
    let emoji = "<a?(?<emoji>:[A-Za-z0-9_~]+:)[0-9]+>";
    Regex::new(&format!("{mention}|{emoji}")).expect("the pattern is valid")
});

/// A mention of the bot at the start or the end only gets its attention, and is left out.
pub fn plain(client: &Client, content: &str, mentions: &[User], guild: Option<GuildId>) -> String {
    if !content.contains('<') {
        return content.trim().into();
    }
    let application = client.application();
    let directory = client.directory.lock();
    let own_role = guild.and_then(|guild| directory.role_of_bot(guild, application.me));
    let name = |found: &Captures| {
        let Some(id) = found.name("id") else {
            return Some(found["emoji"].to_owned());
        };
        let id = id.as_str().parse().ok()?;
        if UserId(id) == application.me || Some(RoleId(id)) == own_role {
            let whole = found.get(0)?;
            let is_at_edge = content[..whole.start()].trim().is_empty()
                || content[whole.end()..].trim().is_empty();
            return Some(if is_at_edge {
                String::new()
            } else {
                format!("@{}", application.name)
            });
        }
        Some(match &found["kind"] {
            "@&" => format!("@{}", directory.role_name(guild?, RoleId(id))?),
            "#" => format!("#{}", directory.channel_name(guild?, ChannelId(id))?),
            "t:" => client
                .settings
                .get()
                .local_time(id)?
                .strftime("%a %Y-%m-%d %H:%M")
                .to_string(),
            _ => format!(
                "@{}",
                mentions
                    .iter()
                    .find(|user| UserId::from(user.id) == UserId(id))?
                    .name
            ),
        })
    };
    let named = MARKUP.replace_all(content, |found: &Captures| {
        name(found).unwrap_or_else(|| found[0].into())
    });
    named.trim().into()
}

/// All of a message's text, without the bot's own trace.
pub fn whole(client: &Client, message: &Message, guild: Option<GuildId>) -> String {
    let mut said = plain(client, &message.content, &message.mentions, guild);
    if UserId::from(message.author.id) == client.me() {
        let answer = said.lines().filter(|line| !line.starts_with("-# "));
        said = answer.collect::<Vec<_>>().join("\n");
    }
    for original in &message.message_snapshots {
        said += "\n";
        said += &plain(client, &original.content, &original.mentions, guild);
    }
    with_embeds(said, &message.embeds)
}

pub fn forwarded(client: &Client, original: &MessageSnapshot, guild: Option<GuildId>) -> String {
    with_embeds(
        plain(client, &original.content, &original.mentions, guild),
        &original.embeds,
    )
}

fn with_embeds(said: String, embeds: &[Embed]) -> String {
    let texts = embeds
        .iter()
        .flat_map(|embed| embed.title.iter().chain(&embed.description));
    let fields = embeds.iter().flat_map(|embed| &embed.fields);
    let fields = fields.map(|field| format!("{}: {}", field.name, field.value));
    let lines: Vec<_> = [said]
        .into_iter()
        .chain(texts.cloned())
        .chain(fields)
        .collect();
    lines.join("\n").trim().into()
}
