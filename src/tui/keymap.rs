//! Every key, in one table that feeds dispatch, the config, the help, the footer and `docs/keys.md`.

use std::collections::BTreeMap;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::model::Failure;
use crate::model::text::suggestion;

/// A move of a cursor or of a scroll position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    PageUp,
    PageDown,
    Top,
    Bottom,
}

/// What a key can be bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Move(Motion),
    SwitchPane,
    Open,
    Back,
    Mark,
    MarkAll,
    Copy,
    Explain,
    Help,
    Suspend,
    Quit,
    Left,
    Right,
    Search,
    Command,
    Sort,
    Reverse,
    Zoom,
    Exposed,
    Overdue,
    Waiting,
    Status,
    Add,
    Edit,
    Delete,
    Duplicate,
    EditText,
    Replace,
    Undo,
    Redo,
    Review,
    Refresh,
    Usage,
    Instances,
    Lists,
    Reach,
    Audit,
    History,
    Blame,
    Denied,
    Tighten,
    OpenCode,
    Backport,
    Fleet,
    Filter,
    Conflicts,
    Fix,
    Waive,
    UndoRun,
    AddEntry,
    RemoveEntry,
    Extend,
    Mine,
    Theirs,
    View,
    Discard,
    Timer,
    Reason,
    OverridePolicy,
}

/// The kind of screen on which a key works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyContext {
    Anywhere,
    Browse,
    Review,
    List,
    Fleet,
}

impl KeyContext {
    pub const TITLES: [(KeyContext, &str); 5] = [
        (Self::Browse, "Groups and rules"),
        (Self::Review, "Review"),
        (Self::List, "Lists"),
        (Self::Fleet, "The fleet"),
        (Self::Anywhere, "Anywhere"),
    ];

    pub fn place(self) -> &'static str {
        match self {
            Self::Browse => "groups and rules",
            Self::Review => "the review",
            Self::List => "lists",
            Self::Fleet => "the fleet",
            Self::Anywhere => "any screen",
        }
    }
}

/// The action, where it works, its name in the config, its default keys, and what it does.
type DefaultBinding = (Action, KeyContext, &'static str, &'static str, &'static str);

#[rustfmt::skip]
const TABLE: [DefaultBinding; 64] = [
    (Action::Add, KeyContext::Browse, "add", "a", "Stage a new rule: open a port, permanently or for a time"),
    (Action::Edit, KeyContext::Browse, "edit", "e", "Stage a change to the rule. With marked rules, set their description"),
    (Action::Delete, KeyContext::Browse, "delete", "d", "Stage removing the rule, the marked rules or the group. Press it again to keep them"),
    (Action::Duplicate, KeyContext::Browse, "duplicate", "D", "Start a new rule from this one. With marked rules, copy them to other groups"),
    (Action::EditText, KeyContext::Browse, "edit-text", "E", "Edit the whole group as rule lines"),
    (Action::Replace, KeyContext::Browse, "replace", "P", "Replace this rule's source or destination in every group"),
    (Action::Undo, KeyContext::Browse, "undo", "u", "Unstage: take back your last staging step. This sends nothing"),
    (Action::Redo, KeyContext::Browse, "redo", "ctrl-r", "Repeat the staging step that you took back"),
    (Action::Review, KeyContext::Browse, "review", "c", "Review what is staged, and apply it"),
    (Action::Search, KeyContext::Browse, "search", "/", "Search, such as port:22 dir:in is:world. In a list, filter the rows"),
    (Action::Sort, KeyContext::Browse, "sort", "s", "Sort by the next column"),
    (Action::Reverse, KeyContext::Browse, "reverse", "S", "Reverse the order"),
    (Action::Exposed, KeyContext::Browse, "exposed", "W", "Who exposes SSH, a database or another sensitive port to the internet?"),
    (Action::Overdue, KeyContext::Browse, "overdue", "O", "Show the temporary rules that have expired"),
    (Action::Waiting, KeyContext::Browse, "waiting", "K", "Keep or revert a run whose timer is running"),
    (Action::Status, KeyContext::Browse, "status", "N", "Show what is temporary, isolated, blocked or waiting, to end it or hand it over"),
    (Action::Command, KeyContext::Browse, "command", ":", "The command line"),
    (Action::Usage, KeyContext::Browse, "usage", "U", "What uses this group"),
    (Action::Instances, KeyContext::Browse, "instances", "i", "Show all the rules that apply to an instance or interface"),
    (Action::Lists, KeyContext::Browse, "prefix-lists", "L", "The prefix lists, to look at or edit"),
    (Action::Reach, KeyContext::Browse, "reach", "r", "Can something reach this group?"),
    (Action::Audit, KeyContext::Browse, "audit", "A", "Audit the live rules"),
    (Action::History, KeyContext::Browse, "history", "H", "Show past runs, to read or undo one"),
    (Action::Blame, KeyContext::Browse, "blame", "B", "Who last changed each rule of this group"),
    (Action::Denied, KeyContext::Browse, "denied", "X", "Show the traffic to this group that the flow logs record as rejected"),
    (Action::Tighten, KeyContext::Browse, "tighten", "T", "Stage narrowing this group to the traffic in the flow logs"),
    (Action::OpenCode, KeyContext::Browse, "open-code", "o", "Open the Terraform code of this rule or group in your editor"),
    (Action::Backport, KeyContext::Browse, "backport", "b", "Show the patch that makes Terraform's code agree with AWS"),
    (Action::Fleet, KeyContext::Browse, "fleet", "F", "The fleet: every account and region at once"),
    (Action::Conflicts, KeyContext::Browse, "conflicts", "C", "Choose what to keep where someone else has changed the same rule"),
    (Action::Refresh, KeyContext::Browse, "refresh", "R", "Read everything again, with fresh credentials"),
    (Action::Left, KeyContext::Browse, "left", "left h", "Go to the groups. In the review, fold alike edits into one row"),
    (Action::Right, KeyContext::Browse, "right", "right l", "Go to the rules. In the review, give each edit its own row"),
    (Action::View, KeyContext::Review, "view", "v", "Show payloads as the exact body, decoded fields or AWS CLI commands"),
    (Action::Discard, KeyContext::Review, "discard", "d", "Unstage the edit, or the marked edits"),
    (Action::Timer, KeyContext::Review, "timer", "t", "Set a timer: revert after 1, 5 or 15 minutes unless you keep the change"),
    (Action::Reason, KeyContext::Review, "reason", "w", "Give a reason, which is saved in the history"),
    (Action::OverridePolicy, KeyContext::Review, "override-policy", "O", "Override the team's policy in an emergency, and say why"),
    (Action::Fix, KeyContext::List, "fix", "f", "Stage the fix, the missing rule or the earlier state"),
    (Action::Waive, KeyContext::List, "waive", "w", "Waive the finding: accept it, with a reason"),
    (Action::UndoRun, KeyContext::List, "undo-run", "U", "Undo this run: stage the reverse of what it sent"),
    (Action::AddEntry, KeyContext::List, "add-entry", "a", "Stage an entry in this prefix list, or a new list"),
    (Action::RemoveEntry, KeyContext::List, "remove-entry", "d", "Stage removing the entry, the marked entries or the prefix list. In the status, stage ending the row"),
    (Action::Extend, KeyContext::List, "extend", "e", "In the status, stage a later end for the row"),
    (Action::Mine, KeyContext::List, "mine", "m", "Keep my edit"),
    (Action::Theirs, KeyContext::List, "theirs", "t", "Keep what is in AWS, and drop my edit"),
    (Action::Filter, KeyContext::Fleet, "filter", "ctrl-f", "Filter the rows by their text, such as an account's name"),
    (Action::Move(Motion::Up), KeyContext::Anywhere, "up", "up k", "Up"),
    (Action::Move(Motion::Down), KeyContext::Anywhere, "down", "down j", "Down"),
    (Action::Move(Motion::PageUp), KeyContext::Anywhere, "page-up", "pgup ctrl-u", "A page up"),
    (Action::Move(Motion::PageDown), KeyContext::Anywhere, "page-down", "pgdn ctrl-d", "A page down"),
    (Action::Move(Motion::Top), KeyContext::Anywhere, "top", "g home", "To the top"),
    (Action::Move(Motion::Bottom), KeyContext::Anywhere, "bottom", "G end", "To the bottom"),
    (Action::SwitchPane, KeyContext::Anywhere, "switch-pane", "tab", "Switch pane"),
    (Action::Zoom, KeyContext::Anywhere, "zoom", "z", "Zoom the pane to the whole screen, and back"),
    (Action::Open, KeyContext::Anywhere, "open", "enter", "Open, follow a reference, or go on to apply"),
    (Action::Back, KeyContext::Anywhere, "back", "esc", "Back: close, unmark, clear the search"),
    (Action::Mark, KeyContext::Anywhere, "mark", "space", "Mark a row. In the review, mark the edits to send on their own"),
    (Action::MarkAll, KeyContext::Anywhere, "mark-all", "*", "Mark all rows, or none"),
    (Action::Copy, KeyContext::Anywhere, "copy", "Y", "Copy to the clipboard (OSC 52)"),
    (Action::Explain, KeyContext::Anywhere, "explain", "x", "Explain the findings here: what they mean, and what to do"),
    (Action::Help, KeyContext::Anywhere, "help", "?", "Search all actions, and run one"),
    (Action::Suspend, KeyContext::Anywhere, "suspend", "ctrl-z", "Suspend to the shell; fg comes back"),
    (Action::Quit, KeyContext::Anywhere, "quit", "q", "Close, or quit; staged edits stay on disk. Ctrl-C always quits"),
];

/// The actions that lose a default key if the config binds that key to something else. This lets a config load that
/// was written before they existed.
pub const YIELDING: [Action; 20] = [
    Action::Status,
    Action::Extend,
    Action::Explain,
    Action::UndoRun,
    Action::Denied,
    Action::Tighten,
    Action::Blame,
    Action::Fleet,
    Action::Waive,
    Action::Filter,
    Action::Lists,
    Action::AddEntry,
    Action::RemoveEntry,
    Action::Instances,
    Action::Reverse,
    Action::Exposed,
    Action::Overdue,
    Action::Waiting,
    Action::Zoom,
    Action::Suspend,
];

/// Actions that also work in another context, with those of their keys that the other context does not bind itself.
const ALSO_IN: [(Action, KeyContext); 10] = [
    (Action::Undo, KeyContext::List),
    (Action::Undo, KeyContext::Review),
    (Action::Replace, KeyContext::List),
    (Action::Conflicts, KeyContext::Review),
    (Action::Left, KeyContext::Review),
    (Action::Right, KeyContext::Review),
    (Action::Review, KeyContext::List),
    (Action::Search, KeyContext::List),
    (Action::Sort, KeyContext::List),
    (Action::Reverse, KeyContext::List),
];

/// The actions that also work in the fleet, on the same terms.
const ALSO_IN_FLEET: [Action; 18] = [
    Action::Status,
    Action::Edit,
    Action::Delete,
    Action::Replace,
    Action::Undo,
    Action::Review,
    Action::Search,
    Action::Sort,
    Action::Reverse,
    Action::Exposed,
    Action::Overdue,
    Action::Command,
    Action::Audit,
    Action::History,
    Action::Fleet,
    Action::Refresh,
    Action::Fix,
    Action::Waive,
];

const NAMED_KEYS: [(&str, KeyCode); 14] = [
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("delete", KeyCode::Delete),
    ("backspace", KeyCode::Backspace),
];

/// Reads a key as the config writes it, such as `x`, `ctrl-x`, `f5` or `enter`.
pub fn parse_key(text: &str) -> Option<KeyEvent> {
    let (name, modifiers) = if let Some(name) = text.strip_prefix("ctrl-") {
        (name, KeyModifiers::CONTROL)
    } else if let Some(name) = text.strip_prefix("alt-") {
        (name, KeyModifiers::ALT)
    } else {
        (text, KeyModifiers::NONE)
    };
    Some(KeyEvent::new(parse_key_code(name)?, modifiers))
}

fn parse_key_code(name: &str) -> Option<KeyCode> {
    if let Some((_, code)) = NAMED_KEYS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known)) {
        return Some(*code);
    }
    if let Some(digits) = name.strip_prefix('f')
        && let Ok(number) = digits.parse()
    {
        return Some(KeyCode::F(number));
    }
    name.parse().ok().map(KeyCode::Char)
}

/// An action with the keys that it has once the config is applied.
#[derive(Clone, Debug)]
pub struct KeyBinding {
    pub action: Action,
    pub context: KeyContext,
    pub name: &'static str,
    pub keys: Vec<String>,
    pub help: &'static str,
}

impl KeyBinding {
    /// Whether the table itself lists it for this context, or for every context.
    fn belongs_to(&self, context: KeyContext) -> bool {
        self.context == context || self.context == KeyContext::Anywhere
    }

    pub fn works_in(&self, context: KeyContext) -> bool {
        self.belongs_to(context)
            || ALSO_IN.contains(&(self.action, context))
            || (context == KeyContext::Fleet && ALSO_IN_FLEET.contains(&self.action))
    }

    fn has_key(&self, event: KeyEvent) -> bool {
        // Shift is already in the character, and terminals differ on reporting it too.
        let code = if event.code == KeyCode::BackTab { KeyCode::Tab } else { event.code };
        let modifiers = event.modifiers - KeyModifiers::SHIFT;
        let mut keys = self.keys.iter().filter_map(|key| parse_key(key));
        keys.any(|key| key.code == code && key.modifiers == modifiers)
    }

    /// Drops the keys that one of the `configured` bindings uses in a context of this binding.
    fn give_way_to(&mut self, configured: &[KeyBinding]) {
        for other in configured {
            if self.belongs_to(other.context) || other.belongs_to(self.context) {
                self.keys.retain(|key| parse_key(key).is_none_or(|event| !other.has_key(event)));
            }
        }
    }
}

/// The bindings of all actions.
#[derive(Clone, Debug)]
pub struct Keymap(Vec<KeyBinding>);

fn config_error(what: String) -> Failure {
    Failure::failed(format!("[keys] in the config: {what}"))
}

impl Keymap {
    /// `overrides` holds the config's keys, by the name of the action.
    pub fn new(overrides: &BTreeMap<String, Vec<String>>) -> Result<Self, Failure> {
        let names = TABLE.map(|(_, _, name, ..)| name);
        if let Some(name) = overrides.keys().find(|name| !names.contains(&name.as_str())) {
            return Err(config_error(format!("there is no action called {name}{}", suggestion(name, names))));
        }

        let mut bindings = Vec::new();
        for (action, context, name, default_keys, help) in TABLE {
            let keys = match overrides.get(name) {
                Some(keys) => keys.clone(),
                None => default_keys.split(' ').map(str::to_owned).collect(),
            };
            bindings.push(KeyBinding { action, context, name, keys, help });
        }

        let configured: Vec<KeyBinding> =
            bindings.iter().filter(|binding| overrides.contains_key(binding.name)).cloned().collect();
        for binding in &mut bindings {
            if YIELDING.contains(&binding.action) && !overrides.contains_key(binding.name) {
                binding.give_way_to(&configured);
            }
        }

        let keymap = Self(bindings);
        keymap.check_keys()?;
        Ok(keymap)
    }

    /// Fails if a key cannot be read, or is bound to two actions in one context.
    fn check_keys(&self) -> Result<(), Failure> {
        for binding in &self.0 {
            for key in &binding.keys {
                let Some(event) = parse_key(key) else {
                    return Err(config_error(format!("{key} is not a key. Write it like x, ctrl-x, f5 or enter")));
                };
                if let Some(other) = self.bound(binding.context, event).find(|other| other.action != binding.action) {
                    return Err(config_error(format!("{key} is bound to both {} and {}", binding.name, other.name)));
                }
            }
        }
        Ok(())
    }

    /// The bindings that belong to the context and have this key.
    fn bound(&self, context: KeyContext, event: KeyEvent) -> impl Iterator<Item = &KeyBinding> {
        self.0.iter().filter(move |binding| binding.belongs_to(context) && binding.has_key(event))
    }

    /// What the key does. The context's own bindings win over those that it borrows from other contexts.
    pub fn action(&self, context: KeyContext, event: KeyEvent) -> Option<Action> {
        if let Some(own) = self.bound(context, event).next() {
            return Some(own.action);
        }
        let borrowed = self.0.iter().find(|binding| binding.works_in(context) && binding.has_key(event))?;
        Some(borrowed.action)
    }

    /// The first key of an action, to name it in a hint. It is empty if the action has no key.
    pub fn key(&self, action: Action) -> &str {
        let binding = self.0.iter().find(|binding| binding.action == action);
        binding.and_then(|binding| binding.keys.first()).map_or("", String::as_str)
    }

    pub fn bindings(&self, context: KeyContext) -> impl Iterator<Item = &KeyBinding> {
        self.0.iter().filter(move |binding| binding.context == context)
    }
}
