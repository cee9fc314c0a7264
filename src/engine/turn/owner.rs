//! Lets a turn's task take commands while it waits for something slow.

use std::pin::pin;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{Either, maybe_done, select};
use tokio::sync::mpsc;

use super::commands;
use super::interrupt::Interrupt;
use super::state::{Shared, Start, TurnState};
use super::work_report::{self, Reporter, WorkReport};
use crate::domain::Turn;
use crate::engine::command::Envelope;
use crate::engine::limits::Reservation;
use crate::engine::registry::{Inbox, TurnWatch};
use crate::engine::services::Services;

/// A turn's state, and the two channels that change it: commands from outside, and reports from
/// its own work.
pub struct Owner {
    pub(super) state: TurnState,
    inbox: Inbox,
    reporter: Reporter,
    reports: mpsc::UnboundedReceiver<WorkReport>,
}

impl Owner {
    /// From here on, the turn's commands come to this owner.
    pub fn new(shared: Arc<Shared>, turn: Turn) -> Self {
        let inbox = shared.registry.add(turn.id);
        let (reporter, reports) = Reporter::new();
        Self {
            state: TurnState::new(shared, turn),
            inbox,
            reporter,
            reports,
        }
    }

    pub fn begin_attempt(&mut self, reservation: Reservation, start: Start) -> TurnWatch {
        self.state.begin_attempt(reservation, start)
    }

    pub(super) fn services(&self) -> Arc<Services> {
        self.state.shared.services.clone()
    }

    pub(super) fn reporter(&self) -> Reporter {
        self.reporter.clone()
    }

    /// Awaits `work`, and meanwhile applies its reports and obeys commands. `work` cannot borrow
    /// the state, which is what leaves that free to change. An interrupt drops it, and so cancels
    /// it.
    pub(super) async fn run_interruptible<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Interrupt> {
        let mut outcome = self.run_until_done(work).await;
        while let Ok(report) = self.reports.try_recv() {
            // Reports of work that was cancelled describe a state that is gone.
            if outcome.is_ok()
                && let Err(interrupt) = work_report::apply(&mut self.state, report).await
            {
                outcome = Err(interrupt);
            }
        }
        outcome
    }

    async fn run_until_done<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Interrupt> {
        let stopping = self.state.shared.stopping.clone();
        let mut work = pin!(maybe_done(work));
        loop {
            if let Some(done) = work.as_mut().take_output() {
                return Ok(done);
            }
            let state = &mut self.state;
            let handling = tokio::select! {
                biased;
                Some(report) = self.reports.recv() => work_report::apply(state, report).boxed(),
                Some(envelope) = self.inbox.recv() => commands::obey(state, envelope).boxed(),
                () = stopping.cancelled() => return Err(Interrupt::Shutdown),
                () = work.as_mut() => continue,
            };
            // The work goes on meanwhile: it may hold the database's lock, which a save needs.
            match select(handling, work.as_mut()).await {
                Either::Left((handled, _)) => handled?,
                Either::Right(((), handling)) => handling.await?,
            }
        }
    }

    /// None means that the task has been taken off the registry, and must end.
    pub(super) fn next_command_or_leave(&mut self) -> Option<Envelope> {
        let id = self.state.turn().id;
        self.state
            .shared
            .registry
            .next_or_remove(id, &mut self.inbox)
    }

    pub(super) fn leave(self) {
        self.state.shared.registry.remove(self.state.turn().id);
    }
}
