//! Flow logs: on the demo, from S3, CloudWatch Logs and Athena on moto, and the query in DuckDB.

use serde_json::{Value, json};

use crate::mock::Mock;
use crate::moto::user_in;
use crate::support::{User, eventually};

const HEADER: &str = "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes start end action log-status";
const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/flow_tables.py");
const DAY: i64 = 86_400;

/// On moto: an interface with a group that admits SSH and HTTPS.
struct Host {
    user: User,
    vpc: String,
    interface: String,
    now: i64,
}

impl Host {
    fn new(region: &str) -> Self {
        let user = user_in(region);
        let vpc = user.aws("create-vpc --cidr-block 10.0.0.0/16 --query Vpc.VpcId");
        let subnet =
            user.aws(&format!("create-subnet --vpc-id {vpc} --cidr-block 10.0.0.0/24 --query Subnet.SubnetId"));
        let group = user
            .aws(&format!("create-security-group --group-name web --description web --vpc-id {vpc} --query GroupId"));
        for port in [22, 443] {
            user.aws(&format!(
                "authorize-security-group-ingress --group-id {group} --protocol tcp --port {port} --cidr 10.1.0.0/16"
            ));
        }
        let create =
            format!("create-network-interface --subnet-id {subnet} --private-ip-address 10.0.0.10 --groups {group}");
        let interface = user.aws(&format!("{create} --query NetworkInterface.NetworkInterfaceId"));
        let host = Self { user, vpc, interface, now: jiff::Timestamp::now().as_second() };
        host.observe_a_quiet_week();
        host
    }

    /// After this a silent rule is idle, unless a load casts doubt. moto has no CloudTrail to date the rules by.
    fn observe_a_quiet_week(&self) {
        let times = (self.now - 8 * DAY..self.now).step_by(3600);
        let interface = &self.interface;
        let log: String =
            times.map(|time| format!("2 123456789012 {interface} - - - - - - - {time} {time} - NODATA\n")).collect();
        self.user.save(&format!("quiet/{interface}-all/0.log"), &log);
        self.user.ok("sgtui flows load quiet --assume-old-rules");
    }

    /// Puts these events, each with its age in seconds, into a stream of the log group `flows`.
    fn put_events(&self, stream: &str, events: &[(i64, String)]) {
        let event = |(ago, line): &(i64, String)| json!({"timestamp": (self.now - ago) * 1000, "message": line});
        self.user.save("events.json", &Value::from_iter(events.iter().map(event)).to_string());
        self.user.sh("aws logs create-log-group --log-group-name flows");
        let place = format!("--log-group-name flows --log-stream-name {stream}");
        self.user.ok(&format!(
            "aws logs create-log-stream {place} && aws logs put-log-events {place} --log-events file://events.json"
        ));
    }

    fn log_to_the_group(&self, fields: &str) {
        let format = fields.split(' ').map(|field| format!("${{{field}}}")).collect::<Vec<_>>().join(" ");
        let role = "arn:aws:iam::123456789012:role/logs";
        self.log_to(&format!("--log-group-name flows --deliver-logs-permission-arn {role} --log-format '{format}'"));
    }

    fn record(&self, port: u16, ago: i64) -> String {
        let time = self.now - ago;
        format!("2 123456789012 {} 10.1.2.3 10.0.0.10 50000 {port} 6 1 60 {time} {time} ACCEPT OK", self.interface)
    }

    /// Adds a file to the folder `up`, where AWS would put it.
    fn deliver(&self, account: &str, port: u16, days_ago: i64) {
        let day = jiff::Timestamp::from_second(self.now - days_ago * DAY).unwrap().strftime("%Y/%m/%d");
        let name = format!("up/AWSLogs/{account}/vpcflowlogs/{}/{day}/{port}.log", self.user.region);
        self.user.save(&name, &format!("{HEADER}\n{}\n", self.record(port, days_ago * DAY)));
        self.user.ok(&format!("gzip -n {name}"));
    }

    fn log_to(&self, destination: &str) {
        self.user.aws(&format!(
            "create-flow-logs --resource-type VPC --resource-ids {} --traffic-type ALL {destination}",
            self.vpc
        ));
    }

    /// The verdict and the records of SSH, then of HTTPS.
    fn verdicts(&self) -> String {
        let mut verdicts = Vec::new();
        for rule in self.user.ok("sgtui flows rules group:web dir:in --output json").rows() {
            verdicts.push(format!("{} {}", rule["verdict"].as_str().unwrap(), rule["records"]));
        }
        verdicts.join(", ")
    }
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn s3_is_found_and_only_the_new_files_of_the_account_and_the_days_are_read() {
    let host = Host::new("eu-west-3");
    let user = &host.user;
    let upload = "aws s3 sync --quiet up s3://paris-logs";
    user.sh("sgtui flows load").exits(1).says("aws ec2 create-flow-logs").says(&host.vpc);
    host.deliver("123456789012", 22, 1);
    host.deliver("123456789012", 443, 40);
    host.deliver("999999999999", 443, 1);
    user.ok(&format!("aws s3 mb s3://paris-logs && {upload}"));
    host.log_to("--log-destination-type s3 --log-destination arn:aws:s3:::paris-logs");
    user.ok("sgtui flows load").says("1 new file to read from S3");
    assert_eq!(host.verdicts(), "used 1, idle 0");

    host.deliver("123456789012", 22, 2);
    user.ok(&format!("{upload} && sgtui flows load s3://paris-logs --since 60d --log-file requests"))
        .says("2 new files");
    assert_eq!(host.verdicts(), "used 2, used 1");
    assert_eq!(user.ok("grep -c GetObject requests").out.trim(), "2");

    user.ok("aws s3 mb s3://paris-archive && aws s3 sync --quiet up s3://paris-archive/old/vpc");
    user.ok("aws s3 cp requests s3://paris-archive");
    user.ok("sgtui flows load s3://paris-archive --since 60d").says("skipped 3 records loaded before");
    user.sh("sgtui flows load s3://paris-logs/nothing").exits(3).says("it holds no logs");
    user.sh("sgtui flows load s3://no-such-bucket").exits(1).says("NoSuchBucket");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn an_object_that_cannot_be_had_is_named_and_leaves_no_rule_idle() {
    let host = Host::new("ap-northeast-3");
    host.deliver("123456789012", 443, 2);
    host.user
        .ok("aws s3 mb s3://osaka-logs && aws s3 mv --quiet --recursive --storage-class GLACIER up s3://osaka-logs");
    host.deliver("123456789012", 22, 1);
    host.user.ok("aws s3 sync --quiet up s3://osaka-logs");
    host.user.sh("sgtui flows load s3://osaka-logs").exits(3).says("443.log.gz was left out");
    assert_eq!(host.verdicts(), "used 1, unknown 0");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn no_rule_is_idle_until_a_load_that_failed_is_finished() {
    let host = Host::new("us-east-2");
    let load = "sgtui flows load local.log logs:late --since 1h";
    host.user.save("local.log", &host.record(22, 60));
    host.user.sh(load).exits(1).says("Run flows load again");
    assert_eq!(host.verdicts(), "used 1, unknown 0");
    host.user.ok(&format!("aws logs create-log-group --log-group-name late && {load}"));
    assert_eq!(host.verdicts(), "used 1, idle 0");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_log_group_is_read_in_the_format_of_its_flow_log_and_counted_once() {
    let host = Host::new("sa-east-1");
    let backwards = |line: &str| line.rsplit(' ').collect::<Vec<_>>().join(" ");
    host.put_events("eni", &[20 * 3600, 60].map(|ago| (ago, backwards(&host.record(22, ago)))));
    host.log_to_the_group(&backwards(HEADER));
    host.user.ok("sgtui flows load --since 2d").says("To read from logs:flows");
    let again = host.user.ok("sgtui flows load logs:flows --since 2d --output json").json();
    assert_eq!(again["records"], 1);
    assert_eq!(again["repeated_records"], 1);
    assert_eq!(host.verdicts(), "used 2, idle 0");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_log_group_is_loaded_though_it_has_older_formats_and_a_transit_gateways_streams() {
    let host = Host::new("ca-central-1");
    let forgotten = format!("{} 10.1.2.3 10.0.0.10", host.interface);
    let events = [(20 * 3600, forgotten), (10 * 3600, host.record(22, 10 * 3600)), (60, host.record(22, 60) + " 2")];
    host.put_events(&format!("{}-all", host.interface), &events);
    host.put_events("tgw-attach-0123-all", &[(60, "6 something else".to_owned())]);
    host.log_to_the_group(&format!("{HEADER} tcp-flags"));
    host.user.ok("sgtui flows load --since 1d").says("Skipped 1 record from an earlier flow log");
    assert_eq!(host.verdicts(), "used 2, idle 0");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn a_bucket_that_is_denied_is_named_and_the_log_group_still_loads() {
    let host = Host::new("ap-south-1");
    host.put_events("eni", &[(60, host.record(22, 60))]);
    host.user.ok("aws s3 mb s3://mumbai-logs");
    host.log_to("--log-destination-type s3 --log-destination arn:aws:s3:::mumbai-logs");
    host.log_to_the_group(HEADER);
    let s3 =
        Mock::new(|_| (403, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>".to_owned()));
    let load = format!("AWS_ENDPOINT_URL_S3={} sgtui flows load --since 1h", s3.url);
    host.user.sh(&load).exits(3).says("s3://mumbai-logs/AWSLogs/ was left out").says("Add s3:ListBucket");
    assert_eq!(host.verdicts(), "used 1, idle 0");
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn only_the_days_asked_for_are_fetched_from_firehoses_folders() {
    let host = Host::new("ap-southeast-2");
    for days_ago in [1, 20, 400] {
        let folder = jiff::Timestamp::from_second(host.now - days_ago * DAY).unwrap().strftime("%Y/%m/%d/%H");
        let line = json!({"message": host.record(22, days_ago * DAY)});
        host.user.save(&format!("up/hose/{folder}/part"), &line.to_string());
    }
    host.user.ok("aws s3 mb s3://sydney-logs && aws s3 sync --quiet up s3://sydney-logs");
    host.user.ok("sgtui flows load s3://sydney-logs --since 7d").says("1 new file to read from S3");
}

/// An Athena whose table has these partition keys, and whose queries never end.
fn busy_athena(partition_keys: Value) -> Mock {
    Mock::new(move |request| {
        let reply = if request.contains("GetTableMetadata") {
            let parameters = json!({"projection.day.format": "yyyy/MM/dd"});
            let table = json!({"Name": "flows", "PartitionKeys": partition_keys, "Parameters": parameters});
            json!({"TableMetadata": table})
        } else {
            json!({"QueryExecutionId": "q-1", "QueryExecution": {"Status": {"State": "RUNNING"}}})
        };
        (200, reply.to_string())
    })
}

#[test]
fn a_query_names_the_tables_partitions_and_stops_with_ctrl_c() {
    let athena = busy_athena(json!([{"Name": "day", "Type": "string"}]));
    let mut user = User::of_stand_in();
    user.variables.insert("AWS_ENDPOINT_URL_ATHENA", athena.url.clone());
    let mut terminal = user.in_terminal(&["flows", "load", "athena:logs.flows", "--since", "7d", "--yes"]);
    eventually(|| "the query did not start".to_owned(), || !athena.requests_with("GetQueryExecution").is_empty());
    terminal.step("\x03", "The Athena query was stopped");
    assert!(athena.requests_with("StartQueryExecution")[0].contains(r#"\"day\" >= '20"#));
    assert!(athena.requests_with("StopQueryExecution")[0].contains("q-1"));
}

#[test]
fn a_table_without_partitions_by_date_is_not_scanned_unasked() {
    let athena = busy_athena(json!([]));
    let load = format!("AWS_ENDPOINT_URL_ATHENA={} sgtui flows load athena:logs.flows --yes", athena.url);
    User::of_stand_in().sh(&load).exits(3).says("--partitions none");
    assert_eq!(athena.requests_with("StartQueryExecution"), [""; 0]);
}

#[test]
#[ignore = "needs moto: run tests/run"]
fn athena_shows_its_query_and_runs_it_only_with_consent() {
    let host = Host::new("ap-northeast-2");
    let row = |line: &str| {
        let cells: Vec<Value> = line.split(' ').map(|cell| json!({"VarCharValue": cell})).collect();
        json!({"Data": cells})
    };
    let rows = [row(&format!("{} records", HEADER.replace('-', "_"))), row(&format!("{} 4112", host.record(22, 60)))];
    let answer = json!({"region": host.user.region, "results": [{"rows": rows, "column_info": []}]});
    host.user.http("POST /moto-api/static/athena/query-results", &answer.to_string());
    let user = &host.user;
    let load = "sgtui flows load athena:logs.flows";
    user.sh(load).exits(3).says("FROM \"logs\".\"flows\"").says("add --yes");
    user.sh(&format!("{load} --yes --read-only")).exits(3).says("read-only");
    user.in_terminal(&["flows", "load", "athena:logs.flows"]).step("", "[y/N]").step("n\r", "did not confirm");
    assert_eq!(user.ok("aws athena list-query-executions").json()["QueryExecutionIds"], json!([]));
    user.ok(&format!("{load} --yes"));
    assert_eq!(host.verdicts(), "used 4112, idle 0");
}

/// The rows of `flows rules` and of `flows denied`.
struct Judgement {
    rules: Vec<Value>,
    denied: Vec<Value>,
}

/// Saves made-up traffic of the demo, up to that midnight, as `flows.log`. Then it runs `load`, and asks for the rows.
fn judged_after(load: &str, midnight: i64) -> Judgement {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.ok(&format!(
        "sgtui --demo snapshot account.json && python3 {TOOLS} simulate account.json flows.log {midnight}"
    ));
    user.ok(load);

    let rows_of = |command: &str| {
        let mut rows = user.ok(&format!("sgtui --snapshot account.json flows {command} --output json")).rows();
        // The demo's expiries depend on when it was first opened.
        for row in &mut rows {
            row.as_object_mut().unwrap().remove("expires");
        }
        rows
    };
    Judgement { rules: rows_of("rules"), denied: rows_of("denied") }
}

/// Compares row by row, so that a failure shows only the first row that differs.
#[track_caller]
fn assert_same_rows(expected: &[Value], found: &[Value]) {
    for (expected, found) in expected.iter().zip(found) {
        assert_eq!(expected, found);
    }
    assert_eq!(expected.len(), found.len());
}

#[track_caller]
fn assert_judged_as_the_text(load: &str) {
    let midnight = jiff::Timestamp::now().as_second() / DAY * DAY;
    let expected = judged_after("sgtui --snapshot account.json flows load flows.log --assume-old-rules", midnight);
    let found = judged_after(load, midnight);
    for verdict in ["used", "idle", "unknown"] {
        assert!(expected.rules.iter().any(|rule| rule["verdict"] == verdict));
    }
    assert_same_rows(&expected.rules, &found.rules);
    assert_same_rows(&expected.denied, &found.denied);
}

#[test]
#[ignore = "needs DuckDB: run tests/run"]
fn the_query_in_duckdb_gives_the_verdicts_of_the_local_load() {
    assert_judged_as_the_text(&format!(
        "sgtui flows sql logs.flows --since 30d | python3 {TOOLS} query flows.log result.csv \
         && sgtui --snapshot account.json flows load result.csv --assume-old-rules"
    ));
}

#[test]
#[ignore = "needs pyarrow: run tests/run"]
fn parquet_gives_the_verdicts_of_text() {
    assert_judged_as_the_text(&format!(
        "python3 {TOOLS} parquet flows.log flows.parquet \
         && sgtui --snapshot account.json flows load flows.parquet --assume-old-rules"
    ));
}

#[test]
fn the_demo_starts_with_two_weeks_of_evidence_and_can_forget_it() {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.ok("sgtui --demo list is:idle group:db-main").says("analysts");
    user.ok("sgtui --demo flows denied cache").says("6379").says("14d");
    user.sh("sgtui --demo remove cache 'in redis app' --apply --yes").exits(3).says("cuts tcp 6379 from 10.0.1.2");
    user.ok("sgtui --demo flows clear");
    user.sh("sgtui --demo flows denied").exits(3).says("no flow logs are loaded");
    user.ok("sgtui --demo flows load && sgtui --demo tighten db-main").says("analysts");
}

#[test]
fn a_file_that_is_left_out_is_named_and_the_rest_is_loaded() {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.save("logs/notes.txt", "Dear diary\n");
    user.save("logs/good.log", "2 1 eni-0a 10.1.2.3 10.0.0.10 50000 22 6 1 60 1767225600 1767225660 ACCEPT OK\n");
    user.sh("sgtui --demo flows load logs").exits(3).says("notes.txt was left out").says("Read 1 file with 1 record");
    user.ok("sgtui --demo flows load - <logs/good.log").says("skipped 1 record loaded before");
}

#[test]
fn the_traffic_that_an_isolation_cuts_is_one_danger() {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.sh("sgtui --demo isolate storefront-1").exits(0);
    let review = user.sh("sgtui --demo plan").exits(0).says("repeat the isolate command with --allow RULE.");
    assert_eq!(review.out.matches("danger:").count(), 1, "{}", review.out);
}

#[test]
fn the_traffic_that_is_cut_in_several_accounts_is_one_danger() {
    let user = User::at("http://127.0.0.1:9", "eu-west-1");
    user.sh("sgtui --demo --org Admin --all-regions replace 192.0.2.0/26 203.0.113.0/26").exits(0);
    let review = user.sh("sgtui --demo --org Admin --all-regions plan").exits(0);
    assert_eq!(review.out.matches("[cuts-traffic]").count(), 1, "{}", review.out);
}
