//! What each command prints as JSON, against docs/schema.json.

use crate::support::User;

#[test]
fn every_commands_json_fits_the_schema() {
    let user = User::of_stand_in();
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    let document: serde_json::Value = serde_json::from_str(include_str!("../../docs/schema.json")).unwrap();
    // The definitions of the commands are in lower case, unlike those of the types that they share.
    let definitions = document["$defs"].as_object().unwrap().keys();
    let mut untried: Vec<String> = definitions.filter(|name| **name == name.to_lowercase()).cloned().collect();
    compiler.add_resource("urn:sgtui", document).unwrap();
    user.ok("sgtui snapshot before.json");
    user.save("plan.json", include_str!("../fixtures/terraform/plan.json"));
    for (definition, command) in [
        ("review", "review plan.json"),
        ("backport", "--demo backport"),
        ("list", "list"),
        ("groups", "groups"),
        ("audit", "audit"),
        ("staging", "add app 'in rdp 0.0.0.0/0'"),
        ("staging", "group clone app copy"),
        ("plan", "plan"),
        ("resolve", "resolve --mine"),
        ("apply", "apply --yes --accept-risk"),
        ("diff", "diff before.json"),
        ("apply", "remove bastion 'in ssh 0.0.0.0/0' --apply --yes --confirm 1s"),
        ("confirm", "confirm"),
        ("history", "history"),
        ("history-run", "history 2"),
        ("discard", "discard"),
        ("reach", "reach bastion db-main postgres"),
        ("doctor", "doctor app"),
        ("explain", "explain covered"),
        ("exposed", "exposed"),
        ("usage", "usage app"),
        ("blame", "blame bastion --removed"),
        ("blame-since", "blame --since 30d"),
        ("status", "status"),
        ("compare", "compare app staging-app"),
        ("graph", "graph app"),
        ("flows-load", "--demo flows load before.json"),
        ("flows-load", "--demo flows load"),
        ("flows-rules", "--demo flows rules"),
        ("flows-denied", "--demo flows denied"),
        ("staging", "--demo tighten db-main"),
        ("plan", "--demo plan"),
        ("flows-sql", "flows sql logs.flows"),
        ("flows-clear", "--demo flows clear"),
        ("fleet-staging", "replace 192.0.2.0/26 192.0.2.0/25 group:bastion --org oncall"),
        ("fleet-plan", "plan --org oncall"),
        ("fleet-apply", "apply --yes --org oncall"),
        ("fleet-history", "history --org oncall"),
        ("fleet-history-run", "history f1 --org oncall"),
        ("fleet-graph", "graph bastion --org oncall"),
        ("fleet-reach", "reach 192.0.2.7 bastion ssh --org oncall"),
        ("fleet-doctor", "doctor --org oncall"),
        ("fleet-usage", "usage bastion --org oncall"),
        ("fleet-prefix-lists", "prefix-list show --org oncall"),
        ("fleet-flows-denied", "--demo flows denied --org oncall"),
        ("prefix-lists", "prefix-list show"),
        ("prefix-list", "prefix-list show offices"),
        ("staging", "prefix-list add offices 203.0.113.8"),
        ("staging", "isolate jump-1"),
        ("staging", "block 203.0.113.9"),
        ("plan", "plan"),
        ("apply", "apply --yes"),
        ("diff", "diff before.json"),
    ] {
        let schema = compiler.compile(&format!("urn:sgtui#/$defs/{definition}"), &mut schemas).unwrap();
        let output = user.sh(&format!("sgtui {command} --output json")).json();
        schemas.validate(&output, schema).unwrap_or_else(|error| panic!("{command}: {error:#}"));
        untried.retain(|name| name != definition);
    }
    assert!(untried.is_empty(), "{untried:?}");
}
