use itertools::Itertools;

use crate::api::RunPage;
use crate::domain::{Goal, Objective, Scope};
use crate::text::parameters;

/// The controls of a plan, as they were typed. An unset one has its default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PlanQuery {
    pub scope: Scope,
    /// With commas between.
    pub goal: Option<String>,
    pub tolerance: Option<String>,
    pub max_moves: Option<String>,
    pub max_fence: Option<String>,
    pub exact: Option<String>,
    pub no_headroom: Option<String>,
    /// Allocations and jobs that stay.
    pub exclude: Vec<String>,
    /// Allocations that may move although that takes consent.
    pub allow: Vec<String>,
}

impl PlanQuery {
    pub const NAMES: [&str; 14] = [
        "pool",
        "datacenter",
        "class",
        "namespace",
        "job",
        "node",
        "goal",
        "tolerance",
        "max_moves",
        "max_fence",
        "exact",
        "no_headroom",
        "exclude",
        "allow",
    ];

    pub fn for_goals(goals: &[Goal], scope: Scope) -> Self {
        Self { goal: Some(goals.iter().join(",")), ..scope.into() }
    }

    pub fn parse(query: &str) -> Self {
        Self::read(|name| parameters(query, name).collect())
    }

    /// Fills each field from the values of its name.
    pub fn read(values: impl Fn(&str) -> Vec<String>) -> Self {
        let [first @ .., exclude, allow] = Self::NAMES.map(&values);
        let [pool, datacenter, class, namespace, job, node, _, tolerance, max_moves, max_fence, exact, no_headroom] =
            first.map(|all| all.into_iter().next());
        let goal = Some(values("goal").iter().join(",")).filter(|goals| !goals.is_empty());
        let scope = Scope { pool, datacenter, class, namespace, job, node };
        Self { scope, goal, tolerance, max_moves, max_fence, exact, no_headroom, exclude, allow }
    }

    /// Those that are set, each with its name.
    pub fn parameters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { scope, goal, tolerance, max_moves, max_fence, exact, no_headroom, exclude, allow } = self;
        let Scope { pool, datacenter, class, namespace, job, node } = scope;
        let single =
            [pool, datacenter, class, namespace, job, node, goal, tolerance, max_moves, max_fence, exact, no_headroom];
        let values = single.into_iter().map(Option::as_slice).chain([&exclude[..], &allow[..]]);
        Self::NAMES.into_iter().zip(values).flat_map(|(name, values)| values.iter().map(move |v| (name, v.as_str())))
    }

    /// This request with `values` for those of one name.
    pub fn with(&self, name: &str, values: &[String]) -> Self {
        Self::read(|wanted| match wanted == name {
            true => values.to_vec(),
            false => self.parameters().filter(|(name, _)| *name == wanted).map(|(_, value)| value.to_owned()).collect(),
        })
    }
}

impl From<Scope> for PlanQuery {
    fn from(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }
}

/// Asks for a plan with the controls of a run's own. Consent is not among them: it is given anew for each plan.
impl From<&RunPage> for PlanQuery {
    fn from(run: &RunPage) -> Self {
        let Objective { goals, tolerance, scope, exclude, exact, no_headroom, max_moves } =
            run.report.objective.clone();
        Self {
            scope,
            goal: Some(goals.iter().join(",")),
            tolerance: (tolerance != Objective::default().tolerance).then(|| tolerance.to_string()),
            max_moves: max_moves.map(|moves| moves.to_string()),
            max_fence: run.max_fence.map(|nodes| nodes.to_string()),
            exact: exact.then(|| true.to_string()),
            no_headroom: no_headroom.then(|| true.to_string()),
            exclude,
            allow: Vec::new(),
        }
    }
}
