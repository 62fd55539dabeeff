// Random jobs, in the JSON of Nomad's API.
//
// What Nomad itself leaves to chance is avoided: a group has one CSI volume, its dynamic ports are on
// one host network, and no two of its requests compete for devices of several models.

import type { Job } from "../support/nomad.ts";
import { type Constraint, EQUALITY, ORDER, constraint, rule } from "./constraints.ts";
import type { Dice } from "./dice.ts";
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

/** The last is not registered. */
export const CSI_VOLUMES: { ID: string; PluginID: string; AccessMode: string; Topologies?: object[] }[] = [
  { ID: "shared", PluginID: "nfs", ...modes("multi-node-multi-writer") },
  { ID: "archive", PluginID: "nfs", ...modes("multi-node-reader-only") },
  { ID: "solo", PluginID: "ebs", ...modes("single-node-writer") },
  { ID: "zonal", PluginID: "ebs", ...modes("multi-node-multi-writer"), Topologies: [{ Segments: { zone: "a" } }] },
  { ID: "absent", PluginID: "ebs", ...modes("single-node-writer") },
];

/** A system job to ask Nomad about. */
export function question(dice: Dice, ID: string): RandomJob {
  return {
    ID,
    Type: dice.chance(0.9) ? "system" : "sysbatch",
    Priority: dice.pick([30, 50, 59, 60, 90]),
    Datacenters: dice.maybe(0.1, () => dice.pick([["dc1"], ["dc*"], ["*-w*t-?", "dc2"], ["*-west-*", "DC1"]])),
    NodePool: dice.pick(["all", "all", "default"]),
    Constraints: [...constraints(dice, 0.25), ...distinct(dice)],
    TaskGroups: dice.several(1, 2, (index) =>
      dice.chance(0.2) ? deviceGroup(dice, `g${index}`) : group(dice, `g${index}`, 1),
    ),
  };
}

/** A service that takes up some of one node, if it fits there. */
export function tenant(dice: Dice, ID: string, { name, devices }: Node): RandomJob {
  const main = group(dice, "main", 0.3);
  const Devices = dice.some(0.5, devices).map(({ id }) => ({ Name: id, Count: 1 }));
  const plain = { Driver: "raw_exec", Constraints: [], KillSignal: "", Identities: [], Secrets: [] };
  const Tasks = main.Tasks.map((task, index) => ({
    ...task,
    ...plain,
    Resources: { ...task.Resources, Devices: index ? [] : Devices },
  }));
  return {
    ID,
    Type: "service",
    Priority: dice.pick([20, 50, 50, 80]),
    NodePool: "all",
    Meta: dice.fields(0.5, { "lab.tasks": dice.pick(["linger", "stall"]) }),
    Constraints: [rule("${node.unique.name}", "=", name)],
    TaskGroups: [{ ...main, Tasks, ...{ Constraints: [], Services: [], Update: { MaxParallel: 0 } } }],
  };
}

const constraints = (dice: Dice, share: number) =>
  dice.chance(share) ? dice.several(1, 2, () => constraint(dice)) : [];

const distinct = (dice: Dice) =>
  dice.some(0.2, [rule("${meta.row}", "distinct_property", dice.pick(["", "2"])), rule("", "distinct_hosts", "true")]);

function group(dice: Dice, Name: string, size: number) {
  const [network, devices] = [dice.maybe(0.45, () => groupNetwork(dice)), dice.chance(0.25) ? requests(dice) : []];
  const Tasks = dice.several(1, 4, (index) => task(dice, index, size, devices[index], !network));
  const service = () => ({ Name: "web", Provider: dice.pick(["consul", "nomad"]) });
  const connect = { Name: "mesh", PortLabel: "9000", Connect: { SidecarService: {} } };
  const csi = () => {
    const { ID, AccessMode } = dice.pick(CSI_VOLUMES);
    return {
      Type: "csi",
      Source: ID,
      ReadOnly: AccessMode.includes("reader") || dice.chance(0.3),
      ...modes(AccessMode),
    };
  };
  const host = (Source: string) => ({ Type: "host", Source, ReadOnly: dice.chance(0.6) });
  return {
    Name,
    Count: 1,
    Tasks,
    Constraints: [...constraints(dice, 0.15), ...distinct(dice)],
    EphemeralDisk: { SizeMB: dice.chance(0.3) ? Math.round(size * dice.between(2000, 8000)) : 300 },
    Networks: network && [network],
    Services: network?.Mode === "bridge" && dice.chance(0.2) ? [connect] : dice.some(0.1, [service()]),
    Volumes: { ...dice.fields(0.08, { a: host("data"), b: host("certs") }), ...dice.fields(0.15, { c: csi() }) },
  };
}

/** It asks for nothing else, since a rule for devices is checked late, and would seldom decide. */
function deviceGroup(dice: Dice, Name: string) {
  const Devices = [{ Name: "gpu", Count: dice.between(1, 2), Constraints: [deviceRule(dice)] }];
  const Tasks = [{ Name: "t0", Driver: "raw_exec", Resources: { CPU: 10, MemoryMB: 10, Devices } }];
  return { Name, Count: 1, Tasks, EphemeralDisk: { SizeMB: 300 } };
}

function groupNetwork(dice: Dice) {
  const hostNetwork = () => dice.pick(["default", "default", "default", "public", "${meta.net}"]);
  const [HostNetwork, IgnoreCollision] = [hostNetwork(), dice.chance(0.1)];
  const fixed = (Value: number) => ({ Label: `p${Value}`, Value, HostNetwork: hostNetwork(), IgnoreCollision });
  const Mode = IgnoreCollision ? "host" : dice.pick(["host", "host", "host", "bridge", "cni/mesh", "none"]);
  return {
    Mode,
    ReservedPorts: dice.some(0.3, PORTS).map(fixed),
    DynamicPorts: dice.several(0, 4, (index) => ({ Label: `d${index}`, HostNetwork })),
  };
}

function task(dice: Dice, index: number, size: number, device: object | undefined, mayHaveNetwork: boolean) {
  const amount = (usual: number, large: number) =>
    10 + Math.round(size * dice.between(0, dice.chance(0.25) ? large : usual));
  const network = () => ({
    MBits: dice.pick([10, 60, 600]),
    ReservedPorts: index === 0 ? dice.some(0.3, [80, 8080]).map((Value) => ({ Label: `p${Value}`, Value })) : [],
    DynamicPorts: dice.several(0, 2, (port) => ({ Label: `t${index}d${port}` })),
  });
  const lifecycle = () => ({ Hook: dice.pick(["prestart", "poststart", "poststop"]), Sidecar: dice.chance(0.4) });
  return {
    Name: `t${index}`,
    Driver: dice.pick(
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
    Lifecycle: index > 0 ? dice.maybe(0.7, lifecycle) : undefined,
    Constraints: constraints(dice, 0.04),
    KillSignal: dice.maybe(0.03, () => "SIGUSR1"),
    Identities: dice.some(0.02, [{ Name: "extra", Audience: ["example"] }]),
    Secrets: dice.some(0.02, [{ Name: "key", Provider: "nomad", Path: "a" }]),
    LogConfig: { MaxFiles: 1, MaxFileSizeMB: 1 },
    Resources: {
      ...(dice.chance(0.15) ? { Cores: size < 1 ? 1 : dice.between(1, 4), CPU: 0 } : { CPU: amount(400, 3500) }),
      MemoryMB: amount(600, 4500),
      SecretsMB: dice.pick([0, 0, 5]),
      Devices: device && [device],
      Networks: mayHaveNetwork && dice.chance(size < 1 ? 0.07 : 0.15) ? [network()] : undefined,
    },
  };
}

/** One for each of a group's first tasks. */
function requests(dice: Dice): object[] {
  const request = (Name: string, rules: Constraint[]) => ({ Name, Count: dice.pick([1, 1, 2, 3]), Constraints: rules });
  if (dice.chance(0.2)) return [request("nvidia/gpu/T4", []), request("nvidia/gpu/T4", [])];
  const gpu = dice.pick(["gpu", "nvidia/gpu", "nvidia/gpu/A100"]);
  return [request(gpu, dice.some(0.6, [deviceRule(dice)])), ...dice.some(0.3, [request("fpga", [])])];
}

function deviceRule(dice: Dice): Constraint {
  const compared = (key: string, values: string[]) => () =>
    rule(`\${device.attr.${key}}`, dice.pick([...ORDER, ...EQUALITY]), dice.pick(values));
  return dice.pick([
    compared("memory", ["16 GiB", "16GB", "8000 MB", "15.5 GiB", "16", "1 GHz"]),
    compared("clock", ["1.1 GHz", "2000 MHz"]),
    compared("power", ["1 W", "0.07 kW", "70000 mW"]),
    compared("lanes", ["8", "7.5", "many"]),
    compared("ecc", ["true", "F", "1"]),
    () => rule("${device.attr.driver}", "version", ">= 500"),
    () => rule("${device.model}", "regexp", "^A\\d+$"),
    () => rule("${device.attr.ecc}", dice.pick(["is_set", "is_not_set"])),
    () => rule("${device.ids}", "set_contains", dice.pick(["T4-0", "A100-1"])),
  ])();
}
