# Allows stop-first moves: fencing nodes (making them briefly ineligible), stopping allocations and
# writing the run's journal. It includes everything in the view, sign-out and notify policies.
# On Nomad 1.11.2, a run needs evaluate.policy.hcl too.

namespace "*" {
  capabilities = ["list-jobs", "read-job", "alloc-lifecycle"]
}

# The --state-namespace. Nomad ignores the "*" block for a namespace that has its own block,
# so the capabilities are repeated. With parse-job, a what-if can check an HCL job file.
namespace "default" {
  capabilities = ["list-jobs", "read-job", "parse-job", "alloc-lifecycle"]

  variables {
    path "plimsoll/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

# Reads the scheduler settings of node pools, a Nomad Enterprise feature.
node_pool "*" {
  policy = "read"
}

node {
  policy = "write"
}

operator {
  policy = "read"
}
