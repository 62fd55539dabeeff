// Compares the what-if with real drains. `scripts/bench what-if` runs a longer version.

import { expectNoMismatch, summarize } from "../differential/drains/compare.ts";
import { drainPools } from "../differential/drains/harness.ts";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Nomad, RELEASES, nomadBinary, service } from "../support/nomad.ts";
import { whatIf } from "../support/what-if.ts";

for (const [index, release] of RELEASES.entries()) {
  test(`a drain on Nomad ${release} does nothing that the what-if did not predict`, async ({ lab }) => {
    const settings = { NOMAD: nomadBinary(release), ALGORITHM: index % 2 ? "binpack" : "spread" };
    const drains = await drainPools(lab, `${process.env.SEED ?? "ci"}/${release}`, 20, settings, true);
    const summary = summarize(drains);
    console.log(release, summary);
    expectNoMismatch(drains);
    for (const outcome of ["predicted to fit", "lost allocations", "hung"] as const)
      expect(summary[outcome], outcome).toBeGreaterThan(0);
    expect(summary["false alarms"]).toBeLessThan(drains.length / 4);
  });
}

const CANARY = { Update: { Canary: 1, MinHealthyTime: 0 } };

/** Waits until the job has a blocked evaluation, which means that Nomad is still waiting for capacity. */
async function waitUntilBlocked(nomad: Nomad, job: string): Promise<void> {
  await expect
    .poll(() => nomad.api(`job/${job}/evaluations`))
    .toContainEqual(expect.objectContaining({ Status: "blocked" }));
}

/**
 * Starts a cluster in which `major` can leave `a` only by preempting a canary on `b`. The canary then fits only on `c`,
 * by preempting `minor`.
 */
async function startClusterWithCanary(lab: Lab, release: string): Promise<Nomad> {
  const nomad = await lab.startNomad(0, { NOMAD: nomadBinary(release) });
  await lab.addNodes(nomad, { name: "c", memory: 2048 });
  await nomad.deploy(service("shop", 1, 256), 1);
  await nomad.deploy(service("minor", 1, 1500, { job: { Priority: 20 } }), 1);
  await lab.addNodes(nomad, "a");
  await nomad.deploy(service("major", 1, 3500, { job: { Priority: 80 } }), 1);
  await lab.addNodes(nomad, "b");
  await nomad.register(service("shop", 1, 1024, { group: CANARY }));
  await expect.poll(() => nomad.healthyNodes("shop")).toEqual(["b", "c"]);
  await nomad.configureScheduler({ PreemptionConfig: { ServiceSchedulerEnabled: true } });
  return nomad;
}

test("on Nomad 1.9.7, a preempted canary stays missing", async ({ lab }) => {
  const nomad = await startClusterWithCanary(lab, "1.9.7");
  expect((await whatIf(lab, nomad, "a")).allocations).toMatchObject([
    { job: "shop", canary: true, outcome: "not_replaced" },
    { job: "major", outcome: "moves", to: "b" },
  ]);
  await nomad.drain("a");
  await expect.poll(() => nomad.healthyNodes("major")).toEqual(["b"]);
  await nomad.waitForEvaluations();
  expect((await nomad.allocs("shop")).filter((alloc) => alloc.DesiredStatus === "run")).toHaveLength(1);
});

test("on Nomad 1.11.3, a preempted canary is placed again, and preempts another job", async ({ lab }) => {
  const nomad = await startClusterWithCanary(lab, "1.11.3");
  expect((await whatIf(lab, nomad, "a")).allocations).toMatchObject([
    { job: "minor", outcome: "no_node" },
    { job: "shop", canary: true, outcome: "moves", to: "c" },
    { job: "major", outcome: "moves", to: "b" },
  ]);
  await nomad.drain("a");
  await expect.poll(() => nomad.healthyNodes("shop")).toEqual(["c", "c"]);
  expect(await nomad.healthyNodes("minor")).toEqual([]);
});

test("a blocked canary takes the rack that a drain frees, and another service's capacity", async ({ lab }) => {
  const nomad = await lab.startNomad();
  const Constraints = [{ Operand: "distinct_property", LTarget: "${meta.rack}" }];
  await lab.addNodes(nomad, { name: "a", meta: { rack: "r1" } }, { name: "c", memory: 512, meta: { rack: "r2" } });
  await nomad.deploy(service("shop", 2, 256, { group: { Constraints } }), 2);
  await nomad.deploy(service("wiki", 2, 1500), 2);
  await lab.addNodes(nomad, { name: "b", meta: { rack: "r1" } });
  await nomad.register(service("shop", 2, 2000, { group: { Constraints, ...CANARY } }));
  await waitUntilBlocked(nomad, "shop");

  expect((await whatIf(lab, nomad, "a")).allocations).toContainEqual(
    expect.objectContaining({ job: "wiki", at_risk: true }),
  );
  await nomad.drain("a");
  await waitUntilBlocked(nomad, "wiki");
  expect(await nomad.healthyNodes("wiki")).toEqual(["b"]);
});

for (const [tasks, status, outcome, fits] of [
  ["fail", "failed", "failed_version", false],
  ["stall", "pending", "unknown", null],
] as const) {
  test(`a drain during an update whose tasks ${tasks} takes the service down`, async ({ lab }) => {
    const nomad = await lab.startNomad();
    // With MaxParallel 2, the drain need not wait for the allocation that the update has replaced.
    const group = { Migrate: { MaxParallel: 2 }, ReschedulePolicy: { Attempts: 0, Unlimited: false } };
    await lab.addNodes(nomad, "a");
    await nomad.deploy(service("shop", 3, 256, { group }), 3);
    await lab.addNodes(nomad, "b");
    await nomad.setEligibility("a", "ineligible");
    await nomad.register(service("shop", 3, 256, { group, job: { Meta: { "lab.tasks": tasks } } }));
    const updated = expect.objectContaining({ JobVersion: 1, NodeName: "b", ClientStatus: status });
    await expect.poll(() => nomad.allocs("shop")).toContainEqual(updated);

    expect(await whatIf(lab, nomad, "a")).toMatchObject({ fits, allocations: [{ outcome }, { outcome }] });
    await nomad.drain("a");
    await expect.poll(() => nomad.healthyNodes("shop")).toEqual(["a"]);
    await nomad.drain("a", -1);
    await expect.poll(() => nomad.healthyNodes("shop")).toEqual([]);
  });
}

test("a drain lets a stalled update stop the last old allocation, on another node", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a");
  await nomad.deploy(service("shop", 2, 256), 2);
  await lab.addNodes(nomad, "b");
  await nomad.setEligibility("a", "ineligible");
  await nomad.register(service("shop", 2, 256, { job: { Meta: { "lab.tasks": "stall" } } }));
  await expect.poll(() => nomad.allocs("shop")).toContainEqual(expect.objectContaining({ NodeName: "b" }));
  await nomad.setEligibility("a", "eligible");
  await expect.poll(() => nomad.healthyNodes("shop")).toEqual(["a"]);

  expect(await whatIf(lab, nomad, "b")).toMatchObject({ downtime: [{ job: "shop" }] });
  await nomad.drain("b", -1);
  await expect.poll(() => nomad.healthyNodes("shop")).toEqual([]);
});
