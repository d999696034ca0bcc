//! Keeps `docs/schema.json` true. The end-to-end tests check real output against it.

use super::ask::{
    audit, blame, compare, doctor, explain, exposed, flow_denials, flow_rules, graph, groups, list, prefix_lists,
    reach, status, timeline, usage,
};
use crate::present::json::{self, AtSite};

#[test]
fn the_schema_is_current() {
    let mut generator = schemars::generate::SchemaSettings::draft2020_12().for_serialize().into_generator();
    let outputs = [
        ("list", generator.subschema_for::<Vec<list::RuleRecord>>()),
        ("groups", generator.subschema_for::<Vec<groups::GroupRecord>>()),
        ("audit", generator.subschema_for::<Vec<audit::FindingRecord>>()),
        ("status", generator.subschema_for::<Vec<status::StatusRecord>>()),
        ("explain", generator.subschema_for::<Vec<explain::ExplanationRecord>>()),
        ("blame", generator.subschema_for::<Vec<blame::BlameRecord>>()),
        ("blame-since", generator.subschema_for::<Vec<timeline::ChangeRecord>>()),
        ("compare", generator.subschema_for::<Vec<compare::ComparisonRecord>>()),
        ("graph", generator.subschema_for::<Vec<graph::LinkRecord>>()),
        ("flows-load", generator.subschema_for::<json::FlowsLoaded>()),
        ("flows-rules", generator.subschema_for::<Vec<flow_rules::RuleUseRecord>>()),
        ("flows-denied", generator.subschema_for::<Vec<flow_denials::DenialRecord>>()),
        ("flows-sql", generator.subschema_for::<json::FlowsQuery>()),
        ("flows-clear", generator.subschema_for::<json::FlowsCleared>()),
        ("staging", generator.subschema_for::<json::Staged>()),
        ("plan", generator.subschema_for::<json::PlanJson>()),
        ("apply", generator.subschema_for::<json::Applied>()),
        ("history", generator.subschema_for::<Vec<json::RunJson>>()),
        ("history-run", generator.subschema_for::<json::RunJson>()),
        ("confirm", generator.subschema_for::<json::Confirmed>()),
        ("discard", generator.subschema_for::<json::Discarded>()),
        ("resolve", generator.subschema_for::<json::Resolved>()),
        ("diff", generator.subschema_for::<Vec<json::ChangeJson>>()),
        ("reach", generator.subschema_for::<reach::ReachJson>()),
        ("exposed", generator.subschema_for::<Vec<exposed::OpeningRecord>>()),
        ("review", generator.subschema_for::<json::ReviewJson>()),
        ("backport", generator.subschema_for::<super::run::backport::BackportJson>()),
        ("doctor", generator.subschema_for::<Vec<doctor::CheckRecord>>()),
        ("usage", generator.subschema_for::<usage::UsageJson>()),
        ("prefix-lists", generator.subschema_for::<Vec<prefix_lists::PrefixListJson>>()),
        ("prefix-list", generator.subschema_for::<prefix_lists::PrefixListJson>()),
        ("fleet-staging", generator.subschema_for::<json::FleetStaged>()),
        ("fleet-plan", generator.subschema_for::<json::FleetPlanJson>()),
        ("fleet-apply", generator.subschema_for::<json::FleetAppliedJson>()),
        ("fleet-history", generator.subschema_for::<Vec<json::RunAtSite>>()),
        ("fleet-history-run", generator.subschema_for::<json::FleetRunJson>()),
        ("fleet-graph", generator.subschema_for::<Vec<AtSite<graph::LinkRecord>>>()),
        ("fleet-flows-denied", generator.subschema_for::<Vec<AtSite<flow_denials::DenialRecord>>>()),
        ("fleet-reach", generator.subschema_for::<Vec<AtSite<reach::ReachJson>>>()),
        ("fleet-doctor", generator.subschema_for::<Vec<AtSite<doctor::CheckRecord>>>()),
        ("fleet-usage", generator.subschema_for::<Vec<AtSite<usage::UsageJson>>>()),
        ("fleet-prefix-lists", generator.subschema_for::<Vec<AtSite<prefix_lists::PrefixListJson>>>()),
    ];
    let mut definitions = generator.take_definitions(true);
    definitions.extend(outputs.map(|(command, schema)| (command.to_owned(), schema.to_value())));
    let schema = serde_json::json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "The JSON that sgtui prints. Each definition in lower case is one command's output.",
        "$defs": definitions,
    });
    crate::testing::assert_generated("docs/schema.json", &format!("{schema:#}\n"));
}
