# Beside view.policy.hcl, for the token of a server that has PLIMSOLL_COOKIE_KEY. With it, a sign-out holds on
# every replica and across a restart. operate.policy.hcl includes this. Do not give it to viewers, who could
# then undo a sign-out.

# The --state-namespace.
namespace "default" {
  variables {
    path "plimsoll/sign-outs" {
      capabilities = ["list", "read", "write"]
    }
  }
}
