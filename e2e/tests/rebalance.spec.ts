// Every goal of the planner, carried out on a real Nomad.

import { expect, getJson, test } from "../support/fixtures.ts";
import { service, system } from "../support/nomad.ts";
import { headline, panel, screenshots, signIn } from "../support/pages.ts";
import { apply, plan } from "../support/runs.ts";

const OVER_DATACENTERS = { Spreads: [{ Attribute: "${node.datacenter}", Weight: 100 }] };

test("a drifted cluster is mended from the page, whose controls are in its address", async ({ lab, page }) => {
  const nomad = await lab.nomad(0, { ALGORITHM: "spread" });
  const old = await lab.join(nomad, { name: "a", class: "fast" }, { name: "b", class: "fast" });
  const apart = { Operand: "distinct_hosts", RTarget: "true" };
  const fast = { LTarget: "${node.class}", Operand: "=", RTarget: "fast" };
  await Promise.all([
    nomad.deploy(service("shop:web", 4, 400), 4),
    nomad.deploy(service("api", 2, 200, { job: { ...OVER_DATACENTERS, Constraints: [apart] } }), 2),
    nomad.deploy(service("search", 2, 200, { job: { Constraints: [apart, fast] } }), 2),
    nomad.deploy(service("queue", 2, 900, { job: { Constraints: [apart] } }), 2),
    nomad.deploy(service("mail", 2, 700, { job: { Constraints: [apart] } }), 2),
    nomad.deploy(service("db", 2, 100, { job: { Constraints: [apart] }, group: { Migrate: { MaxParallel: 0 } } }), 2),
  ]);
  await old.stop();
  const elsewhere = { class: "fast", datacenter: "dc2" };
  await lab.join(nomad, { name: "a", class: "fast" }, "b", { name: "c", ...elsewhere }, { name: "d", ...elsewhere });
  const { url } = await lab.serve(nomad.env);
  const moves = panel(page, "Moves").getByRole("listitem");

  await page.goto(`${url}/rebalance`);
  await expect(headline(page)).toHaveText(/6 moves separate 2 stacked copies.*resettle 1 drifted copy.*into the band/);
  await expect(moves.filter({ hasText: "search" })).toContainText("${node.class}");
  await expect(panel(page, "Left alone")).toContainText(/max_parallel = 0.*db/);
  await screenshots(page, "plan-every-goal");

  await test.step("each control plans again", async () => {
    await page.getByRole("checkbox", { name: /^Balance/ }).click();
    await expect(page).toHaveURL(`${url}/rebalance?goal=coverage%2Cunblock%2Cstacking%2Cdrift`);
    await expect(moves).toHaveCount(4);
    await moves.filter({ hasText: "search" }).getByRole("link", { name: "Exclude this copy" }).click();
    await expect(panel(page, "Left undone")).toContainText("is excluded from this plan");
    await page.getByRole("img", { name: /^Gain against moves: 3 moves/ }).click({ position: { x: 260, y: 100 } });
    await expect(page).toHaveURL(/max_moves=1&exclude=default%2Fsearch/);
    await page.reload();
    await expect(moves).toHaveCount(1);
    await page.getByText("Scope and limits").click();
    await screenshots(page, "plan-narrowed");
    await page.getByLabel("Datacenter").fill("dc9");
    await page.getByRole("button", { name: "Plan again" }).click();
    await expect(page.locator(".lead")).toContainText(/No node is in the datacenter “dc9”.*dc1 and dc2/);
    await screenshots(page, "plan-refused");
    await page.getByRole("link", { name: "Reset" }).click();
    await expect(moves).toHaveCount(6);
  });

  const scoped = await plan(lab, nomad, "--goal", "stacking", "--namespace", "shop", "--max-moves", "1");
  expect(scoped.moves).toMatchObject([{ job: "web", goal: "stacking" }]);
  expect(await getJson(`${url}/api/v1/plan?goal=stacking&namespace=shop&max_moves=1`)).toEqual(scoped);

  await signIn(page);
  await page.getByRole("button", { name: "Carry it out…" }).click();
  await page.getByRole("button", { name: "Move 6 allocations" }).click();
  await expect(headline(page)).toHaveText(/^Done/, { timeout: 120_000 });
  await screenshots(page, "run-every-goal");
  expect(await nomad.healthy("web")).toEqual(["a", "b", "c", "d"]);
  expect((await nomad.healthy("api")).join()).toMatch(/^[ab],[cd]$/);
  expect((await nomad.healthy("search")).join()).toMatch(/^a,[cd]$/);
  expect([await nomad.healthy("db"), await nomad.ineligible()]).toEqual([["a", "b"], []]);
  await page.getByRole("link", { name: "Rebalance" }).click();
  await expect(headline(page)).toHaveText("Nothing to move");
  await screenshots(page, "plan-nothing");
});

for (const ALGORITHM of ["spread", "binpack"]) {
  test(`under ${ALGORITHM}, a copy with an affinity or a spread lands where the model says`, async ({ lab }) => {
    const nomad = await lab.nomad(0, { ALGORITHM });
    await lab.join(nomad, { name: "first", memory: 16384 });
    const likesRed = { LTarget: "${node.class}", Operand: "=", RTarget: "red", Weight: 30 };
    const targets = [
      { Value: "dc1", Percent: 25 },
      { Value: "dc2", Percent: 75 },
    ];
    const lopsided = { Spreads: [{ ...OVER_DATACENTERS.Spreads[0], SpreadTarget: targets }] };
    await Promise.all([
      nomad.deploy(service("fond", 4, 500, { job: { Affinities: [likesRed] } }), 4),
      nomad.deploy(service("even", 4, 700, { job: OVER_DATACENTERS }), 4),
      nomad.deploy(service("both", 4, 300, { job: { ...lopsided, Affinities: [{ ...likesRed, Weight: -50 }] } }), 4),
    ]);
    const others = Array.from({ length: 9 }, (_, number) => ({
      name: `n${number}`,
      memory: 3000 + 777 * number,
      datacenter: `dc${1 + (number % 2)}`,
      class: number % 3 ? "" : "red",
    }));
    await lab.join(nomad, ...others);

    let unfenced = 0;
    for (let next; (next = await plan(lab, nomad, "--goal", "stacking", "--max-moves", "1")).moves.length > 0;) {
      const [{ job, to, chance_of_to, choices, fence }] = next.moves;
      expect(await apply(lab, nomad, next)).toMatchObject({ code: 0 });
      expect([chance_of_to, await nomad.healthy(job)]).toEqual([1, expect.arrayContaining([to])]);
      unfenced += Number(choices > 1 && fence.length === 1);
    }
    expect(unfenced, "moves whose node was Nomad's own choice").toBeGreaterThanOrEqual(5);
  });
}

test("under binpack, balance is off and says so, and packing empties nodes", async ({ lab }) => {
  const nomad = await lab.nomad();
  await lab.join(nomad, "a", "b");
  const apart = { job: { Constraints: [{ Operand: "distinct_hosts", RTarget: "true" }] } };
  await nomad.deploy(service("web", 2, 2000, apart), 2);
  await lab.join(nomad, "c", "d");
  for (const name of ["a", "b"]) await nomad.setEligibility(name, "ineligible");
  await nomad.deploy(service("api", 2, 500, apart), 2);
  for (const name of ["a", "b"]) await nomad.setEligibility(name, "eligible");
  await nomad.deploy(system("agent", 100), 4);
  expect(await plan(lab, nomad)).toMatchObject({
    goals: ["coverage", "unblock", "stacking", "drift"],
    moves: [],
    notes: [expect.stringContaining("uneven load is what was asked for")],
  });

  expect((await plan(lab, nomad, "--goal", "pack")).empty, "one node is kept, to lose another").toHaveLength(1);
  const packing = await plan(lab, nomad, "--goal", "pack", "--no-headroom");
  expect(packing).toMatchObject({ empty: ["c", "d"], moves: [{ job: "api" }, { job: "api" }] });
  expect(await apply(lab, nomad, packing)).toMatchObject({ code: 0 });
  expect(await nomad.healthy("api")).toEqual(["a", "b"]);
});

test("a lone copy moves only with consent, which is asked for again before it stops", async ({ lab, page }) => {
  const nomad = await lab.nomad(0, { PREEMPT: "false" });
  await lab.join(nomad, "full", "crowded");
  const on = (node: string) => ({
    Affinities: [{ LTarget: "${node.unique.name}", Operand: "=", RTarget: node, Weight: 100 }],
  });
  await nomad.deploy(service("ledger", 1, 4000, { job: on("full") }), 1);
  await nomad.deploy(service("wiki", 1, 4000, { job: on("crowded") }), 1);
  await lab.join(nomad, { name: "spare", memory: 9000 });
  await nomad.deploy(system("agent", 256), 1);

  expect((await lab.run(["plan"], nomad.env)).stdout).toContain(
    "To accept that (downtime): --allow 'default/wiki.main[0]'",
  );
  const saved = await plan(lab, nomad, "--allow", "wiki.main[0]");
  expect(saved.moves).toMatchObject([{ job: "wiki", consent: ["downtime"] }]);
  const stripped = { ...saved, moves: saved.moves.map((move) => ({ ...move, consent: [] })) };
  expect([await apply(lab, nomad, saved), await apply(lab, nomad, stripped)]).toMatchObject([
    { code: 2, stdout: expect.stringContaining("Skipping a move that lacks consent") },
    { code: 2, stderr: expect.stringContaining("a move means downtime") },
  ]);
  expect(await nomad.allocs("wiki")).toHaveLength(1);
  expect(await apply(lab, nomad, saved, "--allow", "wiki.main[0]")).toMatchObject({ code: 0 });

  await page.goto(`${(await lab.serve(nomad.env)).url}/rebalance`);
  await expect(headline(page)).toHaveText("Room for agent on full needs your consent");
  await screenshots(page, "plan-consent");
  await panel(page, "Gaps that stay open").getByRole("link", { name: "Allow ledger.main[0] to move downtime" }).click();
  await signIn(page);
  await page.getByRole("button", { name: "Carry it out…" }).click();
  const confirm = page.getByRole("button", { name: "Move 1 allocation" });
  await expect(confirm).toBeDisabled();
  await screenshots(page, "plan-consent-dialog");
  await page.getByLabel("To accept that, type ledger").fill("ledger");
  await confirm.click();
  await expect(headline(page)).toHaveText("Done: agent now runs on full");
  expect(await nomad.healthy("ledger")).toEqual(["spare"]);
});

test("the preview warns of a blocked job that could take the freed room", async ({ lab }) => {
  const nomad = await lab.threeOfFour();
  const onFull = { LTarget: "${node.unique.name}", Operand: "=", RTarget: "full" };
  await nomad.register(service("rival", 1, 1000, { job: { Constraints: [onFull] } }));
  await expect
    .poll(async () => (await plan(lab, nomad, "--goal", "coverage")).warnings)
    .toEqual(["rival is also waiting for room, and could take it first on full."]);
});
