//! The `read_channel` tool, for "what did I miss?".

use std::sync::Arc;

use anyhow::{Result, ensure};
use serenity::all::{Message, Permissions};
use serenity::http::Route;

use super::rest::Request;
use super::{Client, message_text};
use crate::domain::{Arguments, Material, Origin, Person, Place, SourceId, ToolDefinition, Turn};
use crate::engine::{Builtin, Engine, ToolContext};
use crate::prompt::builtins::{ReadChannel, ToolArguments};
use crate::prompt::{ToolError, results};
use crate::text;

pub struct ReadChannelTool(Arc<Client>);

impl ReadChannelTool {
    /// Without the Message Content intent it would find only empty messages, so it is taken away.
    pub fn offer(engine: &Engine, client: &Arc<Client>, reads_content: bool) {
        let tool: Arc<dyn Builtin> = Arc::new(Self(client.clone()));
        engine
            .tools()
            .set_front_end_tools(reads_content.then_some(tool).into_iter().collect());
    }

    /// Whether the bot could read there what `asker` cannot. What neither can read, Discord itself
    /// withholds.
    async fn would_reveal_history(&self, asker: &Person, place: &Place) -> Result<bool> {
        let client = &self.0;
        client.place(place.guild, place.channel).await?;
        let reads = |person: &Person| {
            let permissions = client
                .directory
                .lock()
                .permissions(place, person.id, &person.roles);
            permissions.map(Permissions::read_message_history)
        };
        let Some(guild) = place.guild.filter(|_| reads(asker) != Some(true)) else {
            return Ok(false);
        };
        let me = client.member(guild, client.me()).await?;
        Ok(me.and_then(|me| reads(&me)) != Some(false))
    }

    /// None for a message with nothing to read.
    fn line(&self, message: &Message, place: &Place) -> Option<String> {
        let mut said = message_text::whole(&self.0, message, place.guild);
        for file in &message.attachments {
            said += &results::file_mention(&file.filename);
        }
        let said = text::line(&said, 600);
        let at = self
            .0
            .settings
            .get()
            .local_time(message.timestamp.unix_timestamp())?;
        (!said.is_empty()).then(|| results::channel_line(&at, &message.author.name, &said))
    }
}

#[async_trait::async_trait]
impl Builtin for ReadChannelTool {
    fn definition(&self) -> ToolDefinition {
        ReadChannel::definition()
    }

    async fn run(&self, arguments: Arguments, context: ToolContext<'_>) -> Result<Material> {
        let ReadChannel { count } = ReadChannel::parse(arguments)?;
        let place = where_asked(context.turn);
        ensure!(
            !self
                .would_reveal_history(&context.turn.asker, &place)
                .await?,
            ToolError::HistoryHidden
        );
        let count = count.filter(|count| *count >= 0).unwrap_or(50).clamp(1, 99);
        let route = Route::ChannelMessages {
            channel_id: place.channel.into(),
        };
        // One more, since the question itself is among them.
        let request = Request::get(route).query("limit", count + 1);
        let newest_first: Vec<Message> = self.0.rest.send_with_retry(request).await?;

        let others = newest_first
            .iter()
            .filter(|message| SourceId::from(message.id) != context.turn.source);
        let mut lines: Vec<_> = others
            .filter_map(|message| self.line(message, &place))
            .collect();
        lines.reverse();
        let mut material = results::channel_messages(&lines);
        material.shorten(context.page * 2);
        Ok(material)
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
