//! The `read_channel` tool, for "what did I miss?".

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;
use serenity::all::{Message, Permissions};
use serenity::http::Route;

use super::rest::Call;
use super::{Link, id, snowflake};
use crate::domain::{Arguments, Material, Origin, Person, Place, Turn};
use crate::text;
use crate::tools::{Builtin, Description, Occasion};

struct ReadChannel(Arc<Link>);

impl Link {
    /// The tools that only Discord has.
    pub fn builtins(self: &Arc<Self>) -> Option<Arc<dyn Builtin>> {
        self.application()
            .reads_content
            .then(|| Arc::new(ReadChannel(self.clone())) as _)
    }

    /// Whether the bot could read there what `asker` cannot. What neither can read, Discord itself withholds.
    async fn would_lend_history(&self, asker: &Person, place: &Place) -> Result<bool> {
        self.place(place.guild, place.channel).await?;
        let reads = |person: &Person| {
            self.directory
                .lock()
                .permissions(place, person.id, &person.roles)
                .map(Permissions::read_message_history)
        };
        let Some(guild) = place.guild.filter(|_| reads(asker) != Some(true)) else {
            return Ok(false);
        };
        Ok(self
            .member(guild, self.application().me)
            .await?
            .and_then(|me| reads(&me))
            != Some(false))
    }
}

#[async_trait::async_trait]
impl Builtin for ReadChannel {
    fn describe(&self) -> Description {
        Description {
            name: "read_channel",
            purpose: "The latest messages in this channel, also those not addressed to you.",
            properties: json!({"count": {"type": "integer"}}),
            required: &[],
            read_only: true,
        }
    }

    async fn run(
        &self,
        arguments: Arguments,
        Occasion { turn, page, .. }: Occasion<'_>,
    ) -> Result<Material> {
        let (link, place) = (&self.0, where_asked(turn));
        ensure!(
            !link.would_lend_history(&turn.asker, &place).await?,
            "this person may not read this channel's history"
        );
        let count = arguments
            .get("count")
            .and_then(|count| count.as_u64())
            .unwrap_or(50)
            .clamp(1, 99);
        let latest = Call::get(Route::ChannelMessages {
            channel_id: snowflake(place.channel),
        })
        .query("limit", count + 1);
        let mut messages: Vec<Message> = link.rest.insist(latest).await?;
        messages.retain(|message| id(message.id) != turn.source);

        let (config, mut room) = (link.settings.get(), page * 2);
        let line = |message: &Message| {
            let files = message
                .attachments
                .iter()
                .map(|file| format!(" (file: {})", file.filename));
            let said = text::line(
                &files.fold(link.wording_of(message, place.guild), |all, file| {
                    all + &file
                }),
                600,
            );
            let time = config.local_time(message.timestamp.unix_timestamp())?;
            (!said.is_empty()).then(|| {
                format!(
                    "{} @{}: {said}",
                    time.strftime("%a %H:%M"),
                    text::line(&message.author.name, 32)
                )
            })
        };
        let fits = |line: &String| {
            room.checked_sub(line.len())
                .map(|left| room = left)
                .is_some()
        };
        let mut lines: Vec<_> = messages.iter().filter_map(line).take_while(fits).collect();
        lines.reverse();
        Ok(if lines.is_empty() {
            Material::new("There are no messages.")
        } else {
            Material::passing(lines.join("\n"))
        })
    }
}

/// For a thread that was opened for the answer, that is its parent.
fn where_asked(turn: &Turn) -> Place {
    match (&turn.origin, turn.place.parent) {
        (Origin::ThreadStart, Some(channel)) => Place {
            channel,
            parent: None,
            ..turn.place
        },
        _ => turn.place,
    }
}
