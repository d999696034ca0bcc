//! Stages one intent at 1..n sites. It is tried everywhere before it is saved anywhere.

use jiff::SignedDuration;

use super::{Fleet, Member, SiteError};
use crate::analysis::query::unknown_everywhere;
use crate::engine::{Changeset, Intent, ReadSet, RuleRef};
use crate::model::{Failure, FailureKind, Hint};
use crate::workflow::{self, Sites, StageTarget, StagedIntent};

/// What an intent would come to at one site. Nothing is saved yet.
#[derive(Debug)]
pub struct TriedIntent {
    pub intent: Intent,
    pub staged: StagedIntent,
}

/// Where on a fleet an intent belongs.
enum IntentScope<'a> {
    EverySite,
    /// The only site, or the only one that has this rule or group.
    OneSite(Option<&'a str>),
}

fn scope_of(intent: &Intent) -> IntentScope<'_> {
    match intent {
        Intent::Replace { .. }
        | Intent::RemoveMatching(_)
        | Intent::Expire
        | Intent::Block { .. }
        | Intent::Unblock { .. }
        | Intent::Adopt(_)
        | Intent::Import(_) => IntentScope::EverySite,
        Intent::Add { group, .. }
        | Intent::RemoveLines { group, .. }
        | Intent::CloneGroup { source: group, .. }
        | Intent::DeleteGroup(group)
        | Intent::TagGroup { group, .. }
        | Intent::Compact { group, .. }
        | Intent::Tighten { group, .. } => IntentScope::OneSite(Some(group)),
        Intent::Waive(waive) => IntentScope::OneSite(Some(&waive.target)),
        Intent::Edit(rules, _) | Intent::Remove(rules) if let Some(RuleRef::Id(id)) = rules.first() => {
            IntentScope::OneSite(id.aws_id())
        }
        _ => IntentScope::OneSite(None),
    }
}

/// `window` is that of confirm-or-revert, if the edits are to be applied at once.
fn read_set_for(
    intent: &Intent,
    draft: &Changeset,
    destination: StageTarget,
    window: Option<SignedDuration>,
) -> ReadSet {
    match destination {
        StageTarget::Alone if window.is_some() => intent.read_set_alone().with_revert(),
        StageTarget::Alone => intent.read_set_alone(),
        StageTarget::Draft | StageTarget::Trial => intent.read_set(draft),
    }
}

/// Tries the intent at the sites that it belongs to.
pub async fn try_intent(
    sites: &Sites,
    intent: &Intent,
    destination: StageTarget,
    window: Option<SignedDuration>,
) -> Result<Fleet<TriedIntent>, Failure> {
    let sites = match scope_of(intent) {
        IntentScope::EverySite => sites.clone(),
        IntentScope::OneSite(target) => Box::pin(sites.only_one(target)).await?,
    };
    if sites.spread().is_fleet() {
        let intents = with_intent(Box::pin(sites.members()).await?, intent).await?;
        return Box::pin(try_at_each(intents, destination, window)).await;
    }
    // One site is read while STS is still being asked, which spares an urgent fix a round trip.
    let session = sites.session().await?;
    let read_set = read_set_for(intent, &Changeset::default(), destination, window);
    let recovery = sites.recover(session.clone());
    let staged = Box::pin(workflow::stage(&session, intent, &read_set, destination, recovery)).await?;
    Ok(Fleet::of_one(Member::of(session).await?, TriedIntent { intent: intent.clone(), staged }))
}

/// What each site of a fleet is to stage.
pub async fn with_intent(members: Fleet<()>, intent: &Intent) -> Result<Fleet<Intent>, Failure> {
    match intent {
        Intent::Adopt(proposal) => {
            let members = members.exactly(&proposal.sites(), "the change")?;
            return Ok(members.filter_map(|member, ()| Some(Intent::Adopt(proposal.at(&member.name.site).into()))));
        }
        Intent::Import(_) if members.sites.len() + members.missed.len() > 1 => {
            return Err(
                Failure::usage("a rules file works on one account and region at a time").with_hint(Hint::ChooseOneSite)
            );
        }
        _ => {}
    }
    let my_ip = match members.sites.first() {
        Some((member, ())) if intent.needs_my_ip() => Some(member.session.my_ip().await?),
        _ => None,
    };
    let intent = intent.clone().spanning_sites(my_ip);
    Ok(members.filter_map(|_, ()| Some(intent.clone())))
}

/// If any site refuses its intent, or a name in it is unknown at all of them, the whole is refused.
pub(super) async fn try_at_each(
    intents: Fleet<Intent>,
    destination: StageTarget,
    window: Option<SignedDuration>,
) -> Result<Fleet<TriedIntent>, Failure> {
    let try_at = |member: Member, intent: Intent| async move {
        // Only settling conflicts depends on the draft, and a damaged one must not hold up anything else.
        let draft = if let Intent::Resolve(..) = intent { member.workspace.staged()? } else { Changeset::default() };
        let read_set = read_set_for(&intent, &draft, destination, window);
        let staged = workflow::stage(&member.session, &intent, &read_set, destination, async { Ok(()) }).await?;
        Ok(TriedIntent { intent, staged })
    };
    let tried = intents.then(try_at).await.unless_alone()?;

    let mut refusals = tried.missed.clone();
    refusals.retain(|site_error| site_error.failure.kind == FailureKind::Refused);
    SiteError::any(&refusals, "nothing was staged")?;

    let mut unknown_by_site = Vec::new();
    for (member, TriedIntent { intent, staged }) in &tried.sites {
        unknown_by_site.push(intent.unknown_names(
            &staged.read.snapshot,
            &staged.review_context,
            member.session.now().wall,
        ));
    }
    match unknown_everywhere(unknown_by_site.into_iter()).first() {
        Some(unknown) => Err(Failure::refused(format!("in every account and region that was read, {unknown}"))),
        None => Ok(tried),
    }
}

/// Stages an intent of its own at each site.
pub async fn stage(intents: Fleet<Intent>) -> Result<Fleet<StagedIntent>, Failure> {
    save(Box::pin(try_at_each(intents, StageTarget::Trial, None)).await?).await
}

/// Saves what was tried in each site's draft.
pub async fn save(tried: Fleet<TriedIntent>) -> Result<Fleet<StagedIntent>, Failure> {
    let save_at = |member: Member, TriedIntent { staged, .. }| async move {
        member.workspace.scope.draft().save(&staged.to_save)?;
        Ok(staged)
    };
    tried.then(save_at).await.unless_alone()
}
