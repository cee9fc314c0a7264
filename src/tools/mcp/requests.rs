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
use super::{Server, connect, elicitation};
use crate::domain::{Arguments, Material};
use crate::prompt::{ToolError, results};
use crate::tools::{CallResult, Caller};

const MOST_ROUNDS: usize = 10;
/// However much progress is reported, a call ends after this many times its limit.
const MOST_EXTENSIONS: u32 = 30;

/// Makes requests to one server, for one caller.
pub struct Requests<'a> {
    server: &'a Server,
    caller: &'a dyn Caller,
}

impl<'a> Requests<'a> {
    pub fn new(server: &'a Server, caller: &'a dyn Caller) -> Self {
        Self { server, caller }
    }

    pub(in crate::tools) async fn call(&self, tool: &str, arguments: Arguments) -> CallResult {
        let request = |responses, state| {
            let mut params =
                CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.clone());
            (params.input_responses, params.request_state) = (responses, state);
            CallToolRequest::new(params).into()
        };
        let mut outcome = self.request(request).await;
        if wants_task(&outcome) {
            outcome = self.call_as_task(tool, &arguments).await;
        }
        match outcome {
            Ok(ServerResult::CallToolResult(result)) => {
                let material = Collector::of(result.content)
                    .with_structure(result.structured_content)
                    .finish();
                if result.is_error == Some(true) {
                    CallResult::Failed(material)
                } else {
                    CallResult::Done(material)
                }
            }
            Ok(ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_)) => {
                CallResult::Done(Collector::default().finish())
            }
            Ok(_) => CallResult::Unknown(ToolError::UnreadableReply.to_string()),
            Err(result) => result,
        }
    }

    /// In the 2025-11-25 protocol, a tool may insist on being started first and asked for its
    /// result afterwards.
    async fn call_as_task(
        &self,
        tool: &str,
        arguments: &Arguments,
    ) -> Result<ServerResult, CallResult> {
        let custom = |method, params: Value| {
            move |_, _| {
                ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.clone())))
            }
        };
        let started = self
            .request(custom(
                "tools/call",
                json!({"name": tool, "arguments": arguments, "task": {}}),
            ))
            .await?;
        match &json!(started)["task"]["taskId"] {
            Value::Null => Ok(started),
            task => {
                self.request(custom("tasks/result", json!({"taskId": task})))
                    .await
            }
        }
    }

    /// With no `uri`, lists them. Only what the server lists can be read.
    pub async fn read_resource(&self, uri: &str) -> CallResult {
        let listing = self.server.listing();
        if !listing
            .resources
            .iter()
            .any(|resource| resource.covers(uri))
            || uri.is_empty()
        {
            let all: String = listing
                .resources
                .iter()
                .map(|one| results::resource_line(&one.uri, &one.name))
                .collect();
            return match uri {
                "" => CallResult::Done(Material::new(results::resource_list(&all))),
                _ => CallResult::Failed(ToolError::NoSuchResource(all).into()),
            };
        }
        let request = |responses, state| {
            let mut params = ReadResourceRequestParams::new(uri);
            (params.input_responses, params.request_state) = (responses, state);
            ReadResourceRequest::new(params).into()
        };
        match self.request(request).await {
            Ok(ServerResult::ReadResourceResult(result)) => {
                CallResult::Done(Collector::of_resources(result.contents).finish())
            }
            Ok(_) => CallResult::Failed(ToolError::UnreadableReply.into()),
            Err(result) => result,
        }
    }

    pub async fn get_prompt(&self, name: &str, arguments: Arguments) -> CallResult {
        let request = |responses, state| {
            let mut params = GetPromptRequestParams::new(name).with_arguments(arguments.clone());
            (params.input_responses, params.request_state) = (responses, state);
            GetPromptRequest::new(params).into()
        };
        match self.request(request).await {
            Ok(ServerResult::GetPromptResult(result)) => CallResult::Done(
                Collector::of(result.messages.into_iter().map(|message| message.content)).finish(),
            ),
            Ok(_) => CallResult::Failed(ToolError::UnreadableReply.into()),
            Err(result) => result,
        }
    }

    /// The server's suggestions for a prompt's argument, if it has any and is quick about it.
    pub async fn complete(&self, prompt: &str, argument: &str, typed: &str) -> Vec<String> {
        let Some(peer) = self.server.peer_if_running() else {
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

    /// In the newer protocol a server that needs input says so in its result, and the request is
    /// made again.
    async fn request(
        &self,
        request: impl Fn(Option<InputResponses>, Option<String>) -> ClientRequest,
    ) -> Result<ServerResult, CallResult> {
        let peer = self
            .server
            .peer()
            .await
            .map_err(|down| CallResult::Failed(down.into()))?;
        let _in_use = self.server.in_use.read().await;
        let mut responses = InputResponses::new();
        let mut state = None;
        for _ in 0..MOST_ROUNDS {
            let given = Some(std::mem::take(&mut responses)).filter(|given| !given.is_empty());
            let wanted = match self.round(&peer, request(given, state)).await {
                Ok(ServerResult::InputRequiredResult(wanted)) => wanted,
                Ok(result) => return Ok(result),
                Err(error) => return Err(self.outcome_of(&error)),
            };
            for (key, input) in wanted.input_requests.into_iter().flatten() {
                let InputRequest::Elicitation(question) = input else {
                    return Err(CallResult::Failed(ToolError::UnsupportedQuestion.into()));
                };
                responses.insert(
                    key,
                    json!(elicitation::ask(&self.server.name, question.params, self.caller).await),
                );
            }
            if responses.is_empty() {
                sleep(Duration::from_millis(250)).await;
            }
            state = wanted.request_state;
        }
        Err(CallResult::Unknown(ToolError::TooManyQuestions.to_string()))
    }

    async fn round(
        &self,
        peer: &Peer<RoleClient>,
        request: ClientRequest,
    ) -> Result<ServerResult, ServiceError> {
        let handle = peer
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await?;
        let (events, mut incoming) = mpsc::channel(16);
        let id = handle.id.clone();
        let progress = handle.progress_token.clone();
        self.server.client.in_flight.lock().push(InFlight {
            id: id.clone(),
            progress,
            asker: self.caller.asker(),
            asking: false,
            events,
        });
        let mut open = OpenRequest {
            server: self.server,
            peer,
            id,
            answered: false,
        };

        let limit = self.server.call_limit().0;
        let mut response = std::pin::pin!(handle.await_response());
        let longest = limit * MOST_EXTENSIONS;
        let mut expired = std::pin::pin!(sleep(longest));
        loop {
            let event = tokio::select! {
                response = &mut response => {
                    open.answered = true;
                    return response;
                }
                Some(event) = incoming.recv() => event,
                () = sleep(limit) => return Err(ServiceError::Timeout { timeout: limit }),
                () = &mut expired => return Err(ServiceError::Timeout { timeout: longest }),
            };
            match event {
                Event::Progress(said) => self.caller.progress(said),
                Event::Question(question, mut answer) => {
                    open.set_asking(true);
                    let asking = elicitation::ask(&self.server.name, *question, self.caller);
                    tokio::select! {
                        reply = asking => drop(answer.send(reply)),
                        () = answer.closed() => {}
                    }
                    open.set_asking(false);
                }
            }
        }
    }

    fn outcome_of(&self, error: &ServiceError) -> CallResult {
        let why = connect::explain(self.server, error);
        if let ServiceError::McpError(refusal) = error {
            return if was_cut_off(refusal) {
                CallResult::Unknown(why)
            } else {
                CallResult::Failed(Material::new(why))
            };
        }
        // A server that cannot even list its tools is then restarted.
        self.server.client.lists_changed.notify_one();
        if connect::never_arrived(error) {
            let server = self.server.name.clone();
            CallResult::Failed(ToolError::NotDelivered { server, why }.into())
        } else {
            CallResult::Unknown(why)
        }
    }
}

/// Bridges report a lost connection or a time-out with these codes. rmcp reports a lost session as
/// an internal error, which only its words tell from a server's own.
fn was_cut_off(error: &rmcp::ErrorData) -> bool {
    let is_lost_session =
        error.code == ErrorCode::INTERNAL_ERROR && error.message.to_lowercase().contains("session");
    matches!(error.code.0, -32001..=-32000) || is_lost_session
}

/// rmcp drops the mark that such a tool has in its listing, so this goes by the SDK's refusal.
fn wants_task(outcome: &Result<ServerResult, CallResult>) -> bool {
    let said = match outcome {
        Ok(ServerResult::CallToolResult(result)) if result.is_error == Some(true) => result
            .content
            .first()
            .and_then(|block| block.as_text())
            .map(|block| &block.text),
        Err(CallResult::Failed(refusal)) => Some(&refusal.text),
        _ => None,
    };
    said.is_some_and(|said| {
        said.starts_with("MCP error -32601: Tool ") && said.contains("requires task augmentation")
    })
}

/// A request in flight. If it is dropped unanswered, the server is told.
struct OpenRequest<'a> {
    server: &'a Server,
    peer: &'a Peer<RoleClient>,
    id: RequestId,
    answered: bool,
}

impl OpenRequest<'_> {
    fn set_asking(&self, asking: bool) {
        let mut in_flight = self.server.client.in_flight.lock();
        if let Some(request) = in_flight.iter_mut().find(|one| one.id == self.id) {
            request.asking = asking;
        }
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        self.server
            .client
            .in_flight
            .lock()
            .retain(|one| one.id != self.id);
        if !self.answered {
            let peer = self.peer.clone();
            let notice = CancelledNotificationParam::new(Some(self.id.clone()), None);
            tokio::spawn(async move {
                timeout(Duration::from_secs(5), peer.notify_cancelled(notice)).await
            });
        }
    }
}
