//! Plain data: a turn, its steps, their calls and outcomes. Stored as JSON, so fields are a format.

pub mod access;
mod call;
mod form;
mod material;
mod people;
mod report;

use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

pub use self::call::{Approver, Arguments, Call, CallState, Outcome};
pub use self::form::{Field, FieldKind, Form, FormReply};
pub use self::material::{Blob, File, Material};
pub use self::people::{Id, Person, Place};
use crate::text;

/// One question, the steps taken for it, and its ending.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// Given by the store.
    #[serde(skip)]
    pub id: Id,
    /// The message or interaction that asked. Each is answered once.
    pub source: Id,
    pub origin: Origin,
    pub place: Place,
    pub asker: Person,
    pub asked_at: Timestamp,
    /// As the model is told it. Stored, so that a change of time zone leaves the past alone.
    pub local_time: String,
    pub question: Question,
    pub steps: Vec<Step>,
    pub ending: Option<Ending>,
    pub timing: Timing,
    /// How often it has been answered afresh.
    pub attempt: u32,
    /// Calls and materials are numbered from this, and no number is used twice.
    pub last_number: u32,
    #[serde(skip)]
    pub activity: Activity,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Terminal,
    /// A message, to which the answer is a reply.
    Message,
    /// A message in the parent of the thread that was opened for the answer.
    ThreadStart,
    /// A command whose answer only the asker sees, through the interaction's token.
    Private {
        token: String,
    },
    Schedule,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    pub enclosures: Vec<Enclosure>,
    /// Of the message as it was written, to tell an edit from a link that unfurls.
    pub digest: u64,
    /// Tools that match the question, when the catalog is too big to offer whole.
    pub suggestions: Option<String>,
}

impl From<Material> for Question {
    /// For a prompt that a server wrote.
    fn from(Material { text, files, .. }: Material) -> Self {
        let enclose = |file: File| Enclosure {
            title: format!("The file {}", file.name),
            content: Ok(Material {
                files: vec![file],
                ..Material::default()
            }),
        };
        Self {
            text,
            enclosures: files.into_iter().map(enclose).collect(),
            ..Self::default()
        }
    }
}

/// Something that the question points at: a file, or another message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enclosure {
    pub title: String,
    /// What it holds, or why it could not be read.
    pub content: Result<Material, String>,
}

/// One reply of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub text: String,
    pub calls: Vec<Call>,
    /// Handed back to the model within the turn, and never stored or shown.
    #[serde(skip)]
    pub thinking: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Answered,
    /// Answered, until the model ran out of room.
    CutShort,
    Stopped,
    /// With one plain line for the asker.
    Failed(String),
}

/// What a turn is doing at this moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Activity {
    #[default]
    Working,
    /// Behind an earlier question in its conversation.
    Following,
    /// Waiting for the model; 1 is next.
    Queued(usize),
    /// The model cannot be asked yet, for this reason.
    Delayed(String),
    /// The reply so far.
    Writing(String),
    /// A tool has a question for the asker.
    Asking(Form),
}

/// Where a turn's time went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub queue: Duration,
    pub load: Duration,
    pub prompt: Duration,
    pub writing: Duration,
    pub tools: Duration,
    pub first_word: Option<Duration>,
    /// The size of the latest prompt.
    pub prompt_tokens: usize,
    /// Of all its prompts, the tokens that the host should have had cached, and those it had not.
    pub cached_tokens: usize,
    pub read_tokens: usize,
    pub written_tokens: usize,
}

impl std::fmt::Display for Timing {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [queue, load, prompt, writing, tools] =
            [self.queue, self.load, self.prompt, self.writing, self.tools].map(text::duration);
        write!(
            f,
            "queue {queue}, model load {load}, prompt {prompt}, writing {writing}, tools {tools}"
        )
    }
}

impl Turn {
    pub fn new(
        source: Id,
        origin: Origin,
        place: Place,
        asker: Person,
        at: &ZonedDateTime,
        question: Question,
    ) -> Self {
        let local_time = at.strftime("%a %Y-%m-%d %H:%M").to_string();
        Self {
            source,
            origin,
            place,
            asker,
            asked_at: at.timestamp(),
            local_time,
            question,
            ..Self::default()
        }
    }

    /// A channel is one conversation, and each person's private questions there are another.
    pub fn conversation(&self) -> Id {
        match self.origin {
            Origin::Private { .. } => self.place.channel.private_to(self.asker.id),
            _ => self.place.channel,
        }
    }

    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub fn calls(&self) -> impl DoubleEndedIterator<Item = &Call> {
        self.steps.iter().flat_map(|step| &step.calls)
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        self.steps.iter_mut().flat_map(|step| &mut step.calls)
    }

    pub fn call_mut(&mut self, number: u32) -> Option<&mut Call> {
        self.calls_mut().find(|call| call.number == number)
    }

    pub fn waiting_call(&self) -> Option<&Call> {
        self.calls()
            .find(|call| matches!(call.state, CallState::Waiting { .. }))
    }

    pub fn waits_for_person(&self) -> bool {
        self.waiting_call().is_some() || matches!(self.activity, Activity::Asking(_))
    }

    /// Enclosures and results, oldest first.
    pub fn materials(&self) -> impl Iterator<Item = &Material> {
        let enclosed = self
            .question
            .enclosures
            .iter()
            .filter_map(|enclosure| enclosure.content.as_ref().ok());
        enclosed.chain(
            self.calls()
                .filter_map(|call| Some(&call.outcome()?.result)),
        )
    }

    pub fn materials_mut(&mut self) -> impl Iterator<Item = &mut Material> {
        let enclosed = self
            .question
            .enclosures
            .iter_mut()
            .filter_map(|enclosure| enclosure.content.as_mut().ok());
        let calls = self.steps.iter_mut().flat_map(|step| &mut step.calls);
        enclosed.chain(calls.filter_map(|call| match &mut call.state {
            CallState::Done(outcome) => Some(&mut outcome.result),
            _ => None,
        }))
    }

    /// The files that its tools returned.
    pub fn result_files(&self) -> impl Iterator<Item = &File> {
        self.calls()
            .filter_map(Call::outcome)
            .flat_map(|outcome| &outcome.result.files)
    }

    /// All that the model has said to the asker, the reply in progress included.
    pub fn answer(&self) -> String {
        let draft = if let Activity::Writing(draft) = &self.activity {
            draft.as_str()
        } else {
            ""
        };
        let parts = self
            .steps
            .iter()
            .map(|step| step.text.as_str())
            .chain([draft]);
        parts
            .map(str::trim_end)
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    pub fn may_have_changed_something(&self) -> bool {
        self.calls().any(Call::may_have_changed_something)
    }

    /// Numbers `material`, and keeps at most `longest` bytes of its text. Returns what must be stored beside the turn.
    pub fn take_in(&mut self, material: &mut Material, longest: usize) -> Vec<Blob> {
        material.number = self.next_number();
        material
            .files
            .iter_mut()
            .for_each(|file| file.number = self.next_number());
        let files: Vec<_> = material
            .files
            .iter()
            .map(|file| (file.number, file.data.clone()))
            .collect();
        files.into_iter().chain(material.shorten(longest)).collect()
    }

    /// Readies an ended turn to be answered again. Steps that may have changed something stay.
    pub fn reopen(&mut self) {
        let changed = self
            .steps
            .iter()
            .rposition(|step| step.calls.iter().any(Call::may_have_changed_something));
        self.steps.truncate(changed.map_or(0, |last| last + 1));
        self.ending = None;
        self.timing = Timing::default();
        self.attempt += 1;
    }

    /// For a question that was edited before anything came of it.
    pub fn start_over(&mut self) {
        self.steps.clear();
        self.activity = Activity::Working;
    }

    /// Ends the turn, leaving no call without an outcome.
    pub fn end(&mut self, ending: Ending) {
        if let Activity::Writing(text) = std::mem::take(&mut self.activity)
            && ending == Ending::Stopped
        {
            self.steps.push(Step {
                text,
                ..Step::default()
            });
        }
        for call in self.calls_mut().filter(|call| call.is_open()) {
            call.state = match call.state {
                CallState::Started { .. } => {
                    CallState::Unknown("it was stopped while it ran".into())
                }
                _ => CallState::Denied("the turn ended first".into()),
            };
        }
        self.ending = Some(ending);
    }
}
