// The main job, on twelve real client agents that run real tasks: see 11/12, see why, fix it.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Plan } from "../support/contract.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { service, system } from "../support/nomad.ts";
import { finding, headline, panel, readHeatmap, screenshots, signIn } from "../support/pages.ts";

const NAMES = Array.from({ length: 12 }, (_, index) => `node-${String(index + 1).padStart(2, "0")}`);

test("eleven of twelve becomes twelve of twelve", async ({ lab, page, visitor }) => {
  test.setTimeout(420_000);
  const released = join(lab.dir, "released");
  const nomad =
    await test.step("a service takes the memory of one node, and a system job runs on the other eleven", async () => {
      const nomad = await lab.nomad();
      await nomad.cluster("start-node", "12");
      // A copy that is told to stop lingers until this file exists, so that the move can be seen half done.
      const script = `trap 'until [ -e ${released} ]; do sleep 0.1; done; exit' INT TERM; sleep 600 & wait`;
      const task = { Config: { command: "sh", args: ["-c", script] }, KillTimeout: 30e9 };
      await nomad.deploy(service("shop:cache", 3, 1332, { task }), 3);
      for (let number = 1; number <= 11; number++) await nomad.cluster("start-node", `${number}`);
      await expect
        .poll(async () => (await nomad.nodes()).filter((node) => node.Status === "ready").length, { timeout: 120_000 })
        .toBe(12);
      await nomad.deploy(system("autoscaler", 256), 11);
      return nomad;
    });
  const { url } = await lab.serve(nomad.env);
  let loads = 0;
  page.on("load", () => loads++);
  await page.goto(url);

  await test.step("the overview says 11/12, and why", async () => {
    await expect(headline(page)).toHaveText("autoscaler 11/12");
    await expect(finding(page, "coverage_gap")).toContainText(
      "node-12 is 156 MB short of memory: it needs 256 MB, and 100 of 4,096 are free. shop/cache holds 3,996.",
    );
    await expect(page.getByText("Moving one allocation would make room.")).toBeVisible();
    await screenshots(page, "story-1-overview");
  });

  await test.step("the heatmap shows twelve nodes, one full and marked", async () => {
    const cells = await readHeatmap(panel(page, "Placement"));
    expect(cells.map((cell) => cell.name)).toEqual(NAMES);
    expect(cells.filter((cell) => cell.flagged).map((cell) => cell.name)).toEqual(["node-12"]);
    expect(cells.filter((cell) => cell.lightness < 100).map((cell) => cell.name)).toEqual(["node-12"]);
    expect(cells[11].tooltip).toMatch(/Memory 98%[^]*3,996 of 4,096 MB[^]*Lacks autoscaler/);
  });

  await test.step("the plan previews one move, before and after", async () => {
    await page.getByRole("link", { name: "Review the move", exact: true }).click();
    await expect(page).toHaveURL(`${url}/rebalance?namespace=default&job=autoscaler&node=node-12`);
    await expect(headline(page)).toHaveText("One move makes room for autoscaler on node-12");
    await expect(panel(page, "Moves").getByRole("listitem")).toHaveText([
      /shop\/cache\.main\[0\].*node-12.*one of 11 nodes/,
    ]);
    const [before, after] = [await readHeatmap(panel(page, "Before")), await readHeatmap(panel(page, "After"))];
    expect([before[11].flagged, after[11].flagged]).toEqual([true, false]);
    expect(after[11].tooltip).toContain("2,920 of 4,096 MB");
    expect(after.filter((cell) => cell.tooltip.includes("1,588 of 4,096 MB"))).toHaveLength(1);
    await screenshots(page, "story-3-preview");
  });

  await test.step("somebody without the key sees the same, and can change nothing", async () => {
    await visitor.goto(page.url());
    await expect(headline(visitor)).toHaveText("One move makes room for autoscaler on node-12");
    await expect(visitor.getByText("Only an operator can carry this out.")).toBeVisible();
    await expect(visitor.getByRole("button", { name: "Carry it out…" })).toHaveCount(0);
    const refused = await visitor.request.post(`${url}/api/v1/runs`, {
      data: await getJson<Plan>(`${url}/api/v1/plan`),
    });
    expect(refused.status()).toBe(401);
    expect(await nomad.allocs("cache")).toHaveLength(3);
    expect(await nomad.api("vars")).toEqual([]);
  });

  await test.step("the operator confirms, and the page follows the move to 12/12", async () => {
    await signIn(page);
    await page.getByRole("button", { name: "Carry it out…" }).click();
    await expect(page.getByRole("dialog")).toContainText("shop/cache.main[0] on node-12");
    await screenshots(page, "story-4-confirm");
    await page.getByRole("button", { name: "Move 1 allocation" }).click();
    await expect(headline(page)).toHaveText("Moving shop/cache.main[0] off node-12");
    await expect(panel(page, "Log")).toContainText(
      /Fenced node-12\..*Stopped shop\/cache\.main\[0\] on node-12\..*The fence is down\./,
    );
    await expect(panel(page, "Coverage now")).toContainText("11/12");
    await screenshots(page, "story-4-running");
    writeFileSync(released, "");

    await expect(headline(page)).toHaveText("Done: autoscaler now runs on node-12", { timeout: 90_000 });
    await expect(panel(page, "Coverage now")).toContainText("12/12");
    await screenshots(page, "story-4-done");
    await visitor.goto(page.url());
    await expect(headline(visitor)).toHaveText("Done: autoscaler now runs on node-12");

    await page.getByRole("link", { name: "Overview" }).click();
    await expect(headline(page)).toHaveText("The placement is healthy");
    await expect(panel(page, "System jobs")).toContainText("12/12");
    await screenshots(page, "story-5-whole");
    expect(loads).toBe(1);
  });

  await test.step("Nomad agrees", async () => {
    await expect.poll(() => nomad.healthy("autoscaler")).toEqual(NAMES);
    const cache = await nomad.healthy("cache");
    expect([cache.length, cache.filter((name) => name === "node-12").length]).toEqual([3, 2]);
    expect(await nomad.allocs("cache")).toHaveLength(4);
    expect(await nomad.ineligible()).toEqual([]);
  });
});
