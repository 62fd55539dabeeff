// Builds large clusters: a real Nomad server with varied simulated nodes, and about 20 allocations for each node.

import { join } from "node:path";
import { type Lab, expect } from "./fixtures.ts";
import { LAB_DIR, type Nomad } from "./nomad.ts";
import { Child } from "./process.ts";

export async function generateNodes(count = 1000): Promise<object[]> {
  return JSON.parse(
    (await new Child(join(LAB_DIR, "fleet"), ["--nodes", `${count}`, "--dump"]).exited).stdout,
  ) as object[];
}

/** Simulates these nodes for long enough to run a benchmark. */
export async function simulateNodes(lab: Lab, nomad: Nomad, nodes: object[]): Promise<void> {
  // Stop the server first, because stopping each job would take longer than the measurement.
  lab.onCleanup(() => nomad.cluster("stop-server"));
  await lab.stopOnCleanup(nomad.startFleet(nodes, 3000)).waitForOutput(/^ready:/m);
}

export async function loadWorkload(nomad: Nomad, nodes = 1000, ...shapes: string[]): Promise<void> {
  const size = ["--allocs", `${20 * nodes}`, "--jobs", `${Math.round(0.3 * nodes)}`];
  const loaded = await new Child(join(LAB_DIR, "workload"), [nomad.address, ...size, ...shapes]).exited;
  expect(loaded.code, loaded.stderr).toBe(0);
}

/** Starts a cluster that uses `spread` and has 15% of its nodes empty, as if they were new or had been drained. */
export async function startImbalancedCluster(lab: Lab, count = 1000): Promise<Nomad> {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread" });
  const nodes = await generateNodes(count);
  await simulateNodes(lab, nomad, nodes.slice(0, 0.85 * count));
  await loadWorkload(nomad, count);
  await simulateNodes(lab, nomad, nodes.slice(0.85 * count));
  const isQuiet = async () => (await nomad.api<[]>('evaluations?namespace=*&filter=Status=="pending"')).length === 0;
  const isStarted = async () => (await nomad.allocs("node-exporter")).every((a) => a.ClientStatus === "running");
  await expect.poll(async () => (await isQuiet()) && (await isStarted()), { timeout: 300_000 }).toBe(true);
  return nomad;
}

/** Starts a cluster of 1,000 nodes, with 20,000 allocations of 300 jobs. */
export async function startThousandNodes(lab: Lab): Promise<Nomad> {
  // Several servers on one address need more connections than Nomad allows by default.
  const nomad = await lab.startNomad(0, { CONNECTIONS: "0" });
  await simulateNodes(lab, nomad, await generateNodes());
  await loadWorkload(nomad);
  return nomad;
}

/** Starts 1,000 nodes with about 20,000 allocations, in the shapes that real clusters have. */
export async function startUntidyCluster(lab: Lab): Promise<Nomad> {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread", CONNECTIONS: "0" });
  await simulateNodes(lab, nomad, await generateNodes());
  const shapes = ["--singles=4000", "--dispatched=3000", "--system-jobs=40", "--namespaces=200", "--seconds=1200"];
  await loadWorkload(nomad, 1000, ...shapes);
  return nomad;
}
