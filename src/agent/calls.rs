//! A reply's calls: looked up and checked, then judged and run. Each ends with exactly one outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::frame::CALL_TOOL;
use super::{Agent, Failure, Frame, Live, defuse};
use crate::config::secrets;
use crate::domain::{
    Approver, Arguments, Call, CallState, Form, FormReply, Id, Material, Origin, Outcome, Turn,
};
use crate::text;
use crate::tools::{Caller, Ran, Tool, Verdict};

const REPEATED: &str = "the same call was made already";
const UNSEEN: &str = "it needs an admin, who cannot see a private question, so ask in the channel";
const OUT_OF_STEPS: &str = "no more calls are allowed in this turn";

pub fn is_tool(frame: &Frame, name: &str) -> bool {
    name == CALL_TOOL || frame.catalog.find(name).is_some()
}

/// None while the model may still call tools.
pub fn steps_since_told_to_answer(turn: &Turn, max_steps: usize) -> Option<usize> {
    let is_repeat =
        |call: &Call| matches!(&call.state, CallState::Denied(reason) if reason == REPEATED);
    let only_repeats = turn
        .steps
        .iter()
        .position(|step| !step.calls.is_empty() && step.calls.iter().all(is_repeat));
    turn.steps
        .len()
        .checked_sub(only_repeats.map_or(max_steps, |step| max_steps.min(step + 1)))
}

/// A second look at something is fair, and so is a second try after a plain failure. Nothing else is done twice.
fn is_repeat<'a>(call: &Call, earlier: impl DoubleEndedIterator<Item = &'a Call>) -> bool {
    let (mut times, mut changed_since) = (0, false);
    for other in earlier.rev() {
        if other.tool != call.tool || other.arguments != call.arguments {
            changed_since |= other.may_have_changed_something();
        } else if !other.read_only && matches!(other.state, CallState::Unknown(_)) {
            return true;
        } else if !changed_since {
            let came_to_nothing =
                other.state.has_lapsed() || other.outcome().is_some_and(|outcome| outcome.failed);
            times += if other.read_only || came_to_nothing {
                1
            } else {
                2
            };
        }
    }
    times >= 2
}

/// The tool and arguments that a call through `call_tool` names.
fn unwrap_call_tool(mut arguments: Arguments) -> (String, Arguments) {
    let name = arguments
        .shift_remove("name")
        .and_then(|name| Some(name.as_str()?.to_owned()))
        .unwrap_or_default();
    let inner = match arguments.get("arguments") {
        Some(Value::String(written)) => json5::from_str(written).ok(),
        Some(Value::Null) => Some(Arguments::new()),
        given => given.and_then(Value::as_object).cloned(),
    };
    (name, inner.unwrap_or(arguments))
}

fn cleaned(arguments: Arguments) -> Arguments {
    let mut all = Value::Object(arguments);
    defuse::restore(&mut all);
    secrets::redact_json(&mut all);
    if let Value::Object(arguments) = all {
        arguments
    } else {
        Arguments::new()
    }
}

fn failed(why: String, number: u32) -> CallState {
    CallState::Done(Outcome {
        result: Material {
            number,
            ..Material::new(why)
        },
        failed: true,
        took: Duration::ZERO,
    })
}

impl Agent {
    /// Turns what the model wrote into calls. Those that cannot be made get their outcome at once.
    pub(super) async fn propose(
        &self,
        live: &Live,
        frame: &Frame,
        written: Vec<(String, Arguments)>,
        too_late: bool,
    ) -> Vec<Call> {
        if written.is_empty() {
            return Vec::new();
        }
        let (turn, most) = (
            live.turn().clone(),
            self.settings.get().limits.calls_per_step,
        );
        let surplus = written.len().saturating_sub(most);
        let mut calls: Vec<Call> = Vec::new();
        // One refusal stands for all the calls past the limit.
        for (name, arguments) in written.into_iter().take(most + 1) {
            let written = (text::line(&secrets::redact(&name), 100), cleaned(arguments));
            let (name, arguments) = if written.0 == CALL_TOOL {
                unwrap_call_tool(written.1.clone())
            } else {
                written.clone()
            };
            let tool = frame.catalog.find(&name);
            let mut call = Call {
                number: live.update(Turn::next_number),
                tool: tool.map_or(text::line(&name, 100), |tool| tool.name.clone()),
                title: tool.map_or(text::line(&name, 100), |tool| tool.title.clone()),
                server: tool.and_then(|tool| tool.server.clone()),
                // Until it is known that it will be made, it can have changed nothing.
                read_only: true,
                state: CallState::Proposed,
                written,
                arguments,
            };
            let prepared = match tool {
                Some(tool) => {
                    self.toolbox
                        .prepare(tool, call.arguments.clone(), &turn)
                        .await
                }
                None => Err(no_such_tool(frame, &name)),
            };
            match prepared {
                Ok(arguments) => {
                    (call.arguments, call.read_only) =
                        (arguments, tool.is_some_and(|tool| tool.read_only))
                }
                Err(why) => {
                    call.state =
                        failed(secrets::redact(&why).into(), live.update(Turn::next_number))
                }
            }
            if too_late {
                call.state = CallState::Denied(OUT_OF_STEPS.into());
            } else if calls.len() == most {
                call.state = CallState::Denied(format!(
                    "only {most} calls are allowed at once, so the last {surplus} were dropped"
                ));
            } else if is_repeat(&call, turn.calls().chain(&calls)) {
                call.state = CallState::Denied(REPEATED.into());
            }
            calls.push(call);
        }
        calls
    }

    /// Runs the open calls in order, read-only neighbours side by side, as far as the first that must be approved.
    pub(super) async fn run_calls(&self, live: &Live) -> Result<(), Failure> {
        while live.turn().calls().any(Call::is_open) && live.turn().waiting_call().is_none() {
            let batch = self.next_batch(live).await?;
            batch.iter().for_each(|(call, _)| {
                live.set_call(call.number, CallState::Started { progress: None })
            });
            let mut recorded = live.save().await;
            if recorded.is_ok() && batch.iter().any(|(call, _)| !call.read_only) {
                recorded = self.store.flush().await;
            }
            if let Err(error) = recorded {
                batch
                    .iter()
                    .for_each(|(call, _)| live.set_call(call.number, CallState::Proposed));
                return Err(error.into());
            }
            let began = Instant::now();
            futures::future::try_join_all(
                batch
                    .into_iter()
                    .map(|(call, tool)| self.run_call(live, call, tool)),
            )
            .await?;
            live.update(|turn| turn.timing.tools += began.elapsed());
        }
        Ok(())
    }

    async fn next_batch(&self, live: &Live) -> Result<Vec<(Call, Arc<Tool>)>, Failure> {
        let (open, asker, place) = {
            let turn = live.turn();
            (
                turn.calls()
                    .filter(|call| call.is_open())
                    .cloned()
                    .collect::<Vec<_>>(),
                turn.asker.clone(),
                turn.place,
            )
        };
        let grants = self.store.grants(place.scope()).await?;
        let is_unseen = matches!(live.turn().origin, Origin::Private { .. })
            && !self.settings.get().access.approves(&asker);
        let mut batch: Vec<(Call, Arc<Tool>)> = Vec::new();
        for call in open {
            if batch
                .first()
                .is_some_and(|(first, _)| !(first.read_only && call.read_only))
            {
                break;
            }
            let Some(tool) = self.tool_for(&call).await else {
                live.set_call(
                    call.number,
                    CallState::Denied("the tool is no longer there".into()),
                );
                continue;
            };
            match self.toolbox.judge(&tool, &asker, &place, &grants) {
                Verdict::Closed => live.set_call(
                    call.number,
                    CallState::Denied("this person may not use it here".into()),
                ),
                Verdict::Asks(Approver::Admin { .. }, _) if is_unseen => {
                    live.set_call(call.number, CallState::Denied(UNSEEN.into()))
                }
                Verdict::Asks(approver, _) if call.state != CallState::Approved => {
                    if batch.is_empty() {
                        live.set_call(
                            call.number,
                            CallState::Waiting {
                                since: Timestamp::now(),
                                approver,
                            },
                        );
                    }
                    break;
                }
                _ => batch.push((call, tool)),
            }
        }
        Ok(batch)
    }

    /// After a restart, its server may not have listed it yet.
    async fn tool_for(&self, call: &Call) -> Option<Arc<Tool>> {
        let known = || {
            self.toolbox
                .catalog()
                .get(&call.tool)
                .filter(|tool| tool.read_only == call.read_only)
                .cloned()
        };
        if known().is_none() {
            self.toolbox.server(call.server.as_ref()?)?.settled().await;
        }
        known()
    }

    async fn run_call(&self, live: &Live, call: Call, tool: Arc<Tool>) -> Result<(), Failure> {
        let context = self.context();
        let caller = Watching {
            live,
            number: call.number,
            patience: self.settings.get().limits.approval.0,
        };
        let began = Instant::now();
        let ran = self
            .toolbox
            .run(
                &tool,
                call.arguments,
                || (live.turn().clone(), context * 3 / 4),
                &caller,
            )
            .await;
        let (mut result, failed) = match ran {
            Ran::Done(result) => (result, false),
            Ran::Failed(result) => (result, true),
            Ran::Unknown(reason) => {
                live.set_call(call.number, CallState::Unknown(reason));
                return Ok(live.save().await?);
            }
        };
        let took = began.elapsed();
        let blobs = live.update(|turn| turn.take_in(&mut result, self.longest_material()));
        let kept = self.store.keep_blobs(live.id, &blobs).await;
        live.set_call(
            call.number,
            CallState::Done(Outcome {
                result,
                failed,
                took,
            }),
        );
        kept?;
        Ok(live.save().await?)
    }

    fn context(&self) -> usize {
        self.models.pool().known_profile().map_or_else(
            || self.settings.get().model.context,
            |profile| profile.context,
        )
    }

    /// In bytes: more than could fit the context, however it is tokenized.
    pub fn longest_material(&self) -> usize {
        self.context() * 8
    }
}

fn no_such_tool(frame: &Frame, name: &str) -> String {
    let nearest = text::nearest(
        name,
        frame.catalog.tools.iter().map(|tool| tool.name.as_str()),
    );
    format!(
        "There is no tool called \"{}\". The nearest are: {}.",
        text::line(name, 100),
        nearest[..nearest.len().min(3)].join(", ")
    )
}

struct Watching<'a> {
    live: &'a Live,
    number: u32,
    patience: Duration,
}

#[async_trait::async_trait]
impl Caller for Watching<'_> {
    fn asker(&self) -> Id {
        self.live.turn().asker.id
    }

    fn progress(&self, text: String) {
        self.live.set_call(
            self.number,
            CallState::Started {
                progress: Some(text),
            },
        );
    }

    async fn ask(&self, form: Form) -> FormReply {
        tokio::time::timeout(self.patience, self.live.ask(form))
            .await
            .unwrap_or(FormReply::Cancel)
    }
}
