# Allows recording what each webhook has been told, so that several processes send each notification once.
# Attach it to the server's token if the server has --webhook and only view.policy.hcl. operate.policy.hcl
# already includes it. Do not give it to viewers, because they could hold notifications back.

# The --state-namespace.
namespace "default" {
  variables {
    path "plimsoll/notifications/*" {
      capabilities = ["list", "read", "write"]
    }
  }
}
