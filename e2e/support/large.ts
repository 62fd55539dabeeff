// A real server with varied simulated nodes, and about 20 allocations for each.

import { join } from "node:path";
import { type Lab, expect } from "./fixtures.ts";
import { LAB, type Nomad } from "./nomad.ts";
import { Child } from "./process.ts";

export async function variedNodes(count = 1000): Promise<object[]> {
  return JSON.parse((await new Child(join(LAB, "fleet"), ["--nodes", `${count}`, "--dump"]).ended).stdout) as object[];
}

export async function play(lab: Lab, nomad: Nomad, nodes: object[]): Promise<void> {
  // Stopping each job first would take longer than the measurement.
  lab.atEnd(() => nomad.cluster("stop-server"));
  await lab.own(nomad.fleet(nodes, 3000)).printed(/^ready:/m);
}

export async function fill(nomad: Nomad, nodes = 1000): Promise<void> {
  const size = ["--allocs", `${20 * nodes}`, "--jobs", `${Math.round(0.3 * nodes)}`];
  const loaded = await new Child(join(LAB, "workload"), [nomad.address, ...size]).ended;
  expect(loaded.code, loaded.stderr).toBe(0);
}

/** Under `spread`, with 15% of the nodes empty, as those are that are new or have been drained. */
export async function lopsided(lab: Lab, count = 1000): Promise<Nomad> {
  const [nomad, nodes] = [await lab.nomad(0, { ALGORITHM: "spread" }), await variedNodes(count)];
  await play(lab, nomad, nodes.slice(0, 0.85 * count));
  await fill(nomad, count);
  await play(lab, nomad, nodes.slice(0.85 * count));
  const isQuiet = async () => (await nomad.api<[]>('evaluations?namespace=*&filter=Status=="pending"')).length === 0;
  const isStarted = async () => (await nomad.allocs("node-exporter")).every((a) => a.ClientStatus === "running");
  await expect.poll(async () => (await isQuiet()) && (await isStarted()), { timeout: 300_000 }).toBe(true);
  return nomad;
}

/** As `fleet --nodes 1000` and `workload --allocs 20000 --jobs 300` leave it. */
export async function thousand(lab: Lab): Promise<Nomad> {
  const nomad = await lab.nomad();
  await play(lab, nomad, await variedNodes());
  await fill(nomad);
  return nomad;
}
