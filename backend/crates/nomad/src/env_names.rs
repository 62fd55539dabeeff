//! The names of the environment variables that configure the connection to Nomad or to Consul.

pub struct EnvNames {
    /// The product's name in lower case, as used in example host names.
    pub product: &'static str,
    pub port: u16,
    pub address: &'static str,
    pub token: &'static str,
    pub token_file: &'static str,
    pub basic_auth: &'static str,
    pub ca_file: &'static str,
    pub ca_dir: &'static str,
    pub client_certificate: &'static str,
    pub client_key: &'static str,
    pub server_name: &'static str,
}

pub const NOMAD: EnvNames = EnvNames {
    product: "nomad",
    port: 4646,
    address: "NOMAD_ADDR",
    token: "NOMAD_TOKEN",
    token_file: "NOMAD_TOKEN_FILE",
    basic_auth: "NOMAD_HTTP_AUTH",
    ca_file: "NOMAD_CACERT",
    ca_dir: "NOMAD_CAPATH",
    client_certificate: "NOMAD_CLIENT_CERT",
    client_key: "NOMAD_CLIENT_KEY",
    server_name: "NOMAD_TLS_SERVER_NAME",
};

pub const CONSUL: EnvNames = EnvNames {
    product: "consul",
    port: 8500,
    address: "CONSUL_HTTP_ADDR",
    token: "CONSUL_HTTP_TOKEN",
    token_file: "CONSUL_HTTP_TOKEN_FILE",
    basic_auth: "CONSUL_HTTP_AUTH",
    ca_file: "CONSUL_CACERT",
    ca_dir: "CONSUL_CAPATH",
    client_certificate: "CONSUL_CLIENT_CERT",
    client_key: "CONSUL_CLIENT_KEY",
    server_name: "CONSUL_TLS_SERVER_NAME",
};
