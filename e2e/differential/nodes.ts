// Generates random nodes, in the format of `e2e/lab/fleet`.

import type { Rng } from "../support/rng.ts";
import { randomMeta } from "./constraints.ts";

export type Node = ReturnType<typeof randomNode>;

export const CNI_PLUGINS = ["bridge", "firewall", "host-local", "loopback", "portmap"];
/** The static ports that jobs can request. 20001 is in the range of dynamic ports. */
export const PORTS = [80, 443, 20001, 8080, 9100];

export function randomNode(rng: Rng, name: string) {
  const speeds = rng.several(2, 6, () => rng.pick([1000, 1000, 1500]));
  const health = () => rng.pick(["healthy", "healthy", "healthy", "healthy", "unhealthy", "undetected"]);
  const ports = () => rng.some(0.25, ["80", "440-450", "20000-20001"]).join(",");
  const zone = () => ({ zone: rng.pick(["a", "a", "b"]), ...rng.fields(0.4, { rack: "r1" }) });
  const plugin = () => ({
    healthy: rng.chance(0.85),
    max_volumes: rng.pick([1, 9]),
    topology: rng.maybe(0.8, zone),
  });
  const cni = CNI_PLUGINS.map(
    (name) => [`plugins.cni.version.${name}`, rng.chance(0.97) ? "v1.5.1" : "v0.3.0"] as const,
  );
  return {
    name,
    datacenter: rng.pick(["dc1", "dc1", "dc2", "eu-west-1"]),
    pool: rng.chance(0.9) ? "default" : "edge",
    class: rng.pick(["", "large"]),
    meta: randomMeta(rng),
    attributes: {
      ...rng.fields(0.97, Object.fromEntries(cni)),
      ...rng.fields(0.7, { "consul.version": rng.pick(["1.19.0", "1.19.0", "1.6.2"]), "consul.grpc": "8502" }),
      ...rng.fields(0.3, { "os.signals": "SIGINT", "nomad.service_discovery": "false", "driver.java": "true" }),
      ...rng.fields(0.5, { "plugins.secrets.nomad.version": "1.0.0", "nomad.version": "1.6.9" }),
    },
    drivers: { raw_exec: "healthy", ...rng.fields(0.9, { docker: health(), exec: health() }) },
    speeds,
    cores: speeds.length,
    cpu: speeds.reduce((sum, speed) => sum + speed),
    cpu_override: rng.chance(0.5),
    memory: rng.between(2000, 6000),
    disk: rng.between(3000, 9000),
    max_allocs: 0,
    reserved: {
      cpu: rng.pick([0, 0, 200, 500]),
      cores: rng.some(0.15, [0]),
      memory: rng.pick([0, 256, 512]),
      disk: rng.pick([0, 1000]),
      ports: ports(),
    },
    modes: rng.some(0.8, ["bridge", "cni/mesh"]),
    mbits: rng.pick([100, 1000]),
    dynamic_ports: [20000, rng.pick([20002, 20004, 32000])],
    host_networks: rng.fields(0.6, {
      public: { reserved_ports: ports() },
      second: { alias: "public", reserved_ports: ports() },
    }),
    host_volumes: rng.fields(0.75, { data: { read_only: rng.chance(0.3) }, certs: { read_only: true } }),
    csi: rng.fields(0.85, { ebs: plugin(), nfs: plugin() }),
    devices: rng.some(0.7, ["nvidia/gpu/T4", "nvidia/gpu/A100", "xilinx/fpga/U50"]).map((id) => device(rng, id)),
    status: "ready",
  };
}

function device(rng: Rng, id: string) {
  const attributes = {
    memory: rng.pick(["16 GiB", "16384 MiB", "8 GB", "40 GiB"]),
    clock: rng.pick(["1100 MHz", "2 GHz"]),
    power: rng.pick(["70 W", "1500 mW"]),
    lanes: rng.pick([8, 16, 7.5]),
    ecc: rng.chance(0.5),
    driver: rng.pick(["535.1.2", "470.2"]),
  };
  const ids = [0, 1, 2, 3].map((index) => `${id.split("/")[2]}-${index}`);
  return {
    id,
    ids,
    healthy: rng.pick([0, 1, 2, 2, 3]),
    unhealthy: rng.between(0, 1),
    attributes: rng.fields(0.9, attributes),
  };
}

/** Returns the node after a client restart with larger reservations, which may overlap what is already allocated. */
export function afterRestart(rng: Rng, node: Node): Node {
  const largerReservations = rng.fields<unknown>(0.05, {
    cpu: 1900,
    memory: 1900,
    disk: 2900,
    ports: "8080,9100",
    cores: [0, 1],
  });
  return {
    ...node,
    max_allocs: rng.chance(0.2) ? rng.between(1, 3) : 0,
    reserved: { ...node.reserved, ...largerReservations },
  };
}
