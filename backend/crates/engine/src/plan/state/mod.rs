//! The cluster in the form that the searches need: stored in arrays, mutable, and with undo.
//!
//! [`NodeIx`], [`GroupIx`] and [`AllocIx`] index into a [`SearchState`]. A *placeholder* is an allocation that Nomad
//! wants but has not placed. A system job's placeholder waits for capacity on one node, and a blocked job's on any.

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
    /// Treat moves that need consent as allowed. This is set briefly, to find out what consent would gain.
    pub offering: bool,
    fencing: Fencing<'a>,
    /// The blocked service and batch jobs that Nomad allows to preempt.
    preemptors: Vec<&'a Job>,
    /// The placeholders of blocked jobs, highest priority first.
    pub blocked: Vec<TenantId>,
    /// Sorted by name, so that a node has the same index in every revision of a cluster.
    sites: Vec<Site<'a>>,
    teams: Vec<Team<'a>>,
    tenants: Vec<Tenant>,
    /// The location and size that an allocation had before each change.
    trail: Vec<(TenantId, Option<SiteId>, Amounts)>,
}

/// Defines an index type for each list, indexing with it, and a method that iterates over all of its values.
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
    /// What is allocated to `allocs`, and to untracked allocations that are not stopping.
    pub used: Amounts,
    /// What stopping allocations still hold. No move can use it yet, but a placeholder can wait for it.
    pub stopping: Amounts,
    /// The part of `used` that is only kept free for placeholders that fitted from the start.
    pub promised: Amounts,
    /// The allocations on the node, sorted. The group is repeated here so that counting a group touches little memory.
    residents: Vec<(TeamId, TenantId)>,
    /// Allocations that hold resources but have no [`AllocState`], because they are stopping or their job is gone.
    pub strays: Vec<&'a Arc<Alloc>>,
    /// The placeholders of system jobs that are missing from the node, highest priority first.
    pub seats: Vec<TenantId>,
    /// How many of the node's allocations do not belong to system jobs.
    pub work: usize,
    /// Nomad would place allocations on the node.
    pub open: bool,
    /// A plan may move allocations to the node.
    pub spare: bool,
    /// The plan should fix the node's problems.
    pub wanted: bool,
    /// Adding up resources is not enough here: the node is running out of ports, or its allocations already clash.
    intricate: bool,
    obstacle_as_rival: OnceCell<Option<Obstacle>>,
}

pub struct Team<'a> {
    pub ask: Ask<'a>,
    pub size: Amounts,
    copies: Range<u32>,
    /// All the groups of the same job, including this one.
    family: Range<u32>,
    /// All the entries for this task group. During a canary deployment, the allocations that would be replaced with an
    /// earlier job version have an entry of their own.
    versions: Range<u32>,
    suits: Rc<Suits>,
    affinities: Option<Rc<Affinities>>,
    distances: Vec<Distance>,
    pub quotas: Vec<Quota>,
    consents: Vec<Consent>,
    /// The group's job is in the plan's scope.
    pub wanted: bool,
    /// Adding up resources is not enough for this group: it needs cores, devices, volumes or particular ports.
    intricate: bool,
}

/// A `distinct_hosts` or `distinct_property` constraint.
struct Distance {
    whole_job: bool,
    /// The property's values, and the most allocations that each may have. `None` means `distinct_hosts`.
    property: Option<(Rc<Partition>, usize)>,
}

pub struct Tenant {
    pub alloc: Arc<Alloc>,
    pub team: TeamId,
    /// The node that the allocation was on before the plan.
    pub home: SiteId,
    /// The node that the allocation is on now. `None` means that it is not placed.
    pub at: Option<SiteId>,
    pub size: Amounts,
    pub obstacle: Option<Obstacle>,
    pub role: Role,
    /// Before the plan, a node that the job clearly prefers had capacity for this allocation and none of its group.
    pub has_preferred_site: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Work,
    System,
    /// A system allocation that does not fit on its node. Nomad places it as soon as it does.
    StarvedSeat,
    /// A system allocation that is missing for another reason. The plan only keeps its capacity free.
    ReservedSeat,
    /// An allocation of a blocked job. Its `source` has no meaning.
    BlockedSeat,
}

/// A move that a search is considering. It has no fence yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub tenant: TenantId,
    pub to: SiteId,
    pub goal: Goal,
}

/// A position in the undo log, to which the state can be rewound.
#[derive(Clone, Copy)]
pub struct Mark(usize);

impl Site<'_> {
    pub fn residents(&self) -> impl Iterator<Item = TenantId> + use<'_> {
        self.residents.iter().map(|(_, tenant)| *tenant)
    }

    pub fn free(&self) -> Amounts {
        (self.capacity - self.used - self.stopping).at_least_none()
    }

    /// Whether `pack` may move allocations here: the node runs more than system jobs, or is outside the scope.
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

    /// Whether placing one allocation affects which other nodes suit the rest of the group.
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

    /// The allocations on a node whose jobs are of one type.
    pub fn of_kind(&self, site: SiteId, kind: JobKind) -> impl Iterator<Item = TenantId> {
        self[site].residents().filter(move |tenant| self.team_of(*tenant).ask.job.kind == kind)
    }

    pub fn pursues(&self, goal: Goal) -> bool {
        self.aims.goals.contains(&goal)
    }

    /// Whether a node may be fenced to keep a replacement away. For a source, see its allocations' obstacles instead.
    pub fn may_fence(&self, site: SiteId) -> Result<(), &Obstacle> {
        let obstacle = self[site].obstacle_as_rival.get_or_init(|| self.fencing.obstacle_as_rival(self[site].node));
        obstacle.as_ref().map_or(Ok(()), Err)
    }

    /// The risks that an operator must accept before the allocation can move.
    pub fn consents(&self, tenant: TenantId) -> Vec<Consent> {
        let neighbour =
            self.fencing.holds_sticky_disk(self[self[tenant].home].node).then_some(Consent::StickyNeighbour);
        self.team_of(tenant).consents.iter().copied().chain(neighbour).collect()
    }

    /// A sort key for choosing among equal moves: low priority first, then small allocations, then large groups.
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

    /// Runs `trial`, undoes its moves, and returns its result.
    pub fn suppose<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        let found = trial(self);
        self.rewind(mark);
        found
    }

    /// Puts an allocation on a node, or on none, without checking any rule.
    pub fn put(&mut self, tenant: TenantId, at: Option<SiteId>) {
        let size = at.map_or(self[tenant].size, |site| self.size_on(tenant, site));
        self.trail.push((tenant, self[tenant].at, self[tenant].size));
        self.set(tenant, at, size);
    }

    /// Makes a move, and places the placeholders that then fit on its source, as Nomad would.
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

    /// Places the system placeholders that now fit on the node, and counts those that were waiting for capacity.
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

    /// Stops an allocation from moving. This is not undone by a rewind.
    pub fn pin(&mut self, tenant: TenantId, obstacle: Obstacle) {
        self.tenants[tenant.index()].obstacle = Some(obstacle);
    }

    /// Sets whether a plan may move allocations to a node. This is not undone by a rewind.
    pub fn set_spare(&mut self, site: SiteId, spare: bool) {
        self.sites[site.index()].spare = spare;
    }

    /// Sets whether Nomad would place allocations on a node. This is not undone by a rewind.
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
