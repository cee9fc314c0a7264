//! The tool loop, the prompts that it builds, and the upkeep that keeps them short and cached.

mod calls;
mod compact;
mod defuse;
mod fit;
mod frame;
mod live;
mod reconfigure;
mod render;
mod repair;
mod step;
mod warm;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

pub use self::fit::Past;
pub use self::frame::{Frame, tokens_of};
pub use self::live::Live;
pub use self::reconfigure::with_chosen_model;
use crate::config::{Config, Settings};
use crate::domain::{Call, Ending};
use crate::models::{self, Lease, Models};
use crate::store::{self, Store};
use crate::tools::Toolbox;

/// A quick tool is not worth giving up the model for, since whoever came next would wipe its cache.
const KEEP_PLACE_FOR: Duration = Duration::from_millis(150);
const KEEP_PLACE_STEPS: usize = 3;
/// Nor is that cache wiped for a summary or a warm-up, unless the tool takes longer than this.
const KEEP_CACHE_FOR: Duration = Duration::from_secs(20);

pub struct Agent {
    pub settings: Settings,
    pub store: Store,
    pub models: Models,
    pub toolbox: Toolbox,
    /// How long after start-up a question still waits for servers that are starting.
    start_up: Duration,
    /// The configuration as it was read, without the choice made with `/model`.
    configured: Mutex<Arc<Config>>,
    frame: Mutex<Option<Arc<Frame>>>,
    /// How many turns are in their loop. Upkeep stays out of their way.
    working: watch::Sender<usize>,
    compactor: compact::Compactor,
    warmer: warm::Warmer,
}

/// Why `advance` returned.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Ended(Ending),
    /// It waits for a person, or has done so, and later turns may have gone ahead.
    Paused,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Model(#[from] models::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Failure {
    pub fn for_asker(&self) -> String {
        match self {
            Self::Model(error) => error.for_asker(),
            Self::Store(error) => {
                format!("This could not be stored: {error}. Tell an admin, then retry.")
            }
        }
    }
}

/// What carries over from one step of a turn to the next, and is not worth storing.
#[derive(Default)]
struct Carried {
    lease: Option<Lease>,
    steps_on_lease: usize,
    /// Turns before this position have given way.
    shown_from: i64,
    tried_summary: bool,
}

struct Working<'a>(&'a watch::Sender<usize>);

impl<'a> Working<'a> {
    fn on(count: &'a watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count)
    }
}

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Agent {
    /// Carries a turn on from whatever its record says, which is also all there is to recovery.
    pub async fn advance(&self, live: &Live) -> Result<Progress, Failure> {
        let (mut working, mut carried) = (Some(Working::on(&self.working)), Carried::default());
        loop {
            if live.turn().calls().any(Call::is_open) {
                let make_way = async {
                    sleep(KEEP_PLACE_FOR).await;
                    carried.lease = None;
                    sleep(KEEP_CACHE_FOR).await;
                    working = None;
                    std::future::pending().await
                };
                tokio::select! {
                    ran = self.run_calls(live) => ran?,
                    () = make_way => {}
                }
                working.get_or_insert_with(|| Working::on(&self.working));
            }
            if live.has_asked() || live.turn().waiting_call().is_some() {
                return Ok(Progress::Paused);
            }
            if let Some(ending) = self.step(live, &mut carried).await? {
                return Ok(Progress::Ended(ending));
            }
            if carried.steps_on_lease > KEEP_PLACE_STEPS {
                carried.lease = None;
            }
        }
    }

    /// Writes summaries and warms prompts while the model has nothing better to do. Never returns.
    pub async fn tend(&self) {
        tokio::join!(self.keep_compact(), self.keep_warm());
    }

    async fn idle(&self) {
        let has_room = |working: &usize| *working < self.models.pool().capacity().max(1);
        self.working.subscribe().wait_for(has_room).await.ok();
    }
}
