//! The plan of one site or of many, as the review and its last question need it.

use jiff::SignedDuration;

use super::world::World;
use crate::model::{Failure, SiteName};
use crate::present::payload::{Destination, View};
use crate::present::verdict::Part;
use crate::present::{Line, fleet, fleet_run, review};
use crate::rollout::Prepared;
use crate::workflow::fleet::FleetPlan;

#[derive(Clone)]
pub enum Reviewed {
    Site(Box<Prepared>),
    Fleet(FleetPlan),
}

impl Reviewed {
    /// In the order of sending.
    pub fn plans(&self) -> Vec<&Prepared> {
        match self {
            Self::Site(prepared) => vec![prepared],
            Self::Fleet(plan) => plan.plans().collect(),
        }
    }

    /// With its site, unless that is the one in the header.
    pub fn plan(&self, place: usize) -> (Option<&SiteName>, &Prepared) {
        match self {
            Self::Site(prepared) => (None, prepared),
            Self::Fleet(plan) => (Some(&plan.parts[place].0.name), &plan.parts[place].1),
        }
    }

    pub fn window(&self) -> Option<SignedDuration> {
        self.plans().first()?.window()
    }

    pub fn set_window(&mut self, window: Option<SignedDuration>) {
        match self {
            Self::Site(prepared) => prepared.set_window(window),
            Self::Fleet(plan) => {
                for (_, prepared) in plan.parts.iter_mut() {
                    prepared.set_window(window);
                }
            }
        }
    }

    pub fn digest(&self) -> String {
        match self {
            Self::Site(prepared) => prepared.digest(),
            Self::Fleet(plan) => plan.digest(),
        }
    }

    pub fn parts(&self, of: impl Fn(&Prepared) -> Vec<Part>) -> Vec<Part> {
        match self {
            Self::Site(prepared) => of(prepared),
            Self::Fleet(plan) => fleet_run::joined(plan, of),
        }
    }

    /// With `are_titled`, each site and each call has a heading.
    pub fn calls(&self, view: View, are_titled: bool, world: &World) -> Vec<Line> {
        let calls = |prepared: &Prepared, destination: &Destination| match are_titled {
            true => review::calls(prepared, view, destination),
            false => prepared.payloads.iter().flat_map(|payload| view.lines(&payload.body, destination)).collect(),
        };
        let Self::Fleet(plan) = self else { return calls(self.plan(0).1, &world.destination) };
        let sites = plan.parts.iter().flat_map(|(member, prepared)| {
            are_titled
                .then(|| fleet::site_in_full(&member.name))
                .into_iter()
                .chain(calls(prepared, &Destination::of(&member.session)))
        });
        sites.collect()
    }

    /// What stands in the way whatever the user says.
    pub fn check(&self, world: &World) -> Result<(), Failure> {
        match self {
            Self::Site(prepared) => {
                world.workspace.as_ref().map(|workspace| workspace.write_access()).transpose().and(prepared.check(None))
            }
            Self::Fleet(plan) => plan.check_writable().and(plan.check(None)),
        }
    }
}
