# Beside either main policy, where jobs use dynamic host volumes. Without it, such a job's reason on a
# node that has the volume is unknown. Needs Nomad 1.10; older servers refuse this policy.

namespace "*" {
  capabilities = ["host-volume-read"]
}

# Each namespace that another policy of the token names must be named here too.
namespace "default" {
  capabilities = ["host-volume-read"]
}
