//! What a server sends unasked, and its way to the request that it is about.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationCapability, Implementation, ProgressNotificationParam, ProgressToken,
    ProtocolVersion, RequestId,
};
use rmcp::service::{InboundStreamOrigin, NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::config::secrets;
use crate::domain::UserId;
use crate::text;

pub enum Event {
    Progress(String),
    Question(Box<ElicitRequestParams>, oneshot::Sender<ElicitResult>),
}

pub struct InFlight {
    pub id: RequestId,
    pub progress: ProgressToken,
    pub asker: UserId,
    /// It is waiting for its asker already, so the next question is not likely to be its own.
    pub asking: bool,
    pub events: mpsc::Sender<Event>,
}

#[derive(Clone, Default)]
pub struct Handler {
    pub in_flight: Arc<Mutex<Vec<InFlight>>>,
    pub lists_changed: Arc<Notify>,
}

impl Handler {
    /// Over stdio, the older protocol does not say which request a question belongs to. The one
    /// that asked cannot end, so this waits until the others have, rather than show one person's
    /// question to another.
    async fn addressee(&self, request: Option<&RequestId>) -> Option<mpsc::Sender<Event>> {
        loop {
            {
                let in_flight = self.in_flight.lock();
                let mut candidates: Vec<_> = in_flight
                    .iter()
                    .filter(|one| request.is_none_or(|id| *id == one.id))
                    .collect();
                if candidates.iter().any(|one| !one.asking) {
                    candidates.retain(|one| !one.asking);
                }
                let first = candidates.first()?;
                if candidates.iter().all(|one| one.asker == first.asker) {
                    return Some(first.events.clone());
                }
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn relay(
        &self,
        question: ElicitRequestParams,
        request: Option<&RequestId>,
    ) -> Option<ElicitResult> {
        let events = timeout(Duration::from_secs(30), self.addressee(request))
            .await
            .ok()??;
        let (answer, answered) = oneshot::channel();
        events
            .try_send(Event::Question(question.into(), answer))
            .ok()?;
        answered.await.ok()
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = Some(
            ElicitationCapability::new()
                .with_form(Default::default())
                .with_url(Default::default()),
        );
        let name = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        // For `initialize`, which only the older protocol has.
        ClientConfig::new(capabilities, name).with_protocol_version(ProtocolVersion::V_2025_11_25)
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let request = match context.extensions.get() {
            Some(InboundStreamOrigin::OutboundRequest(id)) => Some(id),
            _ => None,
        };
        let answer = context
            .ct
            .run_until_cancelled(self.relay(question, request))
            .await
            .flatten();
        Ok(answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_progress(
        &self,
        report: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let share = report
            .total
            .filter(|total| *total > 0.0)
            .map(|total| format!("{:.0}%", report.progress / total * 100.0));
        let said = format!(
            "{} {}",
            share.unwrap_or_default(),
            report.message.unwrap_or_default()
        );
        if let Some(request) = self
            .in_flight
            .lock()
            .iter()
            .find(|request| request.progress == report.progress_token)
        {
            request
                .events
                .try_send(Event::Progress(text::line(&secrets::redact(&said), 80)))
                .ok();
        }
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }

    async fn on_resource_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.lists_changed.notify_one();
    }
}
