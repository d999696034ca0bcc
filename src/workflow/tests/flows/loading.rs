//! What is loaded, once, and what is refused.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{HEADER, hosts, store};
use crate::store::flows::Layout;
use crate::testing::{Rig, assert_says, noon};
use crate::workflow::flows::FlowLoadOptions;

async fn rig() -> Rig {
    hosts(&["in ssh 10.1.0.0/16 \"ssh\"", "in https 10.1.0.0/16 \"https\""], &[]).await
}

/// A log with one record of SSH for each number. The same number always gives the same record.
fn calls(rig: &Rig, numbers: std::ops::Range<usize>) -> String {
    let records: Vec<String> =
        (0..numbers.end).map(|number| format!("10.1.2.3:{} 10.0.0.10:22 6 2", 30_000 + number)).collect();
    let log = rig.log("10.0.0.10", &records.iter().map(String::as_str).collect::<Vec<_>>());
    let calls = log.lines().skip(1).take(numbers.end).skip(numbers.start);
    let quiet = log.lines().skip(1 + numbers.end);
    [HEADER].into_iter().chain(quiet).chain(calls).flat_map(|line| [line, "\n"]).collect()
}

fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(text.as_ref()).unwrap();
    packer.finish().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_log_gives_the_same_however_it_was_saved() {
    let text = calls(&rig().await, 0..5);
    let body = text.split_once('\n').unwrap().1;
    let backwards = |line: &str| line.rsplit(' ').collect::<Vec<_>>().join(" ") + "\n";
    let with_format = || FlowLoadOptions { format: Some(Layout::parse(HEADER).unwrap()), ..FlowLoadOptions::default() };
    let mut found = Vec::new();
    for (content, order) in [
        (text.clone().into_bytes(), FlowLoadOptions::default()),
        (gzip(&text), FlowLoadOptions::default()),
        ([gzip(&text[..200]), gzip(&text[200..])].concat(), FlowLoadOptions::default()),
        (format!("\u{feff}{}", text.replace('\n', "\r\n")).into(), FlowLoadOptions::default()),
        (text.trim_end().into(), FlowLoadOptions::default()),
        (text.replace(' ', ",").into(), FlowLoadOptions::default()),
        (text.lines().map(backwards).collect::<String>().into(), FlowLoadOptions::default()),
        (body.into(), with_format()),
        (
            body.lines().map(|line| format!("2026-01-01T00:00:00.000Z {line}\n")).collect::<String>().into(),
            with_format(),
        ),
    ] {
        let rig = rig().await;
        assert_eq!(rig.try_load(&[("log", &content)], order).await.unwrap().refused, []);
        found.push(rig.usages().await);
    }
    assert!(found[0].values().any(|usage| usage.records == 5));
    assert!(found.iter().all(|other| *other == found[0]), "{found:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_file_that_was_loaded_is_not_read_again_and_changes_nothing() {
    let rig = rig().await;
    rig.load("a.gz", gzip(calls(&rig, 0..5))).await;
    let before = std::fs::read(store(&rig)).unwrap();
    let again = rig.load("renamed.gz", gzip(calls(&rig, 0..5))).await;
    assert_eq!(again.logs, 0);
    assert_eq!(again.known_logs, 1);
    assert_eq!(std::fs::read(store(&rig)).unwrap(), before);
}

#[tokio::test(start_paused = true)]
async fn overlapping_logs_count_nothing_twice() {
    let together = rig().await;
    let apart = rig().await;
    let logs = [0..60, 40..100, 0..100, 90..120].map(|numbers| calls(&apart, numbers));
    let files: Vec<_> = ["a", "b", "c", "d"].into_iter().zip(logs.iter().map(String::as_bytes)).collect();
    together.try_load(&files, FlowLoadOptions::default()).await.unwrap();
    for (name, log) in files {
        apart.load(name, log).await;
    }
    assert_eq!(together.usage("ssh").await.records, 120);
    assert_eq!(apart.usage("ssh").await.records, 120);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_has_grown_adds_only_its_new_records() {
    let rig = rig().await;
    rig.load("a", calls(&rig, 0..5)).await;
    rig.load("a", calls(&rig, 0..8)).await;
    assert_eq!(rig.usage("ssh").await.records, 8);
}

#[tokio::test(start_paused = true)]
async fn since_leaves_out_older_records_until_they_are_asked_for() {
    let rig = rig().await;
    let id = rig.interface_at("10.0.0.10");
    let old = noon().as_second() - 5 * super::DAY;
    let log = format!("{}{id} 10.1.2.3 10.0.0.10 50000 443 6 {old} {old} ACCEPT OK 2\n", calls(&rig, 0..2));
    let order = FlowLoadOptions { since: Some(SignedDuration::from_hours(48)), ..FlowLoadOptions::default() };
    rig.try_load(&[("a", log.as_bytes())], order).await.unwrap();
    assert_eq!(rig.usage("https").await.records, 0);
    rig.load("a", log).await;
    assert_eq!(rig.usage("https").await.records, 1);
    assert_eq!(rig.usage("ssh").await.records, 2);
}

#[tokio::test(start_paused = true)]
async fn a_cut_file_is_named_and_proves_nothing_until_it_is_loaded_whole() {
    let rig = rig().await;
    let whole = gzip(calls(&rig, 0..2000));
    let good = rig.log("10.0.0.10", &[]);
    let files = [("good", good.as_bytes()), ("cut.gz", &whole[..whole.len() / 2])];
    let loaded = rig.try_load(&files, FlowLoadOptions::default()).await.unwrap();
    assert_says(format!("{:?}", loaded.refused), "cut.gz\", \"it is cut short");
    assert_eq!(rig.verdicts(["ssh", "https"]).await, ["unknown"; 2]);
    rig.load("cut.gz", whole).await;
    assert_eq!(rig.verdicts(["ssh", "https"]).await, ["used", "idle"]);
    assert_eq!(rig.usage("ssh").await.records, 2000);
}

#[tokio::test(start_paused = true)]
async fn a_log_without_a_needed_field_names_it() {
    let rig = rig().await;
    let loaded = rig.load("a", calls(&rig, 0..1).replace("dstport", "bytes")).await;
    assert_says(&loaded.refused[0].1, "lacks the field dstport");
}

#[tokio::test(start_paused = true)]
async fn a_bad_line_is_named_with_its_number_and_its_field() {
    let rig = rig().await;
    let loaded = rig.load("a", calls(&rig, 0..3).replace("30001", "99999")).await;
    assert_eq!(loaded.refused[0].1, "line 196: \"99999\" is not a valid srcport");
}

#[tokio::test(start_paused = true)]
async fn the_store_is_private() {
    let rig = rig().await;
    rig.observe(&[]).await;
    assert_eq!(store(&rig).metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test(start_paused = true)]
async fn a_store_of_a_later_version_is_left_alone_and_the_review_says_so() {
    let rig = rig().await;
    rig.observe(&[]).await;
    std::fs::write(store(&rig), "{\"version\":3}\n").unwrap();
    let failure = rig.try_load(&[("a", calls(&rig, 0..1).as_bytes())], FlowLoadOptions::default()).await.unwrap_err();
    assert_says(failure.message, "version 3");
    rig.change("web", "in ssh 10.1.0.0/16", None).await.unwrap();
    assert_says(rig.verdict().await, "not fully checked against the flow logs");
    assert_eq!(std::fs::read_to_string(store(&rig)).unwrap(), "{\"version\":3}\n");
}

#[tokio::test(start_paused = true)]
async fn a_damaged_store_calls_no_used_rule_idle() {
    let rig = rig().await;
    rig.load("a", calls(&rig, 0..3)).await;
    let mut bytes = std::fs::read(store(&rig)).unwrap();
    let start = bytes.iter().position(|byte| *byte == b'\n').unwrap();
    bytes[start + 3] ^= 1;
    std::fs::write(store(&rig), bytes).unwrap();
    assert_eq!(rig.verdicts(["ssh", "https"]).await, ["unknown"; 2]);
}

#[tokio::test(start_paused = true)]
async fn only_a_longer_copy_makes_up_for_a_damaged_file() {
    let rig = rig().await;
    rig.load("first", calls(&rig, 0..5)).await;
    rig.load("damaged", calls(&rig, 0..5) + "eni-0a 10.1.\n").await;
    rig.load("salvaged", calls(&rig, 0..5) + "\n").await;
    assert_eq!(rig.verdicts(["https"]).await, ["unknown"]);
    rig.load("whole", calls(&rig, 0..6)).await;
    assert_eq!(rig.verdicts(["https"]).await, ["idle"]);
}

#[tokio::test(start_paused = true)]
async fn a_gzip_file_whose_start_is_lost_casts_doubt() {
    let rig = rig().await;
    let mut packed = gzip(calls(&rig, 0..5));
    packed[..16].fill(0);
    rig.load("a", calls(&rig, 0..1)).await;
    rig.load("b.gz", packed).await;
    assert_says(rig.usage("https").await.doubt.unwrap(), "b.gz was not read to its end");
}

#[tokio::test(start_paused = true)]
async fn days_of_rejects_alone_do_not_lengthen_the_window() {
    let rig = rig().await;
    let id = rig.interface_at("10.0.0.10");
    let now = noon().as_second();
    let record = |time: i64, action: &str| format!("{id} 10.1.2.3 10.0.0.10 50000 22 6 {time} {time} {action} OK 2\n");
    rig.load("a", format!("{HEADER}\n{}{}", record(now - 10 * super::DAY, "REJECT"), record(now - 60, "ACCEPT"))).await;
    assert_says(rig.refusal("tighten web").await, "needs 7 days to judge a rule");
}

/// In the default format: a call and its reply.
fn default_lines(rig: &Rig) -> [String; 2] {
    let id = rig.interface_at("10.0.0.10");
    let time = noon().as_second() - 600;
    ["10.1.2.3 10.0.0.10 40000 22", "10.0.0.10 10.1.2.3 22 40000"]
        .map(|ends| format!("2 111122223333 {id} {ends} 6 5 600 {time} {time} ACCEPT OK"))
}

#[tokio::test(start_paused = true)]
async fn what_the_consoles_the_cli_and_firehose_write_is_loaded() {
    let [call, reply] = default_lines(&rig().await);
    let each = |wrap: &dyn Fn(&str) -> String| wrap(&call) + &wrap(&reply);
    let events = json!([{"logStreamName": "eni-1-all", "timestamp": 1, "message": call}, {"message": reply}]);
    let columns = "version,accountId,interfaceId,srcAddr,dstAddr,srcPort,dstPort,protocol,packets,bytes,start,end,action,logStatus";
    let as_object = |line: &str| Value::from_iter(columns.split(',').zip(line.split(' ')));
    let as_pairs = |line: &str| json!([{"field": "@timestamp", "value": "x"}, {"field": "@message", "value": line}]);
    let control = json!({"messageType": "CONTROL_MESSAGE", "logEvents": [{"message": "CWL CONTROL MESSAGE: test"}]});
    let data = json!({"messageType": "DATA_MESSAGE", "logEvents": events});
    let subscription = format!("{control}{data}");
    let texts = [
        format!("timestamp,message\n{}", each(&|line| format!("1798699131000,{line}\n"))),
        format!(
            "@timestamp,@message,@logStream\r\n{}",
            each(&|line| format!("2026-01-01 10:00:00.000,\"{line}\",eni-1-all\r\n"))
        ),
        format!("{columns}\n{}", each(&|line| line.replace(' ', ",") + "\n")),
        each(&|line| format!("{}\n", json!({"message": line}))),
        each(&|line| json!({"message": line}).to_string()),
        format!("{:#}", json!({"events": events, "searchedLogStreams": [], "nextToken": "x"})),
        format!("{:#}", json!([call, reply])),
        format!("{:#}", json!([as_object(&call), as_object(&reply)])),
        format!("{:#}", json!({"results": [as_pairs(&call), as_pairs(&reply)], "status": "Complete"})),
        format!("b/1\tf/2\n{}", each(&|line| format!("EVENTS\t1798699131000\t{line}\t1798699131000\n"))),
        format!("{call}\t{reply}\n"),
        each(&|line| format!("2026-01-01T10:00:00.000000+00:00 eni-1-all {line}\n")),
    ];
    let mut contents = texts.map(String::into_bytes).to_vec();
    contents.push(gzip(gzip(&subscription)));

    for content in contents {
        let rig = rig().await;
        let loaded = rig.load("log", &content).await;
        let shown = String::from_utf8_lossy(&content);
        assert_eq!(loaded.refused, [], "{shown}");
        assert_eq!(loaded.records, 2, "{shown}");
        assert_eq!(rig.usage("ssh").await.records, 1, "{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn json_that_is_cut_short_casts_doubt() {
    let rig = rig().await;
    rig.load("whole", calls(&rig, 0..1)).await;
    let text = json!(default_lines(&rig)).to_string();
    assert_says(&rig.load("cut", &text[..text.len() - 9]).await.refused[0].1, "its JSON is cut short");
    assert_says(rig.doubt("https").await, "was not read to its end");
}

#[tokio::test(start_paused = true)]
async fn json_of_something_else_is_named() {
    let loaded = rig().await.load("a", r#"{"SecurityGroups": []}"#).await;
    assert_says(&loaded.refused[0].1, "no record of a VPC flow log");
}

#[tokio::test(start_paused = true)]
async fn an_exports_marker_and_a_transit_gateways_log_are_passed_over() {
    let gateway = "version resource-type account-id tgw-id srcaddr\n6 TransitGateway 111122223333 tgw-1 10.0.0.1\n";
    let files = [("aws-logs-write-test", &b"Permission Check Successful"[..]), ("gateway.log", gateway.as_bytes())];
    let loaded = rig().await.try_load(&files, FlowLoadOptions::default()).await.unwrap();
    assert_eq!(loaded.refused, []);
    assert_eq!(loaded.records, 0);
}

#[tokio::test(start_paused = true)]
async fn an_export_of_a_log_that_was_recreated_with_more_fields_loads_whole() {
    let rig = rig().await;
    let format = format!("{} tcp-flags", Layout::DEFAULT);
    rig.stand_in.change(|region| {
        region.flow_logs = serde_json::from_value(json!([{"id": "fl-1", "traffic": "ALL", "format": format}])).unwrap();
    });
    let [call, reply] = default_lines(&rig);
    let loaded = rig.load("export", format!("{call}\n{reply} 18\n")).await;
    assert_eq!(loaded.refused, []);
    assert_eq!(loaded.records, 2);
}

#[tokio::test(start_paused = true)]
async fn a_log_group_is_asked_fewer_than_five_times_a_second() {
    let rig = rig().await;
    let session = &rig.session;
    let began = session.now().steady;
    let requests = (0..21).map(|_| session.aws().log_events("flows", &(0..1), |_, _| ()));
    futures_util::future::try_join_all(requests).await.unwrap();
    assert!((session.now().steady - began).as_secs_f64() > 20.0 / 5.0);
}

#[tokio::test(start_paused = true)]
async fn a_file_of_records_in_an_unknown_format_leaves_no_rule_idle() {
    for content in [&b"eni-0123 10.1.2.3 10.0.0.10 443\n"[..], b"\xff\xfe2\0 \0", b"PK\x03\x04\x14\0", b"a.log\0\0\0"] {
        let rig = hosts(&["in https 10.1.0.0/16 \"https\""], &[]).await;
        rig.observe(&["10.1.2.3:50000 10.0.0.10:22 6 2"]).await;
        rig.load("other.log", content).await;
        assert_says(rig.doubt("https").await, "other.log was not read to its end");
    }
}
