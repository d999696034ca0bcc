//! The lists to choose from: actions, instances, profiles and regions. Also the log of requests.

use super::{ListItem, ListKind, ListRowEntry, Listing};
use crate::analysis::query::Query;
use crate::commands::table::Width::{Name, Spare, Text, Whole};
use crate::commands::table::{Column, RowSubject};
use crate::model::text::some_of;
use crate::model::{Failure, Interface, MissingSetting, Snapshot, regions};
use crate::present::{Line, Tone, line, name, plain};
use crate::tui::command_line::catalog;
use crate::tui::keymap::{Action, KeyBinding, KeyContext, Keymap};
use crate::tui::state::AppState;

/// The search terms, each with how it starts, an example, and what it finds.
const TERMS: [(&str, &str, &str); 11] = [
    ("", "/WORD", "Search names, IDs, descriptions and tags; or an instance's name"),
    ("", "/10.1.2.3", "Search the rules that cover an address, the narrowest first"),
    ("port:", "/port:22", "Search by port, also inside ranges and all"),
    ("proto:", "/proto:udp", "Search by protocol"),
    ("dir:", "/dir:in", "Search by direction"),
    ("peer:", "/peer:app", "Search for exactly this peer; also covers:IP and within:CIDR"),
    ("group:", "/group:prod/*db", "Search in groups by name, ID or VPC/NAME; * at an end is anything"),
    ("vpc:", "/vpc:prod", "Search in a VPC"),
    ("instance:", "/instance:web-*", "Search in the groups of instances"),
    ("tag:", "/tag:K=V", "Search by a tag of the group or the rule"),
    ("!", "/!TERM", "Search for what a term does not match"),
];

/// Every key, command and search term. The keys of `context` come first.
pub fn actions(keymap: &Keymap, context: KeyContext) -> Listing {
    const COLUMNS: &[Column] =
        &[Column("KEY", Whole), Column("DOES", Text), Column("WHERE", Spare), Column("ACTION", Spare)];
    let of_binding = |binding: &KeyBinding| {
        let (item, key_tone, help_tone) = if binding.works_in(context) {
            (ListItem::Action(binding.action), Tone::Accent, Tone::Plain)
        } else {
            (ListItem::ActionOf(binding.context), Tone::Dim, Tone::Dim)
        };
        let keys = line(key_tone, binding.keys.join(" "));
        let place = line(Tone::Dim, binding.context.place());
        let about = line(
            Tone::Dim,
            format!(
                "This key works in {}. To rebind it, use the name {} in the config.",
                binding.context.place(),
                binding.name
            ),
        );
        ListRowEntry::new(vec![keys, line(help_tone, binding.help), place, line(Tone::Dim, binding.name)], item)
            .with_details(vec![plain(binding.help), about])
    };
    let typed = |keys: String, help: &str, usage: String, name: &str, item| {
        ListRowEntry::new(vec![line(Tone::Accent, keys), plain(help), Line::default(), line(Tone::Dim, name)], item)
            .with_details(vec![plain(help), line(Tone::Accent, usage)])
    };
    let commands = catalog().iter().map(|command| {
        let name = command.name.as_str();
        // Without a text, `describe` would clear the description.
        let needs_more = command.needs_arguments() || name == "describe";
        let item = if needs_more { ListItem::Prompt(name) } else { ListItem::Command(name) };
        typed(format!(":{name}"), &command.help, command.usage(), name, item)
    });
    let state_help = format!("Search by state: is:{}", Query::state_names().join(", is:"));
    let state_term = ("is:", "/is:world", state_help.as_str());
    let terms = TERMS
        .into_iter()
        .chain([state_term])
        .map(|(start, example, help)| typed(example.to_owned(), help, example.to_owned(), "", ListItem::Term(start)));
    let bindings = KeyContext::TITLES.into_iter().flat_map(|(context, _)| keymap.bindings(context));
    let (here, elsewhere): (Vec<_>, Vec<_>) = bindings.partition(|binding| binding.works_in(context));
    let (general, own): (Vec<_>, Vec<_>) =
        here.into_iter().partition(|binding| binding.context == KeyContext::Anywhere);
    let rest = general.into_iter().chain(elsewhere).map(of_binding);
    let entries = own.into_iter().map(of_binding).chain(commands).chain(terms).chain(rest);
    Listing::new(line(Tone::Strong, "Actions").and(Tone::Dim, "  type to search"), COLUMNS, entries, "")
        .into_menu()
        .with_notes([
            plain("Edits are only staged. Nothing is sent until you review and confirm it."),
            line(Tone::Dim, "+ added  ~ changed  - removed  ! risky  × conflict  ● marked  * has edits"),
        ])
}

/// A row for each interface, since those of one instance may have different groups.
pub fn instances(interfaces: Vec<&Interface>, snapshot: &Snapshot) -> Listing {
    const COLUMNS: &[Column] = &[
        Column("NAME", Name),
        Column("ADDRESS", Name),
        Column("VPC", Name),
        Column("GROUPS", Text),
        Column("PUBLIC", Spare),
        Column("ID", Spare),
    ];
    let entry = |eni: &Interface| {
        let vpc = eni.groups.iter().find_map(|id| snapshot.group(id)).map(|group| snapshot.vpc_label(group));
        let labels: Vec<_> = eni.groups.iter().map(|id| snapshot.group_label(id)).collect();
        let others = if labels.len() > 1 { format!(" +{}", labels.len() - 1) } else { String::new() };
        let ids = eni.ids();
        let public: String = eni.public_addresses.iter().map(|address| format!("  public {address}")).collect();
        let details = vec![
            line(Tone::Strong, snapshot.holder_of(eni)).and(Tone::Dim, format!("  {ids}")),
            plain(some_of(&eni.addresses, 8)).and(Tone::Warning, public),
            line(Tone::Group, labels.join(", ")),
        ];
        let cells = vec![
            name(Tone::Plain, snapshot.holder_of(eni)),
            name(Tone::Plain, some_of(eni.addresses.first(), 1)),
            name(Tone::Plain, vpc.unwrap_or_default()),
            name(Tone::Group, some_of(labels.first(), 1)).and(Tone::Dim, others),
            line(Tone::Warning, some_of(eni.public_addresses.first(), 1)),
            line(Tone::Dim, ids),
        ];
        ListRowEntry::new(cells, ListItem::Answer(RowSubject::Interface(eni.id.to_string()))).with_details(details)
    };
    let mut with_groups: Vec<_> = interfaces.into_iter().filter(|eni| !eni.groups.is_empty()).collect();
    with_groups.sort_by_cached_key(|eni| {
        (eni.instance.is_none(), super::sort_key(&snapshot.holder_of(eni).to_lowercase()), eni.addresses.first())
    });
    let if_empty =
        if snapshot.interfaces.is_read() { "No interface has a group." } else { "The interfaces are unknown." };
    let causes = [snapshot.interfaces.failure(), snapshot.instance_names.failure()].into_iter().flatten();
    let title = line(Tone::Strong, "Instances and interfaces").and(Tone::Dim, "  type to search");
    Listing::new(title, COLUMNS, with_groups.into_iter().map(entry), if_empty)
        .into_menu()
        .with_notes(causes.map(|cause| line(Tone::Warning, cause)))
}

const CHOICES: &[Column] = &[Column("KIND", Whole), Column("NAME", Name), Column("ABOUT", Text)];

fn choice(kind: &str, chosen: &str, about: &str, item: ListItem) -> ListRowEntry {
    ListRowEntry::new(vec![line(Tone::Dim, kind), name(Tone::Plain, chosen), line(Tone::Dim, about)], item)
}

fn profile_choices(app: &AppState) -> impl Iterator<Item = ListRowEntry> {
    app.profiles.iter().map(|profile| {
        let label = app.options.environment.config.settings(None, Some(profile)).label;
        choice("profile", profile, &label.unwrap_or_default(), ListItem::Profile(profile.clone()))
    })
}

/// The account's enabled regions, or the usual ones until those are known.
fn region_choices(app: &AppState) -> Vec<ListRowEntry> {
    let entry = |region: &str| {
        let place = regions().find(|(known, _)| *known == region).map_or("", |(_, place)| place);
        choice("region", region, place, ListItem::Region(region.to_owned()))
    };
    if app.regions.is_empty() {
        return regions().map(|(region, _)| entry(region)).collect();
    }
    app.regions.iter().map(|region| entry(region)).collect()
}

pub fn request_log(requests: Vec<String>) -> Listing {
    let entries = requests.into_iter().rev().map(|request| ListRowEntry::new(vec![plain(request)], ListItem::TEXT));
    Listing::new(line(Tone::Strong, "Requests, newest first"), &[Column("REQUEST", Text)], entries, "None yet.")
}

pub fn profile(app: &AppState) -> Listing {
    Listing::new(
        line(Tone::Strong, "Switch profile"),
        CHOICES,
        profile_choices(app),
        "None are known; type :profile NAME.",
    )
}

pub fn region(app: &AppState) -> Listing {
    Listing::new(line(Tone::Strong, "Switch region"), CHOICES, region_choices(app), "")
}

/// What could get a session going that lacks a region or a sign-in.
pub fn start(lack: MissingSetting, failure: &Failure, app: &AppState) -> Listing {
    let other = |text: &str, about: &str, item| {
        ListRowEntry::new(vec![Line::default(), plain(text), line(Tone::Dim, about)], item)
    };
    // A profile brings its own region, and the default one has just failed to.
    let may_switch = app.options.named_profile().is_none() && app.profiles.iter().any(|name| name != "default");
    let profiles = profile_choices(app);
    let (title, entries): (_, Vec<ListRowEntry>) = match lack {
        MissingSetting::Region if may_switch => {
            ("Choose a profile or a region", profiles.chain(region_choices(app)).collect())
        }
        MissingSetting::Region => ("Choose a region", region_choices(app)),
        MissingSetting::Profile => {
            let mut entries: Vec<_> = profiles.collect();
            // Whoever named a profile that exists more likely wants it than another account.
            let is_meant = app.options.named_profile().is_some_and(|name| app.profiles.contains(&name));
            let again = other("try again", "after signing in elsewhere", ListItem::Action(Action::Refresh));
            entries.insert(if is_meant { 0 } else { entries.len() }, again);
            ("Choose a profile", entries)
        }
    };
    let entries = entries.into_iter().chain([other("demo", "a made-up account, to look around", ListItem::Demo)]);
    let listing = Listing::new(line(Tone::Strong, title).and(Tone::Dim, "  type to search"), CHOICES, entries, "");
    Listing { kind: ListKind::Start, ..listing.into_menu() }
        .with_notes(failure.message.lines().map(|cause| line(Tone::Warning, cause)))
}
