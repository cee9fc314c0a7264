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

pub use self::fit::Past;
pub use self::frame::{Frame, tokens_of};
pub use self::live::Live;
pub use self::reconfigure::with_chosen_model;
use crate::config::{Config, Settings};
use crate::conversation::{Call, Ending};
use crate::model::{self, Lease, Models};
use crate::store::{self, Store};
use crate::tools::Toolbox;

/// A quick tool is not worth giving up the model for, since whoever came next would wipe its cache.
const KEEP_PLACE_FOR: Duration = Duration::from_millis(150);
const KEEP_PLACE_STEPS: usize = 3;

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
    NeedsApproval,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Model(#[from] model::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl Failure {
    pub fn for_asker(&self) -> String {
        match self {
            Self::Model(error) => error.for_asker(),
            Self::Store(error) => format!("This could not be stored: {error}. Tell an admin, then retry."),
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

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Agent {
    /// Carries a turn on from whatever its record says, which is also all there is to recovery.
    pub async fn advance(&self, live: &Live) -> Result<Progress, Failure> {
        self.working.send_modify(|count| *count += 1);
        let _working = Working(&self.working);
        let mut carried = Carried::default();
        loop {
            if live.turn().calls().any(Call::is_open) {
                let mut calls = std::pin::pin!(self.run_calls(live));
                if let Ok(quick) = tokio::time::timeout(KEEP_PLACE_FOR, &mut calls).await {
                    quick?;
                } else {
                    carried.lease = None;
                    calls.await?;
                }
            }
            if live.turn().waiting_call().is_some() {
                return Ok(Progress::NeedsApproval);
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
