//! Reads the source that `follow` was given. It is not trusted: it has limits of size and time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;

use super::Session;
use crate::aws::SafeUrl;
use crate::engine::{Feed, Follow, Intent, Ranges};
use crate::model::{Failure, Problem};
use crate::store::{peer_file, ranges_file, short_hash};

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// The intent with the ranges of its source, if it has a source that is still to be read.
pub async fn with_ranges(session: &Session, intent: &Intent) -> Result<Option<Intent>, Failure> {
    let Intent::Follow(follow) = intent else { return Ok(None) };
    let late = |_| Failure::failed(format!("the source did not end within {} seconds", TIME_LIMIT.as_secs()));
    let ranges = tokio::time::timeout(TIME_LIMIT, read(session, follow)).await.map_err(late).flatten();
    let ranges = ranges.map_err(|failure| Failure::refused(failure.message))?;
    Ok(Some(Intent::Follow(Box::new(Follow { ranges: Some(ranges), ..(**follow).clone() }))))
}

async fn read(session: &Session, Follow { feed, select, .. }: &Follow) -> Result<Ranges, Failure> {
    let select = select.as_deref().map(ranges_file::Selection::parse).transpose()?;
    let (text, place, source) = match feed {
        Feed::MyIp | Feed::Dns(_) if select.is_some() => return Err(Failure::usage("--select is for a file or a URL")),
        Feed::MyIp => {
            // Colleagues keep a rule each, even if they all log in as the same user.
            let user = super::workspace::user().unwrap_or_else(|| "user".to_owned());
            let source = format!("myip of {user}-{}", session.options.folders().own_mark()?);
            return Ok(Ranges { nets: vec![session.my_ip().await?.into()], source, file: None });
        }
        Feed::Dns(name) => {
            return Ok(Ranges {
                nets: resolve(name).await?,
                source: format!("dns:{}", name.to_lowercase()),
                file: None,
            });
        }
        Feed::Stdin => (file("-".into()).await?, "stdin".to_owned(), "stdin".to_owned()),
        Feed::File(path) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (file(peer_file::with_home(&path.to_string_lossy())).await?, path.display().to_string(), name)
        }
        Feed::Url(url) => {
            let url = SafeUrl::parse(url)?;
            let bytes = url.fetch(ranges_file::MOST_BYTES).await.map_err(|problem| problem.at(url.place()))?;
            // A query may pick other ranges, and may hold a secret.
            let query = url.query().map(|query| format!(" {:.6}", short_hash(query))).unwrap_or_default();
            (ranges_file::decode(&bytes, Path::new(&url.place()))?, url.place(), url.place() + &query)
        }
    };
    let nets = ranges_file::parse(&text, select.as_ref(), &place)?;
    let source = select.map_or(source.clone(), |select| format!("{source} {}", select.words()));
    let source =
        if Ranges::keeps_its_name(&source) { source } else { format!("{source:.120} {:.6}", short_hash(&source)) };
    match feed {
        Feed::File(path) if !feed.is_a_stream() => Ok(ranges_file::of_file(nets, path, source)),
        _ => Ok(Ranges { nets, source, file: None }),
    }
}

/// On a thread of its own, since a pipe may never end.
async fn file(path: PathBuf) -> Result<String, Problem> {
    let read = tokio::task::spawn_blocking(move || ranges_file::read(&path));
    read.await.map_err(|error| Problem::new(error.to_string()))?
}

async fn resolve(name: &str) -> Result<Vec<IpNet>, Problem> {
    let unknown = |cause: String| Problem::new(format!("dns:{name} has no address: {cause}"));
    let found = tokio::net::lookup_host((name, 0)).await.map_err(|error| unknown(error.to_string()))?;
    // A resolver that filters names answers with the unspecified address.
    let nets = Vec::from_iter(found.map(|address| address.ip()).filter(|ip| !ip.is_unspecified()).map(IpNet::from));
    if nets.is_empty() { Err(unknown("the answer was empty".to_owned())) } else { Ok(nets) }
}
