//! Judges and runs a step's calls. This is the one place where a model's call can reach a tool.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout};

use super::interrupt::Interrupt;
use super::owner::Owner;
use super::state::TurnState;
use super::work_report::{Reporter, WorkReport};
use crate::domain::{Approver, Call, CallId, CallState, Denial, Form, FormReply, Turn, UserId};
use crate::engine::services::Services;
use crate::tools::{Caller, Tool, Toolbox, Verdict};

/// Runs the next open call, or the next few side by side if they only read. A call that must be
/// approved is set waiting instead.
pub async fn run(owner: &mut Owner) -> Result<(), Interrupt> {
    let services = owner.services();
    let batch = next_batch(owner, &services).await?;
    if batch.is_empty() {
        return Ok(owner.state.save().await?);
    }
    record_start(&mut owner.state, &batch).await?;

    let began = Instant::now();
    let turn = owner.state.turn();
    let forms = Mutex::new(());
    let calls = batch.into_iter().map(|(call, tool)| {
        let caller = TurnCaller {
            call: call.id,
            asker: turn.asker.id,
            reporter: owner.reporter(),
            forms: &forms,
            patience: services.settings.get().limits.approval.0,
        };
        run_one(&services, &turn, call, tool, caller)
    });
    let calls = join_all(calls);
    owner.run_interruptible(calls).await?;
    owner
        .state
        .update(|turn| turn.timing.tools += began.elapsed());
    Ok(())
}

async fn next_batch(
    owner: &mut Owner,
    services: &Services,
) -> Result<Vec<(Call, Arc<Tool>)>, Interrupt> {
    let turn = owner.state.turn();
    let asker = turn.actor();
    let grants = services.store.grants(turn.place.scope()).await?;
    let no_approver_sees =
        turn.is_private() && !services.settings.get().access.approves(&turn.asker);

    let mut batch: Vec<(Call, Arc<Tool>)> = Vec::new();
    for call in turn.calls().filter(|call| call.is_open()) {
        if batch
            .first()
            .is_some_and(|(first, _)| !(first.read_only && call.read_only))
        {
            break;
        }
        let Some(tool) = owner
            .run_interruptible(tool_for(&services.toolbox, call))
            .await?
        else {
            owner
                .state
                .advance_call(call.id, CallState::Denied(Denial::ToolGone));
            continue;
        };
        let denial = match services.toolbox.judge(&tool, &asker, &grants) {
            Verdict::Unavailable => Denial::NotAllowed,
            Verdict::Asks(Approver::Admin { .. }, _) if no_approver_sees => Denial::PrivateQuestion,
            Verdict::Asks(approver, _) if call.state != CallState::Approved => {
                if batch.is_empty() {
                    let since = Timestamp::now();
                    owner
                        .state
                        .advance_call(call.id, CallState::Waiting { since, approver });
                }
                break;
            }
            Verdict::Asks(..) | Verdict::Runs(_) => {
                batch.push((call.clone(), tool));
                continue;
            }
        };
        owner.state.advance_call(call.id, CallState::Denied(denial));
    }
    Ok(batch)
}

/// After a restart, its server may not have listed it yet.
async fn tool_for(toolbox: &Toolbox, call: &Call) -> Option<Arc<Tool>> {
    let known = || {
        toolbox
            .catalog()
            .get(&call.tool)
            .filter(|tool| tool.read_only == call.read_only)
            .cloned()
    };
    if known().is_none() {
        toolbox.server(call.server.as_ref()?)?.started().await;
    }
    known()
}

/// No call starts unless its start is stored, or it might be made again after a crash. For one that
/// may change something, the start must also survive a power cut.
async fn record_start(state: &mut TurnState, batch: &[(Call, Arc<Tool>)]) -> Result<(), Interrupt> {
    let store = state.shared.services.store.clone();
    let mut started = Turn::clone(&state.turn());
    for (call, _) in batch {
        started.advance_call(call.id, CallState::Started { progress: None });
    }
    store.save(&started).await?;
    if batch.iter().any(|(call, _)| !call.read_only) {
        store.flush().await?;
    }
    state.update(|turn| *turn = started);
    Ok(())
}

async fn run_one(
    services: &Services,
    turn: &Turn,
    call: Call,
    tool: Arc<Tool>,
    caller: TurnCaller<'_>,
) {
    let began = Instant::now();
    // In bytes, so about a fifth of the context.
    let page = services.context() * 3 / 4;
    let result = services
        .toolbox
        .run(&tool, call.arguments, turn, page, &caller)
        .await;
    caller.reporter.send(WorkReport::CallEnded {
        call: call.id,
        result,
        took: began.elapsed(),
    });
}

/// Passes a running tool's progress and questions on to the turn's task.
struct TurnCaller<'a> {
    call: CallId,
    asker: UserId,
    reporter: Reporter,
    /// Held while a form is open, since a turn shows one at a time.
    forms: &'a Mutex<()>,
    patience: Duration,
}

#[async_trait::async_trait]
impl Caller for TurnCaller<'_> {
    fn asker(&self) -> UserId {
        self.asker
    }

    fn progress(&self, text: String) {
        self.reporter.send(WorkReport::CallProgress {
            call: self.call,
            text,
        });
    }

    async fn ask(&self, form: Form) -> FormReply {
        let shown = async {
            let _only_form = self.forms.lock().await;
            let _open = OpenForm(&self.reporter);
            let (reply, replied) = oneshot::channel();
            self.reporter.send(WorkReport::FormOpened { form, reply });
            replied.await.ok()
        };
        timeout(self.patience, shown)
            .await
            .ok()
            .flatten()
            .unwrap_or(FormReply::Cancel)
    }
}

/// Takes the form off the screen however the wait for it ends.
struct OpenForm<'a>(&'a Reporter);

impl Drop for OpenForm<'_> {
    fn drop(&mut self) {
        self.0.send(WorkReport::FormClosed);
    }
}
