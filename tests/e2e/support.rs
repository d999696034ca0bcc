//! A user with a temporary home, made-up credentials and a loopback endpoint.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use portable_pty::{CommandBuilder, MasterPty, PtySize};
use serde_json::Value;
use tempfile::TempDir;

pub const SGTUI: &str = env!("CARGO_BIN_EXE_sgtui");

/// Someone who runs sgtui. Dropping it ends its watchdogs, and the stand-in that it started.
pub struct User {
    pub home: TempDir,
    pub endpoint: String,
    pub region: String,
    pub variables: BTreeMap<&'static str, String>,
    server: Option<Child>,
}

/// The exit code and the output of a command that has ended.
pub struct CommandOutput {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl CommandOutput {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.out.contains(text) || self.err.contains(text), "no {text:?} in\n{}{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The output, which must be a JSON array.
    pub fn rows(&self) -> Vec<Value> {
        serde_json::from_str(&self.out).unwrap()
    }
}

/// Runs a command to its end.
pub fn finish(command: &mut Command) -> CommandOutput {
    let output = command.output().unwrap();
    CommandOutput {
        code: output.status.code().unwrap_or(-1),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Waits until `holds` is true. The time limit is generous, since a slow machine must not fail a test.
#[track_caller]
pub fn eventually(failure_message: impl Fn() -> String, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "{}", failure_message());
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// A rule of `list --output json` as `in tcp 22 22 PEER description`.
fn rule_as_text(rule: &Value) -> String {
    let mut words = Vec::new();
    for field in ["direction", "protocol", "from_port", "to_port", "peer", "description"] {
        if !rule[field].is_null() {
            words.push(rule[field].to_string().replace('"', ""));
        }
    }
    words.join(" ")
}

impl User {
    pub fn at(endpoint: &str, region: &str) -> Self {
        let home = TempDir::new().unwrap();
        let variables = BTreeMap::from([
            ("HOME", home.path().display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("TERM", "xterm-256color".to_owned()),
            ("AWS_ACCESS_KEY_ID", "AKIAMADEUP".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "made-up-secret".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
            ("AWS_ENDPOINT_URL", endpoint.to_owned()),
            ("AWS_DEFAULT_REGION", region.to_owned()),
        ]);
        let user = Self { home, variables, endpoint: endpoint.to_owned(), region: region.to_owned(), server: None };
        user.configure("");
        user
    }

    /// With a demo account of its own, served on loopback.
    pub fn of_stand_in() -> Self {
        Self::serving(&[])
    }

    pub fn serving(arguments: &[&str]) -> Self {
        let mut server = Command::new(SGTUI)
            .args(["--demo", "serve"])
            .args(arguments)
            .env_clear()
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let mut user = Self::at(&url, "eu-west-1");
        user.server = Some(server);
        user
    }

    pub fn colleague(&self) -> Self {
        Self::at(&self.endpoint, &self.region)
    }

    pub fn configure(&self, more: &str) {
        let config = format!("version = 1\nread_back_seconds = 1\nmyip_url = \"{}/myip\"\n{more}", self.endpoint);
        self.save(".config/sgtui/config.toml", &config);
    }

    pub fn save(&self, name: &str, text: &str) -> PathBuf {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&self.variables).current_dir(self.home.path()).stdin(Stdio::null());
        command
    }

    /// Runs a shell line in which `sgtui` is the binary under test.
    pub fn sh(&self, line: &str) -> CommandOutput {
        let script = format!("sgtui() {{ '{SGTUI}' \"$@\"; }}; {line}");
        finish(&mut self.command("bash", &["-o", "pipefail", "-c", &script]))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> CommandOutput {
        self.sh(line).exits(0)
    }

    /// The matching rules as `in tcp 22 22 PEER description`.
    pub fn rules(&self, query: &str) -> Vec<String> {
        let rules = self.ok(&format!("sgtui list {query} --output json")).rows();
        rules.iter().map(rule_as_text).collect()
    }

    pub fn rule_id(&self, query: &str) -> String {
        self.ok(&format!("sgtui list {query} --output json")).json()[0]["rule_id"].as_str().unwrap().to_owned()
    }

    pub fn http(&self, request: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(self.endpoint.trim_start_matches("http://")).unwrap();
        let headers = "Host: test\r\nContent-Type: application/json\r\nConnection: close";
        write!(stream, "{request} HTTP/1.1\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
        let reply = std::io::read_to_string(stream).unwrap();
        let (_head, reply_body) = reply.split_once("\r\n\r\n").unwrap();
        reply_body.to_owned()
    }

    pub fn inject(&self, on: &str, kind: impl Into<Value>, times: u32) {
        let kind = kind.into();
        self.http("POST /faults", &serde_json::json!({"on": on, "kind": kind, "times": times}).to_string());
    }

    /// Injects a fault only in the account or the region that `at` names.
    pub fn inject_at(&self, at: &str, on: &str, kind: &str, times: u32) {
        self.http("POST /faults", &serde_json::json!({"at": at, "on": on, "kind": kind, "times": times}).to_string());
    }

    /// Starts a command that sets a timer, and returns once its run waits to be kept. `flags` choose the sites.
    pub fn leave_waiting(&self, command: &str, flags: &str) {
        let waiting = || self.sh(&format!("sgtui history {flags}")).out.matches("waiting").count();
        let before = waiting();
        self.ok(&format!("{command} --apply --yes --confirm 1m {flags} >/dev/null 2>&1 &"));
        eventually(|| format!("no run waits after {command}"), || waiting() > before);
    }

    pub fn clear_faults(&self) {
        self.http("DELETE /faults", "");
    }

    /// The process IDs of this user's watchdogs.
    pub fn watchdogs(&self) -> Vec<String> {
        let home = format!("HOME={}\0", self.home.path().display());
        let holds = |process: &std::fs::DirEntry, file: &str, text: &str| {
            std::fs::read_to_string(process.path().join(file)).is_ok_and(|found| found.contains(text))
        };
        let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let own =
            processes.filter(|process| holds(process, "cmdline", "\0--keeper\0") && holds(process, "environ", &home));
        own.map(|process| process.file_name().into_string().unwrap()).collect()
    }

    /// The writes that the stand-in has received, without dry runs.
    pub fn writes(&self) -> Vec<String> {
        self.http("GET /writes", "").lines().filter(|body| !body.contains("DryRun=true")).map(str::to_owned).collect()
    }

    /// The writes, without those that tell colleagues about a timer.
    pub fn changes_sent(&self) -> Vec<String> {
        self.writes().into_iter().filter(|body| !body.contains("sgtui%3Awaiting")).collect()
    }

    pub fn in_terminal(&self, arguments: &[&str]) -> PtyProgram {
        self.program_in_terminal(SGTUI, arguments)
    }

    /// The console, once it has removed the IKE rule under confirm-or-revert.
    pub fn console_in_countdown(&self) -> PtyProgram {
        let mut terminal = self.in_terminal(&["vpn"]);
        terminal
            .step("", "IKE")
            .step("", "overdue")
            .step("", "111122223333")
            .step("dc", "Payloads")
            .step("t\ry", "reverts in");
        terminal
    }

    pub fn program_in_terminal(&self, program: &str, arguments: &[&str]) -> PtyProgram {
        let size = PtySize { rows: 24, cols: 80, ..PtySize::default() };
        let pair = portable_pty::native_pty_system().openpty(size).unwrap();
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.env_clear();
        command.cwd(self.home.path());
        for (name, value) in self.variables.iter() {
            command.env(name, value);
        }
        let child = pair.slave.spawn_command(command).unwrap();

        let screen = Arc::new(Mutex::new(vt100::Parser::new(24, 80, 0)));
        let mut reader = pair.master.try_clone_reader().unwrap();
        let shared = Arc::downgrade(&screen);
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            // Ends, and lets go of the terminal, at the first output after the screen is dropped.
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                let Some(screen) = shared.upgrade() else { break };
                screen.lock().unwrap().process(&buffer[..length]);
            }
        });
        PtyProgram { child, keyboard: pair.master.take_writer().unwrap(), master: pair.master, screen }
    }
}

impl Drop for User {
    fn drop(&mut self) {
        for watchdog in self.watchdogs() {
            self.sh(&format!("kill -KILL {watchdog}"));
        }
        if let Some(server) = &mut self.server {
            server.kill().unwrap();
            server.wait().unwrap();
        }
    }
}

/// A program that runs in a pty of 80 by 24, and what it shows there.
pub struct PtyProgram {
    pub child: Box<dyn portable_pty::Child + Send + Sync>,
    pub master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    pub screen: Arc<Mutex<vt100::Parser>>,
}

impl PtyProgram {
    /// Types, then waits for the text to be on screen.
    #[track_caller]
    pub fn step(&mut self, keys: &str, text: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        eventually(|| format!("no {text:?} in\n{}", self.contents()), || self.contents().contains(text));
        self
    }

    #[track_caller]
    pub fn wait_until_gone(&self, text: &str) {
        eventually(|| format!("{text:?} is still in\n{}", self.contents()), || !self.contents().contains(text));
    }

    #[track_caller]
    pub fn wait_until_any(&self, texts: &[&str]) {
        let shows_one = || texts.iter().any(|text| self.contents().contains(text));
        eventually(|| format!("none of {texts:?} in\n{}", self.contents()), shows_one);
    }

    /// The text on the screen.
    pub fn contents(&self) -> String {
        self.screen.lock().unwrap().screen().contents()
    }

    pub fn exit_code(&mut self) -> u32 {
        self.child.wait().unwrap().exit_code()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.process_id().unwrap());
        finish(Command::new("bash").args(["-c", &kill])).exits(0);
    }

    /// Closes the terminal as a lost SSH connection does, and returns the process that was on it.
    pub fn hang_up(self) -> Box<dyn portable_pty::Child + Send + Sync> {
        let Self { child, master, mut keyboard, screen } = self;
        drop(screen);
        // The echo wakes the reader, which holds the terminal open too.
        keyboard.write_all(b"x").unwrap();
        drop(keyboard);
        drop(master);
        child
    }
}
