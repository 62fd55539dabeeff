# Allows changing the algorithm and preemption on the scheduler page. Attach it in addition to
# view.policy.hcl or operate.policy.hcl. Without it, the page shows the command for you to run.
# Warning: since Nomad 1.11.3, this permission also allows downloading a Raft snapshot, which
# contains every ACL token.

operator {
  policy = "write"
}
