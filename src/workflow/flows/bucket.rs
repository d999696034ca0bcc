//! Finds a site's logs in S3 without listing other accounts, regions or days.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::civil::Date;
use jiff::tz::Offset;

use super::Load;
use super::piece::{Bucket, Piece};
use crate::model::{Failure, Site};
use crate::store::flows::Key;

const ROOT: &str = "AWSLogs";
const LISTINGS_AT_ONCE: usize = 8;
/// How many folders deep `AWSLogs/` is looked for, below the prefix that was given.
const DEEPEST_ROOT: usize = 3;

#[derive(Debug, PartialEq, Eq)]
enum Folder {
    /// Not below `AWSLogs/`, so it may hold anything.
    Loose,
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

/// What the user has spelled out in `given` is wanted, whatever it names.
fn kind_of(folder: &str, given: &str, site: &Site, first_day: Date) -> Folder {
    let Some(found) = coordinates(folder) else { return Folder::Loose };
    let told = coordinates(given).map_or(0, |told| told.len());
    let is_own = found
        .iter()
        .zip([site.account.as_str(), "vpcflowlogs", &site.region])
        .skip(told)
        .all(|(found, own)| *found == own);
    let date = Vec::from_iter(found.iter().skip(3).take(3).map(|number| number.parse().unwrap_or(i16::MAX)));
    let is_old =
        told <= 3 && date[..] < [first_day.year(), first_day.month().into(), first_day.day().into()][..date.len()];
    match date.len() {
        _ if !is_own || is_old => Folder::Unwanted,
        3 => Folder::Day,
        _ => Folder::OnTheWay,
    }
}

impl Load<'_> {
    pub(super) async fn add_bucket(&mut self, name: &str, prefix: &str) -> Result<(), Failure> {
        let bucket = Arc::new(Bucket {
            aws: self.session.aws.at_bucket(name).await?,
            name: name.to_owned(),
            format: self.order.format.clone(),
        });
        let first_day = Offset::UTC.to_datetime(jiff::Timestamp::from_second(self.earliest).unwrap_or_default()).date();
        let (site, given) = (
            self.workspace.site(),
            if prefix.is_empty() || prefix.ends_with('/') { prefix.to_owned() } else { format!("{prefix}/") },
        );
        let (mut own, mut loose, mut has_root) = (Vec::new(), Vec::new(), false);
        let mut level = vec![given.clone()];
        for depth in 0.. {
            let kinds = level.drain(..).map(|folder| (kind_of(&folder, &given, site, first_day), folder));
            let mut wanted = Vec::from_iter(kinds.filter(|(kind, _)| *kind != Folder::Unwanted));
            has_root |= wanted.iter().any(|(kind, _)| *kind != Folder::Loose);
            wanted.retain(|(kind, _)| !has_root || *kind != Folder::Loose);
            if wanted.is_empty() {
                break;
            }
            let by_folder =
                |kind: &Folder| *kind == Folder::OnTheWay || (*kind == Folder::Loose && depth < DEEPEST_ROOT);
            let requests = Vec::from_iter(
                wanted.iter().map(|(kind, folder)| Box::pin(bucket.aws.objects(name, folder, by_folder(kind)))),
            );
            let listed: Vec<_> = stream::iter(requests).buffered(LISTINGS_AT_ONCE).try_collect().await?;
            for ((kind, _), (objects, folders)) in wanted.iter().zip(listed) {
                level.extend(folders);
                match kind {
                    Folder::Loose => loose.extend(objects),
                    Folder::Day => own.extend(objects),
                    Folder::OnTheWay | Folder::Unwanted => {}
                }
            }
        }
        let mut objects = if has_root { own } else { loose };
        if objects.is_empty() && prefix != given {
            // It may be one object's key, or the start of several.
            objects = bucket.aws.objects(name, prefix, true).await?.0;
        }
        if objects.is_empty() {
            let of = if has_root {
                format!(" of {} in {} since {first_day}", site.account, site.region)
            } else {
                String::new()
            };
            self.loader.leave_out(format!("s3://{name}/{prefix}"), format!("it holds no logs{of}"));
        }
        for object in objects {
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
    fn an_account_or_a_month_that_is_spelled_out_is_wanted() {
        let month = "AWSLogs/999999999999/vpcflowlogs/eu-west-1/2020/01/";
        assert_eq!(kind(&format!("{month}02/"), month), Folder::Day);
        assert_eq!(kind("AWSLogs/999999999999/vpcflowlogs/us-east-1/", "AWSLogs/999999999999/"), Folder::Unwanted);
    }
}
