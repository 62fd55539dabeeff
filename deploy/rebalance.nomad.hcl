# Rebalances the cluster once a night. See "Unattended" in docs/runs.md.

variable "plimsoll" {
  description = "The path of the plimsoll binary on the Nomad clients"
  default     = "/usr/local/bin/plimsoll"
}

variable "driver" {
  default = "exec"
}

job "rebalance" {
  type = "batch"

  periodic {
    crons            = ["0 4 * * *"]
    prohibit_overlap = true
  }

  group "run" {
    # Do not retry: a person should look at a run that has halted.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "run" {
      driver = var.driver

      config {
        command = "/bin/sh"
        args = ["-ec", <<-SCRIPT
          "$PROGRAM" recover
          "$PROGRAM" plan --json > local/plan.json
          exec "$PROGRAM" apply local/plan.json --yes
        SCRIPT
        ]
      }

      env {
        PROGRAM = var.plimsoll

        # Use the Task API, with the task's workload identity as the token.
        NOMAD_ADDR = "unix://${NOMAD_SECRETS_DIR}/api.sock"

        # Limits for each run.
        PLIMSOLL_MAX_MOVES  = "5"
        PLIMSOLL_MAX_FENCE  = "16"
        PLIMSOLL_TIME_LIMIT = "20m"
      }

      identity {
        env = true
      }

      # Each item of the Nomad Variable, if there is one, becomes an environment variable, such as PLIMSOLL_WEBHOOK.
      template {
        destination = "secrets/settings.env"
        env         = true
        change_mode = "noop"
        data        = <<-SETTINGS
          {{ if nomadVarExists "nomad/jobs/rebalance" }}{{ with nomadVar "nomad/jobs/rebalance" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}{{ end }}
        SETTINGS
      }

      # Time to make fenced nodes eligible again if the task is stopped.
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
