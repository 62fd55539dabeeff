# Rebalances once a night, with nobody watching. See "Unattended" in docs/runs.md.

variable "plimsoll" {
  description = "The program's path on the clients"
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
    # A run that has halted is for a person to look at, not for another try.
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

        # The Task API, with the task's own identity for a token.
        NOMAD_ADDR = "unix://${NOMAD_SECRETS_DIR}/api.sock"

        # The caps.
        PLIMSOLL_MAX_MOVES  = "5"
        PLIMSOLL_MAX_FENCE  = "16"
        PLIMSOLL_TIME_LIMIT = "20m"
      }

      identity {
        env = true
      }

      # Time to lift a fence, if the task is told to stop.
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
