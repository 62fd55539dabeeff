// Compares a rolling maintenance with `nomad node drain`: on six real clients, and on 40 simulated ones.

import {
  type Procedure,
  byNomadDrain,
  byRunbook,
  expectNoOutageAndBalance,
  restartEveryNode,
} from "../scenarios/rolling-maintenance.ts";
import { Lab, expect, expectExitCode, test } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { START_FIRST, deployStable } from "../support/pins.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

test("six real clients, restarted in turn", async () => {
  const results = [];
  for (const procedure of [byRunbook, byNomadDrain]) {
    const lab = new Lab();
    results.push(await restartEveryNode(lab, procedure).finally(() => lab.close()));
  }
  const [plimsoll, nomad] = results.map(({ probes: { db, ...others }, restartsPerAlloc, perNode }) => {
    const total = (field: "short" | "probes") => Object.values(others).reduce((sum, counts) => sum + counts[field], 0);
    return {
      "failed probes": `${total("short")} of ${total("probes")}`,
      "of the volume's service": `${db.short} of ${db.probes}`,
      "restarts per allocation": restartsPerAlloc.toFixed(2),
      "allocations per node": perNode.join(" "),
    };
  });
  console.table({ "plimsoll maintenance": plimsoll, "nomad node drain": nomad });
  expectNoOutageAndBalance(results[0]);
});

const NODES = Array.from({ length: 40 }, (_, index) => `node-${String(index + 1).padStart(2, "0")}`);
/** Five allocations fill a node, so these take nine tenths of the cluster. */
const SERVICES = Array.from({ length: 120 }, (_, index) => service(`job-${index}`, [1, 1, 3, 1, 2, 1][index % 6], 800));
const NAMES = SERVICES.map(({ ID }) => ID);
const ALLOCS = 180;

const maintain =
  (...flags: string[]): Procedure =>
  async (lab, nomad) => {
    const start = ["maintenance", "start", ...NODES, "--command", "true", "--min-ready-time", "0s", "--yes"];
    expectExitCode(await lab.run([...start, ...flags], nomad.env), 0);
  };

const drainAndRebalance: Procedure = async (lab, nomad) => {
  for (const name of NODES) {
    await nomad.runCli("node", "drain", "-enable", "-yes", await nomad.nodeId(name));
    await nomad.setEligibility(name, "eligible");
    await expect.poll(() => nomad.healthyNodes("agent", ...NAMES)).toHaveLength(NODES.length + ALLOCS);
  }
  const plan = await makePlan(lab, nomad, "--goal", "stacking,balance", "--max-moves", "200", ...START_FIRST);
  expectExitCode(await applyPlan(lab, nomad, plan, "--parallel", "8"), 0);
};

async function countRestarts(lab: Lab, procedure: Procedure): Promise<{ restarts: number; spread: number }> {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread", CONNECTIONS: "0" });
  const fleet = lab.stopOnCleanup(
    nomad.startFleet(
      NODES.map((name) => ({ name, cpu: 4000, memory: 4096 })),
      2_000,
    ),
  );
  await fleet.waitForOutput(/^ready:/m);
  await nomad.deploy(systemJob("agent", 96), NODES.length);
  await deployStable(nomad, ...SERVICES);
  await procedure(lab, nomad);
  const hosts = await nomad.healthyNodes(...NAMES);
  expect(hosts).toHaveLength(ALLOCS);
  const perNode = NODES.map((node) => hosts.filter((host) => host === node).length);
  const restarts = (await nomad.allocs(...NAMES)).length / ALLOCS - 1;
  await nomad.cluster("kill-server");
  return { restarts: Number(restarts.toFixed(2)), spread: Math.max(...perNode) - Math.min(...perNode) };
}

test("40 simulated nodes with a tenth spare", async ({ lab }) => {
  const procedures = [drainAndRebalance, maintain(...START_FIRST), maintain("--accept", "downtime")];
  const [plain, startFirst, stopFirst] = await Promise.all(
    procedures.map((procedure) => countRestarts(lab, procedure)),
  );
  console.table({ "plain drains and a rebalance": plain, "start-first": startFirst, "stop-first": stopFirst });
  for (const { restarts } of [startFirst, stopFirst])
    expect(restarts).toBeLessThanOrEqual(Math.min(1.5, plain.restarts));
});
