# Plimsoll as a shared service: two replicas, which reach Nomad through the Task API with their
# workload identity. See "As a Nomad job" in docs/deploy.md.

variable "plimsoll" {
  description = "The program's path on the clients"
  default     = "/usr/local/bin/plimsoll"
}

variable "driver" {
  default = "exec"
}

variable "public_url" {
  description = "Where browsers find it, such as https://ops.example.com/plimsoll"
  type        = string
}

variable "trust_proxy" {
  description = "The addresses or networks of the proxy, with commas between"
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

    network {
      port "http" {}
    }

    service {
      name     = "plimsoll"
      provider = "nomad"
      port     = "http"

      # It has a picture of the cluster. A deployment waits for this.
      check {
        name     = "ready"
        type     = "http"
        path     = "/readyz"
        interval = "3s"
        timeout  = "2s"
      }

      # Only a process that hangs is restarted. One that cannot read Nomad says so on its pages.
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

    # The name is short because the path of the Task API's socket, which holds it, has a limit of 108 bytes.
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

      # Plimsoll finds the token and the socket in the secrets folder, and picks up a renewed token.
      identity {
        file = true
      }

      # Each item becomes a variable: PLIMSOLL_COOKIE_KEY, and any other key that you want.
      template {
        destination = "secrets/keys.env"
        env         = true
        data        = <<-KEYS
          {{ with nomadVar "nomad/jobs/plimsoll" }}{{ range .Tuples }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}
        KEYS
      }

      # Time to end a run and lift its fence.
      kill_timeout = "30s"

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
