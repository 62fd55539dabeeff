# Beside operate.policy.hcl, for "Evaluate again". Needs Nomad 1.11.2. Older servers refuse this
# policy, and have only "submit-job", which lets the token run anything.

namespace "*" {
  capabilities = ["evaluate-job"]
}

# Each namespace that another policy of the token names must be named here too.
namespace "default" {
  capabilities = ["evaluate-job"]
}
