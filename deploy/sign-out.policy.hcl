# Allows saving sign-outs, so that they apply to every replica and survive a restart. Attach it to the
# server's token if the server has PLIMSOLL_COOKIE_KEY and only view.policy.hcl. operate.policy.hcl
# already includes it. Do not give it to viewers, because they could undo a sign-out.

# The --state-namespace.
namespace "default" {
  variables {
    path "plimsoll/sign-outs" {
      capabilities = ["list", "read", "write"]
    }
  }
}
