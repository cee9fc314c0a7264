//! Finds the questions that were asked while the bot was not listening.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use serenity::all::{Guild, Message, Permissions};
use serenity::http::Route;
use tokio::sync::Semaphore;

use super::rest::{Call, Trouble};
use super::{Bot, id, snowflake};
use crate::domain::Id;
use crate::store::Fact;

const PAGE: usize = 100;
const CHANNELS_AT_ONCE: usize = 4;
/// Messages from different channels need not arrive in the order of their ids.
const MARGIN: i64 = 5000 << 22;

/// The lowest id of a message posted at this Unix time.
fn id_at(millisecond: i64) -> Id {
    Id((millisecond - 1_420_070_400_000).max(0) << 22)
}

/// For each server, and for DMs: how far everything has been dealt with.
#[derive(Default)]
pub(super) struct Marks(Mutex<HashMap<Option<Id>, Mark>>);

#[derive(Default)]
struct Mark {
    /// Counts gateway sessions, each of which starts with a gap.
    session: u64,
    caught_up: bool,
    latest: Id,
    in_hand: BTreeSet<Id>,
    saved: Id,
}

/// A message that holds the mark back until it is done with. One that never is, is caught up on later.
pub(super) struct InHand<'a>(&'a Marks, Option<Id>, Id);

impl InHand<'_> {
    pub fn done(self) {
        self.0.with(self.1, |mark| mark.in_hand.remove(&self.2));
    }
}

impl Marks {
    fn with<T>(&self, guild: Option<Id>, change: impl FnOnce(&mut Mark) -> T) -> T {
        change(self.0.lock().entry(guild).or_default())
    }

    pub fn fall_behind(&self, guild: Option<Id>) {
        self.with(guild, |mark| {
            *mark = Mark {
                session: mark.session + 1,
                ..Mark::default()
            }
        });
    }

    pub fn take_in_hand(&self, guild: Option<Id>, message: Id) -> InHand<'_> {
        self.with(guild, |mark| {
            mark.latest = mark.latest.max(message);
            mark.in_hand.insert(message);
        });
        InHand(self, guild, message)
    }
}

impl Bot {
    pub(super) fn catch_up_on(self: &Arc<Self>, guild: &Guild) {
        let (me, directory) = (self.link.application().me, self.link.directory.lock());
        let roles: Vec<_> = guild
            .members
            .get(&snowflake(me))
            .iter()
            .flat_map(|member| &member.roles)
            .copied()
            .map(id)
            .collect();
        // Asking for a hidden channel is refused, and Discord counts refusals towards a ban.
        let may_read = |channel: &Id| {
            let permissions = directory
                .channels
                .get(channel)
                .and_then(|known| directory.permissions(&known.place, me, &roles));
            permissions.is_none_or(Permissions::view_channel)
        };
        let channels = guild
            .channels
            .values()
            .chain(&guild.threads)
            .filter(|channel| channel.is_text_based());
        let channels =
            channels.filter_map(|channel| Some((id(channel.last_message_id?), id(channel.id))));
        let channels = channels.filter(|(_, channel)| may_read(channel)).collect();
        self.marks.fall_behind(Some(id(guild.id)));
        self.spawn(self.clone().catch_up(Some(id(guild.id)), channels));
    }

    pub(super) async fn catch_up_on_direct_messages(self: Arc<Self>) {
        match self.store().direct_channels().await {
            Ok(channels) => {
                self.catch_up(
                    None,
                    channels
                        .into_iter()
                        .map(|channel| (Id(i64::MAX), channel))
                        .collect(),
                )
                .await
            }
            Err(error) => tracing::error!("DMs were not caught up on: {error}"),
        }
    }

    /// `channels` come with their latest message. Those that fail are tried again for as long as the session lasts.
    async fn catch_up(self: Arc<Self>, guild: Option<Id>, mut channels: Vec<(Id, Id)>) {
        let (session, now) = (
            self.marks.with(guild, |mark| mark.session),
            jiff::Timestamp::now().as_millisecond(),
        );
        let created = self
            .store()
            .fact(Fact::Created)
            .await
            .ok()
            .flatten()
            .unwrap_or(now);
        let seen = self
            .store()
            .fact(Fact::SeenUntil(guild))
            .await
            .ok()
            .flatten()
            .unwrap_or_default();
        let after =
            id_at(created.max(now - self.link.settings.get().limits.catch_up.0.as_millis() as i64))
                .max(seen);
        channels.retain(|(latest, _)| *latest > after);
        channels.sort_by_key(|(latest, _)| std::cmp::Reverse(*latest));
        let mut channels: Vec<_> = channels.into_iter().map(|(_, channel)| channel).collect();
        while self.marks.with(guild, |mark| mark.session == session) {
            let failed = futures::stream::iter(channels)
                .map(|channel| self.catch_up_in(guild, channel, after));
            channels = failed
                .buffer_unordered(CHANNELS_AT_ONCE)
                .filter_map(std::future::ready)
                .collect()
                .await;
            if channels.is_empty() {
                return self
                    .marks
                    .with(guild, |mark| mark.caught_up |= mark.session == session);
            }
            tokio::time::sleep(Duration::from_secs(30)).await;
        }
    }

    /// Returns the channel if it must be tried again.
    async fn catch_up_in(
        self: &Arc<Self>,
        guild: Option<Id>,
        channel: Id,
        mut after: Id,
    ) -> Option<Id> {
        loop {
            let list = Call::get(Route::ChannelMessages {
                channel_id: snowflake(channel),
            })
            .query("after", after)
            .query("limit", PAGE);
            let page: Vec<serde_json::Value> = match self.link.rest.insist(list.unhurried()).await {
                Ok(page) => page,
                Err(error) => return (error.trouble == Trouble::Passing).then_some(channel),
            };
            let (is_full, before) = (page.len() == PAGE, after);
            // One by one, so that a message which serenity cannot read costs no other.
            let mut messages: Vec<Message> = page
                .into_iter()
                .filter_map(|message| serde_json::from_value(message).ok())
                .collect();
            messages.sort_by_key(|message| message.id);
            let _in_order = self.intake.lock(channel).await;
            for mut message in messages {
                (after, message.guild_id) = (id(message.id), guild.map(snowflake));
                if let Err(error) = self.take_in(&message, true).await {
                    tracing::warn!(channel = channel.0, "catching up is held up: {error:#}");
                    return Some(channel);
                }
                self.marks.take_in_hand(guild, after).done();
            }
            if !is_full || after == before {
                return None;
            }
        }
    }

    /// Takes a message in once its author has room and Discord answers. False if too many are put off already.
    pub(super) fn come_back_to(self: &Arc<Self>, message: &Message) -> bool {
        static PUT_OFF: Semaphore = Semaphore::const_new(1000);
        let Ok(counted) = PUT_OFF.try_acquire() else {
            return false;
        };
        let (bot, author) = (self.clone(), id(message.author.id));
        let (guild_id, channel_id, message_id) = (message.guild_id, message.channel_id, message.id);
        self.spawn(async move {
            let (_counted, in_hand) = (
                counted,
                bot.marks.take_in_hand(guild_id.map(id), id(message_id)),
            );
            let _in_order = bot.put_off.lock(author).await;
            let take_in = async || {
                while bot.turns.has_room_for(author).is_err() {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                // It may have been edited or deleted meanwhile.
                let mut message: Message = match bot
                    .link
                    .rest
                    .insist(Call::get(Route::ChannelMessage {
                        channel_id,
                        message_id,
                    }))
                    .await
                {
                    Err(error) if error.trouble != Trouble::Passing => return Ok(()),
                    fetched => fetched?,
                };
                message.guild_id = guild_id;
                let _in_order = bot.intake.lock(id(channel_id)).await;
                bot.take_in(&message, false).await
            };
            while take_in().await.is_err() {
                tokio::time::sleep(Duration::from_secs(30)).await;
            }
            in_hand.done();
        });
        true
    }

    pub(super) async fn keep_marks(self: Arc<Self>) {
        loop {
            tokio::time::sleep(Duration::from_secs(30)).await;
            self.save_marks().await;
        }
    }

    pub(super) async fn save_marks(&self) {
        let advance = |(guild, mark): (&Option<Id>, &mut Mark)| {
            let reached = Id(mark.in_hand.first().unwrap_or(&mark.latest).0 - MARGIN);
            (mark.caught_up && reached > mark.saved).then(|| {
                mark.saved = reached;
                (*guild, reached)
            })
        };
        let advanced: Vec<_> = self.marks.0.lock().iter_mut().filter_map(advance).collect();
        for (guild, reached) in advanced {
            if let Err(error) = self
                .store()
                .set_fact(Fact::SeenUntil(guild), &reached)
                .await
            {
                tracing::warn!("{error}");
            }
        }
    }
}
