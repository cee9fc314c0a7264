//! Finds the questions that were asked while the bot was not listening.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::value::RawValue;
use serenity::all::{Message, Permissions};
use serenity::http::Route;

use super::Client;
use super::intake::Intake;
use super::marks::{Gap, Marks};
use super::rest::{ErrorKind, Request};
use crate::domain::{ChannelId, GuildId, MessageId, Place, RoleId};
use crate::engine::Engine;
use crate::tasks::Tasks;

const PAGE: usize = 100;
const CHANNELS_AT_ONCE: usize = 4;
const RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct CatchUp {
    client: Arc<Client>,
    engine: Arc<Engine>,
    intake: Arc<Intake>,
    marks: Arc<Marks>,
    tasks: Tasks,
}

/// The lowest id of a message posted at this Unix time.
fn first_id_at(millisecond: i64) -> MessageId {
    const DISCORD_EPOCH: i64 = 1_420_070_400_000;
    MessageId((millisecond - DISCORD_EPOCH).max(0) << 22)
}

impl CatchUp {
    pub fn new(
        client: Arc<Client>,
        engine: Arc<Engine>,
        intake: Arc<Intake>,
        marks: Arc<Marks>,
        tasks: Tasks,
    ) -> Arc<Self> {
        Arc::new(Self {
            client,
            engine,
            intake,
            marks,
            tasks,
        })
    }

    /// These guilds have a gap, though their channels are not known yet.
    pub fn begin_gaps(&self, guilds: &[GuildId]) {
        for guild in guilds {
            self.marks.begin_gap(Some(*guild));
        }
    }

    /// `channels` come with their latest message.
    pub fn start_in_guild(
        self: &Arc<Self>,
        guild: GuildId,
        own_roles: &[RoleId],
        mut channels: Vec<(Place, MessageId)>,
    ) {
        let me = self.client.me();
        // Asking for a hidden channel is refused, and Discord counts refusals towards a ban.
        channels.retain(|(place, _)| {
            let permissions = self
                .client
                .directory
                .lock()
                .permissions(place, me, own_roles);
            permissions.is_none_or(Permissions::view_channel)
        });
        channels.sort_by_key(|(_, latest)| Reverse(*latest));
        let gap = self.marks.begin_gap(Some(guild));
        let catch_up = self.clone();
        self.tasks.spawn(async move {
            let after = catch_up.start_of_gap(Some(guild)).await;
            let active = channels.into_iter().filter(|(_, latest)| *latest > after);
            let active = active.map(|(place, _)| place.channel).collect();
            catch_up.read_gap(Some(guild), gap, active, after).await;
        });
    }

    pub fn start_in_dms(self: &Arc<Self>) {
        let gap = self.marks.begin_gap(None);
        let catch_up = self.clone();
        self.tasks.spawn(async move {
            let after = catch_up.start_of_gap(None).await;
            match catch_up.engine.ledger().direct_channels().await {
                Ok(channels) => catch_up.read_gap(None, gap, channels, after).await,
                Err(error) => tracing::error!("DMs were not caught up on: {error}"),
            }
        });
    }

    /// The saved mark, unless that is older than the database or than `limits.catch_up`.
    async fn start_of_gap(&self, guild: Option<GuildId>) -> MessageId {
        let ledger = self.engine.ledger();
        let now = jiff::Timestamp::now().as_millisecond();
        let reach = self.client.settings.get().limits.catch_up.0.as_millis() as i64;
        let created = ledger.created_at().await.ok().flatten().unwrap_or(now);
        let seen = ledger
            .seen_until(guild)
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        first_id_at(created.max(now - reach)).max(seen)
    }

    /// Channels that fail are tried again, until a later gap takes this one's place.
    async fn read_gap(
        &self,
        guild: Option<GuildId>,
        gap: Gap,
        mut channels: Vec<ChannelId>,
        after: MessageId,
    ) {
        while self.marks.is_latest_gap(guild, gap) {
            let if_failed = |channel| async move {
                self.read_channel(guild, channel, after)
                    .await
                    .err()
                    .map(|_| channel)
            };
            let reads = futures::stream::iter(channels)
                .map(if_failed)
                .buffer_unordered(CHANNELS_AT_ONCE);
            channels = reads.filter_map(std::future::ready).collect().await;
            if channels.is_empty() {
                return self.marks.close_gap(guild, gap);
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Fails only if another try may go better.
    async fn read_channel(
        &self,
        guild: Option<GuildId>,
        channel: ChannelId,
        mut after: MessageId,
    ) -> anyhow::Result<()> {
        loop {
            let route = Route::ChannelMessages {
                channel_id: channel.into(),
            };
            let request = Request::get(route)
                .query("after", after)
                .query("limit", PAGE)
                .low_priority();
            let page: Vec<Box<RawValue>> = match self.client.rest.send_with_retry(request).await {
                Err(error) if error.kind != ErrorKind::Transient => return Ok(()),
                page => page?,
            };
            // One by one, so that a message which serenity cannot read costs no other.
            let parse =
                |raw: &RawValue| serde_json::from_slice::<Message>(raw.get().as_bytes()).ok();
            let mut messages: Vec<_> = page.iter().filter_map(|raw| parse(raw)).collect();
            messages.sort_by_key(|message| message.id);
            let Some(last) = messages.last() else {
                return Ok(());
            };
            after = last.id.into();

            let taken = self.intake.on_missed(guild, channel, messages).await;
            taken.inspect_err(|error| {
                tracing::warn!(channel = channel.0, "catching up is held up: {error:#}")
            })?;
            if page.len() < PAGE {
                return Ok(());
            }
        }
    }
}
