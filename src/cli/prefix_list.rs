//! `prefix-list`.

use clap::Subcommand;

use super::args::{Format, ThenApply};
use super::{Context, Exit, Outcome};
use crate::engine::Wants;
use crate::model::{Dataset, PrefixList};
use crate::present::{Tone, json, line, lists, plain};
use crate::store::peer_file;
use crate::verbs::ListVerb;
use crate::workflow::load;

#[derive(Debug, Subcommand)]
pub enum ListCommand {
    /// Show the lists, or one with its entries and what uses it
    Show {
        /// ID or name
        list: Option<String>,
    },
    #[command(flatten)]
    Edit(ListVerb<ThenApply>),
}

pub async fn run(context: &Context, command: ListCommand) -> Outcome {
    match command {
        ListCommand::Show { list } => context.meanwhile_recovering(show(context, list.as_deref())).await,
        ListCommand::Edit(verb) => {
            let (intent, then) = verb.intent(&mut peer_file::read)?;
            context.stage(&intent, &then).await
        }
    }
}

async fn show(context: &Context, word: Option<&str>) -> Outcome {
    let mut wants = Wants::rules().with([Dataset::Vpcs]).with(word.is_none().then_some(Dataset::AllEntries));
    wants.need(Dataset::PrefixLists);
    wants.lists.extend(word.map(str::to_owned));
    let out = &context.out;
    let snapshot = &load::read(&context.session, &wants).await?.snapshot;
    snapshot.check_lists()?;
    out.gaps(&snapshot.gaps());
    let all = lists::by_name(snapshot).into_iter();
    match (word.map(|word| snapshot.find_list(word)).transpose()?, out.format) {
        (Some(list), Format::Table) => out.lines(lists::whole(list, snapshot)),
        (Some(list), Format::Json) => out.json(|| json::PrefixList::new(list, snapshot)),
        (Some(list), Format::Csv) => {
            out.csv(
                ["cidr", "description"],
                list.all_entries().map(|entry| [entry.net.to_string(), entry.description.unwrap_or_default()]),
            );
        }
        (None, Format::Json) => out.json(|| Vec::from_iter(all.map(|list| json::PrefixList::new(list, snapshot)))),
        (None, Format::Csv) => {
            let row = |list: &PrefixList| {
                let held = list.entries.get().map(|nets| nets.len().to_string()).unwrap_or_default();
                let size = list.max_entries.map(|size| size.to_string());
                let cause = list.why_read_only(snapshot.account.as_ref());
                [
                    list.id.to_string(),
                    list.name.clone(),
                    list.family.to_string(),
                    held,
                    size.unwrap_or_default(),
                    cause.unwrap_or_default(),
                ]
            };
            out.csv(["prefix_list_id", "name", "family", "entries", "max_entries", "read_only"], all.map(row));
        }
        (None, Format::Table) if all.len() == 0 => out.note(plain("There are no prefix lists.")),
        (None, Format::Table) => {
            let uses = lists::uses(snapshot);
            let row = |list: &PrefixList| {
                let id = line(Tone::Dim, list.id.as_str());
                let rules = plain(uses.get(&list.id).unwrap_or(&0).to_string());
                [
                    plain(&list.name),
                    id,
                    plain(list.family.to_string()),
                    plain(lists::fill(list)),
                    rules,
                    lists::standing(list, snapshot),
                ]
            };
            out.table(["NAME", "ID", "FAMILY", "ENTRIES", "RULES", "NOTE"], all.map(row).collect());
        }
    }
    Ok(Exit::Done)
}
