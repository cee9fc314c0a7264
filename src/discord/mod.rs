//! The Discord front end: the only user of serenity.

mod addressing;
mod buttons;
mod catch_up;
mod client;
mod commands;
mod delivery;
mod directory;
mod dispatch;
mod forms;
mod gateway;
mod ids;
mod intake;
mod interaction;
mod marks;
mod message_text;
mod notices;
mod pacer;
mod question;
mod read_channel;
mod replies;
mod rest;
mod router;
pub mod screen;
pub mod survey;
mod wording;

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use self::client::{Application, Client};
use self::delivery::Deliveries;
use self::dispatch::Dispatcher;
pub use self::gateway::ConnectionState;
use self::marks::Marks;
use self::read_channel::ReadChannelTool;
use crate::engine::Engine;
use crate::tasks::Tasks;

/// At a stop: how long turns get to end, and then how long their endings get to be shown.
const GRACE: Duration = Duration::from_secs(3);

/// Serves until `stop` resolves or Discord turns the bot away for good.
pub async fn serve(
    client: Arc<Client>,
    engine: Arc<Engine>,
    connection: &ConnectionState,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let tasks = Tasks::default();
    let opened = engine.configuration().opened_guilds().await?;
    client.directory.lock().opened = opened;
    let offer_tools = |reads_content| ReadChannelTool::offer(&engine, &client, reads_content);
    offer_tools(client.application().reads_content);
    engine.start_upkeep();

    let deliveries = Deliveries::start(client.clone(), engine.clone(), tasks.clone());
    engine.recover().await?;
    tasks.spawn(run_schedules(client.clone(), engine.clone()));
    let marks = Arc::new(Marks::default());
    tasks.spawn(marks.clone().keep_saving(engine.clone()));
    let dispatcher = Dispatcher::new(client.clone(), engine.clone(), marks.clone(), tasks.clone());

    let closing = CancellationToken::new();
    let on_event = |event| dispatcher.dispatch(event);
    let connected = async {
        let outcome = gateway::run(&client, connection, &on_event, offer_tools, &closing).await;
        closing.cancel();
        outcome
    };
    let stopped = async {
        closing.run_until_cancelled(stop).await;
        closing.cancel();
        engine.drain(GRACE).await;
    };
    let (outcome, ()) = tokio::join!(connected, stopped);
    deliveries.finish(GRACE).await;
    marks.save(&engine).await;
    tasks.stop().await;
    Ok(outcome?)
}

async fn run_schedules(client: Arc<Client>, engine: Arc<Engine>) {
    let client = &client;
    let look_up = |asker| async move { Ok(client.if_still_allowed(&asker).await?) };
    engine.schedules().run(look_up).await;
}
