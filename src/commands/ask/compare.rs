//! `compare`: how two groups differ, and the edits that make the second like the first.

use std::borrow::Cow;

use clap::Args;

use super::Question;
use crate::analysis::likeness::{self, ComparedGroup, RuleDifference};
use crate::analysis::renaming::Renaming;
use crate::commands::edit::ThenApply;
use crate::commands::record::record;
use crate::commands::table::Width::{Main, Whole};
use crate::commands::table::{Caption, Column, TableRow};
use crate::commands::{CommandResult, Exit, FollowUp, Offer, Reply};
use crate::model::{Failure, SiteName};
use crate::present::{self, Line};
use crate::workflow::{Sites, Spread, locate};

#[derive(Debug, Args)]
pub struct CompareArgs {
    /// [PROFILE:][REGION:]GROUP; with --org, an account's name or number stands for the profile
    a: String,
    /// The other group, written in the same way
    b: String,
    /// Stage making B like A
    #[arg(long, conflicts_with = "exit_code")]
    sync: bool,
    /// Match groups and prefix lists whose names differ in this word, such as prod=staging; repeatable
    #[arg(long, value_name = "A=B", value_parser = Renaming::parse)]
    map: Vec<Renaming>,
    /// Exit with 5 if they differ
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    then: ThenApply,
}

impl Question for CompareArgs {
    const DOING: &'static str = "Comparing";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        self.then.check()?;
        if self.then.apply && !self.sync {
            return Err(Failure::usage("compare can apply only what --sync stages. Add --sync, or leave out --apply"));
        }
        let (mut a, b) = tokio::try_join!(Box::pin(locate(sites, &self.a)), Box::pin(locate(sites, &self.b)))?;
        a.renamings.clone_from(&self.map);
        let sides = [a.side()?, b.side()?];
        reply.caveats(a.site.snapshot.gaps());
        reply.caveats(b.site.snapshot.gaps());
        reply.caveats(likeness::remarks(sides));
        if self.sync {
            reply.follow_up =
                Some(FollowUp { intent: a.as_model_for(&b.group)?, then: self.then.clone(), sites: b.sites });
            return Ok(Exit::Done);
        }

        let differences = likeness::differences(sides)?;
        reply.note(present::likeness::heading("A", sides[0]));
        reply.note(present::likeness::heading("B", sides[1]));
        let rows = differences.iter().map(|unlike| ComparisonRow { site: &b.site.name, unlike, sides });
        reply.table(Spread::OneSite, Caption::new("Compare", "No differences."), rows);
        if differences.is_empty() {
            return Ok(Exit::Done);
        }
        if !b.is_elsewhere {
            reply.offer = Some(Offer { label: "stage making B like A", intent: a.as_model_for(&b.group)? });
        }
        Ok(if self.exit_code { Exit::Differences } else { Exit::Done })
    }
}

struct ComparisonRow<'a> {
    site: &'a SiteName,
    unlike: &'a RuleDifference<'a>,
    sides: [ComparedGroup<'a>; 2],
}

record!(ComparisonRecord<'a> {
    /// `only_a`, `only_b` or `description`.
    difference: &'a str,
    direction: &'a str,
    protocol: Cow<'a, str>,
    from_port: Option<i32>,
    to_port: Option<i32>,
    /// By name, where it has one.
    peer: String,
    rule_id_a: Option<&'a str>,
    rule_id_b: Option<&'a str>,
    description_a: Option<&'a str>,
    description_b: Option<&'a str>,
});

impl<'a> TableRow for ComparisonRow<'a> {
    const COLUMNS: &'static [Column] = &[Column("FOUND IN", Whole), Column("RULE", Main)];

    type Record = ComparisonRecord<'a>;

    fn site(&self) -> &SiteName {
        self.site
    }

    fn cells(&self) -> Vec<Line> {
        present::likeness::cells(self.unlike, self.sides).into()
    }

    fn record(&self) -> ComparisonRecord<'a> {
        let (side, live) = self.unlike.shown(self.sides);
        let [a, b] = self.unlike.rules();
        let key = &live.rule.key;
        let (from_port, to_port) = key.traffic.wire_ports().unzip();
        let peer = match side.snapshot.peer_name(&key.peer, &side.group.id) {
            Some(name) => name.to_owned(),
            None => live.rule.peer_text(),
        };
        ComparisonRecord {
            difference: match self.unlike {
                RuleDifference::OnlyInA(_) => "only_a",
                RuleDifference::OnlyInB(_) => "only_b",
                RuleDifference::Described(..) => "description",
            },
            direction: key.direction.pick("in", "out"),
            protocol: key.traffic.protocol(),
            from_port,
            to_port,
            peer,
            rule_id_a: a.and_then(|live| live.id.aws_id()),
            rule_id_b: b.and_then(|live| live.id.aws_id()),
            description_a: a.and_then(|live| live.rule.description.as_deref()),
            description_b: b.and_then(|live| live.rule.description.as_deref()),
        }
    }
}
