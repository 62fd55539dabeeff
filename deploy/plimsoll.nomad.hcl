# Plimsoll as a shared service: two replicas, which reach Nomad through the Task API with their
# workload identity. See "As a Nomad job" in docs/deploy.md.

variable "plimsoll" {
  description = "The path of the plimsoll binary on the Nomad clients"
  default     = "/usr/local/bin/plimsoll"
}

variable "driver" {
  default = "exec"
}

variable "public_url" {
  description = "The URL that browsers use, such as https://ops.example.com/plimsoll"
  type        = string
}

variable "trust_proxy" {
  description = "The addresses or networks of the proxy, separated by commas"
  default     = ""
}

job "plimsoll" {
  group "web" {
    count = 2

    constraint {
      distinct_hosts = true
    }

    update {
      max_parallel     = 1
      min_healthy_time = "5s"
      auto_revert      = true
    }

    # Each replica keeps its own history in the allocation's data directory, up to 1 GiB for each region.
    ephemeral_disk {
      sticky  = true
      migrate = true
      size    = 1300
    }

    # Without this, moving other work off a replica's node would need consent, to protect that disk.
    meta = {
      "plimsoll.sticky_disk" = "expendable"
    }

    network {
      port "http" {}
    }

    service {
      name     = "plimsoll"
      provider = "nomad"
      port     = "http"

      # Passes once Plimsoll has read the cluster. A deployment waits for this check.
      check {
        name     = "ready"
        type     = "http"
        path     = "/readyz"
        interval = "3s"
        timeout  = "2s"
      }

      # Restarts a process that hangs. A process that cannot reach Nomad keeps running and shows a warning.
      check {
        name     = "alive"
        type     = "http"
        path     = "/healthz"
        interval = "5s"
        timeout  = "2s"

        check_restart {
          limit = 6
          grace = "30s"
        }
      }
    }

    # Time for the proxy to notice that a replica is leaving.
    shutdown_delay = "5s"

    # Keep the task name short. It is part of the Task API's socket path, which is limited to 108 bytes.
    task "web" {
      driver = var.driver

      config {
        command = var.plimsoll
      }

      env {
        PLIMSOLL_LISTEN      = "${NOMAD_ADDR_http}"
        PLIMSOLL_VIEWERS     = "token"
        PLIMSOLL_PUBLIC_URL  = var.public_url
        PLIMSOLL_TRUST_PROXY = var.trust_proxy
        PLIMSOLL_LOG_FORMAT  = "json"
      }

      # Plimsoll finds the token and the socket in the secrets directory, and picks up a renewed token.
      identity {
        file = true
      }

      # Each item of the Nomad Variable becomes an environment variable, such as PLIMSOLL_COOKIE_KEY.
      template {
        destination = "secrets/keys.env"
        env         = true
        data        = <<-KEYS
          {{ with nomadVar "nomad/jobs/plimsoll" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        KEYS
      }

      # Time to stop a run and make its fenced nodes eligible again.
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 768
      }
    }
  }
}
