// Compares the nodes that replacements are placed on with the nodes that the plan predicted.

import type { MoveResult, Plan } from "../support/api-types.ts";
import { type Lab, expect, getJson, waitUntilReady } from "../support/fixtures.ts";
import { type AllocStub, type Nomad, service } from "../support/nomad.ts";
import { runToEnd } from "../support/runs.ts";
import { quantile } from "../support/stats.ts";
import { expectNoViolations } from "./referee.ts";

/** The cluster is small enough that the default fence limit covers all other nodes. */
const NODES = 60;
const FILLED_NODES = 20;
const MOVES_PER_PLAN = 10;

export interface PlacementAccuracy {
  moves: number;
  /** Each pair is a fraction from 0 to 1: as predicted by the plans, and as observed. */
  acceptable: [number, number];
  onPreviewedNode: [number, number];
  fenceNodes: number;
  fenceMillis: number;
}

/** Starts a cluster with all allocations on a third of the nodes. Sizes vary, so that no two nodes score the same. */
async function startCrowdedCluster(lab: Lab, ALGORITHM: string, jobs: number): Promise<Nomad> {
  const nomad = await lab.startNomad(0, { ALGORITHM });
  lab.onCleanup(() => nomad.cluster("stop-server"));
  const nodes = Array.from({ length: NODES }, (_, number) => ({
    name: `n${number}`,
    cpu: 200 * jobs + 97 * ((number * 7) % 23),
    memory: 300 * jobs + 61 * ((number * 11) % 29),
  }));
  await lab.stopOnCleanup(nomad.startFleet(nodes.slice(0, FILLED_NODES), 3000)).waitForOutput(/^ready:/m);
  const job = (number: number) => service(`job-${number}`, 12, 260 + 20 * (number % 12));
  await Promise.all(Array.from({ length: jobs }, (_, number) => nomad.deploy(job(number), 12)));
  await lab.stopOnCleanup(nomad.startFleet(nodes.slice(FILLED_NODES), 3000)).waitForOutput(/^ready:/m);
  return nomad;
}

/** Applies balance plans until `minMoves` exact or likely moves have been made. */
export async function measurePlacementAccuracy(
  lab: Lab,
  algorithm: string,
  exact: boolean,
  minMoves: number,
): Promise<PlacementAccuracy> {
  const nomad = await startCrowdedCluster(lab, algorithm, Math.max(10, Math.ceil(minMoves / 4)));
  const { url } = await lab.serve(nomad.env);
  const results: MoveResult[] = [];
  await waitUntilReady(url);
  while (results.length < minMoves) {
    const plan = await getJson<Plan>(
      `${url}/api/v1/plan?goal=balance&tolerance=3&max_moves=${MOVES_PER_PLAN}&exact=${exact}`,
    );
    expect(plan.moves.length, `moves to make after ${results.length}`).toBeGreaterThan(0);
    const { moves } = await expectNoViolations(nomad, plan, () => runToEnd(url, plan));
    const allocs = new Map((await nomad.api<AllocStub[]>("allocations")).map((alloc) => [alloc.ID, alloc]));
    const actual = moves.map(({ id }) => allocs.get(allocs.get(id)?.NextAllocation ?? "")?.NodeName ?? null);
    expect(moves.map((move) => move.landed)).toEqual(actual);
    results.push(...moves.filter((move) => move.landed !== null && move.exact === exact));
    await expect.poll(async () => (await getJson<Plan>(`${url}/api/v1/plan?goal=drift`)).pinned).toEqual([]);
  }
  expect(await nomad.ineligibleNodes()).toEqual([]);
  const mean = (of: (move: MoveResult) => number | boolean) =>
    results.reduce((sum, move) => sum + Number(of(move)), 0) / results.length;
  const median = (part: "nodes" | "millis") =>
    quantile(
      results.map((move) => move.fence?.[part] ?? NaN),
      0.5,
    );
  return {
    moves: results.length,
    acceptable: [
      mean((move) => move.chance),
      mean(({ landing }) => landing === "previewed" || landing === "acceptable"),
    ],
    onPreviewedNode: [mean((move) => move.chance_of_to), mean((move) => move.landed === move.to)],
    fenceNodes: median("nodes"),
    fenceMillis: median("millis"),
  };
}
