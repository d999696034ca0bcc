//! Every screen at 80x24.

use crossterm::event::Event;

use super::TestConsole;
use crate::demo::FaultKind;

/// Hides the edit IDs, which follow from the very instant of staging.
fn masked(screen: &str) -> String {
    let mask = |word: &str| {
        let is_edit_id = word.len() == 13 && word.starts_with('e') && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_edit_id { "#".repeat(word.len()) } else { word.to_owned() }
    };
    screen.lines().map(|line| line.split(' ').map(mask).collect::<Vec<_>>().join(" ") + "\n").collect()
}

const THREE_EDITS: &str =
    "apostgres<enter>192.0.2.7<tab>INC-42<tab>2h<enter>ge<tab><tab><ctrl-u>office vpn<enter>jd<esc><enter>";

#[tokio::test(start_paused = true)]
async fn each_screen_looks_right() {
    let staged = |then: &str| format!("{THREE_EDITS}{then}");
    for (name, group, keys) in [
        ("groups", "bastion", "<esc>".to_owned()),
        ("rules", "bastion", "jk".to_owned()),
        ("staged", "db-main", staged("")),
        ("form_completing", "db-main", "assh<enter>bas".to_owned()),
        ("form_host_bits", "db-main", "assh<enter>192.0.2.77/24".to_owned()),
        ("editor", "app", "Ein tcp 70000 web<enter>".to_owned()),
        ("search", "app", "/port:22 dir:in is:world<enter>".to_owned()),
        ("search_error", "app", "/prot:tcp".to_owned()),
        ("command", "app", ":re".to_owned()),
        ("help", "app", "?".to_owned()),
        ("review", "db-main", staged("c")),
        ("review_fields", "db-main", staged("cv")),
        ("review_cli", "db-main", staged("cvv")),
        ("confirm", "db-main", staged("ctwINC-42<enter><enter>")),
        ("confirm_danger", "app", ":add in rdp 0.0.0.0/0<enter>c<enter>acc".to_owned()),
        ("result", "db-main", staged("c<enter>y")),
        ("history", "db-main", staged("cwINC-42<enter><enter>y<enter>H")),
        ("audit", "app", "A".to_owned()),
        ("instances", "app", "iledger".to_owned()),
        ("guards", "app", "iledger-api-1<enter>".to_owned()),
        ("usage", "app", "U".to_owned()),
        ("reach", "db-main", "rbastion postgres<enter>".to_owned()),
        ("replace", "app", ":replace 192.0.2.0/26 198.51.100.0/26<enter> ".to_owned()),
        ("regions", "app", ":region<enter>".to_owned()),
        ("all_regions", "app", ":all-regions is:risky<enter>".to_owned()),
    ] {
        let mut console = TestConsole::on(group).await;
        console.keys(&keys).await;
        insta::assert_snapshot!(name, masked(&console.screen()));
    }
}

#[tokio::test(start_paused = true)]
async fn the_screens_that_need_a_past_look_right() {
    let mut console = TestConsole::on("vpn").await;
    let look = |console: &mut TestConsole, name: &str| {
        insta::assert_snapshot!(name, masked(&console.screen()));
    };
    let saved = console.rig.home.path().join("before.json");
    crate::store::snapshot_file::save(&console.state.ui.app.snapshot, &saved).unwrap();
    console.keys("e<ctrl-u>udp 501<enter>").await;
    let (group, rule) = console
        .state
        .ui
        .screens
        .browse
        .row()
        .map(|row| console.state.ui.app.find(row).unwrap())
        .map(|(group, row)| (group.id.clone(), row.live.unwrap().id.clone()))
        .unwrap();
    let entry = "SecurityGroupRule.1.SecurityGroupRule";
    let moved =
        format!("{entry}.IpProtocol=udp&{entry}.FromPort=502&{entry}.ToPort=502&{entry}.CidrIpv4=198.51.100.200/32");
    console.rig.outside(&format!("Action=ModifySecurityGroupRules&GroupId={group}&{entry}Id={rule}&{moved}"));
    console.keys("RC").await;
    look(&mut console, "conflicts");

    console.keys("m").await;
    console.keys(&format!(":diff {}<enter>", saved.display())).await;
    look(&mut console, "diff");

    console.keys("<esc>ct<enter>y").await;
    look(&mut console, "countdown");

    let mut console = TestConsole::on("app").await;
    console.input(Event::Resize(200, 50)).await;
    look(&mut console, "wide");
    console.input(Event::Resize(80, 24)).await;
    console.rig.inject("any", FaultKind::ExpireCredentials, 0, usize::MAX);
    console.keys(":region us-east-1<enter>").await;
    look(&mut console, "cannot_read");
}

#[tokio::test(start_paused = true)]
async fn the_screens_of_a_run_in_progress_and_of_an_interrupted_one_look_right() {
    use crate::rollout::{Recovery, RunNotice, RunProgress};
    use crate::tui::message::{Message, RunNews, TaskReply};
    use crate::tui::screens::list::pickers;
    use crate::tui::screens::page::{Page, PageSubject};
    let mut console = TestConsole::on("vpn").await;
    console.keys("dc<enter>").await;
    // The effects are held back, so the run stays where the replies put it.
    let reply = |reply| Message::Reply { epoch: 0, reply: Box::new(reply) };
    let progress = [
        RunProgress::Rereading,
        RunProgress::Sending { step: 0, of: 1, action: "RevokeSecurityGroupIngress" },
        RunProgress::Throttled { wait: std::time::Duration::from_millis(500) },
    ];
    console.update(Message::Input(Event::Key(crossterm::event::KeyCode::Char('y').into())));
    let ticket = console.state.ui.screens.run.as_ref().unwrap().0;
    for step in progress {
        console.update(reply(TaskReply::Run(ticket, RunNews::Told(RunNotice::Progress(step)))));
    }
    insta::assert_snapshot!("applying", masked(&console.screen()));

    let run = crate::testing::stored_run();
    console.state.ui.screens.run = None;
    console.update(reply(TaskReply::Recovered(Recovery { recovered: vec![run.clone()], ..Recovery::default() })));
    insta::assert_snapshot!("recovered", console.screen());

    let name = run.id.to_string();
    let summary = Page::new(format!("Run {name}"), crate::present::run::summary(&run)).about(PageSubject::Run(name));
    console.state.ui.screens.stack = vec![Box::new(summary)];
    console.keys("g").await;
    insta::assert_snapshot!("run_summary", console.screen());

    let log = pickers::request_log(vec!["2100-01-01T12:00:00Z DescribeVpcs ok 3ms de300000".to_owned()]);
    console.state.ui.screens.stack = vec![Box::new(log)];
    console.keys("g").await;
    insta::assert_snapshot!("log", console.screen());
}
