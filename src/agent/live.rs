//! A turn that is being answered. The loop changes it, and front ends watch it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

use crate::domain::{Activity, CallState, Form, FormReply, Id, Turn};
use crate::store::{self, Store};

pub struct Live {
    pub id: Id,
    pub(super) began: Instant,
    state: watch::Sender<Turn>,
    store: Store,
    /// One form is shown at a time.
    asking: tokio::sync::Mutex<()>,
    asked: AtomicBool,
    form_reply: Mutex<Option<oneshot::Sender<FormReply>>>,
}

impl Live {
    pub fn new(turn: Turn, store: Store) -> Self {
        Self {
            id: turn.id,
            began: Instant::now(),
            state: watch::Sender::new(turn),
            store,
            asking: Default::default(),
            asked: AtomicBool::new(false),
            form_reply: Mutex::default(),
        }
    }

    /// Not to be held across an `await`.
    pub fn turn(&self) -> watch::Ref<'_, Turn> {
        self.state.borrow()
    }

    pub fn watch(&self) -> watch::Receiver<Turn> {
        self.state.subscribe()
    }

    pub fn update<T: Default>(&self, change: impl FnOnce(&mut Turn) -> T) -> T {
        let mut result = T::default();
        self.state.send_modify(|turn| result = change(turn));
        result
    }

    pub fn set_activity(&self, activity: Activity) {
        self.state.send_if_modified(|turn| {
            std::mem::replace(&mut turn.activity, activity) != turn.activity
        });
    }

    pub async fn save(&self) -> store::Result<()> {
        let record = serde_json::to_string(&*self.turn())?;
        self.store.save(self.id, record).await
    }

    pub(super) fn set_call(&self, number: u32, state: CallState) {
        self.update(|turn| turn.call_mut(number).map(|call| call.state = state));
    }

    /// Moves a waiting call on. Of several who try, only the first succeeds.
    pub fn decide(&self, number: u32, state: CallState) -> bool {
        self.state.send_if_modified(|turn| {
            let waiting = turn
                .call_mut(number)
                .filter(|call| matches!(call.state, CallState::Waiting { .. }));
            waiting.map(|call| call.state = state).is_some()
        })
    }

    /// Shows `form` until it is answered or this future is dropped.
    pub(super) async fn ask(&self, mut form: Form) -> FormReply {
        struct Shown<'a>(&'a Live);
        impl Drop for Shown<'_> {
            fn drop(&mut self) {
                self.0.set_activity(Activity::Working);
            }
        }
        let _only_one = self.asking.lock().await;
        let (reply, replied) = oneshot::channel();
        *self.form_reply.lock() = Some(reply);
        self.update(|turn| {
            form.number = turn.next_number();
            turn.activity = Activity::Asking(form);
        });
        self.asked.store(true, Ordering::Relaxed);
        let _shown = Shown(self);
        replied.await.unwrap_or(FormReply::Cancel)
    }

    /// Whether a form has been shown since the last time that this was asked.
    pub(super) fn has_asked(&self) -> bool {
        self.asked.swap(false, Ordering::Relaxed)
    }

    pub fn form(&self, number: u32) -> Option<Form> {
        match &self.turn().activity {
            Activity::Asking(form) if form.number == number => Some(form.clone()),
            _ => None,
        }
    }

    /// False if that form is no longer open.
    pub fn answer_form(&self, number: u32, reply: FormReply) -> bool {
        self.form(number)
            .and_then(|_| self.form_reply.lock().take())
            .is_some_and(|open| open.send(reply).is_ok())
    }
}
