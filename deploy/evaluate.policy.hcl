# Allows "Evaluate again". Attach it in addition to operate.policy.hcl.
# Requires Nomad 1.11.2. Older servers reject this policy. On those, evaluating a job requires
# "submit-job", which lets the token run any job.

namespace "*" {
  capabilities = ["evaluate-job"]
}

# If another of the token's policies has a block for a namespace, repeat that namespace here.
namespace "default" {
  capabilities = ["evaluate-job"]
}
