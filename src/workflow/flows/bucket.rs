//! Finds a site's logs in S3 without listing other accounts, regions or days.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use jiff::tz::Offset;

use super::FlowLoad;
use super::piece::{BucketReader, LoadPart};
use crate::aws::{ListDepth, S3Object};
use crate::model::{AwsError, Failure, Site};
use crate::store::flows::LogKey;

const ROOT: &str = "AWSLogs";
const LISTINGS_AT_ONCE: usize = 8;
/// How many folders deep `AWSLogs/` is looked for, below the prefix that was given.
const DEEPEST_ROOT: usize = 3;

/// The folders below `AWSLogs/` begin with the account, the service and the region. The date follows.
const OWNER_PARTS: usize = 3;
/// The year, the month and the day.
const DATE_PARTS: usize = 3;

/// What the path of a folder says about the logs in it.
#[derive(Debug, PartialEq, Eq)]
enum FolderKind {
    /// It is not below `AWSLogs/`, so it may hold anything.
    Loose,
    /// It is not below `AWSLogs/`, and is named for a year or a month that has wanted days.
    Dated,
    /// It is `AWSLogs/` or lies below it, and leads to wanted days.
    OnTheWay,
    /// It is below `AWSLogs/`, and holds one wanted day.
    Day,
    Unwanted,
}

impl FolderKind {
    fn is_below_root(&self) -> bool {
        matches!(self, Self::OnTheWay | Self::Day)
    }

    /// Whether its subfolders are listed one by one. Otherwise everything below it is listed at once.
    fn list_depth(&self, depth: usize) -> ListDepth {
        match self {
            Self::OnTheWay | Self::Dated => ListDepth::OneLevel,
            Self::Loose if depth < DEEPEST_ROOT => ListDepth::OneLevel,
            Self::Loose | Self::Day | Self::Unwanted => ListDepth::Recursive,
        }
    }
}

/// Turns a Hive-style name such as `year=2026` into `2026`.
fn without_hive_key(name: &str) -> &str {
    name.split_once('=').map_or(name, |(_, value)| value)
}

/// The account, service, region and date below `AWSLogs/`, as far as the path goes. An organisation's ID is skipped.
fn parts_below_root(path: &str) -> Option<Vec<&str>> {
    let names: Vec<&str> = path.split_terminator('/').collect();
    let root_index = names.iter().rposition(|name| *name == ROOT)?;
    let values = names[root_index + 1..].iter().map(|name| without_hive_key(name));
    Some(values.skip_while(|value| value.starts_with("o-")).collect())
}

/// The numbers in a name such as `03` or `2026-03-15`, if it holds nothing else.
fn numbers_in(name: &str) -> Option<Vec<i16>> {
    name.split('-').map(|part| part.parse().ok()).collect()
}

/// The year, the month and the day, as far as a path goes. Firehose writes `2026/03/15/`, or as it is told to, such as
/// `year=2026/month=03/day=15/` or `dt=2026-03-15/`.
fn date_in(path: &str) -> Vec<i16> {
    let mut date = Vec::new();
    for name in path.split_terminator('/') {
        let has_year = !date.is_empty();
        match numbers_in(without_hive_key(name)) {
            Some(numbers) if has_year || (2015..2200).contains(&numbers[0]) => date.extend(numbers),
            None if has_year => break,
            _ => {}
        }
    }
    date.truncate(DATE_PARTS);
    date
}

/// Whether a year, a month or a day is over before `first_day` begins. An empty date is not.
fn is_before(date: &[i16], first_day: Date) -> bool {
    let first_day = [first_day.year(), first_day.month().into(), first_day.day().into()];
    date < &first_day[..date.len()]
}

/// `given` is the user's prefix. An account, region or date that it names is wanted, whichever it is.
fn kind_of(folder: &str, given: &str, site: &Site, first_day: Date) -> FolderKind {
    let Some(parts) = parts_below_root(folder) else {
        return kind_outside_root(folder, given, first_day);
    };
    let given_parts = parts_below_root(given).map_or(0, |parts| parts.len());

    let own_parts = [site.account.as_str(), "vpcflowlogs", &site.region];
    let is_own = parts.iter().zip(own_parts).skip(given_parts).all(|(part, own)| *part == own);

    let date_parts = parts.iter().skip(OWNER_PARTS).take(DATE_PARTS);
    let date: Vec<i16> = date_parts.map(|number| number.parse().unwrap_or(i16::MAX)).collect();
    let is_date_given = given_parts > OWNER_PARTS;
    let is_old = !is_date_given && is_before(&date, first_day);

    if !is_own || is_old {
        FolderKind::Unwanted
    } else if date.len() == DATE_PARTS {
        FolderKind::Day
    } else {
        FolderKind::OnTheWay
    }
}

fn kind_outside_root(folder: &str, given: &str, first_day: Date) -> FolderKind {
    let is_date_given = !date_in(given).is_empty();
    if is_date_given {
        return FolderKind::Loose;
    }
    let date = date_in(folder);
    if is_before(&date, first_day) {
        return FolderKind::Unwanted;
    }
    match date.len() {
        1 | 2 => FolderKind::Dated,
        _ => FolderKind::Loose,
    }
}

/// The folder of an object, with its closing slash.
fn folder_of(key: &str) -> &str {
    let end = key.rfind('/').map_or(0, |slash| slash + 1);
    &key[..end]
}

/// What a listing found.
struct BucketListing {
    objects: Vec<S3Object>,
    /// There is an `AWSLogs/` folder, so the objects are this site's.
    has_root: bool,
}

/// Walks down from `prefix` a level at a time, into the wanted folders only.
async fn list(bucket: &BucketReader, prefix: &str, site: &Site, first_day: Date) -> Result<BucketListing, AwsError> {
    let given = if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") };
    let mut objects_below_root = Vec::new();
    let mut loose_objects = Vec::new();
    let mut has_root = false;
    let mut level = vec![given.clone()];
    for depth in 0.. {
        let mut wanted = Vec::new();
        for folder in level.drain(..) {
            let kind = kind_of(&folder, &given, site, first_day);
            has_root |= kind.is_below_root();
            if kind != FolderKind::Unwanted {
                wanted.push((kind, folder));
            }
        }
        if has_root {
            wanted.retain(|(kind, _)| kind.is_below_root());
        }
        if wanted.is_empty() {
            break;
        }

        let mut requests = Vec::new();
        for (kind, folder) in &wanted {
            requests.push(Box::pin(bucket.aws.objects(&bucket.name, folder, kind.list_depth(depth))));
        }
        let listed: Vec<_> = stream::iter(requests).buffered(LISTINGS_AT_ONCE).try_collect().await?;

        for ((kind, _), (objects, subfolders)) in wanted.iter().zip(listed) {
            level.extend(subfolders);
            match kind {
                FolderKind::Loose | FolderKind::Dated => loose_objects.extend(objects),
                FolderKind::Day => objects_below_root.extend(objects),
                FolderKind::OnTheWay | FolderKind::Unwanted => {}
            }
        }
    }

    // Old days may lie below the depth to which folders were listed one by one.
    loose_objects.retain(|object| kind_of(folder_of(&object.key), &given, site, first_day) != FolderKind::Unwanted);
    let mut objects = if has_root { objects_below_root } else { loose_objects };
    if objects.is_empty() && prefix != given {
        // The prefix is no folder. It may be one object's key, or the start of several.
        let (matching, _subfolders) = bucket.aws.objects(&bucket.name, prefix, ListDepth::OneLevel).await?;
        objects = matching;
    }
    Ok(BucketListing { objects, has_root })
}

impl FlowLoad<'_> {
    pub(super) async fn add_bucket(&mut self, name: &str, prefix: &str) -> Result<(), Failure> {
        let bucket = Arc::new(BucketReader {
            destination: self.add_destination(format!("s3://{name}/{prefix}")),
            aws: self.session.aws.in_bucket_region(name).await?,
            name: name.to_owned(),
            format: self.order.format.clone(),
            catalog: Arc::clone(&self.catalog),
        });

        let site = self.workspace.site();
        let earliest = jiff::Timestamp::from_second(self.earliest).unwrap_or_default();
        let first_day = Offset::UTC.to_datetime(earliest).date();
        let listing = list(&bucket, prefix, site, first_day).await;
        let Some(BucketListing { objects, has_root }) = bucket.destination.unless_denied(listing)? else {
            return Ok(());
        };
        if objects.is_empty() {
            let whose = if has_root { format!(" of {} in {}", site.account, site.region) } else { String::new() };
            let cause = format!("it holds no logs{whose} since {first_day}");
            self.loader.leave_out(bucket.destination.name.clone(), cause);
        }

        for object in objects {
            if bucket.catalog.is_irrelevant(&object.key) {
                continue;
            }
            let place = bucket.name_of(&object);
            let key = LogKey::of(format!("{place} {}", object.etag), bucket.format.as_ref());
            if self.loader.read_set(&place, Some(key)) {
                self.download.objects += 1;
                self.download.object_bytes += object.size;
                self.pieces.push(LoadPart::Object { bucket: Arc::clone(&bucket), object, key });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AccountId;

    fn kind(folder: &str, given: &str) -> FolderKind {
        let site = Site::new(AccountId::new("111122223333"), "eu-west-1", None);
        let first_day = jiff::civil::date(2026, 3, 15);
        kind_of(folder, given, &site, first_day)
    }

    #[test]
    fn only_the_sites_own_days_are_wanted() {
        for (folder, expected) in [
            ("archive/", FolderKind::Loose),
            ("archive/AWSLogs/", FolderKind::OnTheWay),
            ("AWSLogs/o-abc123/111122223333/", FolderKind::OnTheWay),
            ("AWSLogs/999999999999/", FolderKind::Unwanted),
            ("AWSLogs/111122223333/CloudTrail/", FolderKind::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/us-east-1/", FolderKind::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2025/", FolderKind::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2026/03/", FolderKind::OnTheWay),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2026/03/14/", FolderKind::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2026/04/01/", FolderKind::Day),
            (
                "AWSLogs/aws-account-id=111122223333/aws-service=vpcflowlogs/aws-region=eu-west-1/year=2026/month=03/day=15/",
                FolderKind::Day,
            ),
        ] {
            assert_eq!(kind(folder, ""), expected, "{folder}");
        }
    }

    #[test]
    fn only_the_wanted_days_of_dated_folders_are_listed() {
        for (folder, expected) in [
            ("hose/2025/", FolderKind::Unwanted),
            ("hose/2026/", FolderKind::Dated),
            ("hose/2026/03/", FolderKind::Dated),
            ("hose/2026/03/14/", FolderKind::Unwanted),
            ("hose/2026/03/15/07/", FolderKind::Loose),
            ("hose/year=2026/month=02/", FolderKind::Unwanted),
            ("hose/dt=2026-03-14/", FolderKind::Unwanted),
            ("2024-backup/", FolderKind::Loose),
        ] {
            assert_eq!(kind(folder, ""), expected, "{folder}");
        }
        assert_eq!(kind("hose/2020/01/", "hose/2020/"), FolderKind::Loose);
    }

    #[test]
    fn an_account_or_a_month_that_is_spelled_out_is_wanted() {
        let month = "AWSLogs/999999999999/vpcflowlogs/eu-west-1/2020/01/";
        assert_eq!(kind(&format!("{month}02/"), month), FolderKind::Day);
        assert_eq!(kind("AWSLogs/999999999999/vpcflowlogs/us-east-1/", "AWSLogs/999999999999/"), FolderKind::Unwanted);
    }
}
