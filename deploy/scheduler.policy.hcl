# Beside view.policy.hcl or operate.policy.hcl, only to change the algorithm and preemption from the
# scheduler page. From Nomad 1.11.3 this right can download a Raft snapshot, which holds every ACL
# token. Without it, the page shows the command for you to run.

operator {
  policy = "write"
}
