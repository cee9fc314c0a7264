//! Tools: MCP servers (this is the only user of rmcp), the built-in ones, and the rules for both.

mod arguments;
pub mod builtin;
mod catalog;
mod guard;
mod mcp;
mod names;
mod policy;
mod search;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

pub use self::builtin::{Builtin, Description};
use self::catalog::Runner;
pub use self::catalog::{Catalog, Tool};
pub use self::mcp::{Listing, PromptInfo, ResourceInfo, Server, State, login};
pub use self::policy::{Reason, Verdict};
pub use self::search::signature;
use crate::config::{Config, Settings};
use crate::domain::{Arguments, Form, FormReply, Id, Material, Person, Place, Turn};
use crate::store::Grant;

/// Whom the tools serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Users {
    /// One person at a terminal, who can read the bot's files anyway.
    Operator,
    Members,
}

/// How a call that was started ended.
#[derive(Debug)]
pub enum Ran {
    Done(Material),
    Failed(Material),
    /// It may have taken effect.
    Unknown(String),
}

impl Ran {
    fn failed(why: impl Into<String>) -> Self {
        Self::Failed(Material::new(why))
    }
}

/// Whoever waits for a call.
#[async_trait::async_trait]
pub trait Caller: Send + Sync {
    fn asker(&self) -> Id;
    fn progress(&self, text: String);
    async fn ask(&self, form: Form) -> FormReply;
}

/// For a request that nobody is there to answer questions about.
pub struct Unattended(pub Id);

#[async_trait::async_trait]
impl Caller for Unattended {
    fn asker(&self) -> Id {
        self.0
    }

    fn progress(&self, _: String) {}

    async fn ask(&self, _: Form) -> FormReply {
        FormReply::Cancel
    }
}

/// What a built-in tool may know of its call.
pub struct Occasion<'a> {
    pub turn: &'a Turn,
    pub toolbox: &'a Toolbox,
    /// How long a result should be at most, in bytes.
    pub page: usize,
}

pub struct Toolbox {
    settings: Settings,
    users: Users,
    builtins: Vec<Arc<Tool>>,
    servers: Mutex<BTreeMap<String, Arc<Server>>>,
    /// Built on demand, and dropped when a server's tools change.
    catalog: watch::Sender<Option<Arc<Catalog>>>,
    started: Instant,
    supervisors: TaskTracker,
}

impl Toolbox {
    /// Starts all servers side by side, and waits for none.
    pub fn start(settings: Settings, users: Users, builtins: Vec<Arc<dyn Builtin>>) -> Self {
        let toolbox = Self {
            settings,
            users,
            builtins: builtins
                .into_iter()
                .map(|builtin| Tool::built_in(builtin).into())
                .collect(),
            servers: Mutex::default(),
            catalog: watch::Sender::new(None),
            started: Instant::now(),
            supervisors: TaskTracker::new(),
        };
        toolbox.reconfigure();
        toolbox
    }

    /// Brings the servers in line with the settings. One that is started as before keeps running.
    pub fn reconfigure(&self) {
        let config = self.settings.get();
        let mut servers = self.servers.lock();
        let mut old = std::mem::take(&mut *servers);
        for (name, wanted) in &config.mcp.servers {
            let server = match old.remove(name) {
                Some(running) if running.is_started_as(wanted) => running,
                replaced => {
                    let server = Arc::new(Server::new(
                        name,
                        wanted,
                        self.settings.clone(),
                        self.catalog.clone(),
                    ));
                    self.supervisors.spawn(server.clone().supervise(replaced));
                    server
                }
            };
            server.set_exposure(self.exposure(wanted, &config));
            servers.insert(name.clone(), server);
        }
        old.into_values().for_each(|removed| {
            drop(
                self.supervisors
                    .spawn(async move { removed.retire().await }),
            )
        });
        self.catalog.send_replace(None);
    }

    fn exposure(&self, server: &crate::config::Server, config: &Config) -> Option<String> {
        guard::exposure(server, config).filter(|_| self.users == Users::Members)
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.servers.lock().values().cloned().collect()
    }

    pub fn failed_servers(&self) -> usize {
        self.servers()
            .iter()
            .filter(|server| matches!(server.state(), State::Failed(_)))
            .count()
    }

    pub fn server(&self, name: &str) -> Option<Arc<Server>> {
        self.servers.lock().get(name).cloned()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        if let Some(catalog) = &*self.catalog.borrow() {
            return catalog.clone();
        }
        let catalog = Arc::new(Catalog::new(
            &self.builtins,
            &self.servers(),
            &self.settings.get(),
        ));
        self.catalog.send_if_modified(|kept| {
            *kept = Some(catalog.clone());
            false
        });
        catalog
    }

    /// Marked as changed whenever the catalog may have.
    pub fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.catalog.subscribe()
    }

    /// Waits for servers that are still on their first start, until `patience` after start-up.
    pub async fn settled(&self, patience: Duration) {
        let deadline = self.started + patience;
        if Instant::now() < deadline {
            for server in self.servers() {
                timeout_at(deadline, server.settled()).await.ok();
            }
        }
    }

    pub fn judge(&self, tool: &Tool, person: &Person, place: &Place, grants: &[Grant]) -> Verdict {
        if !tool
            .server
            .as_ref()
            .is_none_or(|server| self.admits(server, person, place))
        {
            return Verdict::Closed;
        }
        match &tool.runner {
            Runner::BuiltIn(_) => policy::judge_built_in(tool),
            Runner::Mcp(server) | Runner::Resources(server) => {
                match self.settings.get().mcp.servers.get(&server.name) {
                    Some(rules) => policy::judge(tool, rules, server.exposure().is_some(), grants),
                    None => Verdict::Closed,
                }
            }
        }
    }

    /// Whether this person may use this server here.
    pub fn admits(&self, server: &str, person: &Person, place: &Place) -> bool {
        let admits = |rules| {
            self.users == Users::Operator || policy::audience(rules).admits(person, place).is_ok()
        };
        self.settings
            .get()
            .mcp
            .servers
            .get(server)
            .is_some_and(admits)
    }

    /// The arguments as they will be used, or what the model must be told about them.
    pub async fn prepare(
        &self,
        tool: &Tool,
        arguments: Arguments,
        turn: &Turn,
    ) -> Result<Arguments, String> {
        let arguments = arguments::check(tool, arguments)?;
        match &tool.runner {
            Runner::BuiltIn(builtin) => builtin.prepare(arguments, turn).await,
            _ => Ok(arguments),
        }
    }

    /// Dropping the future cancels the call.
    pub async fn run(
        &self,
        tool: &Tool,
        arguments: Arguments,
        occasion: impl FnOnce() -> (Turn, usize),
        caller: &dyn Caller,
    ) -> Ran {
        let mut ran = match &tool.runner {
            Runner::BuiltIn(builtin) => {
                let (turn, page) = occasion();
                let occasion = Occasion {
                    turn: &turn,
                    toolbox: self,
                    page,
                };
                builtin
                    .run(arguments, occasion)
                    .await
                    .map_or_else(|error| Ran::failed(format!("{error:#}")), Ran::Done)
            }
            Runner::Mcp(server) => server.call(&tool.title, arguments, caller).await,
            Runner::Resources(server) => {
                server
                    .read_resource(
                        arguments
                            .get("uri")
                            .and_then(|uri| uri.as_str())
                            .unwrap_or_default(),
                        caller,
                    )
                    .await
            }
        };
        match &mut ran {
            Ran::Done(material) | Ran::Failed(material) => redact(material),
            Ran::Unknown(reason) => crate::config::secrets::redact_in_place(reason),
        }
        ran
    }

    /// Stops every server, and waits until its processes are gone.
    pub async fn close(&self) {
        self.servers().iter().for_each(|server| server.stop());
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

/// Takes every secret out of something that has just come in.
pub fn redact(material: &mut Material) {
    use crate::config::secrets;
    for file in material
        .files
        .extract_if(.., |file| secrets::is_in(&file.data))
    {
        material.text += &format!("\n({} was withheld: it holds a secret)", file.name);
    }
    material
        .files
        .iter_mut()
        .for_each(|file| secrets::redact_in_place(&mut file.name));
    material
        .passing
        .iter_mut()
        .chain([&mut material.text])
        .for_each(secrets::redact_in_place);
    material.length = material.text.len();
}
