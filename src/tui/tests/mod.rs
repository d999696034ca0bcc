//! The console driven by keys, on the stand-in, with the clock fixed.

mod behaviour;
mod command_line;
mod finding;
mod fleet;
mod flows;
mod legibility;
mod lists;
mod reviewing;
mod screens;
mod status;

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use tokio::sync::mpsc::UnboundedReceiver;

use super::command_line::catalog;
use super::console;
use super::effects::Runner;
use super::keymap::{KeyContext, Keymap, YIELDING, parse_key};
use super::message::{Effect, Message, SiteNews, TaskReply};
use crate::testing::Rig;

/// A console under test, with the stand-in behind it.
struct TestConsole {
    rig: Rig,
    state: console::Console,
    runner: Runner,
    replies: UnboundedReceiver<Message>,
    clipboard: String,
}

impl TestConsole {
    /// The demo account, on one group's rules.
    async fn on(group: &str) -> Self {
        Self::of(Rig::demo().await, group).await
    }

    async fn of(rig: Rig, group: &str) -> Self {
        Self::start(rig, None, Some(group)).await
    }

    async fn start(rig: Rig, span: Option<crate::store::config::TargetSelector>, group: Option<&str>) -> Self {
        let mut state = console::Console::new(rig.session.options.clone(), span, group.map(str::to_owned)).unwrap();
        let (runner, replies) = Runner::new();
        let effects = state.start((80, 24));
        let mut console = Self { rig, state, runner, replies, clipboard: String::new() };
        console.settle(effects).await;
        console
    }

    fn update(&mut self, message: Message) -> Vec<Effect> {
        self.state.update(message, self.rig.session.now().wall)
    }

    /// Carries out effects, and those that follow from them, until all is quiet but for a countdown.
    async fn settle(&mut self, mut effects: Vec<Effect>) {
        loop {
            for effect in effects.drain(..) {
                match effect {
                    Effect::Copy(text) => self.clipboard = text,
                    effect => self.runner.perform(effect),
                }
            }
            // Paused time moves on only once every task is waiting.
            tokio::time::sleep(std::time::Duration::from_micros(1)).await;
            while let Some(ended) = self.runner.tasks.try_join_next() {
                assert!(!ended.is_err_and(|error| error.is_panic()));
            }
            let counts_down = self.state.ui.screens.run.as_ref().is_some_and(|(_, run)| run.is_holding());
            let reply = self.replies.try_recv().ok();
            match reply.or_else(|| self.runner.changed_draft(self.state.ui.app.workspace.as_ref())) {
                Some(message) => effects = self.update(message),
                None if self.runner.tasks.len() <= usize::from(counts_down) => return,
                None => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            }
        }
    }

    async fn input(&mut self, event: Event) {
        let effects = self.update(Message::Input(event));
        self.settle(effects).await;
    }

    /// Types faster than any reply can come.
    async fn burst(&mut self, text: &str) {
        let press = |key| self.update(Message::Input(Event::Key(KeyCode::Char(key).into())));
        let effects = text.chars().flat_map(press).collect();
        self.settle(effects).await;
    }

    /// Delivers a read as a refresh in progress would.
    async fn receive(&mut self, snapshot: crate::model::Snapshot) {
        let message = Message::Reply {
            epoch: self.state.site.epoch,
            reply: Box::new(TaskReply::Site(Box::new(SiteNews::Partial(snapshot)))),
        };
        let effects = self.update(message);
        self.settle(effects).await;
    }

    /// Types the text, in which `<enter>` or `<ctrl-s>` is that key.
    async fn keys(&mut self, mut text: &str) {
        while let Some(first) = text.chars().next() {
            let named = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
            let (key, rest) = match named {
                Some((name, rest)) => (parse_key(name).unwrap(), rest),
                None => (KeyEvent::from(KeyCode::Char(first)), &text[first.len_utf8()..]),
            };
            self.input(Event::Key(key)).await;
            text = rest;
        }
    }

    fn screen(&self) -> String {
        let (width, height) = self.state.ui.app.size;
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        let buffer = terminal.draw(|frame| self.state.draw(frame)).unwrap().buffer;
        let rows = buffer
            .content
            .chunks(buffer.area.width.into())
            .map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    #[track_caller]
    fn position_of(&self, text: &str) -> (u16, u16) {
        self.shows(text);
        let column = |line: &str| Some(line[..line.find(text)?].chars().count() as u16);
        self.screen().lines().zip(0..).find_map(|(line, row)| Some((column(line)?, row))).unwrap()
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        assert!(self.screen().contains(text), "no {text:?} in\n{}", self.screen());
    }
}

#[test]
fn the_key_reference_is_current() {
    let keymap = Keymap::new(&Default::default()).unwrap();
    let mut page =
        "# Keys\n\nGenerated from the program. The action names are for `[keys]` in the config.\n".to_owned();
    for (context, title) in KeyContext::TITLES {
        page += &format!("\n## {title}\n\n| Keys | Action | Does |\n|---|---|---|\n");
        page.extend(
            keymap
                .bindings(context)
                .map(|binding| format!("| `{}` | {} | {} |\n", binding.keys.join("` `"), binding.name, binding.help)),
        );
    }
    let yielding = YIELDING.map(|action| format!("`{}`", keymap.key(action))).join(", ");
    page += &format!(
        "\nThese give way if the config binds them to something else: {yielding}. Their actions are still under `?`.\n"
    );
    page +=
        "\n## The command line\n\nA command can be cut short while it stays unique.\n\n| Command | Does |\n|---|---|\n";
    for command in catalog() {
        page += &format!("| `{}` | {} |\n", command.usage().replace('|', "\\|"), command.help);
    }
    crate::testing::assert_generated("docs/keys.md", &page);
}

#[test]
fn keys_can_be_rebound_but_not_twice() {
    let with = |name: &str, key: &str| Keymap::new(&[(name.to_owned(), vec![key.to_owned()])].into());
    let keymap = with("delete", "ctrl-x").unwrap();
    let action = |key| keymap.action(KeyContext::Browse, parse_key(key).unwrap());
    assert_eq!((action("ctrl-x"), action("d")), (Some(super::keymap::Action::Delete), None));
    assert!(with("delete", "j").unwrap_err().message.contains("both delete and down"));
    assert!(with("delte", "x").unwrap_err().message.contains("did you mean delete?"));
}

#[test]
fn a_default_key_that_a_config_may_not_know_gives_way_to_it() {
    let keymap = Keymap::new(&[("fix".to_owned(), vec!["ctrl-z".to_owned()])].into()).unwrap();
    assert_eq!(keymap.action(KeyContext::List, parse_key("ctrl-z").unwrap()), Some(super::keymap::Action::Fix));
}
