//! Fuzzing the readers, and what a table's name may be.

use std::io::Write;
use std::net::IpAddr;

use fastrand::Rng;

use super::interpreter::RecordSink;
use super::layout::{LogRecord, RecordBody};
use super::log::{Inflating, LogError, read};
use super::{Content, Log, PartitionKey, Partitions, TableName, pipeline};

const LINES: [&str; 3] = [
    "2 111122223333 eni-0a1b2c3d4e5f60001 10.0.1.21 203.0.113.255 49761 5432 6 20 4249 1767225600 1767225660 ACCEPT OK",
    "2 unknown eni-0a1b2c3d 2001:db8::1 2001:db8:0:1:2:3:4:5 0 65535 17 1 1 1767225600 1767225660 REJECT OK",
    "2 111122223333 eni-0a1b2c3d 0.0.0.0 9.99.199.0 1 22 255 1 1 1 4294967295 ACCEPT OK",
];
const PARQUET: &[u8] = include_bytes!("../../../tests/fixtures/flows.parquet");

/// The interface, the addresses, the ports and the protocol.
type RecordSummary = (Vec<u8>, [IpAddr; 2], [u16; 2], u8);

impl RecordSink for Vec<RecordSummary> {
    fn take(&mut self, records: &[LogRecord]) -> Result<(), String> {
        for record in records {
            let RecordBody::Packets(packets) = record.body else { continue };
            self.push((
                record.interface.text().into_bytes(),
                packets.addresses.map(|address| address.host().addr()),
                packets.ports.map(|[port, _]| port),
                packets.protocol,
            ));
        }
        Ok(())
    }
}

fn read_summaries(bytes: Vec<u8>) -> Result<Vec<RecordSummary>, LogError> {
    let mut found = Vec::new();
    read(&Log::new("fuzz".to_owned(), Content::Held(bytes.into())), Inflating::Inline, &mut found)?;
    Ok(found)
}

/// The oracle, which uses only the standard library.
fn parse_with_std(line: &[u8]) -> Option<RecordSummary> {
    let words: Vec<&[u8]> = line.split(|byte| *byte <= b' ').filter(|word| !word.is_empty()).collect();
    let [_, _, id, source, target, from, to, protocol, _, _, _, _, _, _] = words[..] else {
        return None;
    };
    fn parsed<T: std::str::FromStr>(word: &[u8]) -> Option<T> {
        str::from_utf8(word).ok()?.parse().ok()
    }
    // The standard library refuses an octet with a leading zero, and the reader accepts it.
    let octets = |word: &[u8]| {
        <[u8; 4]>::try_from(word.split(|byte| *byte == b'.').map(parsed).collect::<Option<Vec<u8>>>()?).ok()
    };
    let address = |word: &[u8]| parsed(word).or_else(|| octets(word).map(IpAddr::from));
    let lacks_ports = [from, to].contains(&&b"-"[..]) && !matches!(parsed(protocol)?, 6 | 17);
    let ports = if lacks_ports { [0; 2] } else { [parsed(from)?, parsed(to)?] };
    Some((id.to_vec(), [address(source)?, address(target)?], ports, parsed(protocol)?))
}

fn mutated(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        let byte = if rng.u8(..8) == 0 { rng.u8(b' '..) } else { *rng.choice(b"0123456789.:- +af/").unwrap() };
        match rng.u8(..3) {
            0 => bytes[at] = byte,
            1 => bytes.insert(at, byte),
            _ => {
                bytes.remove(at);
            }
        }
    }
    bytes
}

#[test]
fn a_mutated_line_is_refused_or_read_as_the_standard_library_reads_it() {
    let rng = &mut Rng::with_seed(1);
    let mut taken = 0;
    for _ in 0..20_000 {
        let line = mutated(rng.choice(LINES).unwrap().as_bytes(), rng);
        if let Ok([summary]) = read_summaries(line.clone()).as_deref() {
            assert_eq!(Some(summary), parse_with_std(&line).as_ref(), "{}", String::from_utf8_lossy(&line));
            taken += 1;
        }
    }
    assert!((2_000..18_000).contains(&taken), "{taken}");
}

#[test]
fn every_sound_line_is_read() {
    let rng = &mut Rng::with_seed(2);
    let mut log = String::new();
    for _ in 0..20_000 {
        let mut address = || {
            if rng.u8(..8) == 0 {
                IpAddr::from((rng.u128(..) | 1 << 125).to_be_bytes())
            } else {
                IpAddr::from([0; 4].map(|_| rng.u8(..) >> rng.u8(..8)))
            }
        };
        let addresses = [address(), address()];
        let ports = [0; 2].map(|_| rng.u16(..) >> rng.u8(..16));
        let id = rng.u64(..) >> rng.u8(..40);
        let bytes = rng.u64(..) >> rng.u8(..64);
        log += &format!(
            "2 1 eni-{id:x} {} {} {} {} {} 1 {bytes} 5 6 ACCEPT OK\n",
            addresses[0],
            addresses[1],
            ports[0],
            ports[1],
            rng.u8(..)
        );
    }
    assert_eq!(
        read_summaries(log.clone().into()).ok(),
        log.lines().map(|line| parse_with_std(line.as_bytes())).collect()
    );
}

#[test]
fn a_mutated_parquet_file_is_read_or_refused() {
    let rng = &mut Rng::with_seed(3);
    assert_eq!(read_summaries(PARQUET.to_vec()).unwrap().len(), 40);
    let mut refused = 0;
    for _ in 0..1500 {
        let mut bytes = PARQUET.to_vec();
        bytes[rng.usize(..PARQUET.len())] = rng.u8(..);
        if read_summaries(bytes).is_err() {
            refused += 1;
        }
    }
    assert!(refused > 100);
}

#[test]
fn a_line_without_end_is_refused() {
    let Err(LogError::Damage(cause)) = read_summaries(format!("{}\n{}", LINES[0], "x".repeat(1 << 20)).into()) else {
        panic!()
    };
    assert_eq!(cause, "line 2: it is longer than the limit of 256 kB");
}

#[test]
fn a_table_name_can_be_nothing_but_names() {
    for text in ["", "a.", "a.b.c.d", "a\".\"b", "a; DROP TABLE b", "a b", "a'", "a/*", "a\n", "é"] {
        assert!(TableName::parse(text).is_err(), "{text}");
    }
    let table = TableName::parse("my-db.a--b").unwrap();
    let sql = super::reduction(&table, None, &Partitions::documented(), None, None);
    assert!(sql.contains("FROM \"my-db\".\"a--b\"\n"));
}

#[test]
fn a_query_names_the_partitions_from_its_first_day() {
    let projected = Partitions(vec![PartitionKey { name: "day".to_owned(), pattern: Some("yyyy/MM/dd".to_owned()) }]);
    let hive = Partitions::parse("aws-account-id,year,month,day").unwrap();
    let march_the_fifth = 1_772_712_000;
    for (partitions, condition) in [
        (Partitions::documented(), r#"replace(replace(CAST("date" AS varchar), '/', ''), '-', '') >= '20260305'"#),
        (projected, r#""day" >= '2026/03/05'"#),
        (hive.clone(), r#"CAST("month" AS integer) * 100 + CAST("day" AS integer) * 1 >= 20260305"#),
        (hive, r#"CAST("aws-account-id" AS varchar) = '111122223333'"#),
    ] {
        let table = TableName::parse("logs.flows").unwrap();
        let sql =
            super::reduction(&table, None, &partitions, Some(march_the_fifth), Some(&crate::testing::demo_site()));
        crate::testing::assert_says(sql, condition);
    }
}

fn large_gzip() -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for port in 0..30_000 {
        writeln!(gzip, "{}", LINES[0].replace("49761", &port.to_string())).unwrap();
    }
    gzip.finish().unwrap()
}

#[test]
fn several_threads_give_the_records_and_the_fault_that_one_does() {
    let whole = large_gzip();
    for length in [whole.len(), whole.len() * 3 / 4] {
        let log = Log::new("large.gz".to_owned(), Content::Held(whole[..length].to_vec().into()));
        let mut alone: Vec<RecordSummary> = Vec::new();
        let mut together: Vec<RecordSummary> = Vec::new();
        assert_eq!(pipeline::read(&log, &mut together), read(&log, Inflating::Inline, &mut alone));
        assert!(alone.len() > 20_000 && together == alone);
    }
}

#[test]
fn the_threads_stop_when_the_sink_refuses_a_record() {
    struct Full;
    impl RecordSink for Full {
        fn take(&mut self, _: &[LogRecord]) -> Result<(), String> {
            Err("no room".to_owned())
        }
    }
    let log = Log::new("large.gz".to_owned(), Content::Held(large_gzip().into()));
    assert_eq!(pipeline::read(&log, &mut Full), Err(LogError::Damage("no room".to_owned())));
}
