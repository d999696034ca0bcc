use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::config::Config;
use super::*;
use crate::engine::{Change, Delta, Intent};
use crate::model::{AccountId, Problem, RunId, Site, Snapshot};
use crate::present::edits;
use crate::rollout::{JournalEntry, RunSource};
use crate::testing::{demo_site, noon};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn saved(name: &str, bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    (folder, path)
}

fn text_of(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn summary(change: &Change) -> String {
    edits::change(change, &Snapshot::default()).text()
}

/// The rules that a file declares, or its errors.
fn declared(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<String>, Vec<String>> {
    let (folder, path) = saved(name, bytes);
    let said = |problem: &Problem| problem.message.replace(&format!("{}/", folder.path().display()), "");
    let parsed = match rules_file::read(&[path]) {
        Ok(Intent::Import(parsed)) if parsed.problems.is_empty() => parsed,
        Ok(Intent::Import(parsed)) => return Err(parsed.problems.iter().map(said).collect()),
        Ok(other) => panic!("{other:?}"),
        Err(problem) => return Err(said(&problem).lines().map(str::to_owned).collect()),
    };
    let lines = parsed.entries.iter().flat_map(|entry| entry.lines.iter().map(move |declared| (entry, &declared.line)));
    Ok(lines
        .map(|(entry, line)| {
            format!(
                "{} {:?} {} {} {:?} {:?}",
                entry.address.group, entry.mode, line.direction, line.traffic[0], line.peers, line.description
            )
        })
        .collect())
}

#[test]
fn version_1_files_open_whole() {
    let draft = DraftFile::new(fixture("v1/draft.json"), demo_site()).load().unwrap();
    let run = Journals::new(fixture("v1/runs"), demo_site()).read(RunId(1)).unwrap();
    let snapshot = snapshot_file::load(&fixture("v1/snapshot.json")).unwrap();
    let config = Config::load(&fixture("v1/config.toml")).unwrap();
    let RunSource::Alone(unstaged) = &run.purpose else { panic!("the run was applied alone") };
    let contents = [
        draft
            .changeset
            .edits()
            .map(|edit| {
                format!("{} {} {:?} {}", edit.change.resource(), edit.staged_at, edit.origin, summary(&edit.change))
            })
            .collect(),
        crate::present::run::summary(&run).iter().map(|line| line.text()).collect(),
        vec![format!(
            "{:?} {:?} {} {:?}",
            run.decision(),
            run.confirm_window.as_ref().map(|hold| hold.window),
            unstaged.len(),
            run.steps[0].rule_ids
        )],
        crate::testing::state_of(&snapshot).into_iter().collect(),
        vec![
            format!("{:?}", config.settings(AccountId::parse("111122223333").as_ref(), Some("staging"))),
            format!("{:?} {:?}", config.keys, config.sensitive_ports),
        ],
        declared("rules.toml", text_of("v1/rules.toml")).unwrap(),
        declared("rules.csv", text_of("v1/rules.csv")).unwrap(),
    ];
    insta::assert_snapshot!(contents.map(|lines: Vec<String>| lines.join("\n")).join("\n\n"));

    let mut written = Vec::new();
    snapshot_file::write(&snapshot, &mut written).unwrap();
    let json = |bytes: &[u8]| {
        let mut json: serde_json::Value = serde_json::from_slice(bytes).unwrap();
        let lists = json["prefix_lists"].as_array_mut().unwrap().iter_mut();
        for entries in lists.filter_map(|list| list["entries"].as_array_mut()) {
            entries.sort_by_key(ToString::to_string);
        }
        json
    };
    assert_eq!(json(&written), json(text_of("v1/snapshot.json").as_bytes()));
}

#[test]
fn the_sample_config_is_the_defaults() {
    assert_eq!(
        Config::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/config.toml")).unwrap(),
        Config::default()
    );
    let (_folder, path) = saved("config.toml", "version = 1\n[profile.prod]\nreadonly = true");
    assert!(Config::load(&path).unwrap_err().0.contains("config.toml:3: unknown field `readonly`"));
}

#[test]
fn newer_versions_are_refused() {
    let newer = |name: &str| {
        text_of(name).replacen("\"version\":1", "\"version\":9", 1).replacen("version = 1", "version = 9", 1)
    };
    assert!(declared("r.toml", newer("v1/rules.toml") + "novelty = 1").unwrap_err().concat().contains("has version 9"));
    let (folder, path) = saved("1.jsonl", newer("v1/runs/1.jsonl"));
    assert!(Journals::new(folder.path().into(), demo_site()).read(RunId(1)).unwrap_err().0.contains("upgrade sgtui"));
    for name in ["v1/draft.json", "v1/snapshot.json", "v1/config.toml"] {
        std::fs::write(&path, newer(name)).unwrap();
        let error = match name {
            "v1/draft.json" => DraftFile::new(path.clone(), demo_site()).load().unwrap_err().0,
            "v1/snapshot.json" => snapshot_file::load(&path).unwrap_err().message,
            _ => Config::load(&path).unwrap_err().0,
        };
        assert!(error.contains("has version 9"), "{error}");
    }
}

#[test]
fn damaged_files_are_kept_and_a_torn_line_is_tolerated() {
    let (_folder, path) = saved("draft.json", "{\"version\":1,\"edi");
    let delta = Delta::between(
        &Default::default(),
        &DraftFile::new(fixture("v1/draft.json"), demo_site()).load().unwrap().changeset,
    );
    assert!(DraftFile::new(path.clone(), demo_site()).save(&delta).unwrap_err().0.contains("damaged"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), "{\"version\":1,\"edi");

    let (folder, path) = saved("1.jsonl", text_of("v1/runs/1.jsonl") + "{\"at\":\"20");
    let runs = Journals::new(folder.path().into(), demo_site());
    runs.record(RunId(1), runs.read(RunId(1)).unwrap().length, vec![JournalEntry::Recovered], noon()).result.unwrap();
    assert!(runs.read(RunId(1)).unwrap().is_recovered());

    let damaged = text_of("v1/runs/1.jsonl").replacen("\"sending\"", "\"send", 1);
    std::fs::write(&path, &damaged).unwrap();
    assert!(runs.read(RunId(1)).unwrap_err().0.contains("damaged"));
    assert_eq!(std::fs::read_to_string(path).unwrap(), damaged);
}

#[test]
fn a_draft_or_journal_of_another_site_is_refused() {
    let (folder, path) = saved("draft.json", text_of("v1/draft.json"));
    DraftFile::new(path.clone(), demo_site())
        .update(|draft| draft.learned_quotas.extend([(Default::default(), 1)]))
        .unwrap();
    Journals::new(folder.path().into(), demo_site()).begin(crate::testing::stored_run()).unwrap();
    let other = Site { region: "us-east-1".to_owned(), ..demo_site() };
    let errors = [
        DraftFile::new(path, other.clone()).load().err(),
        Journals::new(folder.path().into(), other).read(RunId(1)).err(),
    ];
    assert!(errors.into_iter().all(|error| error.unwrap().0.contains("belongs to account 111122223333, eu-west-1")));
}

fn as_people_save(text: &str) -> [Vec<u8>; 3] {
    let crlf = text.replace('\n', "\r\n");
    [
        format!("\u{feff}{text}").into_bytes(),
        format!("\u{feff}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        crlf.into_bytes(),
    ]
}

#[test]
fn files_as_people_save_them_read_the_same() {
    for name in ["rules.toml", "rules.csv"] {
        let text = text_of(&format!("v1/{name}"));
        for bytes in as_people_save(&text).iter() {
            assert_eq!(declared("no-extension", bytes), declared(name, &text));
        }
    }
    let clean = declared(
        "a.csv",
        "group,direction,protocol,from_port,to_port,peer,description\nweb,in,tcp,80,90,10.0.0.0/8,=x\n",
    );
    for text in [
        "Rules, March\n\n;;;;\nSecurity Group;DIRECTION;Protocol;Port Range;Source;Description;Owner\n;;;;;\nweb;Inbound;TCP;80 - 90;10.0.0.0/8;'=x;ann\n",
        "sep=\t\nCIDR\tFrom Port\tTo Port\tproto\tGroupName\tIsEgress\tdesc\n 10.0.0.0/8 \t80.0\t90.0\t6\tweb\tFALSE\t=x",
    ] {
        assert_eq!(declared("a.csv", text), clean);
    }
    let toml = text_of("v1/rules.toml");
    assert_eq!(declared("a.toml", toml.replace("mode = \"exact\"", "MODE = \"Exact\"")), declared("a.toml", toml));
}

#[test]
fn every_error_comes_at_once_with_its_line() {
    let errors = declared(
        "a.toml",
        "version = 1\n[[group]]\nname = \"web\"\nmdoe = \"exact\"\nrules = [\n'in tcp 22',\n'in ssh 10.0.0.1/8',\n]",
    )
    .unwrap_err();
    let starts = [
        "a.toml:4: the key mdoe is not known here. The keys are id, name, vpc, mode, rules; did you mean mode?",
        "a.toml:6: the peer is missing",
        "a.toml:7: 10.0.0.1/8 is not the start of a network",
    ];
    assert!(
        errors.len() == 3 && errors.iter().zip(starts).all(|(error, start)| error.starts_with(start)),
        "{errors:?}"
    );
    for (text, error) in [
        ("group,dir,proto,port,cidr\r\n\r\nweb,in,tcp,,::/0\r\n", "a.csv:3: tcp needs ports"),
        ("group,proto,port,cidr\nweb,tcp,1,::/0", "a.csv:1: the header has no column direction"),
        ("group,dir,proto,port,cidr,descripton\n", "did you mean description?"),
        ("group,dir,proto,port,cidr,desc\nweb,in,tcp,1,::/0,a, b", "a.csv:2: the row has more cells"),
    ] {
        assert!(declared("a.csv", text).unwrap_err()[0].contains(error), "{text}");
    }
    assert!(declared("a.csv", b"group\n\xfc").unwrap_err()[0].contains("a.csv:2: this is not UTF-8"));
    let (_folder, path) = saved("huge.toml", "");
    std::fs::File::create(&path).unwrap().set_len(1 << 29).unwrap();
    assert!(rules_file::read(&[path]).unwrap_err().message.contains("limit of 64 MB"));
}

#[test]
fn the_aws_clis_json_opens_and_says_what_it_lacks() {
    for (name, rules, gap) in [
        (
            "aws-groups.json",
            &["web: in tcp 22 10.0.0.0/8 \"office\" []", "web: in tcp 22 self []", "web: out all 0.0.0.0/0 []"][..],
            "no rule IDs",
        ),
        (
            "aws-rules.json",
            &["sg-0123abcd: in icmp 8 ::/0 [team=net]", "sg-0123abcd: out all 222222222222/sg-0fedcba9 \"peer\" []"],
            "no group names",
        ),
    ] {
        let (_folder, path) = saved(name, &as_people_save(&text_of(name))[1]);
        let snapshot = snapshot_file::load(&path).unwrap();
        let found: Vec<String> =
            crate::testing::state_of(&snapshot).into_iter().filter(|line| line.contains(": ")).collect();
        assert_eq!(found, rules);
        assert!(snapshot.gaps()[0].contains(gap));
    }
}
