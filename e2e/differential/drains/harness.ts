// Runs the what-if for many node pools of one real Nomad, and then really drains those pools.

import type { WhatIf } from "../../support/api-types.ts";
import { type Lab, expect, getJson } from "../../support/fixtures.ts";
import { expectMirrored } from "../../support/mirror.ts";
import { type AllocStub, type Nomad, SECOND, service } from "../../support/nomad.ts";
import type { Env } from "../../support/process.ts";
import { Rng } from "../../support/rng.ts";
import { type Drain, observe } from "./compare.ts";
import { type Pool, randomPool } from "./pools.ts";

const MARKER = "marker";
const MARKER_NODES = ["marker-a", "marker-b"];

/** Drains `count` random pools, and returns each prediction and outcome. `e2e/lab/cluster` lists the settings. */
export async function drainPools(lab: Lab, seed: string, count: number, settings: Env, preempts: boolean) {
  const pools = Array.from({ length: count }, (_, index) => randomPool(new Rng(`${seed}/${index}`), `p${index}`));
  const nomad = await lab.startNomad(0, settings);
  // Simulated nodes run no real tasks, so clean-up need not wait for jobs to stop.
  lab.onCleanup(() => nomad.cluster("kill-server"));
  await nomad.configureScheduler({
    PreemptionConfig: { SystemSchedulerEnabled: true, ServiceSchedulerEnabled: preempts },
  });
  await lab.addNodes(nomad, ...MARKER_NODES, ...pools.flatMap((pool) => pool.nodes));
  await nomad.deploy(service(MARKER, 1, 64), 1);
  const server = await lab.serve(nomad.env);
  await deployPools(nomad, pools);

  await expectMirrored(lab, server, nomad);
  const before = await listAllocs(nomad);
  const predictions: WhatIf[] = [];
  for (const { drained } of pools)
    predictions.push(await getJson(`${server.url}/api/v1/what-if?drain=${drained.join()}`));
  await server.child.stop();

  const ids = new Map((await nomad.nodes()).map((node) => [node.Name, node.ID]));
  const drain = async (names: string[], Deadline: number) => {
    await Promise.all(names.map((name) => nomad.api(`node/${ids.get(name)}/drain`, { DrainSpec: { Deadline } })));
  };
  // The what-if assumes that its nodes go at the same time, so none of them may receive the others' allocations.
  for (const name of pools.flatMap(({ drained }) => (drained.length > 1 ? drained : [])))
    await nomad.setEligibility(name, "ineligible");
  for (const { drained } of pools) await drain(drained, 3600 * SECOND);
  await waitUntilSettled(nomad);
  const waiting = await listAllocs(nomad);
  for (const node of (await nomad.nodes()).filter((node) => node.Drain)) await drain([node.Name], -1);
  await waitUntilSettled(nomad);

  const after = await listAllocs(nomad);
  return pools.map((pool, index): Drain => {
    const inPool = (all: AllocStub[]) => all.filter((alloc) => pool.jobs.some((job) => job.ID === alloc.JobID));
    const allocs = { before: inPool(before), waiting: inPool(waiting), after: inPool(after) };
    return { seed: `${seed}/${index}`, pool, prediction: predictions[index], allocs, actual: observe(pool, allocs) };
  });
}

const listAllocs = (nomad: Nomad) =>
  nomad.api<(AllocStub & { ModifyIndex: number })[]>("allocations?task_states=false");

async function deployPools(nomad: Nomad, pools: Pool[]): Promise<void> {
  for (const job of pools.flatMap((pool) => pool.jobs)) await nomad.register(job);
  await waitUntilSettled(nomad);
  const updates = pools.flatMap((pool) => pool.updates);
  for (const { job } of updates) await nomad.update(job);
  await waitUntilSettled(nomad);
  for (const { job, then } of updates.filter((update) => update.then)) {
    const latest = () => nomad.api<{ ID: string; Status: string } | null>(`job/${job.ID}/deployment`);
    const deployment = await latest();
    if (deployment?.Status !== "running") continue;
    try {
      await nomad.api(`deployment/${then}/${deployment.ID}`, { DeploymentID: deployment.ID, Pause: true });
    } catch (error) {
      // The deployment may have ended by itself since it was read.
      if ((await latest())?.Status === "running") throw error;
    }
  }
  await waitUntilSettled(nomad);
}

/**
 * Waits until the cluster stops changing. Nomad's drainer works in batches, and does not report when it is idle. So
 * this drains a marker job from one node to another, until nothing else changes during one such drain.
 */
async function waitUntilSettled(nomad: Nomad): Promise<void> {
  const lastModifyIndex = async () => {
    const others = (await listAllocs(nomad)).filter((alloc) => alloc.JobID !== MARKER);
    return Math.max(...others.map((alloc) => alloc.ModifyIndex));
  };
  for (let round = 0; round < 100; round++) {
    await nomad.waitForEvaluations();
    const before = await lastModifyIndex();
    const [from] = await nomad.healthyNodes(MARKER);
    const to = MARKER_NODES.filter((name) => name !== from);
    await nomad.api(`node/${await nomad.nodeId(to[0])}/drain`, { DrainSpec: null, MarkEligible: true });
    await nomad.drain(from);
    const wasNoticed = await wakeDrainerIfNeeded(nomad, from);
    await expect.poll(() => nomad.healthyNodes(MARKER), { intervals: [250] }).toEqual(to);
    await nomad.waitForEvaluations();
    if (wasNoticed && (await lastModifyIndex()) === before) return;
  }
  throw new Error("the cluster did not settle");
}

/**
 * Nomad's drainer misses a drain that starts while it commits a batch, until an allocation of a draining job changes.
 * Returns true if it moves the marker by itself. Otherwise this stops the marker, which is such a change.
 */
async function wakeDrainerIfNeeded(nomad: Nomad, node: string): Promise<boolean> {
  const left = async () =>
    (await nomad.allocs(MARKER)).filter((alloc) => alloc.NodeName === node && alloc.DesiredStatus === "run");
  try {
    await expect.poll(left, { intervals: [250], timeout: 10_000 }).toEqual([]);
    return true;
  } catch {
    for (const { ID } of await left()) await nomad.api(`allocation/${ID}/stop`, {});
    return false;
  }
}
