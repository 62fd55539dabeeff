// Applies a plan for each of the planner's goals on a real Nomad.

import { expect, getJson, test } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { headline, panel, plannedMoves, saveScreenshots, signIn } from "../support/pages.ts";
import { applyPlan, makePlan } from "../support/runs.ts";

const OVER_DATACENTERS = { Spreads: [{ Attribute: "${node.datacenter}", Weight: 100 }] };

test("the rebalance page fixes a cluster with several problems, and keeps its controls in the URL", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad(0, { ALGORITHM: "spread" });
  const old = await lab.addNodes(nomad, { name: "a", class: "fast" }, { name: "b", class: "fast" });
  const distinctHosts = { Operand: "distinct_hosts", RTarget: "true" };
  const fast = { LTarget: "${node.class}", Operand: "=", RTarget: "fast" };
  await Promise.all([
    nomad.deploy(service("shop:web", 4, 400), 4),
    nomad.deploy(service("api", 2, 200, { job: { ...OVER_DATACENTERS, Constraints: [distinctHosts] } }), 2),
    nomad.deploy(service("search", 2, 200, { job: { Constraints: [distinctHosts, fast] } }), 2),
    nomad.deploy(service("queue", 2, 900, { job: { Constraints: [distinctHosts] } }), 2),
    nomad.deploy(service("mail", 2, 700, { job: { Constraints: [distinctHosts] } }), 2),
    nomad.deploy(
      service("db", 2, 100, { job: { Constraints: [distinctHosts] }, group: { Migrate: { MaxParallel: 0 } } }),
      2,
    ),
  ]);
  await old.stop();
  const elsewhere = { class: "fast", datacenter: "dc2" };
  await lab.addNodes(
    nomad,
    { name: "a", class: "fast" },
    "b",
    { name: "c", ...elsewhere },
    { name: "d", ...elsewhere },
  );
  const { url } = await lab.serve(nomad.env);
  const moves = plannedMoves(page);

  await page.goto(`${url}/rebalance`);
  await expect(headline(page)).toHaveText(
    /6 moves spread 2 stacked allocations.*relocate 1 drifted allocation.*within 10% of average/,
  );
  await expect(moves.filter({ hasText: "search" })).toContainText("${node.class}");
  await expect(panel(page, "Not moved")).toContainText(/max_parallel = 0.*db/);
  await saveScreenshots(page, "plan-every-goal");

  await test.step("changing any control makes a new plan", async () => {
    await page.getByRole("checkbox", { name: /^Balance/ }).click();
    await expect(page).toHaveURL(`${url}/rebalance?goal=coverage%2Cunblock%2Cstacking%2Cdrift`);
    await expect(moves).toHaveCount(4);
    await moves
      .filter({ hasText: "search" })
      .getByRole("link", { name: /^Exclude search/ })
      .click();
    await expect(panel(page, "Unmet goals")).toContainText("is excluded from this plan");
    await page
      .getByRole("img", { name: /^Progress towards the goals: after 3 moves/ })
      .click({ position: { x: 260, y: 100 } });
    await expect(page).toHaveURL(/max_moves=1&exclude=default%2Fsearch/);
    await page.reload();
    await expect(moves).toHaveCount(1);
    await page.getByText("Scope and limits").click();
    await saveScreenshots(page, "plan-narrowed");
    await page.getByLabel("Datacenter").fill("dc9");
    await page.getByRole("button", { name: "Plan again" }).click();
    await expect(page.locator(".lead")).toContainText(/No node is in the datacenter “dc9”.*dc1 and dc2/);
    await saveScreenshots(page, "plan-refused");
    await page.getByRole("link", { name: "Reset" }).click();
    await expect(moves).toHaveCount(6);
  });

  const scoped = await makePlan(lab, nomad, "--goal", "stacking", "--namespace", "shop", "--max-moves", "1");
  expect(scoped.moves).toMatchObject([{ job: "web", goal: "stacking" }]);
  expect(await getJson(`${url}/api/v1/plan?goal=stacking&namespace=shop&max_moves=1`)).toEqual(scoped);

  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: "Move 6 allocations" }).click();
  await expect(headline(page)).toHaveText(/^Done/, { timeout: 120_000 });
  await saveScreenshots(page, "run-every-goal");
  expect(await nomad.healthyNodes("web")).toEqual(["a", "b", "c", "d"]);
  expect((await nomad.healthyNodes("api")).join()).toMatch(/^[ab],[cd]$/);
  expect((await nomad.healthyNodes("search")).join()).toMatch(/^a,[cd]$/);
  expect(await nomad.healthyNodes("db")).toEqual(["a", "b"]);
  expect(await nomad.ineligibleNodes()).toEqual([]);
  await page.getByRole("link", { name: "Rebalance" }).click();
  await expect(headline(page)).toHaveText("Nothing to move");
  await saveScreenshots(page, "plan-nothing");
});

for (const ALGORITHM of ["spread", "binpack"]) {
  test(`under ${ALGORITHM}, an allocation with an affinity or a spread is placed on the predicted node`, async ({
    lab,
  }) => {
    const nomad = await lab.startNomad(0, { ALGORITHM });
    await lab.addNodes(nomad, { name: "first", memory: 16384 });
    const redAffinity = { LTarget: "${node.class}", Operand: "=", RTarget: "red", Weight: 30 };
    const targets = [
      { Value: "dc1", Percent: 25 },
      { Value: "dc2", Percent: 75 },
    ];
    const unevenSpread = { Spreads: [{ ...OVER_DATACENTERS.Spreads[0], SpreadTarget: targets }] };
    await Promise.all([
      nomad.deploy(service("fond", 4, 500, { job: { Affinities: [redAffinity] } }), 4),
      nomad.deploy(service("even", 4, 700, { job: OVER_DATACENTERS }), 4),
      nomad.deploy(
        service("both", 4, 300, { job: { ...unevenSpread, Affinities: [{ ...redAffinity, Weight: -50 }] } }),
        4,
      ),
    ]);
    const others = Array.from({ length: 9 }, (_, number) => ({
      name: `n${number}`,
      memory: 3000 + 777 * number,
      datacenter: `dc${1 + (number % 2)}`,
      class: number % 3 ? "" : "red",
    }));
    await lab.addNodes(nomad, ...others);

    let unfenced = 0;
    for (;;) {
      const next = await makePlan(lab, nomad, "--goal", "stacking", "--max-moves", "1");
      if (next.moves.length === 0) break;
      const [{ job, to, chance_of_to, choices, fence }] = next.moves;
      expect(await applyPlan(lab, nomad, next)).toMatchObject({ code: 0 });
      expect(chance_of_to).toBe(1);
      expect(await nomad.healthyNodes(job)).toEqual(expect.arrayContaining([to]));
      unfenced += Number(choices > 1 && fence.length === 1);
    }
    expect(unfenced, "moves whose node was Nomad's own choice").toBeGreaterThanOrEqual(5);
  });
}

test("under binpack, balance is off with a note, and the pack goal empties nodes", async ({ lab }) => {
  const nomad = await lab.startNomad();
  await lab.addNodes(nomad, "a", "b");
  const distinctHosts = { job: { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] } };
  await nomad.deploy(service("web", 2, 2000, distinctHosts), 2);
  await lab.addNodes(nomad, "c", "d");
  for (const name of ["a", "b"]) await nomad.setEligibility(name, "ineligible");
  await nomad.deploy(service("api", 2, 500, distinctHosts), 2);
  for (const name of ["a", "b"]) await nomad.setEligibility(name, "eligible");
  await nomad.deploy(systemJob("agent", 100), 4);
  expect(await makePlan(lab, nomad)).toMatchObject({
    goals: ["coverage", "unblock", "stacking", "drift"],
    moves: [],
    notes: [expect.stringContaining("uneven load is intended")],
  });

  expect((await makePlan(lab, nomad, "--goal", "pack")).empty, "one node is kept as headroom").toHaveLength(1);
  const packing = await makePlan(lab, nomad, "--goal", "pack", "--no-headroom");
  expect(packing).toMatchObject({ empty: ["c", "d"], moves: [{ job: "api" }, { job: "api" }] });
  expect(await applyPlan(lab, nomad, packing)).toMatchObject({ code: 0 });
  expect(await nomad.healthyNodes("api")).toEqual(["a", "b"]);
});

test("a single-allocation service moves only with consent, which is asked for again when the plan is applied", async ({
  lab,
  page,
}) => {
  const nomad = await lab.startNomad(0, { PREEMPT: "false" });
  await lab.addNodes(nomad, "full", "crowded");
  const preferring = (node: string) => ({
    Affinities: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: node, Weight: 100 }],
  });
  await nomad.deploy(service("ledger", 1, 4000, { job: preferring("full") }), 1);
  await nomad.deploy(service("wiki", 1, 4000, { job: preferring("crowded") }), 1);
  await lab.addNodes(nomad, { name: "spare", memory: 9000 });
  await nomad.deploy(systemJob("agent", 256), 1);

  expect((await lab.run(["plan"], nomad.env)).stdout).toContain(
    "To accept that (downtime): --allow 'default/wiki.main[0]'",
  );
  const savedPlan = await makePlan(lab, nomad, "--allow", "wiki.main[0]");
  expect(savedPlan.moves).toMatchObject([{ job: "wiki", consent: ["downtime"] }]);
  const stripped = { ...savedPlan, moves: savedPlan.moves.map((move) => ({ ...move, consent: [] })) };
  expect(await applyPlan(lab, nomad, savedPlan)).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("Skipping a move without consent"),
  });
  expect(await applyPlan(lab, nomad, stripped)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("a move means downtime"),
  });
  expect(await nomad.allocs("wiki")).toHaveLength(1);
  expect(await applyPlan(lab, nomad, savedPlan, "--allow", "wiki.main[0]")).toMatchObject({ code: 0 });

  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance`);
  await expect(headline(page)).toHaveText("Freeing capacity for agent on full needs your consent");
  await saveScreenshots(page, "plan-consent");
  await panel(page, "Gaps that stay open").getByText("Allow one to move").click();
  await panel(page, "Gaps that stay open").getByRole("link", { name: "Allow ledger.main[0] to move downtime" }).click();
  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  const confirm = page.getByRole("button", { name: "Move 1 allocation" });
  await expect(confirm).toBeDisabled();
  await saveScreenshots(page, "plan-consent-dialog");
  await page.getByLabel("To accept that, type ledger").fill("ledger");
  await confirm.click();
  await expect(headline(page)).toHaveText("Done: agent now runs on full");
  expect(await nomad.healthyNodes("ledger")).toEqual(["spare"]);
});

test("the preview warns about a blocked job that could use the freed capacity", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  const onFull = { LTarget: "${node.unique.name}", Operand: "=", RTarget: "full" };
  await nomad.register(service("rival", 1, 1000, { job: { Constraints: [onFull] } }));
  await expect
    .poll(async () => (await makePlan(lab, nomad, "--goal", "coverage")).warnings)
    .toEqual(["rival is blocked, and may take the capacity that this plan frees on full."]);
});
