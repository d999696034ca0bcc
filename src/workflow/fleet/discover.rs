//! Finds the sites that a span names. Work at each begins as soon as it is known, so none waits for another.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::{Fleet, Member, SiteError, VisitEvent, VisitProgress};
use crate::aws::{ConnectOptions, OrgMember, person_in};
use crate::model::text::suggestion;
use crate::model::{Failure, MissingSetting, Site};
use crate::store::config::TargetSelector;
use crate::threads::locked;
use crate::workflow::{Session, SessionOptions, Spread};

/// Of two profiles for one account the first is used, unless it takes longer than this to sign in.
const FOR_EARLIER_PROFILES: Duration = Duration::from_secs(2);

/// A way into an account.
struct AccountLogin {
    name: String,
    options: SessionOptions,
}

/// Does `work` at each site of the span, and passes news of its progress to `tell`.
pub async fn visit<T, F: Future<Output = Result<T, Failure>>>(
    options: &SessionOptions,
    span: &TargetSelector,
    tally: Arc<VisitProgress>,
    work: impl Fn(Member) -> F,
    tell: impl Fn(VisitEvent<T>),
) -> Result<Fleet<T>, Failure> {
    if options.source.is_snapshot() {
        return Err(Failure::usage("a snapshot holds one account and region"));
    }
    let logins = logins(options, span).await?;
    let sign_ins = &super::slots();
    let slots = &super::slots();
    let claimed_sites = &Mutex::new(HashSet::<Site>::new());
    let found: Vec<_> = logins.iter().map(|login| sign_ins.run(move || sites_behind(login, span)).shared()).collect();

    // The futures below move what they use, so they are given references.
    let found = &found;
    let work = &work;
    let tell = &tell;
    let counts = &*tally;

    let work_at = |member: Member| async move {
        tell(VisitEvent::Found(&member));
        counts.sites.fetch_add(1, Relaxed);
        let answer = slots.run(|| work(member.clone())).await;
        tell(VisitEvent::Answered(&member, &answer));
        counts.answered.fetch_add(1, Relaxed);
        (member, answer)
    };
    let visit_account = |(index, login): (usize, &AccountLogin)| {
        let place = login.name.clone();
        async move {
            let own = found[index].clone().await.map_err(|failure| SiteError { place, failure });
            let mut own = own.inspect_err(|site_error| tell(VisitEvent::Missed(site_error)))?;
            if !span.profiles.is_empty() {
                let earlier = &found[..index];
                let signing_in = earlier.iter().filter(|sites| sites.peek().is_none()).cloned();
                // A profile that is still signing in after this wait loses its precedence.
                let _ = tokio::time::timeout(FOR_EARLIER_PROFILES, join_all(signing_in)).await;
                for sites in earlier {
                    if let Some(Ok(theirs)) = sites.peek() {
                        drop_shared_sites(&mut own, theirs);
                    }
                }
            }
            own.retain(|member| {
                let mut claimed = locked(claimed_sites);
                claimed.insert(member.name.site.clone())
            });
            Ok(join_all(own.into_iter().map(work_at)).await)
        }
    };

    let mut answers = Vec::new();
    let mut missed = Vec::new();
    for account in join_all(logins.iter().enumerate().map(visit_account)).await {
        match account {
            Ok(sites) => answers.extend(sites),
            Err(site_error) => missed.push(site_error),
        }
    }

    let unknown = span.accounts.iter().find(|word| answers.iter().all(|(member, _)| !is_called(member, word)));
    let hint =
        if span.has_many_accounts() { "give its number, its name or its label" } else { "add --org or --profiles" };
    match unknown {
        Some(word) if missed.is_empty() => {
            return Err(Failure::usage(format!("none of the chosen accounts is called {word}; {hint}")));
        }
        // A profile that cannot sign in matters only if it may be for an account that is still sought.
        None if !span.accounts.is_empty() && !span.profiles.is_empty() => missed.clear(),
        _ => {}
    }
    Ok(Fleet { tally: Arc::clone(&tally), ..Fleet::of(answers, missed, Spread::of(span)) })
}

/// Leaves to another profile the sites that it reaches too. Each list is of one account.
fn drop_shared_sites(own: &mut Vec<Member>, theirs: &[Member]) {
    let (Some(own_first), Some(their_first)) = (own.first(), theirs.first()) else { return };
    if own_first.name.site.account == their_first.name.site.account {
        own.retain(|member| theirs.iter().all(|other| other.name.site != member.name.site));
    }
}

/// Whether the word is the account's number, label, profile or name in the organisation.
fn is_called(member: &Member, word: &str) -> bool {
    let Member { name, session, .. } = member;
    let in_org = session.options.target.member.as_ref().map(|member| member.name.as_str());
    [Some(name.site.account.as_str()), name.label.as_deref(), name.profile.as_deref(), in_org]
        .into_iter()
        .flatten()
        .any(|own| own.eq_ignore_ascii_case(word))
}

async fn logins(options: &SessionOptions, span: &TargetSelector) -> Result<Vec<AccountLogin>, Failure> {
    match (&span.org, &span.profiles[..]) {
        (Some(_), [_, ..]) => Err(Failure::usage("use either --profiles or --org to choose accounts, not both")),
        (Some(role), []) => organisation(options, span, role).await,
        (None, []) => Ok(vec![AccountLogin { name: "the account".to_owned(), options: options.clone() }]),
        (None, globs) => profiles(options, globs).await,
    }
}

/// The profiles that the globs choose, each once. A glob that starts with `!` takes its matches out again.
async fn profiles(options: &SessionOptions, globs: &[String]) -> Result<Vec<AccountLogin>, Failure> {
    let names = options.profile_names();
    let mut chosen = Vec::new();
    for word in globs {
        let excluded = word.strip_prefix('!');
        let glob = excluded.unwrap_or(word);
        let matching = names_matching(glob, &names);
        if matching.is_empty() {
            // A config file that cannot be read has no names either, and connecting says why.
            Session::open(options.with_profile(glob)).await?;
            let hint = suggestion(glob, names.iter().map(String::as_str));
            return Err(Failure::failed(format!("no profile matches {glob}{hint}")));
        }
        if excluded.is_some() {
            chosen.retain(|name| !matching.contains(name));
        } else {
            chosen.extend(matching);
        }
    }

    let mut seen = HashSet::new();
    let login = |name: &String| AccountLogin { name: format!("profile {name}"), options: options.with_profile(name) };
    Ok(chosen.into_iter().filter(|name| seen.insert(*name)).map(login).collect())
}

/// A name also matches itself, even if it has characters that are special in a glob.
fn names_matching<'a>(glob: &str, names: &'a [String]) -> Vec<&'a String> {
    let pattern = globset::Glob::new(glob).ok().map(|pattern| pattern.compile_matcher());
    let matches = |name: &str| name == glob || pattern.as_ref().is_some_and(|pattern| pattern.is_match(name));
    names.iter().filter(|name| matches(name)).collect()
}

/// The accounts of the organisation. The caller's own needs no role.
async fn organisation(
    options: &SessionOptions,
    span: &TargetSelector,
    role: &str,
) -> Result<Vec<AccountLogin>, Failure> {
    let home = open(options, span).await?;
    let (own, arn) = home.aws.caller().await?;
    let partition = arn.split(':').nth(1).unwrap_or("aws");
    let login = |(account, name): (String, String)| {
        let role_arn = (account != own.as_str()).then(|| format!("arn:{partition}:iam::{account}:role/{role}"));
        let place = format!("{name} {account}");
        let member = Some(OrgMember { account, name, role_arn, person: person_in(&arn).map(str::to_owned) });
        AccountLogin {
            name: place,
            options: SessionOptions {
                target: ConnectOptions { member, ..home.options.target.clone() },
                ..home.options.clone()
            },
        }
    };
    // An account that was not asked for is not signed in to.
    let is_wanted = |(account, name): &(String, String)| {
        let label = home.config().settings(crate::model::AccountId::parse(account).as_ref(), None).label;
        let is_called =
            |word: &String| [account, name].into_iter().chain(&label).any(|own| own.eq_ignore_ascii_case(word));
        span.accounts.is_empty() || span.accounts.iter().any(is_called)
    };
    Ok(home.aws.org_accounts().await?.into_iter().filter(is_wanted).map(login).collect())
}

/// Opens a session in the profile's own region if it has one, since a region that was asked for may not be enabled.
async fn open(options: &SessionOptions, span: &TargetSelector) -> Result<Session, Failure> {
    match Session::open(options.clone()).await {
        Err(failure)
            if failure.lack == Some(MissingSetting::Region)
                && options.target.region.is_none()
                && (span.all_regions || !span.regions.is_empty()) =>
        {
            let region = span.regions.first().map_or_else(|| options.target.first_region(), String::as_str);
            Session::open(options.in_region(region)).await
        }
        opened => opened,
    }
}

async fn sites_behind(login: &AccountLogin, span: &TargetSelector) -> Result<Vec<Member>, Failure> {
    let home = open(&login.options, span).await?;
    let enabled = async { if span.all_regions { home.enabled_regions().await } else { Ok(span.regions.clone()) } };
    let (workspace, mut regions) = tokio::try_join!(home.workspace(), enabled)?;
    if regions.is_empty() && !span.all_regions {
        regions.push(home.region().to_owned());
    }

    let mut members = Vec::new();
    for region in regions {
        let session = home.in_region(&region)?;
        session.enter(async { Ok(workspace.identity.clone()) }).await?;
        members.push(Member::of(Arc::new(session)).await?);
    }
    if members.is_empty() {
        return Err(Failure::failed("AWS names no enabled region"));
    }
    members.retain(|member| span.accounts.is_empty() || span.accounts.iter().any(|word| is_called(member, word)));
    Ok(members)
}
