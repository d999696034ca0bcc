//! Reads the source that `follow` was given. The source is not trusted, so its size and time are limited.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;

use super::Session;
use crate::aws::SafeUrl;
use crate::engine::{Feed, Follow, Intent, SourceRanges};
use crate::model::{Failure, Problem};
use crate::store::{peer_file, ranges_file, short_hash};

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// The text of a file, of a URL or of stdin.
struct FeedText {
    text: String,
    /// What messages call it.
    place: String,
    /// The name that its rules are marked with.
    source: String,
}

/// The intent with the ranges of its source, if it has a source that is still to be read.
pub async fn with_ranges(session: &Session, intent: &Intent) -> Result<Option<Intent>, Failure> {
    let Intent::Follow(follow) = intent else { return Ok(None) };
    let ranges = match tokio::time::timeout(TIME_LIMIT, read(session, follow)).await {
        Ok(Ok(ranges)) => ranges,
        Ok(Err(failure)) => return Err(Failure::refused(failure.message)),
        Err(_) => {
            return Err(Failure::refused(format!(
                "the source did not finish sending within {} seconds",
                TIME_LIMIT.as_secs()
            )));
        }
    };
    let follow = Follow { ranges: Some(ranges), ..Follow::clone(follow) };
    Ok(Some(Intent::Follow(Box::new(follow))))
}

async fn read(session: &Session, follow: &Follow) -> Result<SourceRanges, Failure> {
    let feed = &follow.feed;
    let selection = follow.select.as_deref().map(ranges_file::JsonSelection::parse).transpose()?;
    let feed_text = match feed {
        Feed::MyIp | Feed::Dns(_) if selection.is_some() => {
            return Err(Failure::usage("--select works only with a file or a URL"));
        }
        Feed::MyIp => return read_my_ip(session).await,
        Feed::Dns(name) => {
            let nets = resolve(name).await?;
            return Ok(SourceRanges { nets, source: format!("dns:{}", name.to_lowercase()), file: None });
        }
        Feed::Stdin => {
            let text = read_text("-".into()).await?;
            FeedText { text, place: "stdin".to_owned(), source: "stdin".to_owned() }
        }
        Feed::File(path) => read_file(path).await?,
        Feed::Url(url) => read_url(url).await?,
    };
    let nets = ranges_file::parse(&feed_text.text, selection.as_ref(), &feed_text.place)?;

    let mut source = feed_text.source;
    if let Some(selection) = selection {
        source = format!("{source} {}", selection.words());
    }
    if !SourceRanges::name_fits_label(&source) {
        source = format!("{source:.120} {:.6}", short_hash(&source));
    }
    match feed {
        Feed::File(path) if !feed.is_a_stream() => Ok(ranges_file::of_file(nets, path, source)),
        _ => Ok(SourceRanges { nets, source, file: None }),
    }
}

async fn read_my_ip(session: &Session) -> Result<SourceRanges, Failure> {
    // The mark lets colleagues keep a rule each, even if they all log in as the same user.
    let user = session.options.environment.user.clone().unwrap_or_else(|| "user".to_owned());
    let source = format!("myip of {user}-{}", session.options.folders().own_mark()?);
    let address = session.my_ip().await?;
    Ok(SourceRanges { nets: vec![address.into()], source, file: None })
}

async fn read_file(path: &Path) -> Result<FeedText, Failure> {
    let text = read_text(peer_file::with_home(&path.to_string_lossy())).await?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(FeedText { text, place: path.display().to_string(), source: file_name })
}

async fn read_url(url: &str) -> Result<FeedText, Failure> {
    let url = SafeUrl::parse(url)?;
    let place = url.place();
    let bytes = url.fetch(ranges_file::MOST_BYTES).await.map_err(|problem| problem.at(&place))?;
    let text = ranges_file::decode(&bytes, Path::new(&place))?;
    // A query may pick other ranges, so it belongs in the name. It may hold a secret, so only its hash is used.
    let source = match url.query() {
        Some(query) => format!("{place} {:.6}", short_hash(query)),
        None => place.clone(),
    };
    Ok(FeedText { text, place, source })
}

/// Reads on a thread of its own, since a pipe may never end.
async fn read_text(path: PathBuf) -> Result<String, Problem> {
    let read = tokio::task::spawn_blocking(move || ranges_file::read(&path));
    read.await.map_err(|error| Problem::new(error.to_string()))?
}

async fn resolve(name: &str) -> Result<Vec<IpNet>, Problem> {
    let unknown = |cause: String| Problem::new(format!("dns:{name} has no address: {cause}"));
    let found = tokio::net::lookup_host((name, 0)).await.map_err(|error| unknown(error.to_string()))?;
    // A resolver that filters names answers with the unspecified address.
    let addresses = found.map(|address| address.ip()).filter(|ip| !ip.is_unspecified());
    let nets: Vec<IpNet> = addresses.map(IpNet::from).collect();
    if nets.is_empty() { Err(unknown("the answer was empty".to_owned())) } else { Ok(nets) }
}
