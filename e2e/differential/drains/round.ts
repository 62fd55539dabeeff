// Asks the what-if about many pools of one real Nomad, and then really drains them.

import type { WhatIf } from "../../support/contract.ts";
import { type Lab, expect, getJson } from "../../support/fixtures.ts";
import { expectMirrored } from "../../support/mirror.ts";
import { type AllocStub, type Nomad, SECOND, service } from "../../support/nomad.ts";
import type { Env } from "../../support/process.ts";
import { Dice } from "../dice.ts";
import { type Pool, randomPool } from "./pools.ts";
import { type Drain, observe } from "./verdict.ts";

const MARKER = "marker";
const MARKER_NODES = ["marker-a", "marker-b"];

/** `settings` are those of the lab's `cluster`. */
export async function drainPools(lab: Lab, seed: string, count: number, settings: Env, preempts: boolean) {
  const pools = Array.from({ length: count }, (_, index) => randomPool(new Dice(`${seed}/${index}`), `p${index}`));
  const nomad = await lab.nomad(0, settings);
  // Nothing runs on simulated nodes, so there are no jobs to wait for.
  lab.atEnd(() => nomad.cluster("kill-server"));
  await nomad.configure({ PreemptionConfig: { SystemSchedulerEnabled: true, ServiceSchedulerEnabled: preempts } });
  await lab.join(nomad, ...MARKER_NODES, ...pools.flatMap((pool) => pool.nodes));
  await nomad.deploy(service(MARKER, 1, 64), 1);
  const server = await lab.serve(nomad.env);
  await stage(nomad, pools);

  await expectMirrored(lab, server, nomad);
  const [before, answers] = [await allocs(nomad), [] as WhatIf[]];
  for (const { drained } of pools) answers.push(await getJson(`${server.url}/api/v1/what-if?drain=${drained.join()}`));
  await server.child.stop();

  const ids = new Map((await nomad.nodes()).map((node) => [node.Name, node.ID]));
  const drain = async (names: string[], Deadline: number) => {
    await Promise.all(names.map((name) => nomad.api(`node/${ids.get(name)}/drain`, { DrainSpec: { Deadline } })));
  };
  // As the nodes of one what-if would be, if they were lost together.
  for (const name of pools.flatMap(({ drained }) => (drained.length > 1 ? drained : [])))
    await nomad.setEligibility(name, "ineligible");
  for (const { drained } of pools) await drain(drained, 3600 * SECOND);
  await settle(nomad);
  const waiting = await allocs(nomad);
  for (const node of (await nomad.nodes()).filter((node) => node.Drain)) await drain([node.Name], -1);
  await settle(nomad);

  const after = await allocs(nomad);
  return pools.map((pool, index): Drain => {
    const own = (all: AllocStub[]) => all.filter((alloc) => pool.jobs.some((job) => job.ID === alloc.JobID));
    const record = { before: own(before), waiting: own(waiting), after: own(after) };
    return { seed: `${seed}/${index}`, pool, answer: answers[index], record, real: observe(pool, record) };
  });
}

const allocs = (nomad: Nomad) => nomad.api<(AllocStub & { ModifyIndex: number })[]>("allocations?task_states=false");

async function stage(nomad: Nomad, pools: Pool[]): Promise<void> {
  for (const job of pools.flatMap((pool) => pool.jobs)) await nomad.register(job);
  await settle(nomad);
  const updates = pools.flatMap((pool) => pool.updates);
  for (const { job } of updates) await nomad.update(job);
  await settle(nomad);
  for (const { job, then } of updates.filter((update) => update.then)) {
    const latest = () => nomad.api<{ ID: string; Status: string } | null>(`job/${job.ID}/deployment`);
    const deployment = await latest();
    if (deployment?.Status !== "running") continue;
    try {
      await nomad.api(`deployment/${then}/${deployment.ID}`, { DeploymentID: deployment.ID, Pause: true });
    } catch (error) {
      // It can have ended by itself since it was read.
      if ((await latest())?.Status === "running") throw error;
    }
  }
  await settle(nomad);
}

/**
 * Nomad's drainer works in batches, and does not say when it has nothing left to do. So a marker is drained from
 * one node to another, until nothing else has changed in all the time that this took.
 */
async function settle(nomad: Nomad): Promise<void> {
  const state = async () => {
    const others = (await allocs(nomad)).filter((alloc) => alloc.JobID !== MARKER);
    return Math.max(...others.map((alloc) => alloc.ModifyIndex));
  };
  for (let round = 0; round < 100; round++) {
    await nomad.untilEvaluated();
    const before = await state();
    const [from] = await nomad.healthy(MARKER);
    const to = MARKER_NODES.filter((name) => name !== from);
    await nomad.api(`node/${await nomad.nodeId(to[0])}/drain`, { DrainSpec: null, MarkEligible: true });
    await nomad.drain(from);
    await expect.poll(() => nomad.healthy(MARKER), { intervals: [250] }).toEqual(to);
    await nomad.untilEvaluated();
    if ((await state()) === before) return;
  }
  throw new Error("the cluster did not settle");
}
