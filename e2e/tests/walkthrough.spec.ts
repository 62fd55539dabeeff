// The main use case, on twelve real client agents: find a system job at 11/12, see the reason, and fix it.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Plan } from "../support/api-types.ts";
import { expect, getJson, test } from "../support/fixtures.ts";
import { service, systemJob } from "../support/nomad.ts";
import { headline, openFinding, panel, plannedMoves, readHeatmap, saveScreenshots, signIn } from "../support/pages.ts";
import { startProxy } from "../support/proxy.ts";

const NAMES = Array.from({ length: 12 }, (_, index) => `node-${String(index + 1).padStart(2, "0")}`);

test("a system job at 11/12 is found, explained, and brought to 12/12", async ({ lab, page, otherUser }) => {
  test.setTimeout(420_000);
  const released = join(lab.dir, "released");
  const nomad = await test.step("a service fills one node, and a system job runs on the other eleven", async () => {
    const nomad = await lab.startNomad();
    await nomad.cluster("start-node", "12");
    // A stopped allocation keeps running until this file exists, so that the test can see the move in progress.
    const script = `trap 'until [ -e ${released} ]; do sleep 0.1; done; exit' INT TERM; sleep 600 & wait`;
    const task = { Config: { command: "sh", args: ["-c", script] }, KillTimeout: 30e9 };
    await nomad.deploy(service("shop:cache", 3, 1332, { task }), 3);
    for (let number = 1; number <= 11; number++) await nomad.cluster("start-node", `${number}`);
    await expect
      .poll(async () => (await nomad.nodes()).filter((node) => node.Status === "ready").length, { timeout: 120_000 })
      .toBe(12);
    await nomad.deploy(systemJob("autoscaler", 256), 11);
    return nomad;
  });
  // The clients measure the machine that runs the tests. If it is busy, each of them would be a finding.
  const respond = ({ url = "" }) =>
    url.startsWith("/v1/client/") ? ([503, "not measured"] as [number, string]) : undefined;
  const { url } = await lab.serve({ NOMAD_ADDR: await startProxy(lab, nomad, { respond }) });
  let loads = 0;
  page.on("load", () => loads++);
  await page.goto(url);

  await test.step("the overview says 11/12, and why", async () => {
    await expect(headline(page)).toHaveText("autoscaler 11/12");
    await expect(panel(page, "System jobs")).toContainText("exhausted node-12 is 156 MB short of memory");
    await expect(await openFinding(page, "coverage_gap")).toContainText(
      "node-12 is 156 MB short of memory: the job needs 256 MB, and 100 of 4,096 MB are free. Allocated to: shop/cache (3,996 MB).",
    );
    await expect(page.getByText("Moving one allocation would free enough capacity.")).toBeVisible();
    await saveScreenshots(page, "story-1-overview");
  });

  await test.step("the heatmap shows twelve nodes, one full and marked", async () => {
    const cells = await readHeatmap(panel(page, "Placement"));
    expect(cells.map((cell) => cell.name)).toEqual(NAMES);
    expect(cells.filter((cell) => cell.flagged).map((cell) => cell.name)).toEqual(["node-12"]);
    expect(cells.filter((cell) => cell.lightness < 100).map((cell) => cell.name)).toEqual(["node-12"]);
    expect(cells[11].tooltip).toMatch(/Memory 98%[^]*3,996 of 4,096 MB[^]*Missing autoscaler/);
  });

  await test.step("the plan previews one move, before and after", async () => {
    await panel(page, "System jobs").getByRole("link", { name: "Review the move", exact: true }).click();
    await expect(page).toHaveURL(`${url}/rebalance?namespace=default&job=autoscaler&node=node-12`);
    await expect(headline(page)).toHaveText("One move frees up capacity for autoscaler on node-12");
    await expect(plannedMoves(page)).toHaveText([/shop\/cache\.main\[0\].*node-12.*one of 11 nodes/]);
    const before = await readHeatmap(panel(page, "Before"));
    const after = await readHeatmap(panel(page, "After"));
    expect(before[11].flagged).toBe(true);
    expect(after[11].flagged).toBe(false);
    expect(after[11].tooltip).toContain("2,920 of 4,096 MB");
    expect(after.filter((cell) => cell.tooltip.includes("1,588 of 4,096 MB"))).toHaveLength(1);
    await saveScreenshots(page, "story-3-preview");
  });

  await test.step("a user without the key sees the same plan, and cannot apply it", async () => {
    await otherUser.goto(page.url());
    await expect(headline(otherUser)).toHaveText("One move frees up capacity for autoscaler on node-12");
    await expect(otherUser.getByText("Only an operator can apply this plan.")).toBeVisible();
    await expect(otherUser.getByRole("button", { name: "Apply plan…" })).toHaveCount(0);
    const refused = await otherUser.request.post(`${url}/api/v1/runs`, {
      data: await getJson<Plan>(`${url}/api/v1/plan`),
    });
    expect(refused.status()).toBe(401);
    expect(await nomad.allocs("cache")).toHaveLength(3);
    expect(await nomad.api("vars")).toEqual([]);
  });

  await test.step("the operator confirms, and the page follows the move to 12/12", async () => {
    await signIn(page);
    await page.getByRole("button", { name: "Apply plan…" }).click();
    await expect(page.getByRole("dialog")).toContainText("shop/cache.main[0] on node-12");
    await saveScreenshots(page, "story-4-confirm");
    await page.getByRole("button", { name: "Move 1 allocation" }).click();
    await expect(headline(page)).toHaveText("Moving shop/cache.main[0] off node-12");
    await expect(panel(page, "Log")).toContainText(
      /Fenced node-12 \(briefly ineligible\)\..*Stopped shop\/cache\.main\[0\] on node-12\..*All fenced nodes are eligible again\./,
    );
    await expect(panel(page, "Coverage now")).toContainText("11/12");
    await saveScreenshots(page, "story-4-running");
    writeFileSync(released, "");

    await expect(headline(page)).toHaveText("Done: autoscaler now runs on node-12", { timeout: 90_000 });
    await expect(panel(page, "Coverage now")).toContainText("12/12");
    await saveScreenshots(page, "story-4-done");
    await otherUser.goto(page.url());
    await expect(headline(otherUser)).toHaveText("Done: autoscaler now runs on node-12");

    await page.getByRole("link", { name: "Overview" }).click();
    await expect(headline(page)).toHaveText("The placement is healthy");
    await expect(panel(page, "System jobs")).toContainText("12/12");
    await saveScreenshots(page, "story-5-complete");
    expect(loads).toBe(1);
  });

  await test.step("Nomad's own lists show the same result", async () => {
    await expect.poll(() => nomad.healthyNodes("autoscaler")).toEqual(NAMES);
    const cache = await nomad.healthyNodes("cache");
    expect(cache.length).toBe(3);
    expect(cache.filter((name) => name === "node-12").length).toBe(2);
    expect(await nomad.allocs("cache")).toHaveLength(4);
    expect(await nomad.ineligibleNodes()).toEqual([]);
  });
});
