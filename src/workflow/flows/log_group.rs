//! Reads a CloudWatch log group in slices of time. Its lines have no header, so each is read in the format of its time.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use super::Load;
use super::catalog::{is_transit_gateway_stream, logged_in_stream};
use super::piece::{Destination, Piece, no_room};
use crate::aws::Aws;
use crate::model::{AwsError, Failure};
use crate::store::flows::{Content, Fallback, Key, Layout, Log, Logged, Spool, UsedFormat};

const HOUR: i64 = 3600;
/// Slices always begin at the same hours, so that one that was read is known again.
const SLICE: i64 = 6 * HOUR;
/// CloudWatch takes events that are up to two weeks older than their group.
const BACKDATED: i64 = 14 * 24 * HOUR;

pub struct LogGroup {
    pub destination: Arc<Destination>,
    name: String,
    /// From `--format`.
    given: Option<Layout>,
    /// Each with the time from which a flow log wrote in it, the latest first.
    formats: Vec<(i64, Layout)>,
    /// When the newest flow log was made. Lines from before then may be of one that has been deleted.
    last_created: i64,
    /// For a stream whose name does not tell.
    logged: Logged,
}

/// The lines of one slice. Those of a flow log of rejects go apart, since their hours do not count as observed.
struct Spools {
    main: BufWriter<Spool>,
    rejects: BufWriter<Spool>,
    /// Of the main one.
    logged: Logged,
}

impl LogGroup {
    fn name_of(&self, seconds: &Range<i64>) -> String {
        let start = jiff::Timestamp::from_second(seconds.start).unwrap_or_default();
        format!("logs:{} from {}", self.name, start.strftime("%F %R UTC"))
    }

    /// The likeliest first: those that were in use by then, AWS's default, and those that came later.
    fn formats_at(&self, second: i64) -> Vec<Layout> {
        let (earlier, later): (Vec<_>, Vec<_>) = self.formats.iter().partition(|(since, _)| *since <= second);
        let mut formats = Vec::from_iter(self.given.clone());
        formats.extend(earlier.into_iter().map(|(_, layout)| layout.clone()));
        formats.push(Layout::default());
        formats.extend(later.into_iter().rev().map(|(_, layout)| layout.clone()));
        formats
    }

    /// A slice ends where a flow log was made, so that it has one likeliest format.
    fn slices(&self, first: i64, now: i64) -> Vec<Range<i64>> {
        let first = first - first % SLICE;
        let mut edges: BTreeSet<i64> = (first..=now + SLICE).step_by(SLICE as usize).collect();
        edges.extend(self.formats.iter().map(|(since, _)| *since).filter(|since| (first..now).contains(since)));
        Vec::from_iter(edges).windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// The inner error is AWS's.
    pub async fn fetch(
        &self,
        aws: &Aws,
        seconds: &Range<i64>,
        key: Option<Key>,
    ) -> Result<Result<Vec<Log>, AwsError>, Failure> {
        let spool = || Content::spool().map(BufWriter::new).map_err(no_room);
        let mut spools = Spools { main: spool()?, rejects: spool()?, logged: Logged::AcceptedTraffic };
        let mut written = Ok(());
        let keep = |stream: &str, line: &str| {
            if written.is_ok() {
                written = spools.write(stream, line, self.logged);
            }
        };
        if let Err(error) = aws.log_events(&self.name, seconds, keep).await {
            return Ok(Err(error));
        }
        written.map_err(no_room)?;
        let formats: Arc<[Layout]> = self.formats_at(seconds.start).into();
        let fallback = Fallback { formats: Arc::clone(&formats), may_be_forgotten: seconds.start < self.last_created };
        let log = |name: String, spool: BufWriter<Spool>| {
            let file = spool.into_inner().map_err(|error| no_room(error.into_error()))?;
            let log = Log::new(name, Content::Spooled(file));
            Ok::<_, Failure>(Log { format: formats.first().cloned(), fallback: fallback.clone(), ..log })
        };
        let name = self.name_of(seconds);
        let rejects = Log { logged: Logged::RejectsOnly, ..log(format!("the rejects in {name}"), spools.rejects)? };
        let mut logs = vec![Log { key, logged: spools.logged, ..log(name, spools.main)? }];
        if rejects.content.size() > 0 {
            logs.push(rejects);
        }
        Ok(Ok(logs))
    }
}

impl Spools {
    fn write(&mut self, stream: &str, line: &str, otherwise: Logged) -> io::Result<()> {
        if is_transit_gateway_stream(stream) {
            return Ok(());
        }
        let logged = match logged_in_stream(stream) {
            Logged::Unknown => otherwise,
            known => known,
        };
        if logged == Logged::Unknown {
            self.logged = logged;
        }
        writeln!(if logged == Logged::RejectsOnly { &mut self.rejects } else { &mut self.main }, "{line}")
    }
}

impl Load<'_> {
    /// The error says why its lines cannot be read.
    fn log_group(&mut self, name: &str, destination: Arc<Destination>) -> Result<LogGroup, String> {
        let catalog = Arc::clone(&self.catalog);
        let given = self.order.format.clone();
        let mut current = Vec::new();
        for log in catalog.writers_to(name) {
            let fields = log.format.clone().unwrap_or_else(|| Layout::DEFAULT.to_owned());
            match Layout::parse(&fields) {
                Ok(layout) => current.push(layout),
                Err(problem) if given.is_none() => return Err(format!("{}: {problem}", log.id)),
                Err(_) => {}
            }
            self.loader.note_format(UsedFormat { log_group: name.to_owned(), since: log.created, fields });
        }
        if given.is_none() && current.iter().any(|one| current.iter().any(|other| one.can_pass_for(other))) {
            return Err(
                "flow logs of different formats write to it, and its lines do not say whose they are".to_owned()
            );
        }
        let used = self.loader.formats().iter().rev().filter(|used| used.log_group == name);
        let formats = used.filter_map(|used| Some((used.since, Layout::parse(&used.fields).ok()?))).collect();
        let is_all_full = !current.is_empty() && catalog.writers_to(name).all(|log| !log.is_of_rejects_only);
        Ok(LogGroup {
            destination,
            name: name.to_owned(),
            given,
            formats,
            last_created: catalog.writers_to(name).map(|log| log.created).max().unwrap_or_default(),
            logged: if is_all_full { Logged::AcceptedTraffic } else { Logged::Unknown },
        })
    }

    pub(super) async fn add_log_group(&mut self, name: &str) -> Result<(), Failure> {
        // Fields in another order could pass for the default's, so a guess will not do.
        if let Some(error) = &self.catalog_failure
            && self.order.format.is_none()
        {
            return Err(Failure::failed(format!(
                "the format of logs:{name} is unknown; give it with --format. {error}"
            )));
        }
        let destination = self.destination(format!("logs:{name}"));
        let group = match self.log_group(name, destination) {
            Ok(group) => Arc::new(group),
            Err(cause) => {
                self.loader.leave_out(format!("logs:{name}"), cause);
                return Ok(());
            }
        };
        // It only saves requests, so it may be denied.
        let about = self.session.aws.log_group(name).await.ok().flatten();
        let now = self.session.now().wall.as_second();
        let retained_from =
            about.and_then(|about| about.retention_days).map_or(0, |days| now - i64::from(days) * 24 * HOUR);
        let first = self.earliest.max(about.map_or(0, |about| about.created - BACKDATED)).max(retained_from);
        let mut wanted_seconds = 0;
        for seconds in group.slices(first, now) {
            let place = group.name_of(&seconds);
            // Records come late, so a recent slice is read again.
            let key = (seconds.end + HOUR < now).then(|| Key::of(format!("{place} {seconds:?}"), group.given.as_ref()));
            if self.loader.wants(&place, key) {
                wanted_seconds += seconds.end - seconds.start;
                self.pieces.push(Piece::Events { group: Arc::clone(&group), seconds, key });
            }
        }
        let estimate = about.map(|about| {
            let kept_seconds = (now - retained_from.max(about.created)).max(1);
            (about.stored_bytes as f64 * (wanted_seconds as f64 / kept_seconds as f64).min(1.0)) as u64
        });
        self.download.log_groups.push((name.to_owned(), estimate));
        Ok(())
    }
}
