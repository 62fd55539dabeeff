// Generates random jobs, in the JSON format of Nomad's API.
//
// The jobs avoid cases in which Nomad's own result is random: a group has at most one CSI volume, its dynamic ports are
// on one host network, and no two of its requests compete for devices of several models.

import type { Job } from "../support/nomad.ts";
import type { Rng } from "../support/rng.ts";
import { type Constraint, EQUALITY, ORDER, makeConstraint, randomConstraint } from "./constraints.ts";
import { type Node, PORTS } from "./nodes.ts";

export interface Task {
  Resources: { CPU?: number; Cores?: number; MemoryMB: number };
}

export interface Group {
  Name: string;
  Tasks: Task[];
  EphemeralDisk: { SizeMB: number };
}

export interface RandomJob extends Job {
  Constraints?: Constraint[] | null;
  TaskGroups: Group[];
}

const modes = (AccessMode: string) => ({ AccessMode, AttachmentMode: "file-system" });

/** The CSI volumes that jobs can request. The last one is never registered. */
export const CSI_VOLUMES: { ID: string; PluginID: string; AccessMode: string; Topologies?: object[] }[] = [
  { ID: "shared", PluginID: "nfs", ...modes("multi-node-multi-writer") },
  { ID: "archive", PluginID: "nfs", ...modes("multi-node-reader-only") },
  { ID: "solo", PluginID: "ebs", ...modes("single-node-writer") },
  { ID: "zonal", PluginID: "ebs", ...modes("multi-node-multi-writer"), Topologies: [{ Segments: { zone: "a" } }] },
  { ID: "absent", PluginID: "ebs", ...modes("single-node-writer") },
];

/** Generates a system or sysbatch job, whose placement is compared with Nomad's. */
export function randomSystemJob(rng: Rng, ID: string): RandomJob {
  return {
    ID,
    Type: rng.chance(0.9) ? "system" : "sysbatch",
    Priority: rng.pick([30, 50, 59, 60, 90]),
    Datacenters: rng.maybe(0.1, () => rng.pick([["dc1"], ["dc*"], ["*-w*t-?", "dc2"], ["*-west-*", "DC1"]])),
    NodePool: rng.pick(["all", "all", "default"]),
    Constraints: [...constraints(rng, 0.25), ...distinct(rng)],
    TaskGroups: rng.several(1, 2, (index) =>
      rng.chance(0.2) ? deviceGroup(rng, `g${index}`) : group(rng, `g${index}`, 1),
    ),
  };
}

/** Generates a service that uses some of one node's resources, if it fits there. */
export function randomService(rng: Rng, ID: string, { name, devices }: Node): RandomJob {
  const main = group(rng, "main", 0.3);
  const Devices = rng.some(0.5, devices).map(({ id }) => ({ Name: id, Count: 1 }));
  const plain = { Driver: "raw_exec", Constraints: [], KillSignal: "", Identities: [], Secrets: [] };
  const Tasks = main.Tasks.map((task, index) => ({
    ...task,
    ...plain,
    Resources: { ...task.Resources, Devices: index ? [] : Devices },
  }));
  return {
    ID,
    Type: "service",
    Priority: rng.pick([20, 50, 50, 80]),
    NodePool: "all",
    Meta: rng.fields(0.5, { "lab.tasks": rng.pick(["linger", "stall"]) }),
    Constraints: [makeConstraint("${node.unique.name}", "=", name)],
    TaskGroups: [{ ...main, Tasks, ...{ Constraints: [], Services: [], Update: { MaxParallel: 0 } } }],
  };
}

const constraints = (rng: Rng, probability: number) =>
  rng.chance(probability) ? rng.several(1, 2, () => randomConstraint(rng)) : [];

const distinct = (rng: Rng) =>
  rng.some(0.2, [
    makeConstraint("${meta.row}", "distinct_property", rng.pick(["", "2"])),
    makeConstraint("", "distinct_hosts", "true"),
  ]);

function group(rng: Rng, Name: string, size: number) {
  const network = rng.maybe(0.45, () => groupNetwork(rng));
  const devices = rng.chance(0.25) ? deviceRequests(rng) : [];
  const Tasks = rng.several(1, 4, (index) => task(rng, index, size, devices[index], !network));
  const service = () => ({ Name: "web", Provider: rng.pick(["consul", "nomad"]) });
  const connect = { Name: "mesh", PortLabel: "9000", Connect: { SidecarService: {} } };
  const csi = () => {
    const { ID, AccessMode } = rng.pick(CSI_VOLUMES);
    return {
      Type: "csi",
      Source: ID,
      ReadOnly: AccessMode.includes("reader") || rng.chance(0.3),
      ...modes(AccessMode),
    };
  };
  const host = (Source: string) => ({ Type: "host", Source, ReadOnly: rng.chance(0.6) });
  return {
    Name,
    Count: 1,
    Tasks,
    Constraints: [...constraints(rng, 0.15), ...distinct(rng)],
    EphemeralDisk: { SizeMB: rng.chance(0.3) ? Math.round(size * rng.between(2000, 8000)) : 300 },
    Networks: network && [network],
    Services: network?.Mode === "bridge" && rng.chance(0.2) ? [connect] : rng.some(0.1, [service()]),
    Volumes: { ...rng.fields(0.08, { a: host("data"), b: host("certs") }), ...rng.fields(0.15, { c: csi() }) },
  };
}

/**
 * Generates a group that requests only a device. Nomad checks devices late, so other requests would usually fail first.
 */
function deviceGroup(rng: Rng, Name: string) {
  const Devices = [{ Name: "gpu", Count: rng.between(1, 2), Constraints: [deviceRule(rng)] }];
  const Tasks = [{ Name: "t0", Driver: "raw_exec", Resources: { CPU: 10, MemoryMB: 10, Devices } }];
  return { Name, Count: 1, Tasks, EphemeralDisk: { SizeMB: 300 } };
}

function groupNetwork(rng: Rng) {
  const hostNetwork = () => rng.pick(["default", "default", "default", "public", "${meta.net}"]);
  const HostNetwork = hostNetwork();
  const IgnoreCollision = rng.chance(0.1);
  const fixed = (Value: number) => ({ Label: `p${Value}`, Value, HostNetwork: hostNetwork(), IgnoreCollision });
  const Mode = IgnoreCollision ? "host" : rng.pick(["host", "host", "host", "bridge", "cni/mesh", "none"]);
  return {
    Mode,
    ReservedPorts: rng.some(0.3, PORTS).map(fixed),
    DynamicPorts: rng.several(0, 4, (index) => ({ Label: `d${index}`, HostNetwork })),
  };
}

function task(rng: Rng, index: number, size: number, device: object | undefined, mayHaveNetwork: boolean) {
  const amount = (usual: number, large: number) =>
    10 + Math.round(size * rng.between(0, rng.chance(0.25) ? large : usual));
  const network = () => ({
    MBits: rng.pick([10, 60, 600]),
    ReservedPorts: index === 0 ? rng.some(0.3, [80, 8080]).map((Value) => ({ Label: `p${Value}`, Value })) : [],
    DynamicPorts: rng.several(0, 2, (port) => ({ Label: `t${index}d${port}` })),
  });
  const lifecycle = () => ({ Hook: rng.pick(["prestart", "poststart", "poststop"]), Sidecar: rng.chance(0.4) });
  return {
    Name: `t${index}`,
    Driver: rng.pick(
      [
        "raw_exec",
        "raw_exec",
        "raw_exec",
        "raw_exec",
        "raw_exec",
        "raw_exec",
        "docker",
        "docker",
        "exec",
        "java",
      ].slice(0, index ? 7 : 10),
    ),
    Config: {},
    Lifecycle: index > 0 ? rng.maybe(0.7, lifecycle) : undefined,
    Constraints: constraints(rng, 0.04),
    KillSignal: rng.maybe(0.03, () => "SIGUSR1"),
    Identities: rng.some(0.02, [{ Name: "extra", Audience: ["example"] }]),
    Secrets: rng.some(0.02, [{ Name: "key", Provider: "nomad", Path: "a" }]),
    LogConfig: { MaxFiles: 1, MaxFileSizeMB: 1 },
    Resources: {
      ...(rng.chance(0.15) ? { Cores: size < 1 ? 1 : rng.between(1, 4), CPU: 0 } : { CPU: amount(400, 3500) }),
      MemoryMB: amount(600, 4500),
      SecretsMB: rng.pick([0, 0, 5]),
      Devices: device && [device],
      Networks: mayHaveNetwork && rng.chance(size < 1 ? 0.07 : 0.15) ? [network()] : undefined,
    },
  };
}

/** Generates device requests, one for each of a group's first tasks. */
function deviceRequests(rng: Rng): object[] {
  const request = (Name: string, rules: Constraint[]) => ({ Name, Count: rng.pick([1, 1, 2, 3]), Constraints: rules });
  if (rng.chance(0.2)) return [request("nvidia/gpu/T4", []), request("nvidia/gpu/T4", [])];
  const gpu = rng.pick(["gpu", "nvidia/gpu", "nvidia/gpu/A100"]);
  return [request(gpu, rng.some(0.6, [deviceRule(rng)])), ...rng.some(0.3, [request("fpga", [])])];
}

function deviceRule(rng: Rng): Constraint {
  const compared = (key: string, values: string[]) => () =>
    makeConstraint(`\${device.attr.${key}}`, rng.pick([...ORDER, ...EQUALITY]), rng.pick(values));
  return rng.pick([
    compared("memory", ["16 GiB", "16GB", "8000 MB", "15.5 GiB", "16", "1 GHz"]),
    compared("clock", ["1.1 GHz", "2000 MHz"]),
    compared("power", ["1 W", "0.07 kW", "70000 mW"]),
    compared("lanes", ["8", "7.5", "many"]),
    compared("ecc", ["true", "F", "1"]),
    () => makeConstraint("${device.attr.driver}", "version", ">= 500"),
    () => makeConstraint("${device.model}", "regexp", "^A\\d+$"),
    () => makeConstraint("${device.attr.ecc}", rng.pick(["is_set", "is_not_set"])),
    () => makeConstraint("${device.ids}", "set_contains", rng.pick(["T4-0", "A100-1"])),
  ])();
}
