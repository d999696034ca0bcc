//! `doctor`: whether sgtui can sign in, and which rights it has.

use clap::Args;

use super::Question;
use crate::commands::record::record;
use crate::commands::table::Width::{Text, Whole};
use crate::commands::table::{Caption, Column, TableRow};
use crate::commands::{CommandResult, Exit, Reply};
use crate::model::SiteName;
use crate::present::{Line, Tone, line, plain};
use crate::workflow::doctor::{Check, Health, examine};
use crate::workflow::{Sites, Spread};

#[derive(Debug, Args)]
pub struct DoctorArgs {
    /// Also dry-run each kind of write on this group
    #[arg(id = "examined", value_name = "GROUP", conflicts_with = "write")]
    group: Option<String>,
    /// Try each behaviour of EC2 that sgtui relies on, in a scratch group
    #[arg(long, requires = "vpc")]
    write: bool,
    /// Where the scratch group goes, by ID or name
    #[arg(long, requires = "write")]
    vpc: Option<String>,
    /// Do not ask; the payloads are still printed first
    #[arg(long, short, requires = "write")]
    yes: bool,
}

/// What `doctor --write` asks for. It sends requests after a question, so a shell carries it out.
pub struct TrialRequest {
    pub vpc: String,
    pub is_unattended: bool,
}

impl DoctorArgs {
    pub fn write_trial(&self) -> Option<TrialRequest> {
        Some(TrialRequest { vpc: self.vpc.clone()?, is_unattended: self.yes })
    }
}

impl Question for DoctorArgs {
    const DOING: &'static str = "Examining";

    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let group = self.group.as_deref();
        let sites = sites.narrowed(group).await?;
        // One site is examined even if its account is not known, since the checks say why.
        if !sites.spread().is_fleet() {
            let checks = match sites.session().await {
                Ok(session) => Box::pin(examine(&session, group)).await?,
                Err(failure) => vec![Check::new("sign-in", Health::Broken, failure.message)],
            };
            return Ok(show(&[(SiteName::default(), checks)], Spread::OneSite, reply));
        }
        let members = sites.members().await?;
        let examined = members.then(|member, ()| async move { Box::pin(examine(&member.session, group)).await }).await;
        let checks: Vec<_> = examined.sites.into_iter().map(|(member, checks)| (member.name, checks)).collect();
        let exit = show(&checks, sites.spread(), reply);
        let reached = reply.fail_if_missed(&examined.missed, "examined");
        Ok(if reached == Exit::Done { exit } else { reached })
    }
}

pub fn show(checks_by_site: &[(SiteName, Vec<Check>)], spread: Spread, reply: &mut Reply) -> Exit {
    let mut rows = Vec::new();
    for (site, checks) in checks_by_site {
        rows.extend(checks.iter().map(|check| CheckRow { site, check }));
    }
    let is_broken = rows.iter().any(|row| row.check.health == Health::Broken);
    reply.table(spread, Caption::new("Doctor", ""), rows);
    if is_broken { Exit::Failed } else { Exit::Done }
}

struct CheckRow<'a> {
    site: &'a SiteName,
    check: &'a Check,
}

record!(CheckRecord<'a> {
    check: &'a str,
    ok: bool,
    detail: &'a str,
});

impl<'a> TableRow for CheckRow<'a> {
    const COLUMNS: &'static [Column] = &[Column("STATE", Whole), Column("CHECK", Whole), Column("DETAIL", Text)];

    type Record = CheckRecord<'a>;

    fn site(&self) -> &SiteName {
        self.site
    }

    fn cells(&self) -> Vec<Line> {
        let state = match self.check.health {
            Health::Healthy => line(Tone::Added, "ok"),
            Health::Impaired => line(Tone::Warning, "note"),
            Health::Broken => line(Tone::Danger, "FAIL"),
        };
        vec![state, plain(&self.check.name), plain(&self.check.detail)]
    }

    fn record(&self) -> CheckRecord<'a> {
        CheckRecord { check: &self.check.name, ok: self.check.health == Health::Healthy, detail: &self.check.detail }
    }
}
