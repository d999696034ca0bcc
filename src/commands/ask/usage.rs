//! `usage`: what uses a group, and which other groups it refers to.

use std::net::IpAddr;

use clap::Args;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Question, find_at_each, narrow, read};
use crate::analysis::usage::{GroupUsage, NOT_CHECKED, UsageIndex};
use crate::commands::record::record;
use crate::commands::table::Width::{Name, Spare, Text, Whole};
use crate::commands::table::{Caption, Column, RowSubject, TableRow, traffic_cell};
use crate::commands::{CommandResult, Format, FrontEnd, Reply};
use crate::engine::ReadSet;
use crate::model::text::some_of;
use crate::model::{
    Dataset, Group, GroupId, Interface, LaunchTemplate, RemoteUse, Rule, ServiceUse, SiteName, Snapshot,
};
use crate::present::usage::verdict;
use crate::present::{Line, Tone, line, name, plain};
use crate::workflow::{SiteData, Sites, StagedEdits};

#[derive(Debug, Args)]
pub struct UsageArgs {
    /// ID, name or VPC/NAME
    #[arg(id = "used", value_name = "GROUP")]
    pub group: String,
}

impl Question for UsageArgs {
    async fn answer(&self, sites: &Sites, reply: &mut Reply<'_>) -> CommandResult {
        let sites = narrow(sites, &self.group, reply).await?;
        let data =
            read(&sites, &ReadSet::to_delete().with([Dataset::WorkloadNames]), StagedEdits::LeftOut, reply).await?;
        let mut found = Vec::new();
        for (site, group) in find_at_each(&data, |site| site.snapshot.find_group(&self.group))? {
            let usage = UsageIndex::with_evidence(&site.snapshot, &site.review_context).of(&group.id);
            found.push(UsageAtSite { site, group, usage });
        }

        match reply.format {
            Format::Json => {
                let documents = found.iter().map(|found| (&found.site.name, UsageJson::new(found)));
                reply.json_by_site(data.spread, documents.collect());
            }
            Format::Csv => {
                let rows = found.iter().flat_map(UsageAtSite::rows).filter(|row| row.link.is_in_csv());
                reply.table(data.spread, Caption::new("", ""), rows);
            }
            Format::Table => {
                let title = match &found[..] {
                    [only] => only.title(),
                    _ => line(Tone::Strong, format!("Usage of {}", self.group)),
                };
                if reply.front_end == FrontEnd::Shell {
                    reply.text(vec![title.clone()]);
                }
                let rows = found.iter().flat_map(UsageAtSite::rows);
                reply.table(data.spread, Caption { title, if_empty: String::new() }, rows);
                reply.text(vec![line(Tone::Dim, format!("Not checked: {NOT_CHECKED}."))]);
            }
        }
        Ok(reply.fail_if_missed(&data.missed, "looked at"))
    }
}

struct UsageAtSite<'a> {
    site: &'a SiteData,
    group: &'a Group,
    usage: GroupUsage<'a>,
}

impl UsageAtSite<'_> {
    fn title(&self) -> Line {
        line(Tone::Strong, "Usage of ")
            .then(name(Tone::Strong, self.site.snapshot.group_label(&self.group.id)))
            .and(Tone::Plain, format!(": {}", verdict(self.usage.verdict())))
    }

    /// The group's own rules that name another group.
    fn references(&self) -> impl Iterator<Item = (&GroupId, &Rule)> {
        let references = self.group.plain_rules().filter_map(|rule| Some((rule.key.peer.group()?, rule)));
        references.filter(|(peer, _)| **peer != self.group.id)
    }

    fn rows(&self) -> Vec<UsageRow<'_>> {
        let usage = &self.usage;
        let mut interfaces = usage.interfaces.clone().unwrap_or_default();
        interfaces.sort_by_cached_key(|interface| self.site.snapshot.holder_of(interface));

        let mut links = vec![UsageLink::Itself(self.group)];
        links.extend(interfaces.into_iter().map(UsageLink::Interface));
        links.extend(usage.isolated.iter().copied().map(UsageLink::Isolated));
        links.extend(usage.referenced_by.iter().map(|(other, live)| UsageLink::ReferencedBy(&other.id, &live.rule)));
        links.extend(self.references().map(|(peer, rule)| UsageLink::RefersTo(peer, rule)));
        links.extend(usage.remote.iter().copied().map(UsageLink::OtherVpc));
        links.extend(usage.templates.iter().copied().map(UsageLink::LaunchTemplate));
        links.extend(usage.services.iter().copied().map(UsageLink::Service));
        links.extend(usage.unknown.iter().copied().map(UsageLink::Unknown));
        links.into_iter().map(|link| UsageRow { site: self.site, link }).collect()
    }
}

/// One way in which a group is tied to something else.
#[derive(Clone, Copy)]
enum UsageLink<'a> {
    Itself(&'a Group),
    Interface(&'a Interface),
    /// An interface that gets the group back when it is released.
    Isolated(&'a Interface),
    ReferencedBy(&'a GroupId, &'a Rule),
    RefersTo(&'a GroupId, &'a Rule),
    OtherVpc(&'a RemoteUse),
    LaunchTemplate(&'a LaunchTemplate),
    Service(&'a ServiceUse),
    /// A lookup that failed.
    Unknown(&'static str),
}

impl UsageLink<'_> {
    /// The CSV lists only what holds on to the group, so that a file without rows means that nothing does.
    fn is_in_csv(&self) -> bool {
        !matches!(self, Self::Itself(_) | Self::RefersTo(..))
    }
}

struct UsageRow<'a> {
    site: &'a SiteData,
    link: UsageLink<'a>,
}

record!(UsageRecord<'a> {
    kind: &'a str,
    id: &'a str,
    detail: String,
});

fn reference_cells(how: &str, other: &GroupId, rule: &Rule, snapshot: &Snapshot) -> Vec<Line> {
    let detail = traffic_cell(rule).and(Tone::Dim, format!("  {}", rule.description_text()).trim_end());
    vec![plain(how), name(Tone::Group, snapshot.group_label(other)), detail, line(Tone::Dim, other.as_str())]
}

impl<'a> TableRow for UsageRow<'a> {
    const COLUMNS: &'static [Column] =
        &[Column("RELATION", Whole), Column("WHAT", Name), Column("DETAIL", Text), Column("ID", Spare)];

    type Record = UsageRecord<'a>;

    fn site(&self) -> &SiteName {
        &self.site.name
    }

    fn cells(&self) -> Vec<Line> {
        let snapshot = &self.site.snapshot;
        let row = |how: &str, what: &str, detail: &str, id: &str| {
            vec![plain(how), name(Tone::Plain, what), plain(detail), line(Tone::Dim, id)]
        };
        match self.link {
            UsageLink::Itself(group) => {
                row("itself", &snapshot.group_label(&group.id), &group.description, group.id.as_str())
            }
            UsageLink::Interface(interface) => {
                let addresses = some_of(interface.addresses.iter().chain(&interface.public_addresses), 8);
                row("is on", &snapshot.holder_of(interface), &addresses, &interface.ids())
            }
            UsageLink::Isolated(interface) => {
                row("goes back to", &snapshot.holder_of(interface), "when its isolation ends", &interface.ids())
            }
            UsageLink::ReferencedBy(other, rule) => reference_cells("referenced by", other, rule, snapshot),
            UsageLink::RefersTo(other, rule) => reference_cells("refers to", other, rule, snapshot),
            UsageLink::OtherVpc(remote) => {
                let how = if remote.is_association { "associated with" } else { "referenced from" };
                row(how, remote.vpc.as_str(), "another VPC", "")
            }
            UsageLink::LaunchTemplate(template) => {
                row("named by", &template.name, &format!("launch template, version {}", template.version), &template.id)
            }
            UsageLink::Service(service) => row("named by", &service.name, "", ""),
            UsageLink::Unknown(what) => vec![line(Tone::Warning, "unknown"), plain(""), plain(what), plain("")],
        }
    }

    fn record(&self) -> UsageRecord<'a> {
        let (kind, id, detail) = match self.link {
            UsageLink::Itself(group) => ("group", group.id.as_str(), group.description.clone()),
            UsageLink::Interface(interface) => ("interface", interface.id.as_str(), interface.purpose()),
            UsageLink::Isolated(interface) => ("isolated", interface.id.as_str(), interface.purpose()),
            UsageLink::ReferencedBy(other, rule) => ("referenced_by", other.as_str(), rule.to_string()),
            UsageLink::RefersTo(other, rule) => ("references", other.as_str(), rule.to_string()),
            UsageLink::OtherVpc(remote) => ("other_vpc", remote.vpc.as_str(), String::new()),
            UsageLink::LaunchTemplate(template) => ("launch_template", template.id.as_str(), template.to_string()),
            UsageLink::Service(service) => ("service", "", service.to_string()),
            UsageLink::Unknown(what) => ("unknown", "", what.to_owned()),
        };
        UsageRecord { kind, id, detail }
    }

    fn subject(&self) -> RowSubject {
        match self.link {
            UsageLink::Itself(group) => RowSubject::Group(group.id.clone()),
            UsageLink::Interface(interface) => RowSubject::Interface(interface.id.to_string()),
            UsageLink::ReferencedBy(other, _) | UsageLink::RefersTo(other, _)
                if self.site.snapshot.group(other).is_some() =>
            {
                RowSubject::Reference(other.clone())
            }
            _ => RowSubject::Nothing,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct InterfaceJson {
    id: String,
    purpose: String,
    /// What people call the instance, load balancer, database or service that has it.
    name: String,
    instance_id: Option<String>,
    addresses: Vec<IpAddr>,
}

#[derive(Serialize, JsonSchema)]
pub struct ReferenceJson {
    group_id: String,
    group_name: Option<String>,
    rule: String,
}

impl ReferenceJson {
    pub fn new(group: &GroupId, rule: &Rule, snapshot: &Snapshot) -> Self {
        let group_name = snapshot.group(group).map(|group| group.name.clone());
        Self { group_id: group.to_string(), group_name, rule: rule.to_string() }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct UsageJson {
    group_id: String,
    group_name: String,
    /// `used`, `unused` or `unknown`.
    usage: &'static str,
    interfaces: Option<Vec<InterfaceJson>>,
    /// The isolated interfaces that get it back when they are released.
    isolated: Vec<InterfaceJson>,
    referenced_by: Vec<ReferenceJson>,
    references: Vec<ReferenceJson>,
    other_vpcs: Vec<String>,
    /// The lookups that failed.
    unknown: Vec<&'static str>,
    /// The latest and default versions that name it.
    launch_templates: Vec<String>,
    /// The functions, services, projects and launch configurations that name it.
    services: Vec<String>,
    not_checked: &'static str,
}

impl UsageJson {
    fn new(found: &UsageAtSite) -> Self {
        let UsageAtSite { site, group, usage } = found;
        let snapshot = &site.snapshot;
        let interface = |interface: &&Interface| InterfaceJson {
            id: interface.id.to_string(),
            purpose: interface.purpose(),
            name: snapshot.holder_of(interface),
            instance_id: interface.instance.clone(),
            addresses: interface.addresses.clone(),
        };
        let referrers = usage.referenced_by.iter();
        Self {
            group_id: group.id.to_string(),
            group_name: group.name.clone(),
            usage: verdict(usage.verdict()),
            interfaces: usage.interfaces.as_ref().map(|interfaces| interfaces.iter().map(interface).collect()),
            isolated: usage.isolated.iter().map(interface).collect(),
            referenced_by: referrers.map(|(other, live)| ReferenceJson::new(&other.id, &live.rule, snapshot)).collect(),
            references: found.references().map(|(peer, rule)| ReferenceJson::new(peer, rule, snapshot)).collect(),
            other_vpcs: usage.remote.iter().map(|remote| remote.vpc.to_string()).collect(),
            unknown: usage.unknown.clone(),
            launch_templates: usage.templates.iter().map(ToString::to_string).collect(),
            services: usage.services.iter().map(ToString::to_string).collect(),
            not_checked: NOT_CHECKED,
        }
    }
}
