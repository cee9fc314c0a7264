//! The messages that show one turn, and the requests that bring them in line with its pages.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serenity::all::Message;
use serenity::http::{LightMethod, Route};

use super::Client;
use super::pacer::Bucket;
use super::rest::{Error, ErrorKind, Request};
use super::screen::Page;
use crate::domain::{ChannelId, MessageId, Origin, Phase, UserId};
use crate::engine::{self, Engine, TurnWatch};

pub struct Replies<'a> {
    client: &'a Client,
    engine: &'a Engine,
    watch: TurnWatch,
    channel: ChannelId,
    /// Of the interaction, if the answer is private.
    token: Option<String>,
    reply_to: Option<MessageId>,
    /// With a part's number after it, this makes a second post of that part return the first.
    nonce: String,
    posted: Vec<Posted>,
    /// Whether the next post may return an earlier message, which then shows something else.
    may_have_posted: bool,
}

struct Posted {
    id: MessageId,
    /// What it shows, if that is known.
    page: Option<Page>,
}

impl<'a> Replies<'a> {
    pub fn new(client: &'a Client, engine: &'a Engine, watch: TurnWatch) -> Self {
        let turn = watch.latest().turn;
        Self {
            client,
            engine,
            channel: turn.place.channel,
            token: match &turn.origin {
                Origin::Private { token } => Some(token.clone()),
                _ => None,
            },
            reply_to: turn.replies_to(),
            nonce: format!("{:x}-{:x}-", turn.source.0, turn.attempt as u16),
            posted: Vec::new(),
            may_have_posted: watch.is_recovered,
            watch,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.posted.is_empty()
    }

    /// Takes over the messages of an earlier attempt, or an earlier process.
    pub async fn find_earlier(&mut self) -> engine::Result<()> {
        let ledger = self.engine.ledger();
        let mut known = ledger.replies(self.watch.id).await?;
        if known.is_empty()
            && self.watch.is_recovered
            && let Some(reply) = self.find_unrecorded_reply().await
        {
            ledger.add_reply(self.watch.id, 0, reply).await?;
            known.push(reply);
        }
        self.posted = known
            .into_iter()
            .map(|id| Posted { id, page: None })
            .collect();
        Ok(())
    }

    /// The process may have died between posting and noting it, and a nonce lasts only minutes.
    async fn find_unrecorded_reply(&self) -> Option<MessageId> {
        let question = self.reply_to?;
        let route = Route::ChannelMessages {
            channel_id: self.channel.into(),
        };
        let request = Request::get(route)
            .query("after", question)
            .query("limit", 100);
        let later: Vec<Message> = self.client.rest.send_with_retry(request).await.ok()?;
        let is_our_reply = |message: &&Message| {
            let answers = message
                .message_reference
                .as_ref()
                .and_then(|to| to.message_id);
            UserId::from(message.author.id) == self.client.me() && answers == Some(question.into())
        };
        Some(later.iter().find(is_our_reply)?.id.into())
    }

    pub async fn show(&mut self, mut pages: Vec<Page>, is_final: bool) -> Result<(), Error> {
        // A message that is not needed now may be in a moment, and its nonce could not make it
        // again.
        while !is_final && pages.len() < self.posted.len() {
            pages.push(Page::text("-# …"));
        }
        let wanted = pages.len();
        for (part, page) in pages.into_iter().enumerate() {
            if part == self.posted.len() {
                if self.is_erased().await {
                    return Ok(());
                }
                self.post(part, &page).await?;
            }
            if self.posted[part].page.as_ref() != Some(&page) {
                self.edit(part, page).await?;
            }
        }
        while self.posted.len() > wanted {
            self.delete_last().await?;
        }
        Ok(())
    }

    /// For a channel whose history the bot may not read, which a reply needs.
    pub fn post_without_reference(&mut self) {
        self.reply_to = None;
    }

    /// An archived thread takes no edits. If the bot may not open it, a new message does.
    pub async fn unarchive(&mut self) {
        let route = Route::Channel {
            channel_id: self.channel.into(),
        };
        let body = json!({"archived": false});
        let request = Request::new(LightMethod::Patch, route).body(&body);
        if self
            .client
            .rest
            .send_with_retry::<IgnoredAny>(request)
            .await
            .is_err()
        {
            for old in self.posted.drain(..) {
                self.engine.ledger().remove_reply(old.id).await.ok();
            }
            self.nonce = format!(
                "{:x}+{:x}",
                self.watch.id.0,
                jiff::Timestamp::now().as_millisecond()
            );
        }
    }

    /// A turn whose watch has closed tells of nothing more, so the ledger is asked.
    async fn is_erased(&self) -> bool {
        let live = self.watch.latest();
        live.phase == Phase::Erased
            || (self.watch.is_closed()
                && matches!(
                    self.engine.ledger().has_turn(live.turn.source).await,
                    Ok(false)
                ))
    }

    fn route(&self, part: usize) -> Route<'_> {
        let application_id = self.client.application().id;
        let message_id = self.posted[part].id.into();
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
                channel_id: self.channel.into(),
                message_id,
            },
        }
    }

    async fn post(&mut self, part: usize, page: &Page) -> Result<(), Error> {
        #[derive(Deserialize)]
        struct Created {
            id: MessageId,
        }
        let (route, body) = match &self.token {
            // That one is there already, and says that the bot is thinking.
            Some(_) if part == 0 => {
                self.posted.push(Posted {
                    id: MessageId::default(),
                    page: None,
                });
                return Ok(());
            }
            Some(token) => {
                let application_id = self.client.application().id;
                (
                    Route::WebhookFollowupMessages {
                        application_id,
                        token,
                    },
                    page.as_private(),
                )
            }
            None => {
                let body = page.as_new(
                    &format!("{}{part}", self.nonce),
                    self.reply_to.filter(|_| part == 0),
                );
                (
                    Route::ChannelMessages {
                        channel_id: self.channel.into(),
                    },
                    body,
                )
            }
        };
        let rest = &self.client.rest;
        let _only_post = rest.pacer.acquire(self.channel, Bucket::Post).await;
        let is_first_try = !std::mem::replace(&mut self.may_have_posted, true);
        let request = Request::new(LightMethod::Post, route)
            .body(&body)
            .files(&page.files);
        let Created { id } = rest.send(request).await?;
        self.may_have_posted = self.watch.is_recovered;
        self.posted.push(Posted {
            id,
            page: is_first_try.then(|| page.clone()),
        });
        if self.token.is_none()
            && let Err(error) = self
                .engine
                .ledger()
                .add_reply(self.watch.id, part, id)
                .await
        {
            tracing::error!(turn = self.watch.id.0, "{error}");
        }
        Ok(())
    }

    async fn edit(&mut self, part: usize, page: Page) -> Result<(), Error> {
        // If the edit fails, nobody knows what the message shows.
        let before = self.posted[part].page.take();
        let keeps_files = before.is_some_and(|before| before.files == page.files);
        let body = page.as_edit(keeps_files);
        let rest = &self.client.rest;
        let _only_edit = rest.pacer.acquire(self.channel, Bucket::Edit).await;
        let request = Request::new(LightMethod::Patch, self.route(part)).body(&body);
        rest.send::<IgnoredAny>(request.files(if keeps_files { &[] } else { &page.files }))
            .await?;
        self.posted[part].page = Some(page);
        Ok(())
    }

    async fn delete_last(&mut self) -> Result<(), Error> {
        let part = self.posted.len() - 1;
        // Forgotten first, or its deletion would be taken for a person's.
        self.engine
            .ledger()
            .remove_reply(self.posted[part].id)
            .await
            .ok();
        let request = Request::new(LightMethod::Delete, self.route(part));
        match self.client.rest.send::<IgnoredAny>(request).await {
            Err(error) if error.kind == ErrorKind::Transient => Err(error),
            _ => {
                self.posted.pop();
                Ok(())
            }
        }
    }
}
