// Restarts six real clients in turn while their services are probed: by the runbook, or with `nomad node drain`.

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Lab, PLIMSOLL, expect, expectExitCode } from "../support/fixtures.ts";
import { LAB_DIR, type Nomad, systemJob } from "../support/nomad.ts";
import { deployStable } from "../support/pins.ts";
import { type ProbeCounts, probeDuring, webService } from "../support/probes.ts";
import { Child, ROOT } from "../support/process.ts";

const NODES = [1, 2, 3, 4, 5, 6].map((number) => `node-0${number}`);
const PROBE_INTERVAL_MS = 250;
const MEMORY = 400;
const VOLUME = { Volumes: { data: { Name: "data", Type: "host", Source: "data" } } };
const SERVICES = [
  webService("db", 1, MEMORY, VOLUME),
  ...["auth", "mail", "queue", "search", "wiki"].map((name) => webService(name, 1, MEMORY)),
  ...["api", "web"].map((name) => webService(name, 3, MEMORY)),
];
const NAMES = SERVICES.map(({ ID }) => ID);
const ALLOCS = 12;

export interface MaintenanceResult {
  probes: Record<string, ProbeCounts>;
  restartsPerAlloc: number;
  /** The number of service allocations on each node, at the end. */
  perNode: number[];
}

export type Procedure = (lab: Lab, nomad: Nomad) => Promise<void>;

/** Runs the command in the runbook, with a `patch-node` that restarts the client. */
export const byRunbook: Procedure = async (lab, nomad) => {
  const runbook = /## Upgrading[^]*?```sh\n([^]*?)\n```/.exec(
    readFileSync(join(ROOT, "docs/runbooks.md"), "utf8"),
  )?.[1];
  const restart = 'for action in stop start; do "$CLUSTER" $action-node "$DIR" "${PLIMSOLL_NODE_NAME#node-0}"; done';
  writeFileSync(join(lab.dir, "patch-node"), `#!/bin/sh\n${restart}\necho "Patched $PLIMSOLL_NODE_NAME."`, {
    mode: 0o755,
  });
  const script = `cd "$WORK" && ${runbook} --allow db --min-ready-time 1s --yes`;
  const paths = { CLUSTER: join(LAB_DIR, "cluster"), DIR: nomad.dir, WORK: lab.dir };
  const env = { ...nomad.env, ...paths, PATH: `${dirname(PLIMSOLL)}:${process.env.PATH}` };
  const result = await lab.stopOnCleanup(new Child("bash", ["-c", script], env)).exited;
  expectExitCode(result, 0);
  expect(result.stdout.match(/(?<=^Patched ).*(?=\.)/gm)).toEqual(NODES);
};

export const byNomadDrain: Procedure = async (_, nomad) => {
  for (const [index, name] of NODES.entries()) {
    await nomad.runCli("node", "drain", "-enable", "-yes", await nomad.nodeId(name));
    for (const action of ["stop-node", "start-node"]) await nomad.cluster(action, `${index + 1}`);
    await nomad.setEligibility(name, "eligible");
    await expect.poll(() => nomad.healthyNodes(...NAMES), { timeout: 120_000 }).toHaveLength(ALLOCS);
    await expect.poll(() => nomad.healthyNodes("agent"), { timeout: 120_000 }).toEqual(NODES);
  }
};

export async function restartEveryNode(lab: Lab, procedure: Procedure): Promise<MaintenanceResult> {
  // Slow probes overlap, so they need more connections than Nomad allows by default.
  const nomad = await lab.startNomad(NODES.length - 1, { ALGORITHM: "spread", CONNECTIONS: "0" });
  const path = join(nomad.dir, "volume");
  mkdirSync(path);
  writeFileSync(join(nomad.dir, "extra-6.hcl"), `client {\n  host_volume "data" { path = "${path}" }\n}`);
  await nomad.cluster("start-node", "6");
  await nomad.deploy(systemJob("agent", 32), NODES.length);
  await deployStable(nomad, ...SERVICES);

  const counts = await probeDuring(nomad, SERVICES, PROBE_INTERVAL_MS, () => procedure(lab, nomad));
  const hosts = await nomad.healthyNodes(...NAMES);
  expect(hosts).toHaveLength(ALLOCS);
  expect(await nomad.healthyNodes("agent")).toEqual(NODES);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  return {
    probes: Object.fromEntries(NAMES.map((name, index) => [name, counts[index]])),
    restartsPerAlloc: (await nomad.allocs(...NAMES)).length / ALLOCS - 1,
    perNode: NODES.map((node) => hosts.filter((host) => host === node).length),
  };
}

/** The volume's service must fail some probes, or the probes would prove nothing about the others. */
export function expectNoOutageAndBalance({ probes, perNode }: MaintenanceResult): void {
  expect(NAMES.filter((name) => probes[name].short > 0)).toEqual(["db"]);
  expect(Math.max(...perNode) - Math.min(...perNode), perNode.join(" ")).toBeLessThan(2);
}
