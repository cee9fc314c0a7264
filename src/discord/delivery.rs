//! Makes Discord show what `view` says of a turn, as fast as the limits allow, skipping stale states.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serenity::all::Message;
use serenity::http::{LightMethod, Route};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::pace::Bucket;
use super::rest::{Call, Error, Trouble};
use super::screen::{self, Milestone, Page, Restraint};
use super::{Bot, id, snowflake};
use crate::domain::{Id, Origin, Turn};
use crate::store::Erase;
use crate::turns::Running;

/// Words that come this close together go out together.
const GATHER: Duration = Duration::from_millis(4);
/// What is not urgent waits this long, in case something urgent follows.
const SETTLE: Duration = Duration::from_millis(250);
/// Tries in a channel where the bot may not write. Discord bans those who go on.
const FORBIDDEN_TRIES: u32 = 12;

/// A message, and what it shows if that is known.
struct Shown {
    id: Id,
    page: Option<Page>,
}

#[derive(Deserialize)]
struct Posted {
    id: Id,
}

struct Delivery<'a> {
    bot: &'a Bot,
    running: &'a Running,
    turn: watch::Receiver<Turn>,
    channel: Id,
    /// Of a private answer.
    token: Option<String>,
    reply_to: Option<Id>,
    nonce: String,
    shown: Vec<Shown>,
    restraint: Restraint,
    /// Whether a post may bring back an earlier message by its nonce.
    may_have_posted: bool,
    refusals: u32,
    /// Of the store, at the start.
    revision: u64,
}

impl Bot {
    pub(super) fn deliver(self: &Arc<Self>, running: Arc<Running>) {
        let bot = self.clone();
        self.spawn(async move {
            let _only_one = bot.delivering.lock(running.live.id).await;
            if let Err(error) = Delivery::new(&bot, &running).run().await {
                tracing::error!(turn = running.live.id.0, "{error}");
            }
        });
    }

    pub(super) async fn let_deliveries_land(&self, patience: Duration) {
        timeout(patience, self.delivering.all_released()).await.ok();
    }
}

impl<'a> Delivery<'a> {
    fn new(bot: &'a Bot, running: &'a Running) -> Self {
        let turn = running.live.turn();
        Self {
            bot,
            running,
            turn: running.live.watch(),
            channel: turn.place.channel,
            token: if let Origin::Private { token } = &turn.origin {
                Some(token.clone())
            } else {
                None
            },
            reply_to: (turn.origin == Origin::Message).then_some(turn.source),
            nonce: format!("{:x}-{:x}-", turn.source.0, turn.attempt as u16),
            shown: Vec::new(),
            restraint: Restraint::None,
            may_have_posted: running.recovered,
            refusals: 0,
            revision: bot.store().revision(),
        }
    }

    async fn run(mut self) -> crate::store::Result<()> {
        if self.running.recovered || self.turn.borrow().attempt > 0 {
            self.find_messages().await?;
        }
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(30));
        let (mut retries, mut reached) = (delays.without_max_times().build(), Milestone::default());
        if !self.shown.is_empty() || self.running.recovered {
            self.turn.mark_changed();
        }
        while !reached.ended {
            if !self.await_news(reached).await {
                return Ok(());
            }
            let (milestone, pages) = {
                let turn = self.turn.borrow_and_update();
                (Milestone::of(&turn), screen::view(&turn, self.restraint))
            };
            let Err(error) = self.show(pages, milestone.ended).await else {
                (reached, retries) = (milestone, delays.without_max_times().build());
                continue;
            };
            if error.trouble == Trouble::BadToken {
                // It stays pending, for the start with a new token.
                return Ok(());
            }
            if !self.adapt(&error).await? {
                break;
            }
            if matches!(error.trouble, Trouble::Passing | Trouble::Forbidden) {
                tracing::warn!(channel = self.channel.0, "an answer is held up: {error}");
                sleep(retries.next().unwrap_or_default()).await;
            }
            self.turn.mark_changed();
        }
        self.running.finished().await;
        self.bot.store().settle(self.running.live.id).await
    }

    async fn find_messages(&mut self) -> crate::store::Result<()> {
        let mut known = self.bot.store().replies(self.running.live.id).await?;
        if let Some(source) = self
            .reply_to
            .filter(|_| known.is_empty() && self.running.recovered)
        {
            // The process may have died between posting and noting it, and a nonce lasts only minutes.
            let later = Call::get(Route::ChannelMessages {
                channel_id: snowflake(self.channel),
            })
            .query("after", source)
            .query("limit", 100);
            let later: Vec<Message> = self.bot.link.rest.insist(later).await.unwrap_or_default();
            let is_ours = |message: &&Message| {
                let answers = message
                    .message_reference
                    .as_ref()
                    .and_then(|reference| reference.message_id);
                id(message.author.id) == self.bot.link.application().me
                    && answers.map(id) == Some(source)
            };
            if let Some(reply) = later.iter().find(is_ours) {
                self.bot
                    .store()
                    .add_reply(self.running.live.id, 0, id(reply.id))
                    .await?;
                known.push(id(reply.id));
            }
        }
        self.shown = known
            .into_iter()
            .map(|id| Shown { id, page: None })
            .collect();
        Ok(())
    }

    /// Waits until something should be shown. False if the turn was left to recovery.
    async fn await_news(&mut self, reached: Milestone) -> bool {
        let (mut milestones, mut changes) = (self.turn.clone(), self.turn.clone());
        let (rest, is_blank) = (&self.bot.link.rest, self.shown.is_empty());
        let ordinary = async {
            changes.changed().await.ok();
            changes
                .wait_for(|turn| !is_blank || screen::is_worth_a_message(turn))
                .await
                .ok();
            sleep(SETTLE).await;
            rest.pace
                .lull(
                    self.channel,
                    if is_blank { Bucket::Post } else { Bucket::Edit },
                )
                .await;
        };
        let typing = async {
            sleep(SETTLE).await;
            loop {
                rest.pace.lull(self.channel, Bucket::Typing).await;
                let _turn = rest.pace.take(self.channel, Bucket::Typing).await;
                let typing = Call::new(
                    LightMethod::Post,
                    Route::ChannelTyping {
                        channel_id: snowflake(self.channel),
                    },
                );
                rest.send::<IgnoredAny>(typing.unhurried()).await.ok();
            }
        };
        tokio::select! {
            biased;
            () = async { drop(milestones.wait_for(|turn| Milestone::of(turn) != reached).await) } => {}
            () = self.running.finished() => return false,
            () = ordinary => return true,
            () = typing, if is_blank && self.token.is_none() && self.refusals == 0 => {}
        }
        timeout(GATHER, self.turn.wait_for(|turn| turn.ending.is_some()))
            .await
            .ok();
        true
    }

    async fn show(&mut self, mut pages: Vec<Page>, ended: bool) -> Result<(), Error> {
        // A message that is not needed now may be in a moment, and its nonce could not make it again.
        while !ended && pages.len() < self.shown.len() {
            pages.push(Page::text("-# …"));
        }
        let wanted = pages.len();
        for (part, page) in pages.into_iter().enumerate() {
            if part == self.shown.len() {
                if self.is_erased().await {
                    return Ok(());
                }
                self.post(part, &page).await?;
            }
            if self.shown[part].page.as_ref() != Some(&page) {
                self.edit(part, page).await?;
            }
        }
        while let Some(surplus) = self.shown.last().filter(|_| self.shown.len() > wanted) {
            // Forgotten first, or its deletion would be taken for a person's.
            self.bot.store().remove_reply(surplus.id).await.ok();
            match self
                .bot
                .link
                .rest
                .send::<IgnoredAny>(Call::new(
                    LightMethod::Delete,
                    self.route(wanted, surplus.id),
                ))
                .await
            {
                Err(error) if error.trouble == Trouble::Passing => return Err(error),
                _ => self.shown.pop(),
            };
        }
        Ok(())
    }

    /// A turn that has ended is no longer told, so the store is asked if anything has changed there.
    async fn is_erased(&self) -> bool {
        let (store, source) = (self.bot.store(), self.turn.borrow().source);
        self.running.is_erased()
            || (store.revision() != self.revision
                && matches!(store.turn_asked_by(source).await, Ok(None)))
    }

    fn route(&self, part: usize, message: Id) -> Route<'_> {
        let (application_id, message_id) = (
            snowflake(self.bot.link.application().id),
            snowflake(message),
        );
        match &self.token {
            Some(token) if part == 0 => Route::WebhookOriginalInteractionResponse {
                application_id,
                token,
            },
            Some(token) => Route::WebhookFollowupMessage {
                application_id,
                token,
                message_id,
            },
            None => Route::ChannelMessage {
                channel_id: snowflake(self.channel),
                message_id,
            },
        }
    }

    async fn post(&mut self, part: usize, page: &Page) -> Result<(), Error> {
        let (rest, application_id) = (
            &self.bot.link.rest,
            snowflake(self.bot.link.application().id),
        );
        let (route, body) = match &self.token {
            // That one is there already, and says that the bot is thinking.
            Some(_) if part == 0 => {
                self.shown.push(Shown {
                    id: Id::default(),
                    page: None,
                });
                return Ok(());
            }
            Some(token) => (
                Route::WebhookFollowupMessages {
                    application_id,
                    token,
                },
                page.as_private(),
            ),
            None => {
                let body = page.as_new(
                    &format!("{}{part}", self.nonce),
                    self.reply_to.filter(|_| part == 0),
                );
                (
                    Route::ChannelMessages {
                        channel_id: snowflake(self.channel),
                    },
                    body,
                )
            }
        };
        let _turn = rest.pace.take(self.channel, Bucket::Post).await;
        let is_first_try = !std::mem::replace(&mut self.may_have_posted, true);
        let posted: Posted = rest
            .send(
                Call::new(LightMethod::Post, route)
                    .body(&body)
                    .files(&page.files),
            )
            .await?;
        self.may_have_posted = self.running.recovered;
        self.shown.push(Shown {
            id: posted.id,
            page: is_first_try.then(|| page.clone()),
        });
        if self.token.is_none()
            && let Err(error) = self
                .bot
                .store()
                .add_reply(self.running.live.id, part, posted.id)
                .await
        {
            tracing::error!(turn = self.running.live.id.0, "{error}");
        }
        Ok(())
    }

    async fn edit(&mut self, part: usize, page: Page) -> Result<(), Error> {
        let has_files = self.shown[part]
            .page
            .take()
            .is_some_and(|before| before.files == page.files);
        let (body, rest) = (page.as_edit(has_files), &self.bot.link.rest);
        let _turn = rest.pace.take(self.channel, Bucket::Edit).await;
        let edit = Call::new(LightMethod::Patch, self.route(part, self.shown[part].id)).body(&body);
        rest.send::<IgnoredAny>(edit.files(if has_files { &[] } else { &page.files }))
            .await?;
        self.shown[part].page = Some(page);
        Ok(())
    }

    /// Changes what the next try will do. False if there is no point in one.
    async fn adapt(&mut self, error: &Error) -> crate::store::Result<bool> {
        let (turn, has_files) = (
            self.running.live.id,
            screen::view(&self.turn.borrow(), self.restraint)
                .iter()
                .any(|page| !page.files.is_empty()),
        );
        self.refusals += u32::from(error.trouble != Trouble::Passing);
        match error.trouble {
            Trouble::Passing => {}
            Trouble::ChannelGone => {
                return self.bot.on_channel_gone(self.channel).await.map(|()| false);
            }
            Trouble::MessageGone => {
                return self.bot.turns.erase(Erase::Turn(turn)).await.map(|_| false);
            }
            _ if self.refusals > FORBIDDEN_TRIES || error.trouble == Trouble::NotFound => {
                tracing::error!(
                    turn = turn.0,
                    channel = self.channel.0,
                    "an answer cannot be shown: {error}"
                );
                self.running.stop();
                return Ok(false);
            }
            Trouble::MayNotReply => self.reply_to = None,
            Trouble::Archived => self.unarchive().await,
            Trouble::Forbidden | Trouble::TooLarge if has_files => {
                self.restraint = Restraint::NoFiles
            }
            Trouble::Forbidden => {}
            _ => {
                tracing::warn!(turn = turn.0, "an answer was refused: {error}");
                self.restraint = Restraint::Blocked;
            }
        }
        Ok(true)
    }

    /// An archived thread takes no edits, but a new message opens it.
    async fn unarchive(&mut self) {
        let (route, open) = (
            Route::Channel {
                channel_id: snowflake(self.channel),
            },
            json!({"archived": false}),
        );
        if self
            .bot
            .link
            .rest
            .insist::<IgnoredAny>(Call::new(LightMethod::Patch, route).body(&open))
            .await
            .is_err()
        {
            for old in self.shown.drain(..) {
                self.bot.store().remove_reply(old.id).await.ok();
            }
            self.nonce = format!(
                "{:x}+{:x}",
                self.running.live.id.0,
                jiff::Timestamp::now().as_millisecond()
            );
        }
    }
}
