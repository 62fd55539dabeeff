//! The cluster as the searches need it: dense, mutable, and able to take a move back.
//!
//! A *site* is a node, a *team* a task group, and a *tenant* one of its copies. A *seat* is a tenant
//! that does not run yet: the copy of a system job that waits for room on its node, or that of a
//! blocked service, which waits for room on any.

mod amounts;
mod band;
mod blocked;
mod build;
mod eviction;
mod gain;
mod preferences;
mod quota;
mod rules;
mod stacking;
mod suits;

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::ops::{Index, Range};
use std::rc::Rc;
use std::sync::Arc;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::Ask;
use plimsoll_cluster::model::{Alloc, Job, JobKind, Node};
use plimsoll_shared::domain::{Aims, Consent, Goal};

pub use self::amounts::Amounts;
pub use self::band::{Band, Bands, POINT};
pub use self::eviction::Eviction;
pub use self::gain::Gain;
use self::preferences::Affinities;
use self::quota::{Partition, Quota};
pub use self::suits::Suit;
use self::suits::Suits;
use super::fencing::Fencing;
use super::{Obstacle, Options};

pub struct Board<'a> {
    pub analysis: &'a Analysis,
    pub options: &'a Options,
    pub aims: Aims,
    pub bands: Bands,
    /// Moves that wait for consent count as allowed, to find out what consent would gain.
    pub offering: bool,
    fencing: Fencing<'a>,
    /// The blocked service and batch jobs that Nomad lets preempt.
    preemptors: Vec<&'a Job>,
    /// The seats of blocked jobs, the highest priority first.
    pub blocked: Vec<TenantId>,
    /// By name, so that they are the same in every revision of a cluster.
    sites: Vec<Site<'a>>,
    teams: Vec<Team<'a>>,
    tenants: Vec<Tenant>,
    /// Where each tenant was, and how large, before each change.
    trail: Vec<(TenantId, Option<SiteId>, Amounts)>,
}

macro_rules! ids {
    ($($id:ident: $list:ident of $item:ty),*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl<'a> Index<$id> for Board<'a> {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$list[id.index()]
            }
        }

        impl Board<'_> {
            pub fn $list(&self) -> impl ExactSizeIterator<Item = $id> + Clone + use<> {
                (0..self.$list.len() as u32).map($id)
            }
        }
    )*};
}

ids!(SiteId: sites of Site<'a>, TeamId: teams of Team<'a>, TenantId: tenants of Tenant);

pub struct Site<'a> {
    pub node: &'a Node,
    pub capacity: Amounts,
    /// By its residents and by orphans.
    pub used: Amounts,
    /// What has been told to stop. Nothing else can have that room yet, but a seat can wait for it.
    pub stopping: Amounts,
    /// The part of `used` that is only kept for seats which fitted from the start.
    pub promised: Amounts,
    /// In order. The team is repeated here, so that counting copies stays in one cache line or two.
    residents: Vec<(TeamId, TenantId)>,
    /// What holds room and is no tenant: it is stopping, or its job has gone.
    pub strays: Vec<&'a Arc<Alloc>>,
    /// The highest priority first.
    pub seats: Vec<TenantId>,
    /// How many allocations it has that are not of system jobs.
    pub work: usize,
    /// Nomad would place work here.
    pub open: bool,
    /// A plan may send work here.
    pub spare: bool,
    /// Its troubles are in scope.
    pub wanted: bool,
    /// Room is more than a sum here: its ports are running out, or its books are wrong.
    intricate: bool,
    obstacle_as_rival: OnceCell<Option<Obstacle>>,
}

pub struct Team<'a> {
    pub ask: Ask<'a>,
    pub size: Amounts,
    copies: Range<u32>,
    /// The teams of its job.
    family: Range<u32>,
    /// The teams of its group. During a canary, the allocations that an earlier version would replace are a second one.
    versions: Range<u32>,
    suits: Rc<Suits>,
    affinities: Option<Rc<Affinities>>,
    distances: Vec<Distance>,
    pub quotas: Vec<Quota>,
    consents: Vec<Consent>,
    /// Its job is in scope.
    pub wanted: bool,
    /// Room is more than a sum for it: it has cores, devices, volumes or ports of its own.
    intricate: bool,
}

/// A `distinct_*` rule.
struct Distance {
    whole_job: bool,
    /// With the most copies for each value. Unset: one for each node.
    property: Option<(Rc<Partition>, usize)>,
}

pub struct Tenant {
    pub alloc: Arc<Alloc>,
    pub team: TeamId,
    pub home: SiteId,
    pub at: Option<SiteId>,
    pub size: Amounts,
    pub obstacle: Option<Obstacle>,
    pub role: Role,
    /// At the start, a node that its job clearly prefers had capacity for it, and no allocation of its group.
    pub has_preferred_site: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Work,
    System,
    /// Nomad has found no room for it, and places it as soon as there is some.
    StarvedSeat,
    /// It is missing for another reason, and its room is only kept free.
    ReservedSeat,
    /// Its service is blocked. Its `home` has no meaning.
    BlockedSeat,
}

/// One move on the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub tenant: TenantId,
    pub to: SiteId,
    pub goal: Goal,
}

/// A state to which the board can be rewound.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Site<'_> {
    pub fn residents(&self) -> impl Iterator<Item = TenantId> + use<'_> {
        self.residents.iter().map(|(_, tenant)| *tenant)
    }

    pub fn free(&self) -> Amounts {
        (self.capacity - self.used - self.stopping).at_least_none()
    }

    /// Packing may send work here: it has some, or is not among those to be emptied.
    pub fn stays_in_use(&self) -> bool {
        self.work > 0 || !self.wanted
    }

    pub fn copies_of(&self, team: TeamId) -> usize {
        self.residents.iter().filter(|(own, _)| *own == team).count()
    }
}

impl Team<'_> {
    pub fn copies(&self) -> impl ExactSizeIterator<Item = TenantId> + Clone + use<> {
        self.copies.clone().map(TenantId)
    }

    pub fn kin(&self) -> impl Iterator<Item = TeamId> + use<> {
        self.family.clone().map(TeamId)
    }

    pub fn is_kin(&self, other: TeamId) -> bool {
        self.family.contains(&other.0)
    }

    pub fn is_same_group(&self, other: TeamId) -> bool {
        self.versions.contains(&other.0)
    }

    /// Where one copy goes bears on nodes other than its own.
    pub fn reaches_across_nodes(&self) -> bool {
        !self.quotas.is_empty() || self.distances.iter().any(|distance| distance.property.is_some())
    }
}

impl Tenant {
    pub fn is_seat(&self) -> bool {
        matches!(self.role, Role::StarvedSeat | Role::ReservedSeat | Role::BlockedSeat)
    }

    pub fn is_home(&self) -> bool {
        self.at == Some(self.home)
    }
}

impl<'a> Board<'a> {
    pub fn team_of(&self, tenant: TenantId) -> &Team<'a> {
        &self[self[tenant].team]
    }

    /// The residents of a site whose jobs are of one kind.
    pub fn of_kind(&self, site: SiteId, kind: JobKind) -> impl Iterator<Item = TenantId> {
        self[site].residents().filter(move |tenant| self.team_of(*tenant).ask.job.kind == kind)
    }

    pub fn pursues(&self, goal: Goal) -> bool {
        self.aims.goals.contains(&goal)
    }

    /// Whether a site may be fenced to keep a replacement away. For a source, its tenants' obstacles tell.
    pub fn may_fence(&self, site: SiteId) -> Result<(), &Obstacle> {
        let obstacle = self[site].obstacle_as_rival.get_or_init(|| self.fencing.obstacle_as_rival(self[site].node));
        obstacle.as_ref().map_or(Ok(()), Err)
    }

    /// What an operator has to accept for a tenant to move.
    pub fn consents(&self, tenant: TenantId) -> Vec<Consent> {
        let neighbour =
            self.fencing.holds_sticky_disk(self[self[tenant].home].node).then_some(Consent::StickyNeighbour);
        self.team_of(tenant).consents.iter().copied().chain(neighbour).collect()
    }

    /// Among equals, low priorities go first, then small allocations, then those with many siblings.
    pub fn reluctance(&self, tenant: TenantId) -> impl Ord + use<> {
        let (Team { ask, .. }, [cpu, memory, ..]) = (self.team_of(tenant), self[tenant].size.0);
        (self[tenant].obstacle.is_some(), ask.job.priority, memory, cpu, Reverse(ask.group.count), tenant)
    }

    pub fn mark(&self) -> Mark {
        Mark(self.trail.len())
    }

    pub fn rewind(&mut self, Mark(length): Mark) {
        for (tenant, at, size) in self.trail.split_off(length).into_iter().rev() {
            self.set(tenant, at, size);
        }
    }

    /// What `trial` finds, with the board left as it was.
    pub fn suppose<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        let found = trial(self);
        self.rewind(mark);
        found
    }

    /// Puts a tenant on a site, or on none, whatever the rules say.
    pub fn put(&mut self, tenant: TenantId, at: Option<SiteId>) {
        let size = at.map_or(self[tenant].size, |site| self.size_on(tenant, site));
        self.trail.push((tenant, self[tenant].at, self[tenant].size));
        self.set(tenant, at, size);
    }

    /// Makes a move, and gives the room that it frees to the seats that then fit, as Nomad would.
    pub fn make(&mut self, hop: Hop) -> Gain {
        let mut gain = self.effect(hop.tenant, hop.to);
        self.put(hop.tenant, Some(hop.to));
        let source = self[hop.tenant].home;
        let excess = self.excess(source);
        gain[Goal::Coverage] = self.admit(source);
        gain[Goal::Unblock] = self.admit_blocked(source);
        gain[Goal::Balance] += excess - self.excess(source);
        gain
    }

    /// How many starved seats it has placed.
    fn admit(&mut self, site: SiteId) -> i64 {
        let mut admitted = 0;
        for place in 0..self[site].seats.len() {
            let seat = self[site].seats[place];
            if self.is_waiting(seat) && self.has_room(seat, site) {
                self.put(seat, Some(site));
                admitted += i64::from(self[seat].role == Role::StarvedSeat);
            }
        }
        admitted
    }

    /// Keeps a tenant where it is, from now on.
    pub fn pin(&mut self, tenant: TenantId, obstacle: Obstacle) {
        self.tenants[tenant.index()].obstacle = Some(obstacle);
    }

    /// Whether a plan may send work to a site, from now on.
    pub fn set_spare(&mut self, site: SiteId, spare: bool) {
        self.sites[site.index()].spare = spare;
    }

    /// Whether Nomad would place work on a site, from now on.
    pub fn set_open(&mut self, site: SiteId, open: bool) {
        self.sites[site.index()].open = open;
    }

    fn set(&mut self, id: TenantId, at: Option<SiteId>, size: Amounts) {
        let tenant = &mut self.tenants[id.index()];
        let (entry, work) = ((tenant.team, id), usize::from(tenant.role == Role::Work));
        let quotas = &mut self.teams[tenant.team.index()].quotas;
        if let Some(old) = tenant.at {
            let site = &mut self.sites[old.index()];
            (site.used, site.work) = (site.used - tenant.size, site.work - work);
            site.residents.retain(|resident| *resident != entry);
            quotas.iter_mut().for_each(|quota| quota.add(old, -1));
        }
        if let Some(new) = at {
            let site = &mut self.sites[new.index()];
            (site.used, site.work) = (site.used + size, site.work + work);
            site.residents.insert(site.residents.partition_point(|resident| *resident < entry), entry);
            quotas.iter_mut().for_each(|quota| quota.add(new, 1));
        }
        (tenant.at, tenant.size) = (at, size);
    }
}
