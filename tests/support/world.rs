//! Starts the fakes, and runs the binary against them.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::discord::{Discord, GENERAL, TOKEN};
use super::{Model, Request, Step, eventually, gateway, http, rest};

const BINARY: &str = env!("CARGO_BIN_EXE_packllama");

pub struct World {
    /// Written as TOML at each start and reload.
    pub config: Value,
    pub env: Vec<(String, String)>,
    pub model_url: String,
    discord: Arc<Mutex<Discord>>,
    model: Arc<Mutex<Model>>,
    home: tempfile::TempDir,
    daemon: Option<Child>,
}

pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl World {
    /// With one MCP server, called `t`.
    pub async fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let discord = Arc::new(Mutex::new(Discord::new()));
        let for_gateway = discord.clone();
        let for_rest = discord.clone();
        let gateway = http::listen(move |stream| gateway::serve(for_gateway.clone(), stream)).await;
        discord.lock().gateway_url = format!("ws://{gateway}");
        let (proxy, certificate) = http::proxy(Arc::new(move |request| {
            Box::pin(rest::serve(for_rest.clone(), request))
        }))
        .await;
        let ((model, model_url), at) = (Model::start().await, |name| {
            home.path().join(name).display().to_string()
        });
        std::fs::write(at("ca.pem"), certificate).unwrap();
        let tool_server = crate::tool_server_program();
        let config = json!({
            "data_dir": "data", "time_zone": "UTC", "ollama": {"hosts": [model_url]},
            "mcp": {"servers": {"t": {"command": tool_server, "args": [at("calls.jsonl")]}}},
        });
        let env = [
            ("HOME", at("")),
            ("HTTPS_PROXY", proxy),
            ("SSL_CERT_FILE", at("ca.pem")),
            ("DISCORD_TOKEN", TOKEN.into()),
        ];
        let env = env
            .into_iter()
            .chain([("PATH", std::env::var("PATH").unwrap())])
            .map(|(name, value)| (name.into(), value))
            .collect();
        Self {
            config,
            env,
            model_url,
            discord,
            model,
            home,
            daemon: None,
        }
    }

    pub async fn started() -> Self {
        Self::with(json!({})).await
    }

    /// Started, with `more` laid over the configuration.
    pub async fn with(more: Value) -> Self {
        let mut world = Self::new().await;
        world.configure(more);
        world.start().await;
        world
    }

    pub fn configure(&mut self, more: Value) {
        fn lay_over(base: &mut Value, more: Value) {
            match more {
                Value::Object(fields) if base.is_object() => fields
                    .into_iter()
                    .for_each(|(key, value)| lay_over(&mut base[key], value)),
                other => *base = other,
            }
        }
        lay_over(&mut self.config, more);
    }

    pub fn configure_server(&mut self, more: Value) {
        self.configure(json!({"mcp": {"servers": {"t": more}}}));
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub fn discord(&self) -> MutexGuard<'_, Discord> {
        self.discord.lock()
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock()
    }

    pub fn script(&self, steps: impl IntoIterator<Item = Step>) {
        self.model().script(steps);
    }

    /// Without the warm-ups.
    pub fn prompts(&self) -> Vec<Request> {
        self.model()
            .requests
            .iter()
            .filter(|request| !request.is_warm_up())
            .cloned()
            .collect()
    }

    pub fn prompt(&self) -> Request {
        self.prompts().pop().expect("the model was asked")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path(name)).unwrap_or_default()).into()
    }

    pub fn log(&self) -> String {
        self.read("log")
    }

    /// Every byte in the data folder.
    pub fn stored(&self) -> String {
        std::fs::read_dir(self.path("data"))
            .unwrap()
            .map(|file| self.read(file.unwrap().path().to_str().unwrap()))
            .collect()
    }

    /// What the MCP server noted under this name.
    pub fn calls(&self, tool: &str) -> Vec<Value> {
        let all = self.read("calls.jsonl");
        all.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|call| call["tool"] == tool)
            .collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.write("config.toml", toml::to_string(&self.config).unwrap());
        let mut command = Command::new(BINARY);
        command
            .args(arguments)
            .current_dir(self.home.path())
            .env_clear()
            .env("PACKLLAMA_CONFIG", "config.toml")
            .envs(self.env.clone());
        command
    }

    /// Runs a subcommand to its end.
    pub async fn run(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        let mut command = tokio::process::Command::from(self.command(arguments));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_ref())
            .await
            .ok();
        let output = tokio::time::timeout(super::PATIENCE * 10, child.wait_with_output())
            .await
            .unwrap()
            .unwrap();
        let text = |bytes| {
            String::from_utf8(bytes)
                .unwrap()
                .replace(self.home.path().to_str().unwrap(), "~")
        };
        Output {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    pub fn spawn(&mut self) {
        self.discord().sessions.clear();
        let log = std::fs::OpenOptions::new()
            .append(true)
            .create(true)
            .open(self.path("log"))
            .unwrap();
        self.daemon = Some(
            self.command(&["run"])
                .stdin(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    pub async fn start(&mut self) {
        self.spawn();
        let is_connected = |discord: &Discord| discord.sessions.len() as u64 == discord.shards;
        self.until("the bot to connect", || is_connected(&self.discord()))
            .await;
    }

    pub fn pid(&self) -> u32 {
        self.daemon.as_ref().unwrap().id()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub async fn stop(&mut self) {
        self.signal(Signal::TERM);
        let mut daemon = self.daemon.take().unwrap();
        let status = eventually(|| daemon.try_wait().unwrap()).await;
        assert_eq!(
            status.and_then(|status| status.code()),
            Some(0),
            "{}",
            self.log()
        );
    }

    pub fn kill(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            daemon.kill().unwrap();
            daemon.wait().unwrap();
        }
    }

    /// Waits until the new configuration is in force.
    pub async fn reload(&self) {
        self.hang_up_until("reloaded the configuration").await;
    }

    /// Waits until the new configuration has been refused.
    pub async fn reload_in_vain(&self) {
        self.hang_up_until("stays in force").await;
    }

    async fn hang_up_until(&self, logged: &str) {
        let count = || self.log().matches(logged).count();
        let before = count();
        self.command(&[]);
        self.signal(Signal::HUP);
        self.until(logged, || count() > before).await;
    }

    /// Runs `statements` on a second connection to the bot's database, and returns that connection.
    pub async fn sql(&self, statements: &'static str) -> sqlx::SqliteConnection {
        use sqlx::ConnectOptions;
        let options = sqlx::sqlite::SqliteConnectOptions::new()
            .filename(self.path("data/packllama.db"))
            .create_if_missing(true);
        let mut database = options.connect().await.unwrap();
        sqlx::raw_sql(statements)
            .execute(&mut database)
            .await
            .unwrap();
        database
    }

    pub async fn find<T>(&self, what: &str, found: impl FnMut() -> Option<T>) -> T {
        let found = eventually(found).await;
        found.unwrap_or_else(|| {
            panic!(
                "waited in vain for {what}\n{}\n{}",
                self.screen(GENERAL),
                self.log()
            )
        })
    }

    pub async fn until(&self, what: &str, mut holds: impl FnMut() -> bool) {
        self.find(what, || holds().then_some(())).await;
    }

    /// From the address at which the daemon serves `/healthz` and `/metrics`.
    pub async fn http_get(&self, path: &str) -> reqwest::Response {
        let log = self.log();
        let (_, rest) = log.split_once("/metrics on ").unwrap();
        let address = rest.split(['"', '\n']).next().unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        client
            .get(format!("http://{address}/{path}"))
            .send()
            .await
            .unwrap()
    }

    pub async fn logs(&self, text: &str) {
        self.until(text, || self.log().contains(text)).await;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.kill();
        if !std::thread::panicking() {
            assert_eq!(
                [
                    self.discord().violations.clone(),
                    self.model().violations.clone()
                ]
                .concat(),
                [""; 0]
            );
            assert!(!self.log().contains("a bug"), "{}", self.log());
        }
    }
}
