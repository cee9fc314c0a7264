//! Calls, prompts and resource reads: with progress, time-outs, cancellation and questions back.

use std::time::Duration;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CancelledNotificationParam, ClientRequest,
    CustomRequest, ErrorCode, GetPromptRequest, GetPromptRequestParams, InputRequest,
    InputResponses, ReadResourceRequest, ReadResourceRequestParams, RequestId, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::client::{Event, InFlight};
use super::content::Collector;
use super::{Server, State, connect, elicitation};
use crate::domain::{Arguments, Material};
use crate::tools::{Caller, Ran};

const MOST_ROUNDS: usize = 10;
/// However much progress is reported, a call ends after this many times its limit.
const MOST_EXTENSIONS: u32 = 30;

impl Server {
    pub(in crate::tools) async fn call(
        &self,
        tool: &str,
        arguments: Arguments,
        caller: &dyn Caller,
    ) -> Ran {
        let request = |responses, state| {
            let mut params =
                CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.clone());
            (params.input_responses, params.request_state) = (responses, state);
            CallToolRequest::new(params).into()
        };
        let mut outcome = self.request(request, caller).await;
        if wants_task(&outcome) {
            outcome = self.call_as_task(tool, &arguments, caller).await;
        }
        match outcome {
            Ok(ServerResult::CallToolResult(result)) => {
                let material = Collector::of(result.content)
                    .with_structure(result.structured_content)
                    .finish();
                if result.is_error == Some(true) {
                    Ran::Failed(material)
                } else {
                    Ran::Done(material)
                }
            }
            Ok(ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_)) => {
                Ran::Done(Collector::default().finish())
            }
            Ok(_) => Ran::Unknown("its reply could not be read".into()),
            Err(ran) => ran,
        }
    }

    /// In the 2025-11-25 protocol, a tool may insist on being started first and asked for its result afterwards.
    async fn call_as_task(
        &self,
        tool: &str,
        arguments: &Arguments,
        caller: &dyn Caller,
    ) -> Result<ServerResult, Ran> {
        let custom = |method, params: Value| {
            move |_, _| {
                ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.clone())))
            }
        };
        let started = self
            .request(
                custom(
                    "tools/call",
                    json!({"name": tool, "arguments": arguments, "task": {}}),
                ),
                caller,
            )
            .await?;
        match &json!(started)["task"]["taskId"] {
            Value::Null => Ok(started),
            task => {
                self.request(custom("tasks/result", json!({"taskId": task})), caller)
                    .await
            }
        }
    }

    /// With no `uri`, lists them. Only what the server lists can be read.
    pub async fn read_resource(&self, uri: &str, caller: &dyn Caller) -> Ran {
        let listing = self.listing();
        if !listing
            .resources
            .iter()
            .any(|resource| resource.covers(uri))
            || uri.is_empty()
        {
            let all: String = listing
                .resources
                .iter()
                .map(|one| format!("\n{} ({})", one.uri, one.name))
                .collect();
            return match uri {
                "" => Ran::Done(Material::new(format!("Resources:{all}"))),
                _ => Ran::failed(format!("There is no such resource. There are:{all}")),
            };
        }
        let request = |responses, state| {
            let mut params = ReadResourceRequestParams::new(uri);
            (params.input_responses, params.request_state) = (responses, state);
            ReadResourceRequest::new(params).into()
        };
        match self.request(request, caller).await {
            Ok(ServerResult::ReadResourceResult(result)) => {
                Ran::Done(Collector::of_resources(result.contents).finish())
            }
            Ok(_) => Ran::failed("its reply could not be read"),
            Err(ran) => ran,
        }
    }

    pub async fn get_prompt(&self, name: &str, arguments: Arguments, caller: &dyn Caller) -> Ran {
        let request = |responses, state| {
            let mut params = GetPromptRequestParams::new(name).with_arguments(arguments.clone());
            (params.input_responses, params.request_state) = (responses, state);
            GetPromptRequest::new(params).into()
        };
        match self.request(request, caller).await {
            Ok(ServerResult::GetPromptResult(result)) => Ran::Done(
                Collector::of(result.messages.into_iter().map(|message| message.content)).finish(),
            ),
            Ok(_) => Ran::failed("its reply could not be read"),
            Err(ran) => ran,
        }
    }

    /// The server's suggestions for a prompt's argument, if it has any and is quick about it.
    pub async fn complete(&self, prompt: &str, argument: &str, typed: &str) -> Vec<String> {
        let State::Ready(peer) = self.state() else {
            return Vec::new();
        };
        if peer
            .peer_info()
            .is_none_or(|info| info.capabilities.completions.is_none())
        {
            return Vec::new();
        }
        let suggested = timeout(
            Duration::from_secs(2),
            peer.complete_prompt_simple(prompt, argument, typed),
        )
        .await;
        suggested.ok().and_then(Result::ok).unwrap_or_default()
    }

    /// In the newer protocol a server that needs input says so in its result, and the request is made again.
    async fn request(
        &self,
        request: impl Fn(Option<InputResponses>, Option<String>) -> ClientRequest,
        caller: &dyn Caller,
    ) -> Result<ServerResult, Ran> {
        let peer = self.peer().await.map_err(|why| {
            Ran::failed(format!("The server {} is not running: {why}", self.name))
        })?;
        let _in_use = self.in_use.read().await;
        let (mut responses, mut state) = (InputResponses::new(), None);
        for _ in 0..MOST_ROUNDS {
            let given = Some(std::mem::take(&mut responses)).filter(|given| !given.is_empty());
            let wanted = match self.round(&peer, request(given, state), caller).await {
                Ok(ServerResult::InputRequiredResult(wanted)) => wanted,
                Ok(result) => return Ok(result),
                Err(error) => return Err(self.outcome_of(&error)),
            };
            for (key, input) in wanted.input_requests.into_iter().flatten() {
                let InputRequest::Elicitation(question) = input else {
                    return Err(Ran::failed(
                        "The tool asked for sampling or roots, which are not offered.",
                    ));
                };
                responses.insert(
                    key,
                    json!(elicitation::ask(&self.name, question.params, caller).await),
                );
            }
            if responses.is_empty() {
                sleep(Duration::from_millis(250)).await;
            }
            state = wanted.request_state;
        }
        Err(Ran::Unknown("it kept asking for more".into()))
    }

    async fn round(
        &self,
        peer: &Peer<RoleClient>,
        request: ClientRequest,
        caller: &dyn Caller,
    ) -> Result<ServerResult, ServiceError> {
        let handle = peer
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await?;
        let (events, mut incoming) = mpsc::channel(16);
        let (id, progress) = (handle.id.clone(), handle.progress_token.clone());
        self.client.in_flight.lock().push(InFlight {
            id: id.clone(),
            progress,
            asker: caller.asker(),
            asking: false,
            events,
        });
        let mut open = Open {
            server: self,
            peer,
            id,
            answered: false,
        };

        let limit = self.call_limit().0;
        let mut response = std::pin::pin!(handle.await_response());
        let mut longest = std::pin::pin!(sleep(limit * MOST_EXTENSIONS));
        loop {
            let event = tokio::select! {
                response = &mut response => {
                    open.answered = true;
                    return response;
                }
                Some(event) = incoming.recv() => event,
                () = sleep(limit) => return Err(ServiceError::Timeout { timeout: limit }),
                () = &mut longest => return Err(ServiceError::Timeout { timeout: limit * MOST_EXTENSIONS }),
            };
            match event {
                Event::Progress(said) => caller.progress(said),
                Event::Question(question, mut answer) => {
                    open.set_asking(true);
                    tokio::select! {
                        reply = elicitation::ask(&self.name, *question, caller) => drop(answer.send(reply)),
                        () = answer.closed() => {}
                    }
                    open.set_asking(false);
                }
            }
        }
    }

    fn outcome_of(&self, error: &ServiceError) -> Ran {
        if let ServiceError::McpError(refusal) = error {
            // Bridges report a lost connection or a time-out with these codes, and rmcp a lost session in these words.
            let is_cut_off = matches!(refusal.code.0, -32001..=-32000)
                || (refusal.code == ErrorCode::INTERNAL_ERROR
                    && refusal.message.to_lowercase().contains("session"));
            return if is_cut_off {
                Ran::Unknown(self.explain(error))
            } else {
                Ran::failed(self.explain(error))
            };
        }
        // A server that cannot even list its tools is then restarted.
        self.client.lists_changed.notify_one();
        match error {
            ServiceError::Timeout { timeout } => Ran::Unknown(format!(
                "no answer within {}",
                humantime::format_duration(*timeout)
            )),
            _ if connect::never_arrived(error) => {
                Ran::failed(format!("The server {}: {}", self.name, self.explain(error)))
            }
            _ => Ran::Unknown(self.explain(error)),
        }
    }
}

/// rmcp drops the mark that such a tool has in its listing, so this goes by the SDK's refusal.
fn wants_task(outcome: &Result<ServerResult, Ran>) -> bool {
    let said = match outcome {
        Ok(ServerResult::CallToolResult(result)) if result.is_error == Some(true) => result
            .content
            .first()
            .and_then(|block| block.as_text())
            .map(|block| &block.text),
        Err(Ran::Failed(refusal)) => Some(&refusal.text),
        _ => None,
    };
    said.is_some_and(|said| {
        said.starts_with("MCP error -32601: Tool ") && said.contains("requires task augmentation")
    })
}

/// A request in flight. If it is dropped unanswered, the server is told.
struct Open<'a> {
    server: &'a Server,
    peer: &'a Peer<RoleClient>,
    id: RequestId,
    answered: bool,
}

impl Open<'_> {
    fn set_asking(&self, asking: bool) {
        self.server
            .client
            .in_flight
            .lock()
            .iter_mut()
            .filter(|one| one.id == self.id)
            .for_each(|one| one.asking = asking);
    }
}

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.server
            .client
            .in_flight
            .lock()
            .retain(|one| one.id != self.id);
        if !self.answered {
            let (peer, notice) = (
                self.peer.clone(),
                CancelledNotificationParam::new(Some(self.id.clone()), None),
            );
            tokio::spawn(async move {
                timeout(Duration::from_secs(5), peer.notify_cancelled(notice)).await
            });
        }
    }
}
