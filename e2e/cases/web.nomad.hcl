# A job file for the what-if. Its secrets must never be shown.

variable "count" {
  type    = number
  default = 1
}

variable "datacenters" {
  type    = list(string)
  default = ["*"]
}

variable "password" {
  default = "s3cr3t-default"
}

job "web" {
  datacenters = var.datacenters

  group "web" {
    count = var.count

    network {
      port "http" {
        static = 8080
      }
    }

    update {
      min_healthy_time = "1s"
    }

    task "server" {
      driver = "raw_exec"

      config {
        command = "sleep"
        args    = ["600"]
      }

      env {
        PASSWORD = var.password
      }

      template {
        destination = "secrets/key"
        data        = <<-EOT
          s3cr3t-template
        EOT
      }

      resources {
        memory = 1800
      }
    }

    # It has Nomad's default size.
    task "sidecar" {
      driver = "raw_exec"

      config {
        command = "sleep"
        args    = ["600"]
      }
    }
  }
}
