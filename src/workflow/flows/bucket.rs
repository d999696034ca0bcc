//! Finds a site's logs in S3 without listing other accounts, regions or days.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use jiff::tz::Offset;

use super::Load;
use super::piece::{Bucket, Piece};
use crate::aws::StoredObject;
use crate::model::{AwsError, Failure, Site};
use crate::store::flows::Key;

const ROOT: &str = "AWSLogs";
const LISTINGS_AT_ONCE: usize = 8;
/// How many folders deep `AWSLogs/` is looked for, below the prefix that was given.
const DEEPEST_ROOT: usize = 3;

#[derive(Debug, PartialEq, Eq)]
enum Folder {
    /// Not below `AWSLogs/`, so it may hold anything.
    Loose,
    /// The same, and named for a year or a month that has days that are wanted.
    Dated,
    /// It leads to days that are wanted.
    OnTheWay,
    Day,
    Unwanted,
}

/// The names below `AWSLogs/` that say whose logs these are and of when, without Hive's keys.
fn coordinates(path: &str) -> Option<Vec<&str>> {
    let names = Vec::from_iter(path.split_terminator('/'));
    let below = &names[names.iter().rposition(|name| *name == ROOT)? + 1..];
    let values = below.iter().map(|name| name.split_once('=').map_or(*name, |(_, value)| value));
    Some(values.skip_while(|value| value.starts_with("o-")).collect())
}

/// The year, the month and the day, as far as a path goes. Firehose writes `2026/03/15/`, or as it is told to, such as
/// `year=2026/month=03/day=15/` or `dt=2026-03-15/`.
fn date_in(path: &str) -> Vec<i16> {
    let values = path.split_terminator('/').map(|name| name.split_once('=').map_or(name, |(_, value)| value));
    let as_numbers = |value: &str| value.split('-').map(|part| part.parse().ok()).collect::<Option<Vec<i16>>>();
    let is_year = |numbers: &Vec<i16>| (2015..2200).contains(&numbers[0]);
    let from_the_year = values.map(as_numbers).skip_while(|numbers| !numbers.as_ref().is_some_and(is_year));
    from_the_year.map_while(|numbers| numbers).flatten().take(3).collect()
}

/// What the user has spelled out in `given` is wanted, whatever it names.
fn kind_of(folder: &str, given: &str, site: &Site, first_day: Date) -> Folder {
    let first_day = [first_day.year(), first_day.month().into(), first_day.day().into()];
    let Some(found) = coordinates(folder) else {
        let date = date_in(folder);
        return match date.len() {
            _ if !date_in(given).is_empty() => Folder::Loose,
            length if date[..] < first_day[..length] => Folder::Unwanted,
            1 | 2 => Folder::Dated,
            _ => Folder::Loose,
        };
    };
    let told = coordinates(given).map_or(0, |told| told.len());
    let is_own = found
        .iter()
        .zip([site.account.as_str(), "vpcflowlogs", &site.region])
        .skip(told)
        .all(|(found, own)| *found == own);
    let date: Vec<_> = found.iter().skip(3).take(3).map(|number| number.parse().unwrap_or(i16::MAX)).collect();
    let is_old = told <= 3 && date[..] < first_day[..date.len()];
    match date.len() {
        _ if !is_own || is_old => Folder::Unwanted,
        3 => Folder::Day,
        _ => Folder::OnTheWay,
    }
}

/// What a listing found.
struct Listing {
    objects: Vec<StoredObject>,
    /// There is an `AWSLogs/` folder, so the objects are this site's.
    has_root: bool,
}

async fn list(bucket: &Bucket, prefix: &str, site: &Site, first_day: Date) -> Result<Listing, AwsError> {
    let given = if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") };
    let mut own = Vec::new();
    let mut loose = Vec::new();
    let mut has_root = false;
    let mut level = vec![given.clone()];
    for depth in 0.. {
        let kinds = level.drain(..).map(|folder| (kind_of(&folder, &given, site, first_day), folder));
        let mut wanted: Vec<(Folder, String)> = kinds.filter(|(kind, _)| *kind != Folder::Unwanted).collect();
        let is_below_root = |kind: &Folder| matches!(kind, Folder::OnTheWay | Folder::Day);
        has_root |= wanted.iter().any(|(kind, _)| is_below_root(kind));
        wanted.retain(|(kind, _)| !has_root || is_below_root(kind));
        if wanted.is_empty() {
            break;
        }
        let by_folder = |kind: &Folder| match kind {
            Folder::OnTheWay | Folder::Dated => true,
            Folder::Loose => depth < DEEPEST_ROOT,
            Folder::Day | Folder::Unwanted => false,
        };
        let requests =
            wanted.iter().map(|(kind, folder)| Box::pin(bucket.aws.objects(&bucket.name, folder, by_folder(kind))));
        let listed: Vec<_> = stream::iter(Vec::from_iter(requests)).buffered(LISTINGS_AT_ONCE).try_collect().await?;
        for ((kind, _), (objects, folders)) in wanted.iter().zip(listed) {
            level.extend(folders);
            match kind {
                Folder::Loose | Folder::Dated => loose.extend(objects),
                Folder::Day => own.extend(objects),
                Folder::OnTheWay | Folder::Unwanted => {}
            }
        }
    }
    // Dated folders may lie deeper than folders were listed one by one.
    let is_old = |object: &StoredObject| {
        let folder = &object.key[..object.key.rfind('/').map_or(0, |at| at + 1)];
        kind_of(folder, &given, site, first_day) == Folder::Unwanted
    };
    loose.retain(|object| !is_old(object));
    let mut objects = if has_root { own } else { loose };
    if objects.is_empty() && prefix != given {
        // It may be one object's key, or the start of several.
        objects = bucket.aws.objects(&bucket.name, prefix, true).await?.0;
    }
    Ok(Listing { objects, has_root })
}

impl Load<'_> {
    pub(super) async fn add_bucket(&mut self, name: &str, prefix: &str) -> Result<(), Failure> {
        let bucket = Arc::new(Bucket {
            destination: self.destination(format!("s3://{name}/{prefix}")),
            aws: self.session.aws.at_bucket(name).await?,
            name: name.to_owned(),
            format: self.order.format.clone(),
            catalog: Arc::clone(&self.catalog),
        });
        let site = self.workspace.site();
        let first_day = Offset::UTC.to_datetime(jiff::Timestamp::from_second(self.earliest).unwrap_or_default()).date();
        let listing = list(&bucket, prefix, site, first_day).await;
        let Some(Listing { objects, has_root }) = bucket.destination.unless_denied(listing)? else { return Ok(()) };
        if objects.is_empty() {
            let whose = if has_root { format!(" of {} in {}", site.account, site.region) } else { String::new() };
            self.loader
                .leave_out(bucket.destination.name.clone(), format!("it holds no logs{whose} since {first_day}"));
        }
        for object in objects.into_iter().filter(|object| !bucket.catalog.is_beside_the_point(&object.key)) {
            let place = bucket.name_of(&object);
            let key = Key::of(format!("{place} {}", object.tag), bucket.format.as_ref());
            if self.loader.wants(&place, Some(key)) {
                self.download.objects += 1;
                self.download.object_bytes += object.size;
                self.pieces.push(Piece::Object { bucket: Arc::clone(&bucket), object, key });
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::AccountId;

    fn kind(folder: &str, given: &str) -> Folder {
        kind_of(
            folder,
            given,
            &Site::new(AccountId::new("111122223333"), "eu-west-1", None),
            jiff::civil::date(2026, 3, 15),
        )
    }

    #[test]
    fn only_the_sites_own_days_are_wanted() {
        for (folder, expected) in [
            ("archive/", Folder::Loose),
            ("archive/AWSLogs/", Folder::OnTheWay),
            ("AWSLogs/o-abc123/111122223333/", Folder::OnTheWay),
            ("AWSLogs/999999999999/", Folder::Unwanted),
            ("AWSLogs/111122223333/CloudTrail/", Folder::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/us-east-1/", Folder::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2025/", Folder::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2026/03/", Folder::OnTheWay),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2026/03/14/", Folder::Unwanted),
            ("AWSLogs/111122223333/vpcflowlogs/eu-west-1/2026/04/01/", Folder::Day),
            (
                "AWSLogs/aws-account-id=111122223333/aws-service=vpcflowlogs/aws-region=eu-west-1/year=2026/month=03/day=15/",
                Folder::Day,
            ),
        ] {
            assert_eq!(kind(folder, ""), expected, "{folder}");
        }
    }

    #[test]
    fn only_the_wanted_days_of_dated_folders_are_listed() {
        for (folder, expected) in [
            ("hose/2025/", Folder::Unwanted),
            ("hose/2026/", Folder::Dated),
            ("hose/2026/03/", Folder::Dated),
            ("hose/2026/03/14/", Folder::Unwanted),
            ("hose/2026/03/15/07/", Folder::Loose),
            ("hose/year=2026/month=02/", Folder::Unwanted),
            ("hose/dt=2026-03-14/", Folder::Unwanted),
            ("2024-backup/", Folder::Loose),
        ] {
            assert_eq!(kind(folder, ""), expected, "{folder}");
        }
        assert_eq!(kind("hose/2020/01/", "hose/2020/"), Folder::Loose);
    }

    #[test]
    fn an_account_or_a_month_that_is_spelled_out_is_wanted() {
        let month = "AWSLogs/999999999999/vpcflowlogs/eu-west-1/2020/01/";
        assert_eq!(kind(&format!("{month}02/"), month), Folder::Day);
        assert_eq!(kind("AWSLogs/999999999999/vpcflowlogs/us-east-1/", "AWSLogs/999999999999/"), Folder::Unwanted);
    }
}
