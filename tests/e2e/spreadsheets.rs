//! CSV as people bring it: each column is honoured, refused by name, or harmless.

use crate::support::{CommandOutput, User};

const COLUMNS: &str = "group,direction,protocol,port,cidr";

fn plan(user: &User, text: &str) -> CommandOutput {
    user.save("rules.csv", text);
    user.sh("sgtui plan -f rules.csv --output json")
}

#[track_caller]
fn changes(user: &User, text: &str) -> Vec<String> {
    let plan = plan(user, text).exits(0).json();
    let mut changes = Vec::new();
    for change in plan["changes"].as_array().unwrap() {
        changes.push(change["summary"].as_str().unwrap().to_owned());
    }
    changes.sort();
    changes
}

#[test]
fn an_action_column_removes_and_adds_and_then_has_nothing_left_to_do() {
    let user = User::of_stand_in();
    let text = format!(
        "Action,{COLUMNS}\n\
         REMOVE,vpn,in,udp,500,198.51.100.200\n\
         remove,vpn,in,udp,501,192.0.2.1\n\
         add,vpn,in,udp,500,198.51.100.0/24\n"
    );
    assert_eq!(changes(&user, &text), ["+ in udp 500 198.51.100.0/24", "- in udp 500 198.51.100.200/32 \"IKE\""]);
    user.ok("sgtui apply -f rules.csv --yes && sgtui plan -f rules.csv --exit-code");
}

#[test]
fn a_column_that_could_change_a_rows_meaning_is_refused_by_name() {
    let user = User::of_stand_in();
    for (name, cell, named) in [
        ("action", "deny", "action is \"deny\""),
        ("action", "", "the action is empty"),
        ("Status", "rejected", "Status is \"rejected\""),
        ("type", "deny", "type is \"deny\""),
        ("enabled", "FALSE", "enabled is \"FALSE\""),
        ("type", "Denied", "type is \"Denied\""),
        ("type", "Outbound rule", "both in and out"),
        ("service", "https", "both https and tcp 22"),
        ("Ticket status", "Rejected", "column Ticket status"),
        ("Owner approved", "No", "column Owner approved"),
        ("Approval", "Pending", "column Approval"),
        ("Remove by", "March", "column Remove by"),
        ("End date", "2026-01-01", "column End date"),
        ("team_cidr", "10.1.0.0/24", "column team_cidr"),
        ("除外IP", "192.0.2.7/32", "column 除外IP"),
        ("", "to be removed", "column number 6"),
        ("vpc_name,vpc_id", "prod,vpc-0123456789abcdef0", "vpc-0123456789abcdef0"),
        ("Delete?", "yes", "column Delete?"),
        ("todo", "revoke", "column todo"),
        ("", "remove", "column number 6"),
        ("valid until", "March", "column valid until"),
        ("SourcePort", "53", "column SourcePort"),
        ("second range", "192.0.2.0/24", "column second range"),
        ("expires", "next week", "expires takes a time"),
        ("region", "us-east-1", "for the region us-east-1"),
        ("account_id", "444455556666", "for the account 444455556666"),
        ("egress", "true", "both in and out"),
        ("destination", "10.0.0.80", "destination of an inbound rule"),
    ] {
        plan(&user, &format!("{COLUMNS},{name}\nvpn,in,tcp,22,10.0.0.0/8,{cell}\n")).exits(3).says(named);
    }
}

#[test]
fn harmless_columns_pass() {
    let text = format!(
        "{COLUMNS},Ticket,Owner,Change ticket,Notes,#status,Cost centre,enabled,delete,Approved by,Ticket status\n\
         vpn,in,tcp,22,10.0.0.0/8,INC-1,ann,CHG9,remove,denied,42,yes,,bo,Done\n"
    );
    assert_eq!(changes(&User::of_stand_in(), &text), ["+ in tcp 22 10.0.0.0/8"]);
}

#[test]
fn a_groups_description_never_replaces_a_rules() {
    let user = User::of_stand_in();
    for (columns, cells) in [
        ("GroupName,Description,VpcId", "vpn,Gateways,prod"),
        ("GroupName,Description", "vpn,Gateways"),
        ("GroupName,Description,Rule Description", "vpn,Gateways,"),
        ("GroupName,GroupDescription", "vpn,Gateways"),
    ] {
        let text = format!("{columns},Direction,Protocol,Port,Cidr\n{cells},in,udp,500,198.51.100.200\n");
        assert_eq!(changes(&user, &text), [""; 0], "{columns}");
    }
    let late = format!(
        "{COLUMNS},description\nvpn,in,udp,500,198.51.100.200,Gateways\nvpn,in,udp,4500,198.51.100.200,Gateways\n"
    );
    assert_eq!(changes(&user, &late), [""; 0]);
    let own =
        "group,description,direction,protocol,port,cidr\nvpn,a,in,udp,500,198.51.100.200\nvpn,b,in,udp,1,192.0.2.1\n";
    assert_eq!(
        changes(&user, own),
        ["+ in udp 1 192.0.2.1/32 \"b\"", "~ in udp 500 198.51.100.200/32 \"IKE\" -> \"a\""]
    );
}

#[test]
fn the_web_consoles_export_gives_each_peer_its_description() {
    let user = User::of_stand_in();
    let text = "GroupName,Type,IpProtocol,FromPort,ToPort,IpRanges,Ipv6Ranges,PrefixListIds,UserIdGroupPairs\r\n\
        vpn,Inbound/Ingress,udp,500,500,198.51.100.200/32 (IKE),,,\r\n\
        vpn,Inbound/Ingress,tcp,22,22,,\"2001:db8::/32 (lab (b), east)\",,\r\n\
        vpn,Inbound/Ingress,icmp,'-1,'-1,,,pl-0c0ffee0000000001 (all offices),\r\n\
        vpn,Outbound/Egress,'-1,,,0.0.0.0/0,,,";
    let expected =
        ["+ in icmp all pl-0c0ffee0000000001 \"all offices\"", "+ in tcp 22 2001:db8::/32 \"lab (b), east\""];
    assert_eq!(changes(&user, text), expected);
    let groups = "GroupId,GroupName,VpcId,Description,OwnerId,InboundRulesCount,OutboundRulesCount,Tags\r\n";
    plan(&user, groups).exits(3).says("holds no rules");
}

#[test]
fn each_of_several_peers_in_a_cell_keeps_its_own_description() {
    let text =
        format!("{COLUMNS}\nvpn,in,tcp,22,\"10.7.0.0/16, 10.8.0.0/16 (a, b);10.9.0.0/16 (c :(), 10.10.0.0/16\"\n");
    let expected = ["10.10.0.0/16", "10.7.0.0/16", "10.8.0.0/16 \"a, b\"", "10.9.0.0/16 \"c :(\""];
    assert_eq!(changes(&User::of_stand_in(), &text), expected.map(|peer| format!("+ in tcp 22 {peer}")));
}

#[test]
fn no_row_is_lost_inside_a_quote_or_above_the_header() {
    let user = User::of_stand_in();
    let row = "vpn,in,tcp,22,10.0.0.0/8";
    plan(&user, &format!("{COLUMNS},notes\n{row},\"open\n{row},next\n")).exits(3).says("rules.csv:2: a quote");
    plan(&user, &format!("{COLUMNS}\n{row}\n\n{COLUMNS},description\n{row},x\n")).exits(3).says("above the header");
    let text = format!("Rules,12,by ann\n{COLUMNS},notes\n{row},\"two lines,\nwith one, two, three\"\n");
    assert_eq!(changes(&user, &text), ["+ in tcp 22 10.0.0.0/8"]);
}

#[test]
fn terraforms_columns_and_lists_are_read() {
    let text = "security_group_name,type,protocol,from_port,to_port,cidr_blocks,ipv6_cidr_blocks,self\n\
        vpn,ingress,tcp,53,53,\"[\"\"10.5.0.0/16\"\", \"\"10.6.0.0/16\"\"]\",null,false\n\
        vpn,egress,-1,0,0,[],\"[\"\"fd00::/8\"\"]\",true\n";
    let found = changes(&User::of_stand_in(), text);
    assert_eq!(found, ["+ in tcp 53 10.5.0.0/16", "+ in tcp 53 10.6.0.0/16", "+ out all fd00::/8", "+ out all self"]);
}

#[test]
fn an_expiry_is_kept_and_a_rule_past_it_is_not_added() {
    let text = format!(
        "{COLUMNS},expires\nvpn,in,tcp,1,10.0.0.1,2999-01-01T00:00:00Z\nvpn,in,tcp,2,10.0.0.1,2001-01-01T00:00:00Z\n"
    );
    assert_eq!(changes(&User::of_stand_in(), &text), ["+ in tcp 1 10.0.0.1/32  until 2999-01-01T00:00:00Z"]);
}

#[test]
fn a_changed_row_of_an_export_changes_its_rule() {
    let user = User::of_stand_in();
    let export = user.ok("sgtui export group:vpn --output csv").out;
    assert_eq!(changes(&user, &export), [""; 0]);
    let edited = export.replace(",500,500,", ",501,501,");
    assert_eq!(
        changes(&user, &edited),
        ["~ in udp 500 198.51.100.200/32 \"IKE\" -> in udp 501 198.51.100.200/32 \"IKE\""]
    );
    let copied = export.clone() + edited.lines().find(|line| line.contains(",501,")).unwrap();
    assert_eq!(changes(&user, &copied), ["+ in udp 501 198.51.100.200/32 \"IKE\""]);
}
