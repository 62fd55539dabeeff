# Lets Plimsoll show and plan, and change nothing.

namespace "*" {
  capabilities = ["list-jobs", "read-job"]
}

# The --state-namespace. A named block hides "*", so it repeats the capabilities.
namespace "default" {
  capabilities = ["list-jobs", "read-job"]

  variables {
    path "plimsoll/*" {
      capabilities = ["list", "read"]
    }
  }
}

# For a pool's own algorithm, which takes Nomad Enterprise.
node_pool "*" {
  policy = "read"
}

node {
  policy = "read"
}

# For the scheduler's algorithm. Without it, each move fences every rival node.
operator {
  policy = "read"
}
