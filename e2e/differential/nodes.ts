// Random nodes, as the lab's `fleet` describes them.

import { meta } from "./constraints.ts";
import type { Dice } from "./dice.ts";

export type Node = ReturnType<typeof node>;

export const CNI_PLUGINS = ["bridge", "firewall", "host-local", "loopback", "portmap"];
/** The third is in the range of dynamic ports. */
export const PORTS = [80, 443, 20001, 8080, 9100];

export function node(dice: Dice, name: string) {
  const speeds = dice.several(2, 6, () => dice.pick([1000, 1000, 1500]));
  const health = () => dice.pick(["healthy", "healthy", "healthy", "healthy", "unhealthy", "undetected"]);
  const ports = () => dice.some(0.25, ["80", "440-450", "20000-20001"]).join(",");
  const zone = () => ({ zone: dice.pick(["a", "a", "b"]), ...dice.fields(0.4, { rack: "r1" }) });
  const plugin = () => ({
    healthy: dice.chance(0.85),
    max_volumes: dice.pick([1, 9]),
    topology: dice.maybe(0.8, zone),
  });
  const cni = CNI_PLUGINS.map(
    (name) => [`plugins.cni.version.${name}`, dice.chance(0.97) ? "v1.5.1" : "v0.3.0"] as const,
  );
  return {
    name,
    datacenter: dice.pick(["dc1", "dc1", "dc2", "eu-west-1"]),
    pool: dice.chance(0.9) ? "default" : "edge",
    class: dice.pick(["", "large"]),
    meta: meta(dice),
    attributes: {
      ...dice.fields(0.97, Object.fromEntries(cni)),
      ...dice.fields(0.7, { "consul.version": dice.pick(["1.19.0", "1.19.0", "1.6.2"]), "consul.grpc": "8502" }),
      ...dice.fields(0.3, { "os.signals": "SIGINT", "nomad.service_discovery": "false", "driver.java": "true" }),
      ...dice.fields(0.5, { "plugins.secrets.nomad.version": "1.0.0", "nomad.version": "1.6.9" }),
    },
    drivers: { raw_exec: "healthy", ...dice.fields(0.9, { docker: health(), exec: health() }) },
    speeds,
    cores: speeds.length,
    cpu: speeds.reduce((sum, speed) => sum + speed),
    cpu_override: dice.chance(0.5),
    memory: dice.between(2000, 6000),
    disk: dice.between(3000, 9000),
    max_allocs: 0,
    reserved: {
      cpu: dice.pick([0, 0, 200, 500]),
      cores: dice.some(0.15, [0]),
      memory: dice.pick([0, 256, 512]),
      disk: dice.pick([0, 1000]),
      ports: ports(),
    },
    modes: dice.some(0.8, ["bridge", "cni/mesh"]),
    mbits: dice.pick([100, 1000]),
    dynamic_ports: [20000, dice.pick([20002, 20004, 32000])],
    host_networks: dice.fields(0.6, {
      public: { reserved_ports: ports() },
      second: { alias: "public", reserved_ports: ports() },
    }),
    host_volumes: dice.fields(0.75, { data: { read_only: dice.chance(0.3) }, certs: { read_only: true } }),
    csi: dice.fields(0.85, { ebs: plugin(), nfs: plugin() }),
    devices: dice.some(0.7, ["nvidia/gpu/T4", "nvidia/gpu/A100", "xilinx/fpga/U50"]).map((id) => device(dice, id)),
    status: "ready",
  };
}

function device(dice: Dice, id: string) {
  const attributes = {
    memory: dice.pick(["16 GiB", "16384 MiB", "8 GB", "40 GiB"]),
    clock: dice.pick(["1100 MHz", "2 GHz"]),
    power: dice.pick(["70 W", "1500 mW"]),
    lanes: dice.pick([8, 16, 7.5]),
    ecc: dice.chance(0.5),
    driver: dice.pick(["535.1.2", "470.2"]),
  };
  const ids = [0, 1, 2, 3].map((index) => `${id.split("/")[2]}-${index}`);
  return {
    id,
    ids,
    healthy: dice.pick([0, 1, 2, 2, 3]),
    unhealthy: dice.between(0, 1),
    attributes: dice.fields(0.9, attributes),
  };
}

/** The node after a restart of its client, which may now reserve what its allocations hold. */
export function restarted(dice: Dice, node: Node): Node {
  const grown = dice.fields<unknown>(0.05, { cpu: 1900, memory: 1900, disk: 2900, ports: "8080,9100", cores: [0, 1] });
  return { ...node, max_allocs: dice.chance(0.2) ? dice.between(1, 3) : 0, reserved: { ...node.reserved, ...grown } };
}
