use crate::text::parameter;

/// A group that does not exist yet, as it was typed. An unset field has Nomad's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FitQuery {
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub disk: Option<String>,
    pub datacenter: Option<String>,
    pub pool: Option<String>,
    pub driver: Option<String>,
}

impl FitQuery {
    pub fn parse(query: &str) -> Self {
        Self::read(|name| parameter(query, name))
    }

    /// Fills each field from the parameter of its name.
    pub fn read(parameter: impl Fn(&str) -> Option<String>) -> Self {
        let [cpu, memory, disk, datacenter, pool, driver] = Self::default().fields().map(|(name, _)| parameter(name));
        Self { cpu, memory, disk, datacenter, pool, driver }
    }

    pub fn fields(&self) -> [(&'static str, Option<&str>); 6] {
        let Self { cpu, memory, disk, datacenter, pool, driver } = self;
        [
            ("cpu", cpu),
            ("memory", memory),
            ("disk", disk),
            ("datacenter", datacenter),
            ("pool", pool),
            ("driver", driver),
        ]
        .map(|(name, value)| (name, value.as_deref()))
    }
}
