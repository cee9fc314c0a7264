//! All that a turn's task owns: the record, its phase, and what it holds while it is open.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::domain::{
    Activity, Blob, CallId, CallState, Ending, Form, FormId, FormReply, LiveTurn, Phase, Step,
    Turn, UserId,
};
use crate::engine::AskError;
use crate::engine::limits::{OpenQuestions, Reservation};
use crate::engine::order::InOrder;
use crate::engine::registry::{Registry, TurnWatch};
use crate::engine::services::Services;
use crate::store;

/// What all turns' tasks have in common.
pub struct Shared {
    pub services: Arc<Services>,
    pub registry: Registry,
    pub open: OpenQuestions,
    pub stopping: CancellationToken,
}

impl Shared {
    pub fn reserve(&self, asker: UserId) -> Result<Reservation, AskError> {
        self.open
            .reserve(asker, &self.services.settings.get().limits)
    }
}

/// What a turn's task has to do now.
#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    ReadFiles,
    AwaitApproval,
    AwaitOrder,
    Answer,
    CommandOrExit,
}

pub struct TurnState {
    pub shared: Arc<Shared>,
    live: LiveTurn,
    /// None once the ending is stored.
    attempt: Option<Attempt>,
    /// Where the reply to the open form goes.
    form_reply: Option<oneshot::Sender<FormReply>>,
    /// It has ended, but an edit brought files that later turns should see.
    pub reads_files_for_history: bool,
    /// Set until an edit is in the store, with the blobs that it brought.
    pub unstored_edit: Option<Vec<Blob>>,
    /// Held while it is worked on as a suspect of crashes.
    pub quarantine_permit: Option<OwnedSemaphorePermit>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    Fresh,
    /// It was begun by an earlier process. `crashes` is how many died while working on it.
    Recovered {
        crashes: u32,
    },
}

/// One try at answering the turn.
struct Attempt {
    began: Instant,
    start: Start,
    watchers: watch::Sender<LiveTurn>,
    reservation: Option<Reservation>,
    /// None while a person is awaited. It is kept until the turn is in the history, so that the
    /// next one in the conversation sees it.
    order: Option<InOrder>,
}

impl TurnState {
    pub fn new(shared: Arc<Shared>, turn: Turn) -> Self {
        let live = LiveTurn {
            turn: turn.into(),
            phase: Phase::Ended,
        };
        Self {
            shared,
            live,
            attempt: None,
            form_reply: None,
            reads_files_for_history: false,
            unstored_edit: None,
            quarantine_permit: None,
        }
    }

    pub fn live(&self) -> &LiveTurn {
        &self.live
    }

    /// A snapshot, which later changes leave alone.
    pub fn turn(&self) -> Arc<Turn> {
        self.live.turn.clone()
    }

    pub fn start(&self) -> Start {
        self.attempt
            .as_ref()
            .map_or(Start::Fresh, |attempt| attempt.start)
    }

    pub fn next(&self) -> Next {
        let turn = &self.live.turn;
        let Some(attempt) = &self.attempt else {
            let reads = self.reads_files_for_history && turn.has_unread_files();
            return if reads {
                Next::ReadFiles
            } else {
                Next::CommandOrExit
            };
        };
        if turn.has_unread_files() {
            Next::ReadFiles
        } else if turn.waiting_call().is_some() {
            Next::AwaitApproval
        } else if attempt.order.as_ref().is_some_and(InOrder::may_be_answered) {
            Next::Answer
        } else {
            Next::AwaitOrder
        }
    }

    /// Tells the subscribers of a new attempt. A recovered turn may have ended already, and only
    /// needs showing.
    pub fn begin_attempt(&mut self, reservation: Reservation, start: Start) -> TurnWatch {
        let turn = self.turn();
        if turn.ending.is_none() {
            self.live.phase = Phase::Running(Activity::Working);
        }
        let (watchers, changes) = watch::channel(self.live.clone());
        let watch = TurnWatch {
            id: turn.id,
            is_recovered: start != Start::Fresh,
            changes,
        };
        self.shared.registry.announce(&watch);
        if turn.ending.is_none() {
            self.attempt = Some(Attempt {
                began: Instant::now(),
                start,
                watchers,
                reservation: Some(reservation),
                order: Some(self.join_order()),
            });
        }
        watch
    }

    fn join_order(&self) -> InOrder {
        let turn = &self.live.turn;
        self.shared
            .services
            .order
            .join(turn.conversation(), turn.asker.id)
    }

    pub fn update<T>(&mut self, change: impl FnOnce(&mut Turn) -> T) -> T {
        let result = change(Arc::make_mut(&mut self.live.turn));
        self.publish();
        result
    }

    pub fn advance_call(&mut self, call: CallId, next: CallState) -> bool {
        self.update(|turn| turn.advance_call(call, next))
    }

    pub fn set_phase(&mut self, phase: Phase) {
        if self.attempt.is_some() && self.live.phase != phase {
            self.live.phase = phase;
            self.publish();
        }
    }

    pub fn set_activity(&mut self, activity: Activity) {
        if let (Activity::Writing(_), Some(attempt)) = (&activity, &self.attempt)
            && self.live.turn.timing.first_word.is_none()
        {
            Arc::make_mut(&mut self.live.turn).timing.first_word = Some(attempt.began.elapsed());
        }
        self.set_phase(Phase::Running(activity));
    }

    /// The draft becomes a step in one change, so that no watcher sees it twice or not at all.
    pub fn add_step(&mut self, mut turn: Turn, step: Step) {
        turn.steps.push(step);
        self.live = LiveTurn {
            turn: turn.into(),
            phase: Phase::Running(Activity::Working),
        };
        self.publish();
    }

    fn publish(&self) {
        if let Some(attempt) = &self.attempt {
            attempt.watchers.send_replace(self.live.clone());
        }
    }

    /// Writes a turn that has not ended.
    pub async fn save(&self) -> store::Result<()> {
        self.shared.services.store.save(&self.live.turn).await
    }

    /// Writes the turn after an edit, and leaves no trace of the old question.
    pub async fn store_edit(&mut self) -> store::Result<()> {
        let blobs = self.unstored_edit.as_deref().unwrap_or_default();
        self.shared
            .services
            .store
            .amend(&self.live.turn, blobs)
            .await?;
        self.unstored_edit = None;
        Ok(())
    }

    /// Other people's questions go ahead meanwhile.
    pub fn begin_reading(&mut self) {
        if let Some(order) = self
            .attempt
            .as_ref()
            .and_then(|attempt| attempt.order.as_ref())
        {
            order.not_ready();
        }
        self.set_phase(Phase::ReadingFiles);
    }

    /// The future resolves when the turn may be answered.
    pub fn ready_for_order(&mut self) -> impl Future<Output = ()> + use<> {
        let held = self
            .attempt
            .as_mut()
            .and_then(|attempt| attempt.order.take());
        let order = held.unwrap_or_else(|| self.join_order());
        let allowed = order.ready();
        if let Some(attempt) = &mut self.attempt {
            attempt.order = Some(order);
        }
        allowed
    }

    /// A person may take an hour, so all later questions go ahead.
    pub fn await_person(&mut self, phase: Phase) {
        if let Some(attempt) = &mut self.attempt {
            attempt.order = None;
        }
        self.quarantine_permit = None;
        self.set_phase(phase);
    }

    pub fn open_form(&mut self, mut form: Form, reply: oneshot::Sender<FormReply>) {
        form.id = FormId(self.update(Turn::next_number));
        self.form_reply = Some(reply);
        self.await_person(Phase::AwaitingForm(form));
    }

    /// Returns where its reply goes, if one was open.
    pub fn close_form(&mut self) -> Option<oneshot::Sender<FormReply>> {
        let reply = self.form_reply.take()?;
        self.set_phase(Phase::Running(Activity::Working));
        Some(reply)
    }

    /// Ends the attempt for its watchers. False if there was none.
    pub fn end(&mut self, ending: Ending) -> bool {
        self.end_as(ending, Phase::Ended)
    }

    pub fn erase(&mut self) {
        self.end_as(Ending::Stopped, Phase::Erased);
    }

    fn end_as(&mut self, ending: Ending, phase: Phase) -> bool {
        self.reads_files_for_history = matches!(ending, Ending::Answered | Ending::CutShort);
        self.form_reply = None;
        self.quarantine_permit = None;
        let Some(attempt) = &mut self.attempt else {
            return false;
        };
        // Whoever sees the ending may ask again at once.
        attempt.reservation = None;
        // What was shown when somebody pressed Stop stays. The draft of a failed reply does not.
        let draft = self.live.draft().filter(|_| ending == Ending::Stopped);
        let draft = draft.map(|text| Step {
            text: text.into(),
            ..Step::default()
        });
        self.live.phase = phase;
        self.update(|turn| {
            turn.steps.extend(draft);
            turn.end(ending);
        });
        true
    }

    /// Closes the watch, and lets the conversation's next question go.
    pub fn close_attempt(&mut self) {
        self.attempt = None;
    }
}
