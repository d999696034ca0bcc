//! Against moto, an EC2 server that others wrote, with the AWS CLI as the independent client.
//! Each test has a region to itself.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::support::User;

/// The tests share one moto, so two in the same region would see each other's groups.
static REGIONS_TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn user_in(region: &str) -> User {
    let was_free = REGIONS_TAKEN.lock().unwrap().insert(region.to_owned());
    assert!(was_free, "another test uses {region}");
    User::at(&std::env::var("SGTUI_TEST_MOTO").expect("run tests/run"), region)
}

impl User {
    /// Runs `aws ec2` with these arguments, and returns its text.
    pub fn aws(&self, arguments: &str) -> String {
        self.ok(&format!("aws ec2 {arguments} --output text")).out.trim().to_owned()
    }

    /// Creates a security group, and returns its ID.
    pub fn create(&self, name: &str) -> String {
        self.aws(&format!("create-security-group --group-name {name} --description test --query GroupId"))
    }

    fn rules_by_cli(&self, group: &str) -> Vec<String> {
        let query =
            "SecurityGroupRules[].[IsEgress,IpProtocol,FromPort,ToPort,CidrIpv4||CidrIpv6,Description,Tags[0].Value]";
        let text = self
            .aws(&format!("describe-security-group-rules --filters Name=group-id,Values={group} --query '{query}'"));
        let mut rules: Vec<String> = text.lines().map(|line| line.replace("\tNone", "").replace('\t', " ")).collect();
        rules.sort();
        rules
    }

    fn with_three_rules(&self) -> String {
        let group = self.create("web");
        let ranges = "[{CidrIp=10.1.0.0/16,Description=ann},{CidrIp=10.2.0.0/16,Description=bob}]";
        let ssh = format!("IpProtocol=tcp,FromPort=22,ToPort=22,IpRanges={ranges}");
        let web = "IpProtocol=tcp,FromPort=80,ToPort=80,IpRanges=[{CidrIp=10.0.0.0/8,Description=site}]";
        self.aws(&format!("authorize-security-group-ingress --group-id {group} --ip-permissions '{ssh}' '{web}'"));
        group
    }
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn the_console_edits_real_groups() {
    let user = user_in("eu-west-2");
    let group = user.with_three_rules();
    let mut terminal = user.in_terminal(&["web"]);
    terminal.step("", "bob").step("", "sgr-").step("", "123456789012").step("d", "1 staged");
    terminal.step("jje", "Edit a rule").step("\x15tcp 8080\r", "2 staged");
    terminal.step("Ge", "Edit a rule").step("\t\tanywhere\r", "3 staged");
    terminal.step("a", "Add rules").step("postgres\r192.0.2.7\tINC-42\r", "4 staged");
    terminal
        .step("c", "in 4 calls")
        .step("\r", "Send this?")
        .step("y", "Run 1: applied")
        .step("\x03", "Run 1: applied");
    assert_eq!(terminal.exit_code(), 0);
    let expected = [
        "False tcp 22 22 10.2.0.0/16 bob",
        "False tcp 5432 5432 192.0.2.7/32 INC-42",
        "False tcp 8080 8080 10.0.0.0/8 site",
        "True -1 -1 -1 0.0.0.0/0 anywhere",
    ];
    assert_eq!(user.rules_by_cli(&group), expected);
    assert_eq!(user.ok("sgtui plan --output json").json()["calls"], serde_json::json!([]));
    user.ok("aws ec2 describe-security-groups >cli.json");
    user.ok("sgtui diff cli.json --exit-code && sgtui --snapshot cli.json list").says("INC-42").says("no rule IDs");
}

/// Stages edits of every kind, sends them with the shell line `send`, and returns the rules that the AWS CLI then sees.
fn rules_after_sending(region: &str, send: &str) -> Vec<String> {
    let user = user_in(region);
    let group = user.with_three_rules();
    user.ok(r#"sgtui add web 'in icmp 8 10.0.0.0/8, 10.9.0.0/16 "$(touch x) ${y}; *"'"#);
    user.ok("sgtui add web 'out https 2001:db8::/32'");
    user.ok("sgtui group create other --description 'file://x'");
    user.ok(&format!("sgtui edit {} 'in tcp 81 10.0.0.0/8' --tag \"note=it's -x\"", user.rule_id("site")));
    user.ok(&format!("sgtui edit {} --description 'a & b'", user.rule_id("ann")));
    user.ok(&format!("sgtui remove {}", user.rule_id("bob")));
    user.ok(&format!("{send} && sgtui plan --exit-code && ! test -e x"));
    user.rules_by_cli(&group)
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn the_equivalent_commands_leave_the_same_rules_as_apply() {
    let by_apply = rules_after_sending("us-west-1", "sgtui apply --yes");
    let by_script = rules_after_sending("us-west-2", "sgtui plan --script >plan.sh && sh plan.sh");
    assert_eq!(by_apply, by_script);
    assert!(by_script.contains(&"False icmp 8 -1 10.0.0.0/8 $(touch x) ${y}; *".to_owned()), "{by_script:?}");
    assert_eq!(by_script.len(), 6, "{by_script:?}");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn usage_reach_and_the_life_of_a_group() {
    let user = user_in("eu-central-1");
    user.ok("sgtui group create app --tag team=a --apply --yes && sgtui group create db --apply --yes");
    let id = |name: &str| {
        user.aws(&format!("describe-security-groups --group-names {name} --query 'SecurityGroups[0].GroupId'"))
    };
    for (index, name) in ["app", "db"].into_iter().enumerate() {
        let subnet = user.aws(&format!("describe-subnets --query 'Subnets[{index}].SubnetId'"));
        user.aws(&format!(
            "create-network-interface --subnet-id {subnet} --groups {} --description RDSNetworkInterface",
            id(name)
        ));
    }
    user.sh("sgtui reach app db postgres --exit-code").exits(5).says("Missing in db: in tcp 5432 app");
    user.ok(
        "sgtui add db 'in postgres app \"apps\"' --for 1h --apply --yes && sgtui reach app db postgres --exit-code",
    )
    .says("rule 100 allows all 0.0.0.0/0");
    user.ok("sgtui usage app")
        .says("RDS database")
        .says("referenced by  db")
        .says("could not read the references from other VPCs");
    user.sh("sgtui group delete app").exits(3).says("used by RDS database").says("referenced by db");

    user.ok("sgtui group clone db db2 --apply --yes && sgtui group tag db2 env=test --apply --yes");
    assert_eq!(user.rules("tag:env=test"), user.rules("group:db"));
    user.ok("sgtui group delete db2 --apply --yes --accept-risk");
    user.sh("aws ec2 describe-security-groups --group-names db2").says("InvalidGroup.NotFound");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_change_that_moto_silently_ignores_is_not_confirmed() {
    let user = user_in("eu-north-1");
    user.create("web");
    user.ok("sgtui add web 'in ssh 2001:db8:1::/48' --apply --yes");
    user.sh(&format!("sgtui edit {} 'in ssh 2001:db8:2::/48' --apply --yes", user.rule_id("group:web dir:in")))
        .exits(4)
        .says("Not confirmed");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn the_life_of_a_prefix_list() {
    let user = user_in("ap-southeast-1");
    user.create("web");
    user.ok("sgtui prefix-list create offices 192.0.2.0/26 198.51.100.0/26 --size 3 --description 'Lisbon & Porto'");
    user.ok("sgtui add web 'in ssh offices' && sgtui apply --yes");
    let describe = "describe-managed-prefix-lists --filters Name=prefix-list-name,Values=offices";
    let id = user.aws(&format!("{describe} --query 'PrefixLists[0].PrefixListId'"));
    let entries =
        || user.aws(&format!("get-managed-prefix-list-entries --prefix-list-id {id} --query 'sort(Entries[].Cidr)'"));
    user.ok("sgtui replace 192.0.2.0/26 203.0.113.0/26 --lists --apply --yes")
        .says("192.0.2.0/26 will no longer reach web on tcp 22, because it is removed from the prefix list offices");
    assert_eq!(entries(), "198.51.100.0/26\t203.0.113.0/26");
    // moto forgets the name of a list that is modified, and cannot say what else uses a list.
    user.ok(&format!("sgtui undo --apply --yes --accept-risk && sgtui prefix-list show {id}"))
        .says("192.0.2.0/26 \"Lisbon & Porto\"");
    user.ok(&format!(
        "sgtui prefix-list add {id} 10.0.0.0/8 && sgtui plan --script >plan.sh && sh plan.sh && sgtui plan --exit-code"
    ));
    assert_eq!(entries(), "10.0.0.0/8\t192.0.2.0/26\t198.51.100.0/26");
    user.ok(&format!("sgtui remove --matching peer:{id} && sgtui prefix-list delete {id} && sgtui apply --yes"));
    user.sh(&format!("sgtui prefix-list show {id}")).exits(3);
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn an_interface_is_regrouped_isolated_and_released() {
    let user = user_in("us-east-1");
    let web = user.with_three_rules();
    let subnet = user.aws("describe-subnets --query 'Subnets[0].SubnetId'");
    let eni = user.aws(&format!(
        "create-network-interface --subnet-id {subnet} --groups {web} --query NetworkInterface.NetworkInterfaceId"
    ));
    let groups = || {
        let query = "sort(NetworkInterfaces[0].Groups[].GroupName)";
        user.aws(&format!("describe-network-interfaces --network-interface-ids {eni} --query '{query}'"))
    };
    user.ok(&format!(
        "sgtui attach {eni} default && sgtui plan --script >plan.sh && sh plan.sh && sgtui plan --exit-code"
    ));
    assert_eq!(groups(), "default\tweb");
    user.ok(&format!("sgtui isolate {eni} --apply --yes"));
    assert_eq!(groups(), format!("sgtui-isolated-{eni}"));
    user.ok("sgtui undo --apply --yes");
    assert_eq!(groups(), "default\tweb");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn an_address_is_blocked_and_unblocked() {
    let user = user_in("ap-northeast-1");
    user.aws("describe-vpcs");
    let denies = || {
        let query = "NetworkAcls[].Entries[?RuleNumber<`100`][].[Egress,RuleNumber,CidrBlock||Ipv6CidrBlock]";
        user.aws(&format!("describe-network-acls --query '{query}'"))
    };
    user.ok("sgtui block 203.0.113.9 --apply --yes");
    user.ok("sgtui block 2001:db8::/48 && sgtui plan --script >plan.sh && sh plan.sh && sgtui plan --exit-code");
    assert_eq!(
        denies().replace('\t', " "),
        "False 1 203.0.113.9/32\nTrue 1 203.0.113.9/32\nFalse 2 2001:db8::/48\nTrue 2 2001:db8::/48"
    );
    user.ok("sgtui unblock 203.0.113.9 && sgtui unblock 2001:db8::/48 && sgtui apply --yes");
    assert_eq!(denies(), "");
}
