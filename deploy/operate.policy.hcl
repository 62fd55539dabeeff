# All of view.policy.hcl, and what a run needs: fence nodes, stop allocations, keep a journal.
# It includes sign-out.policy.hcl.
# On Nomad 1.11.2, a run needs evaluate.policy.hcl too.

namespace "*" {
  capabilities = ["list-jobs", "read-job", "alloc-lifecycle"]
}

# The --state-namespace. A named block hides "*", so it repeats the capabilities.
namespace "default" {
  capabilities = ["list-jobs", "read-job", "alloc-lifecycle"]

  variables {
    path "plimsoll/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

# For a pool's own algorithm, which takes Nomad Enterprise.
node_pool "*" {
  policy = "read"
}

node {
  policy = "write"
}

operator {
  policy = "read"
}
