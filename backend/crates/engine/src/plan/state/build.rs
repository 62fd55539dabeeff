//! Builds a [`SearchState`] from an analysed cluster.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::fit::{Apart, Ask, Load, has_clashes};
use plimsoll_cluster::model::{Alloc, Cluster, Group, Job, JobKind, Node};
use plimsoll_shared::domain::{Goal, State};
use plimsoll_shared::ids::{JobKey, NodeId};

use super::{
    Affinities, Amounts, Bands, Board, Distance, Partition, Quota, Role, Site, SiteId, Suits, Team, TeamId, Tenant,
    TenantId,
};
use crate::plan::Options;
use crate::plan::fencing::Fencing;
use crate::plan::obstacle::{Mobility, opts_out};

/// A node with this many free dynamic ports cannot run out of them within one plan.
const AMPLE_PORTS: usize = 1_000;

/// Data that many groups have in common, so that it is computed only once.
#[derive(Default)]
struct Shared<'a> {
    sites: HashMap<&'a NodeId, SiteId>,
    suits: HashMap<String, Rc<Suits>>,
    affinities: HashMap<String, Rc<Affinities>>,
    partitions: HashMap<&'a str, Rc<Partition>>,
    blocked_jobs: HashSet<&'a JobKey>,
}

/// The live allocations of one group, each with its node.
type Copies<'a> = Vec<(&'a Arc<Alloc>, SiteId)>;

impl<'a> Board<'a> {
    pub fn new(analysis: &'a Analysis, options: &'a Options) -> Self {
        let cluster = analysis.cluster();
        let nodes = cluster.nodes.values().sorted_by_key(|node| &node.name);
        let may_preempt = |job: &Job| cluster.facts.scheduler.is_some_and(|it| it.lets_preempt(job.kind));
        let mut board = Self {
            analysis,
            options,
            aims: options.aims(cluster),
            bands: Bands::default(),
            offering: false,
            fencing: Fencing::of(analysis),
            preemptors: cluster.blocked_jobs().filter(|job| may_preempt(job)).collect(),
            blocked: Vec::new(),
            sites: nodes.map(|node| Site::new(analysis, options, node)).collect(),
            teams: Vec::new(),
            tenants: Vec::new(),
            trail: Vec::new(),
        };
        let sites = board.sites().map(|site| (&board[site].node.id, site)).collect();
        let mut shared = Shared { sites, blocked_jobs: board.jobs_with_blocked_seats(), ..Shared::default() };
        for job in cluster.jobs.values() {
            board.enrol(job, &mut shared);
        }
        for site in board.sites() {
            board.reserve_seats(site);
        }
        board.reserve_blocked_seats();
        for team in board.teams() {
            board.find_preferred_sites(team);
        }
        if board.pursues(Goal::Balance) {
            board.bands = Bands::new(&board);
        }
        board.trail.clear();
        board
    }

    fn enrol(&mut self, job: &'a Job, shared: &mut Shared<'a>) {
        let allocs = self.analysis.cluster().allocs_of(&job.key).filter(|alloc| alloc.holds_room());
        let mut allocs = allocs.filter_map(|alloc| Some((alloc, *shared.sites.get(&alloc.node)?))).collect_vec();
        allocs.sort_by_cached_key(|(alloc, site)| (alloc.index(), *site));
        let groups = if job.stopped { &[][..] } else { &job.groups };
        let of_groups = groups.iter().map(|group| {
            let copies = allocs.extract_if(.., |(alloc, _)| alloc.wanted && alloc.group == group.name).collect();
            by_replacement(self.analysis.cluster(), job, group, copies)
        });
        let of_groups = of_groups.collect_vec();
        let next = |board: &Self, teams: usize| board.teams.len() as u32..(board.teams.len() + teams) as u32;
        let family = next(self, of_groups.iter().map(Vec::len).sum());
        for of_group in of_groups {
            let versions = next(self, of_group.len());
            for (job, group, copies) in of_group {
                let team = Team { family: family.clone(), versions: versions.clone(), ..self.team(job, group, shared) };
                self.add_team(team, &copies, shared);
            }
        }
        for (alloc, site) in allocs {
            self.sites[site.index()].strays.push(alloc);
        }
    }

    fn team(&self, job: &'a Job, group: &'a Group, shared: &mut Shared<'a>) -> Team<'a> {
        let ask = Ask::new(self.analysis.cluster(), job, group);
        let distances = ask.separations().filter_map(|separation| {
            let property = match separation.apart {
                Apart::Hosts => None,
                Apart::Property(limit) => Some((self.partition(&separation.rule.left, shared), limit?)),
            };
            Some(Distance { whole_job: separation.group.is_none(), property })
        });
        let distances = distances.collect();
        let suits = shared.suits.entry(Suits::signature(job, group));
        let tasks = || group.tasks.iter();
        Team {
            size: self.sites.first().map_or(Amounts::NONE, |site| Amounts::of(ask.placed(site.node, Load::EMPTY).size)),
            copies: 0..0,
            family: 0..0,
            suits: suits.or_insert_with(|| Rc::new(Suits::new(self.sites.len()))).clone(),
            versions: 0..0,
            affinities: Affinities::signature(group).map(|signature| {
                shared.affinities.entry(signature).or_insert_with(|| Rc::new(Affinities::new(self.sites.len()))).clone()
            }),
            distances,
            quotas: Vec::new(),
            consents: Vec::new(),
            wanted: self.aims.scope.has_job(&job.key),
            intricate: !group.volumes.is_empty()
                || group.network.mode == "none"
                || group.network.ports.iter().any(|port| port.number.is_some())
                || tasks().any(|task| task.cores > 0 || task.network.is_some() || !task.devices.is_empty()),
            ask,
        }
    }

    fn add_team(&mut self, team: Team<'a>, copies: &[(&Arc<Alloc>, SiteId)], shared: &mut Shared<'a>) {
        let (id, first) = (TeamId(self.teams.len() as u32), self.tenants.len() as u32);
        let (job, group) = (team.ask.job, team.ask.group);
        let mobility = Mobility::of(self.analysis.cluster(), job, group, self.options);
        self.teams.push(Team { consents: mobility.consents.clone(), ..team });
        let spreads = group.spreads.iter().filter(|_| job.kind == JobKind::Service);
        let quotas = spreads.map(|spread| {
            let hosts = self.sites().filter(|site| self.may_host(id, *site));
            Quota::new(spread, self.partition(&spread.attribute, shared), copies.len(), hosts)
        });
        self.teams[id.index()].quotas = quotas.collect();

        let role = if job.kind.is_per_node() { Role::System } else { Role::Work };
        for &(alloc, home) in copies {
            let (obstacle, size) = (mobility.obstacle(alloc, self[home].node, &self.fencing), Amounts::of(alloc.size));
            self.sites[home.index()].used = self[home].used - size;
            self.sites[home.index()].work -= 1;
            let tenant = self.add_tenant(alloc.clone(), id, home, role);
            self.tenants[tenant.index()].obstacle = obstacle;
            self.set(tenant, Some(home), size);
        }
        self.add_seats(id, shared);
        if shared.blocked_jobs.contains(&job.key) {
            self.add_blocked_seats(id);
        }
        self.teams[id.index()].copies = first..self.tenants.len() as u32;
    }

    fn add_seats(&mut self, team: TeamId, shared: &Shared) {
        let (job, group) = (self[team].ask.job, self[team].ask.group);
        let Some(coverage) = self.analysis.coverage(&job.key).filter(|_| job.kind == JobKind::System) else { return };
        let gaps = coverage.nodes(State::Missing).iter().filter(|(_, verdict)| verdict.wants_room());
        let gaps = gaps.filter(|(_, verdict)| verdict.unplaced_groups().contains(group.name.as_str()));
        for (home, verdict) in
            gaps.filter_map(|(node, verdict)| Some((*shared.sites.get(node)?, verdict))).sorted_by_key(|gap| gap.0)
        {
            let alloc = Arc::new(self[team].ask.placed(self[home].node, Load::EMPTY));
            let role = if verdict.is_starved() { Role::StarvedSeat } else { Role::ReservedSeat };
            let seat = self.add_tenant(alloc, team, home, role);
            self.sites[home.index()].seats.push(seat);
        }
    }

    /// Adds an allocation that is not on any node yet.
    pub(super) fn add_tenant(&mut self, alloc: Arc<Alloc>, team: TeamId, home: SiteId, role: Role) -> TenantId {
        let size = Amounts::of(alloc.size);
        self.tenants.push(Tenant {
            alloc,
            team,
            home,
            at: None,
            size,
            obstacle: None,
            role,
            has_preferred_site: false,
        });
        TenantId(self.tenants.len() as u32 - 1)
    }

    /// A placeholder that already fits needs no move, and no move may take its capacity.
    fn reserve_seats(&mut self, site: SiteId) {
        let (mut seats, used) = (self[site].seats.clone(), self[site].used);
        seats.sort_by_key(|seat| Reverse((self.team_of(*seat).ask.job.priority, self.team_of(*seat).wanted)));
        self.sites[site.index()].seats = seats.clone();
        self.admit(site);
        self.sites[site.index()].promised = self[site].used - used;
        for seat in seats.into_iter().filter(|seat| self[*seat].at.is_some()).collect_vec() {
            self.tenants[seat.index()].role = Role::ReservedSeat;
        }
    }

    fn partition(&self, target: &'a str, shared: &mut Shared<'a>) -> Rc<Partition> {
        let partition = || Rc::new(Partition::new(target, self.sites.iter().map(|site| site.node)));
        shared.partitions.entry(target).or_insert_with(partition).clone()
    }
}

/// Splits a group's allocations by the job version that would replace them. The newest version is always first, even
/// if it has no allocations.
fn by_replacement<'a>(
    cluster: &'a Cluster,
    newest: &'a Job,
    group: &'a Group,
    copies: Copies<'a>,
) -> Vec<(&'a Job, &'a Group, Copies<'a>)> {
    if !cluster.is_canarying(newest, &group.name) {
        return vec![(newest, group, copies)];
    }
    let mut versions = vec![(newest, group, Vec::new())];
    for copy @ (alloc, _) in copies {
        let replacement = cluster.replacement_job(alloc).and_then(|job| Some((job, job.group(&alloc.group)?)));
        let (job, group) = replacement.unwrap_or((newest, group));
        match versions.iter_mut().find(|(known, ..)| known.version == job.version) {
            Some((.., copies)) => copies.push(copy),
            None => versions.push((job, group, vec![copy])),
        }
    }
    versions
}

impl<'a> Site<'a> {
    /// At first, everything on the node counts as untracked. `add_group` then takes over each group's allocations.
    fn new(analysis: &'a Analysis, options: &Options, node: &'a Node) -> Self {
        let load = analysis.load(&node.id);
        let sizes = |wanted| load.allocs().filter(move |alloc| alloc.wanted == wanted).map(|a| Amounts::of(a.size));
        let reserved = node.addresses.iter().flat_map(|address| &address.reserved_ports).map(|range| range.len());
        let taken = load.allocs().map(|alloc| alloc.ports.len()).chain(reserved).sum::<usize>();
        let (open, scope) = (analysis.cluster().standing(node).is_open(), &options.scope);
        Self {
            node,
            capacity: Amounts::capacity(node),
            used: sizes(true).sum(),
            stopping: sizes(false).sum(),
            promised: Amounts::NONE,
            residents: Vec::with_capacity(load.allocs().len()),
            strays: Vec::new(),
            seats: Vec::new(),
            work: sizes(true).count(),
            open,
            spare: open && node.is_in(&scope) && !opts_out(&node.meta),
            wanted: node.is_in(&scope) && scope.has_node(&node.name),
            intricate: node.dynamic_ports.len() < taken + AMPLE_PORTS || has_clashes(node, load),
            obstacle_as_rival: OnceCell::new(),
        }
    }
}
