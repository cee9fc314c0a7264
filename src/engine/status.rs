//! How the engine is doing, for `/status`, `/healthz`, the metrics and `doctor`.

use std::sync::Arc;

use super::Result;
use super::services::Services;
use crate::domain::{ConversationId, Profile, Timing};
use crate::models::{HostStatus, Outage};

pub struct Status {
    /// None until a host has been reached.
    pub model: Option<Arc<Profile>>,
    /// Why no host can serve, if none can.
    pub outage: Option<Outage>,
    /// In the model server's own words, for the operator.
    pub last_error: Option<String>,
    pub hosts: Vec<HostStatus>,
    pub open_questions: usize,
    pub waiting_for_model: usize,
    pub failed_servers: usize,
}

/// What the next prompt in one conversation starts with.
pub struct ContextUse {
    pub model: Arc<Profile>,
    pub tokens: usize,
    /// Whether the model searches the tools, and is not offered them all.
    pub searched: bool,
    /// Those that it searches, or is offered.
    pub tools: usize,
    pub last_answer: Option<Timing>,
}

pub(super) fn status(services: &Services, open_questions: usize) -> Status {
    let model = services.fleet.chat_model();
    Status {
        model: model.known_profile(),
        outage: model.outage(),
        last_error: model.last_error(),
        hosts: model.host_statuses(),
        open_questions,
        waiting_for_model: services.fleet.people_waiting(),
        failed_servers: services.toolbox.failed_servers(),
    }
}

pub(super) async fn context_use(
    services: &Services,
    conversation: ConversationId,
) -> Result<Option<ContextUse>> {
    let model = services.fleet.chat_model();
    let Some(profile) = model.known_profile() else {
        return Ok(None);
    };
    let frame = services.prompts.frame(&profile);
    let (past, _) = services
        .prompts
        .history(&model, &frame, conversation)
        .await?;
    Ok(Some(ContextUse {
        model: profile,
        tokens: past.tokens(),
        searched: frame.searched,
        tools: if frame.searched {
            services.toolbox.catalog().tools.len()
        } else {
            frame.head.tools.len()
        },
        last_answer: past.history().turns.last().map(|(_, turn)| turn.timing),
    }))
}
