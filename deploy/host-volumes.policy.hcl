# Allows reading dynamic host volumes. Attach it in addition to view.policy.hcl or operate.policy.hcl.
# Without it, Plimsoll cannot say whether a job that uses such a volume fits on the volume's node.
# Requires Nomad 1.10. Older servers reject this policy.

namespace "*" {
  capabilities = ["host-volume-read"]
}

# If another of the token's policies has a block for a namespace, repeat that namespace here.
namespace "default" {
  capabilities = ["host-volume-read"]
}
