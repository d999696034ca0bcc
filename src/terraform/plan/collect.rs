//! Goes through a plan's resources, and notes the parts that each adds and removes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::attachments::{self, attached, groups_in};
use super::before::{self, Seen};
use super::checks::{UNJUDGED, UNKNOWN_VALUE, about, incomplete};
use super::file::{Action, PlanFile, ResourceChange, has_mark};
use super::references::Resolver;
use super::{Exclusive, Plan, Step};
use crate::analysis::Severity;
use crate::analysis::ownership::Part;
use crate::engine::{Change, GroupOp, ListOp};
use crate::model::{Group, GroupId, InterfaceId, PrefixListId, Problem, ResourceId, RuleId};
use crate::terraform::attributes::{Attributes, Fields, PEERS, RULE_IDS, ResourceType, TRAFFIC};

const UNKNOWN_GROUP: &str = "a group that is not known yet";
/// Stands for the ID of any VPC that the plan creates.
const NEW_VPC: &str = "new VPC";
const GROUP_PEERS: [&str; 3] = ["security_groups", "source_security_group_id", "referenced_security_group_id"];

struct Collector<'a> {
    plan: Plan,
    seen: BTreeMap<ResourceId, Seen>,
    resolver: Resolver<'a>,
}

/// One resource of the plan, with its values parsed.
struct Resource<'a> {
    change: &'a ResourceChange<'a>,
    kind: ResourceType,
    action: Action,
    before: Attributes,
    after: Attributes,
    unknown: Value,
}

/// The starts of the types that decide where a packet goes, apart from groups and prefix lists.
const TYPES_ON_PATHS: [&str; 14] = [
    "aws_alb",
    "aws_default_network_acl",
    "aws_default_route_table",
    "aws_ec2_transit_gateway",
    "aws_egress_only",
    "aws_eip",
    "aws_internet_gateway",
    "aws_lb",
    "aws_main_route_table",
    "aws_nat_gateway",
    "aws_network_acl",
    "aws_route_table",
    "aws_vpc_block_public_access",
    "aws_vpc_peering",
];

fn is_on_paths(type_name: &str) -> bool {
    type_name == "aws_route" || TYPES_ON_PATHS.iter().any(|start| type_name.starts_with(start))
}

fn unknown_group() -> GroupId {
    GroupId::staged(UNKNOWN_GROUP, 0)
}

/// An instance can have groups on record and no interface, as in a state from an old provider.
fn lacks_an_interface(instance: &ResourceChange) -> bool {
    let before = instance.change.before.map(|before| before.get());
    before.is_some_and(|before| before.contains("\"sg-") && !before.contains("\"eni-"))
}

/// Every part that the attributes stand for, inline or not.
fn parts_in(kind: ResourceType, fields: Fields, target: &ResourceId) -> Vec<Part> {
    let inline = kind.sections().iter().flat_map(|section| section.elements_in(fields, target)).flatten();
    inline.chain(kind.own_parts(fields, target)).collect()
}

pub fn collect<'a>(file: &'a PlanFile<'a>) -> Result<Plan, Problem> {
    let resolver = Resolver { root: &file.configuration.root_module, ids: HashMap::new() };
    let mut collector = Collector { plan: Plan::default(), seen: BTreeMap::new(), resolver };
    let mut changing = Vec::new();
    for change in file.changes() {
        if change.type_name == "aws_vpc" && change.action() == Action::Create {
            collector.resolver.ids.insert(&change.address, NEW_VPC.to_owned());
        }
        collector.plan.changes_paths |= change.action() != Action::Nothing && is_on_paths(&change.type_name);
        match change.kind() {
            Some(ResourceType::Instance) if lacks_an_interface(change) => collector.other_resource(change)?,
            Some(kind) => changing.extend(collector.look_at(change, kind)?),
            None => collector.other_resource(change)?,
        }
    }
    for resource in changing {
        collector.add_steps(resource);
    }
    for change in file.changes() {
        collector.plan.attachments.extend(attachments::planned(change, &collector.resolver)?);
    }
    collector.add_drift(file)?;
    collector.add_sensitive_variables(file);

    let Collector { mut plan, seen, .. } = collector;
    plan.before = before::snapshot(seen);
    if file.complete == Some(false) || !file.deferred_changes.is_empty() {
        let message = "This plan covers only a part of the code, as with -target. The rest may change rules too.";
        plan.findings.push(incomplete(Severity::Danger, message));
    }
    if file.resource_changes.is_none() {
        let message =
            "This plan lists no resources, as with -refresh-only. So it does not show what an apply will change.";
        plan.findings.push(incomplete(Severity::Warning, message));
    }
    Ok(plan)
}

impl<'a> Collector<'a> {
    /// Notes the resource as it is now. Returns it if the plan changes it.
    fn look_at(&mut self, change: &'a ResourceChange<'a>, kind: ResourceType) -> Result<Option<Resource<'a>>, Problem> {
        let values = &change.change;
        let action = change.action();
        let before = change.attributes(values.before)?;
        for (value, marks) in [(values.before, values.before_sensitive), (values.after, values.after_sensitive)] {
            if marks.is_some_and(|marks| marks.get().contains("true")) {
                self.plan.secrets.add_marked(&change.attributes(value)?.0, &change.value(marks)?);
            }
        }

        if let Some(target) = kind.target(before.fields()) {
            let id = before.fields().text("id").and_then(RuleId::parse);
            let seen = self.seen.entry(target.clone()).or_default();
            for part in parts_in(kind, before.fields(), &target) {
                if kind.is_separate() {
                    self.plan.separate.insert((target.clone(), part.key.clone()), (change.address.clone(), id.clone()));
                }
                seen.add(part, id.clone());
            }
            if !kind.sections().is_empty() {
                seen.describe(&change.address, before.fields());
                // A replacement keeps the old ID here, so that the verdict is about what differs.
                self.resolver.ids.insert(&change.address, target.to_string());
                self.plan.whole.insert(target);
            }
        }
        if action == Action::Nothing {
            return Ok(None);
        }
        let after = change.attributes(values.after)?;
        if action == Action::Create {
            self.create(change, kind, after.fields());
        }
        Ok(Some(Resource { change, kind, action, before, after, unknown: change.value(values.after_unknown)? }))
    }

    fn create(&mut self, change: &'a ResourceChange<'a>, kind: ResourceType, after: Fields) {
        let mut new = Seen::default();
        new.describe(&change.address, after);
        if kind == ResourceType::Group && after.text("name").is_none() {
            new.name = Some(self.name_to_come(change, after));
        }
        let name = new.name.clone().unwrap_or_default();
        let seed = self.plan.other_changes.len() as u64 + 1;
        let creation = match kind {
            ResourceType::Group => {
                let id = GroupId::staged(&name, seed);
                Change::of_group(&id, GroupOp::Create(Box::new(new.into_group(&id))))
            }
            ResourceType::List => {
                let id = PrefixListId::staged(&name, seed);
                Change::of_list(&id, ListOp::Create(Box::new(new.into_list(&id))))
            }
            _ => return,
        };
        self.resolver.ids.insert(&change.address, creation.resource().to_string());
        self.plan.other_changes.push(creation);
    }

    /// What stands for the name of a new group, where the provider makes that up or the plan does not know it.
    fn name_to_come(&self, change: &ResourceChange, after: Fields) -> String {
        if change.type_name == "aws_default_security_group" {
            return "default".to_owned();
        }
        if let Some(prefix) = after.text("name_prefix") {
            return format!("{prefix}…");
        }
        if ["name", "name_prefix"].iter().any(|attribute| self.resolver.is_set(change, attribute)) {
            return format!("{}{}", change.address, Group::NAME_IS_UNKNOWN);
        }
        change.address.clone()
    }

    fn report(&mut self, severity: Severity, code: &'static str, address: &str, message: &str) {
        let finding = about(severity, code, address, message);
        if !self.plan.findings.contains(&finding) {
            self.plan.findings.push(finding);
        }
    }

    fn add_steps(&mut self, mut resource: Resource<'a>) {
        let Resource { change, kind, action, .. } = resource;
        let address = change.address.as_str();
        if change.change.importing.is_some() && action == Action::Replace {
            let message = "Terraform imports this and then destroys it. Check that the import block is meant for this environment.";
            self.report(Severity::Danger, UNJUDGED, address, message);
        }
        let old_target = kind.target(resource.before.fields());
        let new_target = match action {
            Action::Delete => None,
            _ if !kind.sections().is_empty() => self.resolver.ids.get(address).and_then(|id| kind.target_with_id(id)),
            _ => kind
                .target(resource.after.fields())
                .or_else(|| kind.target_with_id(&self.resolver.id_of(change, kind.target_attribute())?)),
        };
        self.add_changes_of_the_whole(&resource, old_target.as_ref());
        if kind == ResourceType::Exclusive {
            return self.add_exclusive(&resource, new_target);
        }
        if action == Action::Delete && !kind.sections().is_empty() {
            return;
        }

        let old_parts =
            old_target.as_ref().map(|own| parts_in(kind, resource.before.fields(), own)).unwrap_or_default();
        let mut new_parts = Vec::new();
        match &new_target {
            Some(target) => {
                let may_stay = self.fill_in_unknowns(&mut resource, target, &old_parts);
                new_parts = [parts_in(kind, resource.after.fields(), target), may_stay].concat();
            }
            None if kind.is_separate() && action != Action::Delete => {
                let severity = if matches!(kind, ResourceType::OlderRule | ResourceType::Rule(_)) {
                    Severity::Danger
                } else {
                    Severity::Warning
                };
                let message =
                    "sgtui cannot tell what this is added to, because that ID is not known yet. Check it yourself.";
                self.report(severity, UNKNOWN_VALUE, address, message);
            }
            None => {}
        }

        // An update leaves alone what stays the same. Anything else removes all its parts, and adds them again.
        let is_update = action == Action::Update || matches!(kind, ResourceType::Instance | ResourceType::Interface);
        let is_in_place = is_update && (kind.is_separate() || kind == ResourceType::List);
        for (target, own, other, is_addition) in
            [(old_target, &old_parts, &new_parts, false), (new_target, &new_parts, &old_parts, true)]
        {
            let Some(target) = target else { continue };
            let other: BTreeSet<&Part> = other.iter().collect();
            let changed = own.iter().filter(|part| !(is_update && other.contains(part)));
            self.seen.entry(target.clone()).or_default();
            let steps = self.plan.steps.entry(target).or_default();
            let list = if is_addition { &mut steps.additions } else { &mut steps.removals };
            list.extend(changed.map(|part| Step { part: part.clone(), address: address.to_owned(), is_in_place }));
        }
        self.seen.retain(|resource, _| !resource.is_staged());
    }

    fn add_changes_of_the_whole(&mut self, resource: &Resource, target: Option<&ResourceId>) {
        let [before, after] = [&resource.before, &resource.after].map(Attributes::fields);
        let address = &resource.change.address;
        match (resource.kind, resource.action, target) {
            (ResourceType::Group, Action::Delete, Some(ResourceId::Group(id))) => {
                self.plan.other_changes.push(Change::of_group(id, GroupOp::Delete(Box::default())));
            }
            // Nothing uses the default group of a new VPC yet.
            (ResourceType::Group, Action::Create, _)
                if resource.change.type_name == "aws_default_security_group"
                    && self.resolver.id_of(resource.change, "vpc_id").as_deref() != Some(NEW_VPC) =>
            {
                let message = "Terraform takes over the VPC's default group, and first removes every rule that it has \
                               now. The plan does not show those rules, so check what uses them.";
                self.report(Severity::Danger, UNJUDGED, address, message);
            }
            (ResourceType::Group, Action::Replace, Some(group)) => {
                self.plan.steps.entry(group.clone()).or_default().replaced = Some(address.clone());
            }
            (ResourceType::List, Action::Delete, Some(ResourceId::List(id))) => {
                self.plan.other_changes.push(Change::of_list(id, ListOp::Delete(Box::default())));
            }
            (ResourceType::List, _, Some(ResourceId::List(id))) => {
                let sizes = [before, after].map(|fields| fields.number("max_entries").map(i32::unsigned_abs));
                if let [Some(before), Some(after)] = sizes
                    && before != after
                {
                    self.plan.other_changes.push(Change::of_list(id, ListOp::Resize { before, after }));
                }
            }
            (ResourceType::Acl | ResourceType::DefaultAcl, action, _) => {
                let [old, new] = [before, after].map(|fields| fields.texts("subnet_ids").collect::<BTreeSet<_>>());
                let is_adopted = resource.kind == ResourceType::DefaultAcl && action == Action::Create;
                if old != new || is_adopted {
                    let message = "This changes which network ACL rules guard a subnet. sgtui does not work out what \
                                   that cuts or opens, so check it yourself.";
                    self.report(Severity::Danger, UNJUDGED, address, message);
                }
            }
            _ => {}
        }
    }

    fn add_exclusive(&mut self, resource: &Resource, target: Option<ResourceId>) {
        let Some(target) = target else { return };
        for section in RULE_IDS {
            // An ID that is not known yet is that of a rule which the plan creates.
            let listed = resource.after.fields().texts(section.name).map(RuleId::new).collect();
            let exclusive =
                Exclusive { address: resource.change.address.clone(), direction: section.direction, listed };
            self.plan.steps.entry(target.clone()).or_default().exclusives.push(exclusive);
        }
    }

    /// Puts stand-ins for unknown groups into `after`, and reports what else is unknown. Returns the old parts that may
    /// stay for all that the plan shows.
    fn fill_in_unknowns(&mut self, resource: &mut Resource, target: &ResourceId, old_parts: &[Part]) -> Vec<Part> {
        let change = resource.change;
        if resource.kind.is_separate() {
            let names = PEERS.iter().chain(&["security_group_id"]);
            for name in names {
                if has_mark(&resource.unknown[*name])
                    && let Some(id) = self.resolver.id_of(change, name)
                {
                    resource.after.0[*name] = id.into();
                    resource.unknown[*name] = false.into();
                }
            }
            // The provider marks this as unknown in every new rule that does not set it.
            let has_a_peer = !resource.kind.own_parts(resource.after.fields(), target).is_empty();
            if has_a_peer || has_mark(&resource.unknown["cidr_blocks"]) {
                resource.unknown["source_security_group_id"] = false.into();
            }
            self.fill_in_element(&change.address, &mut resource.after.0, &resource.unknown);
            return Vec::new();
        }

        let mut may_stay = Vec::new();
        for section in resource.kind.sections() {
            let marks = &resource.unknown[section.name];
            let own_parts = old_parts.iter().filter(|part| part.key.direction() == section.direction);
            if marks == true && resource.action != Action::Update && !self.resolver.is_set(change, section.name) {
                // The code has no inline blocks. A `dynamic` block that is not known yet shows as one unknown element.
                if matches!(target, ResourceId::Interface(_)) {
                    may_stay.extend(own_parts.cloned());
                }
            } else if marks == true || (matches!(target, ResourceId::Interface(_)) && has_mark(marks)) {
                let message =
                    format!("Its {} will be known only during the apply, so sgtui cannot judge it.", section.name);
                self.report(Severity::Danger, UNKNOWN_VALUE, &change.address, &message);
                may_stay.extend(own_parts.cloned());
            } else if let Some(elements) = resource.after.0.get_mut(section.name).and_then(Value::as_array_mut) {
                for (element, marks) in elements.iter_mut().zip(marks.as_array().into_iter().flatten()) {
                    if has_mark(marks) {
                        self.fill_in_element(&change.address, element, marks);
                        let traffic = Fields(element).traffic();
                        may_stay.extend(
                            own_parts
                                .clone()
                                .filter(|part| traffic.is_none() || part.key.traffic() == traffic)
                                .cloned(),
                        );
                    }
                }
            }
        }
        may_stay
    }

    fn fill_in_element(&mut self, address: &str, element: &mut Value, marks: &Value) {
        let is_unknown = |name: &&&str| has_mark(&marks[**name]);
        if let Some(name) = GROUP_PEERS.iter().find(is_unknown) {
            let id = unknown_group();
            element[*name] = id.as_str().into();
            if !self.plan.other_changes.iter().any(|change| change.resource() == (&id).into()) {
                let mut stand_in = Seen::default();
                stand_in.name = Some(UNKNOWN_GROUP.to_owned());
                self.plan
                    .other_changes
                    .push(Change::of_group(&id, GroupOp::Create(Box::new(stand_in.into_group(&id)))));
            }
            let message = "One of its rules names a group whose ID is not known yet. Check which group that is.";
            self.report(Severity::Warning, UNKNOWN_VALUE, address, message);
        }
        let others = PEERS.iter().chain(&TRAFFIC).filter(|name| !GROUP_PEERS.contains(name));
        for name in others.filter(is_unknown) {
            let message =
                format!("Its {name} will be known only during the apply, so it may allow anything. Check it yourself.");
            self.report(Severity::Danger, UNKNOWN_VALUE, address, &message);
            if TRAFFIC.contains(name) {
                *element = Value::Null;
            }
        }
    }

    /// A load balancer, a database or any other resource that has groups counts as one interface.
    fn other_resource(&mut self, change: &ResourceChange) -> Result<(), Problem> {
        let action = change.action();
        let is_of_the_network = change.type_name.starts_with("awscc_ec2_security_group")
            || change.type_name == "aws_network_acl_association";
        if is_of_the_network && action != Action::Nothing {
            let message =
                "This can change who has access, and sgtui does not read this type of resource. Check it yourself.";
            self.report(Severity::Danger, UNJUDGED, &change.address, message);
        }
        let values = &change.change;
        let names_a_group = values.before.is_some_and(|before| before.get().contains("\"sg-"));
        if !matches!(action, Action::Update | Action::Replace) || !names_a_group {
            return Ok(());
        }

        let [before, after, unknown] = [values.before, values.after, values.after_unknown].map(|raw| change.value(raw));
        if attached(&unknown?).into_iter().any(has_mark) {
            let message = "Its security groups will be known only during the apply. Check them yourself.";
            self.report(Severity::Warning, UNKNOWN_VALUE, &change.address, message);
            return Ok(());
        }
        let [before, after] = [groups_in(&before?), groups_in(&after?)];
        if before == after {
            return Ok(());
        }
        let interface = ResourceId::Interface(InterfaceId::new(&change.address));
        let step = |part: &Part| Step { part: part.clone(), address: change.address.clone(), is_in_place: true };
        let steps = self.plan.steps.entry(interface.clone()).or_default();
        steps.removals.extend(before.difference(&after).map(step));
        steps.additions.extend(after.difference(&before).map(step));
        let seen = self.seen.entry(interface).or_default();
        for part in before {
            seen.add(part, None);
        }
        Ok(())
    }

    fn add_drift(&mut self, file: &PlanFile) -> Result<(), Problem> {
        self.plan.shows_a_refresh = !file.resource_drift.is_empty();
        for drift in &file.resource_drift {
            let Some(kind) = drift.kind() else { continue };
            let recorded = drift.attributes(drift.change.before)?;
            let found = drift.attributes(drift.change.after)?;
            let Some(target) = kind.target(recorded.fields()) else { continue };
            let keys_of = |attributes: &Attributes| -> BTreeSet<_> {
                parts_in(kind, attributes.fields(), &target)
                    .into_iter()
                    .map(|part| (target.clone(), part.key))
                    .collect()
            };
            let [recorded, found] = [&recorded, &found].map(keys_of);
            // A group's copy of its rules lags behind the separate resources, which looks like drift.
            let added =
                found.difference(&recorded).filter(|part| kind.is_separate() || !self.plan.separate.contains_key(part));
            self.plan.by_hand.added.extend(added.cloned());
            self.plan.by_hand.removed.extend(recorded.difference(&found).cloned());
        }
        Ok(())
    }

    fn add_sensitive_variables(&mut self, file: &PlanFile) {
        for (name, _) in file.configuration.root_module.variables.iter().filter(|(_, variable)| variable.sensitive) {
            let value = file.variables.get(name).and_then(|variable| serde_json::from_str(variable.value?.get()).ok());
            self.plan.secrets.add(&value.unwrap_or_default());
        }
    }
}
