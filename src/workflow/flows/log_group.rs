//! Reads a CloudWatch log group in slices of time. Its lines have no header, so each is read in the format of its time.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use super::FlowLoad;
use super::catalog::{is_transit_gateway_stream, logged_in_stream};
use super::piece::{LoadPart, RemoteLogSource, no_room};
use crate::aws::Aws;
use crate::model::{AwsError, Failure};
use crate::store::flows::{Content, Fallback, Layout, Log, LogKey, LoggedTraffic, Spool, UsedFormat};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// Slices always begin at the same hours, so that one that was read is known again.
const SLICE: i64 = 6 * HOUR;
/// CloudWatch takes events that are up to two weeks older than their group.
const BACKDATED: i64 = 14 * DAY;

/// A log group, and what is known of the flow logs that write to it.
pub struct LogGroupReader {
    pub destination: Arc<RemoteLogSource>,
    name: String,
    /// The format from `--format`.
    given_format: Option<Layout>,
    /// Each format with the time from which a flow log wrote in it, the latest first.
    formats: Vec<(i64, Layout)>,
    /// When the newest flow log was made. Lines from before then may be of one that has been deleted.
    last_created: i64,
    /// What a stream is taken to log if its name does not tell.
    logged: LoggedTraffic,
}

/// The lines of one slice. Those of a flow log of rejects go apart, since their hours do not count as observed.
struct Spools {
    main: BufWriter<Spool>,
    rejects: BufWriter<Spool>,
    /// What the lines in `main` log.
    logged: LoggedTraffic,
}

impl LogGroupReader {
    fn name_of(&self, seconds: &Range<i64>) -> String {
        let start = jiff::Timestamp::from_second(seconds.start).unwrap_or_default();
        format!("logs:{} from {}", self.name, start.strftime("%F %R UTC"))
    }

    /// The formats to try, the likeliest first: the user's, those in use by then, AWS's default, and later ones.
    fn formats_at(&self, second: i64) -> Vec<Layout> {
        let (earlier, later): (Vec<_>, Vec<_>) = self.formats.iter().partition(|(since, _)| *since <= second);
        let mut formats = Vec::new();
        if let Some(given) = &self.given_format {
            formats.push(given.clone());
        }
        formats.extend(earlier.into_iter().map(|(_, layout)| layout.clone()));
        formats.push(Layout::default());
        formats.extend(later.into_iter().rev().map(|(_, layout)| layout.clone()));
        formats
    }

    /// A slice ends where a flow log was made, so that it has one likeliest format.
    fn slices(&self, first: i64, now: i64) -> Vec<Range<i64>> {
        let first = first - first % SLICE;
        let mut edges: BTreeSet<i64> = (first..=now + SLICE).step_by(SLICE as usize).collect();
        for (since, _) in &self.formats {
            if (first..now).contains(since) {
                edges.insert(*since);
            }
        }
        let edges: Vec<i64> = edges.into_iter().collect();
        edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// Fetches one slice. The outer error is of the temporary files, and the inner one is AWS's.
    pub async fn fetch(
        &self,
        aws: &Aws,
        seconds: &Range<i64>,
        key: Option<LogKey>,
    ) -> Result<Result<Vec<Log>, AwsError>, Failure> {
        let mut spools = Spools::new().map_err(no_room)?;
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

        let name = self.name_of(seconds);
        let rejects = self.log_of(format!("the rejects in {name}"), spools.rejects, seconds)?;
        let main = self.log_of(name, spools.main, seconds)?;
        let mut logs = vec![Log { key, logged: spools.logged, ..main }];
        if rejects.content.size() > 0 {
            logs.push(Log { logged: LoggedTraffic::RejectsOnly, ..rejects });
        }
        Ok(Ok(logs))
    }

    fn log_of(&self, name: String, spool: BufWriter<Spool>, seconds: &Range<i64>) -> Result<Log, Failure> {
        let file = spool.into_inner().map_err(|error| no_room(error.into_error()))?;
        let formats = self.formats_at(seconds.start);
        let format = formats.first().cloned();
        let fallback = Fallback { formats: formats.into(), may_be_forgotten: seconds.start < self.last_created };
        Ok(Log { format, fallback, ..Log::new(name, Content::Spooled(file)) })
    }
}

impl Spools {
    fn new() -> io::Result<Self> {
        let main = BufWriter::new(Content::spool()?);
        let rejects = BufWriter::new(Content::spool()?);
        Ok(Self { main, rejects, logged: LoggedTraffic::AcceptedTraffic })
    }

    fn write(&mut self, stream: &str, line: &str, otherwise: LoggedTraffic) -> io::Result<()> {
        if is_transit_gateway_stream(stream) {
            return Ok(());
        }
        let logged = match logged_in_stream(stream) {
            LoggedTraffic::Unknown => otherwise,
            known => known,
        };
        if logged == LoggedTraffic::Unknown {
            self.logged = logged;
        }
        let spool = if logged == LoggedTraffic::RejectsOnly { &mut self.rejects } else { &mut self.main };
        writeln!(spool, "{line}")
    }
}

impl FlowLoad<'_> {
    /// Works out the formats of a log group. The error says why its lines cannot be read.
    fn log_group(&mut self, name: &str, destination: Arc<RemoteLogSource>) -> Result<LogGroupReader, String> {
        let catalog = Arc::clone(&self.catalog);
        let given_format = self.order.format.clone();
        let mut current = Vec::new();
        for log in catalog.writers_to(name) {
            let fields = log.format.clone().unwrap_or_else(|| Layout::DEFAULT.to_owned());
            match Layout::parse(&fields) {
                Ok(layout) => current.push(layout),
                Err(problem) if given_format.is_none() => return Err(format!("{}: {problem}", log.id)),
                Err(_) => {}
            }
            self.loader.note_format(UsedFormat { log_group: name.to_owned(), since: log.created, fields });
        }

        let is_ambiguous = |layout: &Layout| current.iter().any(|other| layout.is_ambiguous_with(other));
        if given_format.is_none() && current.iter().any(is_ambiguous) {
            return Err(
                "flow logs with different formats write to it, and sgtui cannot tell which line has which format"
                    .to_owned(),
            );
        }

        let mut formats = Vec::new();
        for used in self.loader.formats().iter().rev() {
            if used.log_group == name
                && let Ok(layout) = Layout::parse(&used.fields)
            {
                formats.push((used.since, layout));
            }
        }
        let all_log_accepts = !current.is_empty() && catalog.writers_to(name).all(|log| !log.is_of_rejects_only);
        Ok(LogGroupReader {
            destination,
            name: name.to_owned(),
            given_format,
            formats,
            last_created: catalog.writers_to(name).map(|log| log.created).max().unwrap_or_default(),
            logged: if all_log_accepts { LoggedTraffic::AcceptedTraffic } else { LoggedTraffic::Unknown },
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

        let destination = self.add_destination(format!("logs:{name}"));
        let group = match self.log_group(name, destination) {
            Ok(group) => Arc::new(group),
            Err(cause) => {
                self.loader.leave_out(format!("logs:{name}"), cause);
                return Ok(());
            }
        };

        // The description only saves requests, so the load goes on if it is denied.
        let description = self.session.aws.log_group(name).await.ok().flatten();
        let now = self.session.now().wall.as_second();
        let retention_days = description.and_then(|description| description.retention_days);
        let retained_from = retention_days.map_or(0, |days| now - i64::from(days) * DAY);
        let oldest_possible = description.map_or(0, |description| description.created - BACKDATED);
        let first = self.earliest.max(oldest_possible).max(retained_from);

        let mut wanted_seconds = 0;
        for seconds in group.slices(first, now) {
            let place = group.name_of(&seconds);
            // Records come late, so a recent slice gets no key and is read again next time.
            let is_complete = seconds.end + HOUR < now;
            let key = is_complete.then(|| LogKey::of(format!("{place} {seconds:?}"), group.given_format.as_ref()));
            if self.loader.read_set(&place, key) {
                wanted_seconds += seconds.end - seconds.start;
                self.pieces.push(LoadPart::Events { group: Arc::clone(&group), seconds, key });
            }
        }

        let estimate = description.map(|description| {
            let kept_seconds = (now - retained_from.max(description.created)).max(1);
            let wanted_share = (wanted_seconds as f64 / kept_seconds as f64).min(1.0);
            (description.stored_bytes as f64 * wanted_share) as u64
        });
        self.download.log_groups.push((name.to_owned(), estimate));
        Ok(())
    }
}
