//! Checks constraints on devices. Device attributes are typed and may have units.

use std::cmp::Ordering;

use itertools::Itertools;

use crate::model::constraint::{Operator, TextTest, go_strconv};
use crate::model::{Constraint, DeviceAttribute, DeviceSet};

const DEVICE_IDS: &str = "${device.ids}";

impl Constraint {
    /// Whether the device set meets this constraint. Returns `None` if that cannot be checked.
    pub(super) fn matches_device(&self, set: &DeviceSet) -> Option<bool> {
        self.compare_values(resolve(&self.left, set), resolve(&self.right, set))
    }

    pub(super) fn targets_device_ids(&self) -> bool {
        self.left == DEVICE_IDS || self.right == DEVICE_IDS
    }

    /// Whether the instance `id` may be assigned. Only a constraint on `${device.ids}` restricts that.
    pub(super) fn allows_instance(&self, set: &DeviceSet, id: &str) -> bool {
        let other = match (self.left.as_str(), self.right.as_str()) {
            (DEVICE_IDS, other) | (other, DEVICE_IDS) => other,
            _ => return true,
        };
        self.compare_values(resolve(other, set), Some(Value::Text(id.to_owned()))) != Some(false)
    }

    fn compare_values(&self, left: Option<Value>, right: Option<Value>) -> Option<bool> {
        let order = || left.as_ref()?.compare(right.as_ref()?);
        Some(match self.operator()? {
            Operator::Distinct => true,
            Operator::IsSet(wanted) => left.is_some() == wanted,
            Operator::Equal => order().is_some_and(Ordering::is_eq),
            Operator::Unequal => left.is_some() != right.is_some() || order().is_some_and(Ordering::is_ne),
            Operator::Order(accept) => order().is_some_and(accept),
            Operator::Text(test) => match (left, right, test) {
                (Some(Value::Text(left)), Some(Value::Text(right)), _) => self.passes_text_test(test, &left, &right)?,
                (Some(Value::Int(left, _)), Some(Value::Text(right)), TextTest::Version(_)) => {
                    self.passes_text_test(test, &left.to_string(), &right)?
                }
                _ => false,
            },
        })
    }
}

fn resolve(target: &str, set: &DeviceSet) -> Option<Value> {
    let text = match target {
        DEVICE_IDS => set.instances.iter().map(|instance| &instance.id).join(","),
        "${device.vendor}" => set.vendor.clone(),
        "${device.type}" => set.kind.clone(),
        "${device.model}" => set.model.clone(),
        _ if target.starts_with("${") => {
            let key = target.strip_prefix("${device.attr.")?;
            return set.attributes.get(key.strip_suffix('}').unwrap_or(key)).map(Value::from);
        }
        literal => return Some(Value::parse(literal)),
    };
    Some(Value::Text(text))
}

enum Value {
    Text(String),
    Bool(bool),
    Int(i64, Unit),
    Float(f64, Unit),
}

impl From<&DeviceAttribute> for Value {
    fn from(attribute: &DeviceAttribute) -> Self {
        match attribute {
            DeviceAttribute::Text(text) => Self::Text(text.clone()),
            DeviceAttribute::Flag(flag) => Self::Bool(*flag),
            DeviceAttribute::Amount(amount, unit) => {
                let unit = Unit::parse(unit).unwrap_or(Unit::NONE);
                amount.as_i64().map_or(Self::Float(amount.as_f64().unwrap_or_default(), unit), |n| Self::Int(n, unit))
            }
        }
    }
}

impl Value {
    fn parse(literal: &str) -> Self {
        // Find the longest unit that the text ends with. The longest of all, `KiB/s`, has five bytes.
        let mut splits = (literal.len().saturating_sub(5)..literal.len()).filter_map(|at| literal.split_at_checked(at));
        let with_unit = splits.find_map(|(amount, unit)| Some((amount.trim(), Unit::parse(unit)?)));
        let (amount, unit) = with_unit.unwrap_or((literal, Unit::NONE));
        let integer = amount.parse().ok().map(|integer| Self::Int(integer, unit));
        integer
            .or_else(|| go_strconv::parse_float(amount).map(|float| Self::Float(float, unit)))
            .or_else(|| go_strconv::parse_bool(literal).map(Self::Bool))
            .unwrap_or_else(|| Self::Text(literal.to_owned()))
    }

    /// Returns `None` for values of different types or units, which Nomad treats as neither equal nor unequal.
    fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Bool(left), Self::Bool(right)) => {
                Some(if left == right { Ordering::Equal } else { Ordering::Greater })
            }
            (Self::Int(left, left_unit), Self::Int(right, right_unit)) => (left_unit.base == right_unit.base)
                .then(|| left_unit.to_base_units(*left).cmp(&right_unit.to_base_units(*right))),
            _ => {
                let (left, left_unit) = self.as_float()?;
                let (right, right_unit) = other.as_float()?;
                let order = exact_product(left, left_unit.multiplier * right_unit.divisor)
                    .partial_cmp(&exact_product(right, right_unit.multiplier * left_unit.divisor));
                order.filter(|_| left_unit.base == right_unit.base)
            }
        }
    }

    fn as_float(&self) -> Option<(f64, Unit)> {
        match *self {
            Self::Int(integer, unit) => Some((integer as f64, unit)),
            Self::Float(float, unit) => Some((float, unit)),
            Self::Text(_) | Self::Bool(_) => None,
        }
    }
}

/// Returns the product and its rounding error. Nomad compares exactly, so it finds 1.1 GHz slightly above 1100 MHz.
fn exact_product(amount: f64, factor: i128) -> (f64, f64) {
    let rounded = amount * factor as f64;
    (rounded, if rounded.is_finite() { amount.mul_add(factor as f64, -rounded) } else { 0.0 })
}

/// A unit, equal to `multiplier / divisor` of its base unit.
#[derive(Clone, Copy)]
struct Unit {
    base: &'static str,
    multiplier: i128,
    divisor: i128,
}

impl Unit {
    const NONE: Self = Self { base: "", multiplier: 1, divisor: 1 };

    fn parse(name: &str) -> Option<Self> {
        let (base, multiplier, divisor) = match name {
            "MHz" => ("Hz", 1_000_000, 1),
            "GHz" => ("Hz", 1_000_000_000, 1),
            "mW" => ("W", 1, 1_000),
            "W" => ("W", 1, 1),
            "kW" => ("W", 1_000, 1),
            "MW" => ("W", 1_000_000, 1),
            "GW" => ("W", 1_000_000_000, 1),
            _ => {
                let (size, base) = name.strip_suffix("/s").map_or((name, "B"), |size| (size, "B/s"));
                let prefix = if size == "kB" { "K" } else { size.strip_suffix('B')? };
                let (prefix, step) = prefix.strip_suffix('i').map_or((prefix, 1_000_i128), |prefix| (prefix, 1_024));
                let power = (1..).zip(["K", "M", "G", "T", "P", "E"]).find(|(_, known)| *known == prefix)?.0;
                (base, step.pow(power), 1)
            }
        };
        Some(Self { base, multiplier, divisor })
    }

    /// Converts to the base unit in 64 bits and rounds down, as Nomad does. So 1,500 mW equals 1 W.
    fn to_base_units(self, amount: i64) -> i64 {
        (i128::from(amount) * self.multiplier / self.divisor) as i64
    }
}
