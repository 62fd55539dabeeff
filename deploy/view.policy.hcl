# Allows viewing the cluster and making plans. It allows no changes.

namespace "*" {
  capabilities = ["list-jobs", "read-job"]
}

# The --state-namespace. Nomad ignores the "*" block for a namespace that has its own block,
# so the capabilities are repeated. With parse-job, a what-if can check an HCL job file.
namespace "default" {
  capabilities = ["list-jobs", "read-job", "parse-job"]

  variables {
    path "plimsoll/*" {
      capabilities = ["list", "read"]
    }
  }
}

# Reads the scheduler settings of node pools, a Nomad Enterprise feature.
node_pool "*" {
  policy = "read"
}

node {
  policy = "read"
}

# Reads the scheduler's algorithm. Without it, Plimsoll cannot predict Nomad's choice of node,
# so each move fences (makes briefly ineligible) every other node that Nomad could choose.
operator {
  policy = "read"
}
