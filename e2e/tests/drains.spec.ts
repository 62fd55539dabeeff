// The what-if against real drains. `scripts/bench what-if` is the long form.

import { drainPools } from "../differential/drains/round.ts";
import { expectNoSurprise, tally } from "../differential/drains/verdict.ts";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Nomad, RELEASES, binaryOf, service } from "../support/nomad.ts";
import { whatIf } from "../support/what-if.ts";

for (const [place, release] of RELEASES.entries()) {
  test(`a drain on Nomad ${release} does nothing that the what-if did not name`, async ({ lab }) => {
    const settings = { NOMAD: binaryOf(release), ALGORITHM: place % 2 ? "binpack" : "spread" };
    const drains = await drainPools(lab, `${process.env.SEED ?? "ci"}/${release}`, 20, settings, true);
    const seen = tally(drains);
    console.log(release, seen);
    expectNoSurprise(drains);
    for (const topic of ["said fits", "lost work", "hung"] as const) expect(seen[topic], topic).toBeGreaterThan(0);
    expect(seen["false alarms"]).toBeLessThan(drains.length / 4);
  });
}

const CANARY = { Update: { Canary: 1, MinHealthyTime: 0 } };

/** More than `untilUnplaced`: Nomad still waits for capacity for the job. */
async function untilBlocked(nomad: Nomad, job: string): Promise<void> {
  await expect
    .poll(() => nomad.api(`job/${job}/evaluations`))
    .toContainEqual(expect.objectContaining({ Status: "blocked" }));
}

/** The work of `a` fits only on `b`, in place of a canary. That fits only on `c`, in place of `minor`. */
async function canaryInTheWay(lab: Lab, release: string): Promise<Nomad> {
  const nomad = await lab.nomad(0, { NOMAD: binaryOf(release) });
  await lab.join(nomad, { name: "c", memory: 2048 });
  await nomad.deploy(service("shop", 1, 256), 1);
  await nomad.deploy(service("minor", 1, 1500, { job: { Priority: 20 } }), 1);
  await lab.join(nomad, "a");
  await nomad.deploy(service("major", 1, 3500, { job: { Priority: 80 } }), 1);
  await lab.join(nomad, "b");
  await nomad.register(service("shop", 1, 1024, { group: CANARY }));
  await expect.poll(() => nomad.healthy("shop")).toEqual(["b", "c"]);
  await nomad.configure({ PreemptionConfig: { ServiceSchedulerEnabled: true } });
  return nomad;
}

test("on Nomad 1.9.7, an evicted canary stays missing", async ({ lab }) => {
  const nomad = await canaryInTheWay(lab, "1.9.7");
  expect((await whatIf(lab, nomad, "a")).allocations).toMatchObject([
    { job: "shop", canary: true, outcome: "not_replaced" },
    { job: "major", outcome: "moves", to: "b" },
  ]);
  await nomad.drain("a");
  await expect.poll(() => nomad.healthy("major")).toEqual(["b"]);
  await nomad.untilEvaluated();
  expect((await nomad.allocs("shop")).filter((alloc) => alloc.DesiredStatus === "run")).toHaveLength(1);
});

test("on Nomad 1.11.3, an evicted canary is placed again, and evicts in its turn", async ({ lab }) => {
  const nomad = await canaryInTheWay(lab, "1.11.3");
  expect((await whatIf(lab, nomad, "a")).allocations).toMatchObject([
    { job: "minor", outcome: "no_node" },
    { job: "shop", canary: true, outcome: "moves", to: "c" },
    { job: "major", outcome: "moves", to: "b" },
  ]);
  await nomad.drain("a");
  await expect.poll(() => nomad.healthy("shop")).toEqual(["c", "c"]);
  expect(await nomad.healthy("minor")).toEqual([]);
});

test("a blocked canary takes the rack that a drain frees, and another service's capacity", async ({ lab }) => {
  const nomad = await lab.nomad();
  const Constraints = [{ Operand: "distinct_property", LTarget: "${meta.rack}" }];
  await lab.join(nomad, { name: "a", meta: { rack: "r1" } }, { name: "c", memory: 512, meta: { rack: "r2" } });
  await nomad.deploy(service("shop", 2, 256, { group: { Constraints } }), 2);
  await nomad.deploy(service("wiki", 2, 1500), 2);
  await lab.join(nomad, { name: "b", meta: { rack: "r1" } });
  await nomad.register(service("shop", 2, 2000, { group: { Constraints, ...CANARY } }));
  await untilBlocked(nomad, "shop");

  expect((await whatIf(lab, nomad, "a")).allocations).toContainEqual(
    expect.objectContaining({ job: "wiki", at_risk: true }),
  );
  await nomad.drain("a");
  await untilBlocked(nomad, "wiki");
  expect(await nomad.healthy("wiki")).toEqual(["b"]);
});

for (const [tasks, status, outcome, fits] of [
  ["fail", "failed", "failed_version", false],
  ["stall", "pending", "unknown", null],
] as const) {
  test(`a drain in the middle of an update whose tasks ${tasks} takes the service down`, async ({ lab }) => {
    const nomad = await lab.nomad();
    // The drain need not wait for the allocation that the update has replaced.
    const group = { Migrate: { MaxParallel: 2 }, ReschedulePolicy: { Attempts: 0, Unlimited: false } };
    await lab.join(nomad, "a");
    await nomad.deploy(service("shop", 3, 256, { group }), 3);
    await lab.join(nomad, "b");
    await nomad.setEligibility("a", "ineligible");
    await nomad.register(service("shop", 3, 256, { group, job: { Meta: { "lab.tasks": tasks } } }));
    const updated = expect.objectContaining({ JobVersion: 1, NodeName: "b", ClientStatus: status });
    await expect.poll(() => nomad.allocs("shop")).toContainEqual(updated);

    expect(await whatIf(lab, nomad, "a")).toMatchObject({ fits, allocations: [{ outcome }, { outcome }] });
    await nomad.drain("a");
    await expect.poll(() => nomad.healthy("shop")).toEqual(["a"]);
    await nomad.drain("a", -1);
    await expect.poll(() => nomad.healthy("shop")).toEqual([]);
  });
}
