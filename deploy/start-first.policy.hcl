# Allows start-first moves: registering a temporary version of a job, promoting its canaries, and
# writing the run's journal. It includes everything in view.policy.hcl, and needs no write on nodes.
# Attach operate.policy.hcl too, so that a move can fall back to stop-first.
#
# "submit-job" lets the token run any code in these namespaces. Name only the namespaces whose jobs
# may be moved, and prefer operators' own tokens to the server's.

namespace "*" {
  capabilities = ["list-jobs", "read-job", "submit-job", "csi-mount-volume"]
}

# The --state-namespace. Nomad ignores the "*" block for a namespace that has its own block,
# so the capabilities are repeated.
namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job", "csi-mount-volume"]

  variables {
    path "plimsoll/*" {
      capabilities = ["list", "read", "write", "destroy"]
    }
  }
}

# Registering a job needs the right to mount the volumes of all its groups. If one of them writes
# to a host volume, add "mount-readwrite" for that volume. The pre-flight names what is missing.
host_volume "*" {
  capabilities = ["mount-readonly"]
}

plugin {
  policy = "read"
}

# Reads the scheduler settings of node pools, a Nomad Enterprise feature.
node_pool "*" {
  policy = "read"
}

node {
  policy = "read"
}

operator {
  policy = "read"
}
