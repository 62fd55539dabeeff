// Makes many start-first moves among simulated nodes, and compares what Nomad did with the plan.

import { type Lab, expect, expectExitCode } from "../support/fixtures.ts";
import { simulateNodes } from "../support/large-cluster.ts";
import { type AllocStub, type NodeStub, type Nomad, service, systemJob } from "../support/nomad.ts";
import { START_FIRST, type StoredJob, specification, waitUntilStable } from "../support/pins.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

const PARALLEL_JOBS = 8;
/** The counts of the jobs' groups, in turn. */
const COUNTS = [1, 2, 3, 5, 8, 13];

export interface ScaleResult {
  moves: number;
  pins: number;
  onPreviewedNode: number;
  /** The allocations that were not in the plan. None of them was stopped. */
  untouched: number;
  seconds: number;
}

const isLive = (alloc: AllocStub) => alloc.DesiredStatus === "run" && alloc.ClientStatus === "running";
const allAllocs = (nomad: Nomad) => nomad.api<AllocStub[]>("allocations?task_states=false");

/** Any change of a node's eligibility changes its `ModifyIndex`. */
async function nodeIndexes(nomad: Nomad): Promise<Record<string, number>> {
  const nodes = await nomad.api<(NodeStub & { ModifyIndex: number })[]>("nodes");
  return Object.fromEntries(nodes.map((node) => [node.Name, node.ModifyIndex]));
}

/** Starts a cluster whose services fill a tenth of the nodes. A system job runs on all of them. */
async function startCrowdedCluster(lab: Lab, ALGORITHM: string, size: number): Promise<[Nomad, StoredJob[]]> {
  const nomad = await lab.startNomad(0, { ALGORITHM, CONNECTIONS: "0" });
  const nodes = Array.from({ length: size }, (_, number) => ({
    name: `n${number}`,
    cpu: 4000 + 97 * ((number * 7) % 23),
    memory: 4096 + 61 * ((number * 11) % 29),
  }));
  const filled = size / 10;
  await simulateNodes(lab, nomad, nodes.slice(0, filled));
  await nomad.deploy(systemJob("agent", 64), filled);
  const jobs = Array.from({ length: filled }, (_, number) =>
    service(`job-${number}`, COUNTS[number % COUNTS.length], 400 + 20 * (number % 11)),
  );
  for (const job of jobs) await nomad.register(job);
  const stored = [];
  for (const job of jobs) stored.push(await waitUntilStable(nomad, job));
  await simulateNodes(lab, nomad, nodes.slice(filled));
  const agents = async () => (await allAllocs(nomad)).filter((alloc) => alloc.JobID === "agent" && isLive(alloc));
  await expect.poll(async () => (await agents()).length, { timeout: 300_000 }).toBe(size);
  return [nomad, stored];
}

export async function moveAtScale(lab: Lab, algorithm: string, size: number, moves: number): Promise<ScaleResult> {
  const [nomad, jobs] = await startCrowdedCluster(lab, algorithm, size);
  const nodesBefore = await nodeIndexes(nomad);
  const before = await allAllocs(nomad);
  const plan = await makePlan(lab, nomad, "--goal", "stacking,balance", "--max-moves", `${moves}`, ...START_FIRST);
  expect(plan.moves.map(({ method }) => method)).toEqual(Array(moves).fill("start-first"));

  const started = performance.now();
  expectExitCode(await applyPlan(lab, nomad, plan, ...START_FIRST, "--parallel", `${PARALLEL_JOBS}`), 0);
  const seconds = Math.round((performance.now() - started) / 1000);

  const after = await allAllocs(nomad);
  const oldIds = new Set(before.map(({ ID }) => ID));
  const stopped = after.filter((alloc) => !isLive(alloc)).map(({ ID }) => ID);
  expect(stopped.sort(), "the stopped allocations").toEqual(plan.moves.map(({ alloc }) => alloc).sort());
  const placed = after.filter(({ ID }) => !oldIds.has(ID)).map(({ JobID, NodeName }) => `${JobID} on ${NodeName}`);
  const previewed = plan.moves.map(({ job, to }) => `${job} on ${to}`);
  expect(placed.sort(), "the new allocations").toEqual(previewed.sort());
  expect(await nodeIndexes(nomad), "the last change of each node").toEqual(nodesBefore);
  for (const job of jobs) expect(specification(await waitUntilStable(nomad, job))).toEqual(specification(job));
  return {
    moves: plan.moves.length,
    pins: new Set(plan.moves.map(({ pin }) => pin)).size,
    onPreviewedNode: placed.filter((place, number) => place === previewed[number]).length,
    untouched: after.filter((alloc) => oldIds.has(alloc.ID) && isLive(alloc)).length,
    seconds,
  };
}
