//! The Discord front end: the only user of serenity.

mod buttons;
mod catch_up;
mod commands;
mod delivery;
mod directory;
mod events;
mod forms;
mod gateway;
mod intake;
mod interaction;
mod link;
mod pace;
mod question;
mod read_channel;
mod rest;
pub mod screen;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::gateway::Presence;
pub use self::link::{Application, Link, Survey};
use crate::domain::Id;
use crate::keyed_lock::KeyedLock;
use crate::store::Store;
use crate::turns::{Schedules, Turns};

/// At a stop: how long turns get to end, and then how long their endings get to be shown.
const GRACE: Duration = Duration::from_secs(3);

struct Bot {
    link: Arc<Link>,
    turns: Arc<Turns>,
    schedules: Arc<Schedules>,
    /// By channel, so that a message, its edit and its deletion are dealt with in that order.
    intake: KeyedLock,
    /// By turn, so that only one task writes to its messages.
    delivering: KeyedLock,
    /// By person, for messages that could not be taken in at once.
    put_off: KeyedLock,
    told: intake::Told,
    marks: catch_up::Marks,
    drafts: forms::Drafts,
    tasks: TaskTracker,
    closed: CancellationToken,
}

impl Bot {
    fn store(&self) -> &Store {
        &self.turns.agent.store
    }

    /// Runs `task` until it ends or the bot does.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks
            .spawn(self.closed.clone().run_until_cancelled_owned(task));
    }

    async fn run_schedules(self: Arc<Self>) {
        loop {
            let run = async {
                let due = self.schedules.next_due().await?;
                let asker = self.link.as_they_stand(&due.asker, &due.place).await?;
                self.schedules
                    .run(&self.turns, &due, asker)
                    .await?
                    .into_iter()
                    .for_each(|running| self.deliver(running));
                anyhow::Ok(())
            };
            if let Err(error) = run.await {
                tracing::warn!("a schedule is held up: {error}");
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
        }
    }
}

/// Serves until `stop` resolves or Discord turns the bot away for good.
pub async fn serve(
    link: Arc<Link>,
    turns: Arc<Turns>,
    schedules: Arc<Schedules>,
    presence: &Presence,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    link.directory.lock().opened = turns.agent.store.opened().await?;
    let bot = Arc::new(Bot {
        link,
        turns,
        schedules,
        intake: KeyedLock::default(),
        delivering: KeyedLock::default(),
        put_off: KeyedLock::default(),
        told: intake::Told::default(),
        marks: catch_up::Marks::default(),
        drafts: forms::Drafts::default(),
        tasks: TaskTracker::new(),
        closed: CancellationToken::new(),
    });
    bot.turns
        .recover()
        .await?
        .into_iter()
        .for_each(|running| bot.deliver(running));
    bot.spawn(bot.clone().run_schedules());
    bot.spawn(bot.clone().keep_marks());
    let outcome = tokio::select! {
        error = gateway::stay_connected(&bot, presence) => Err(error),
        () = stop => Ok(()),
    };

    tokio::join!(presence.disconnect(), bot.turns.drain(GRACE));
    bot.let_deliveries_land(GRACE).await;
    bot.save_marks().await;
    bot.closed.cancel();
    bot.tasks.close();
    bot.tasks.wait().await;
    outcome
}

fn id(snowflake: impl Into<u64>) -> Id {
    Id(snowflake.into().cast_signed())
}

/// For one of serenity's id types, which cannot be zero.
fn snowflake<T: From<u64>>(id: Id) -> T {
    id.0.cast_unsigned().max(1).into()
}
