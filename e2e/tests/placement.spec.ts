// Tests the heatmaps, their controls and their table views, on a real Nomad.

import type { Locator, Page } from "@playwright/test";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { type Nomad, onNode, service, systemJob } from "../support/nomad.ts";
import { auditPage, download, headline, panel, readHeatmap, saveScreenshots, tableRows } from "../support/pages.ts";

const figures = (page: Page): Locator => page.getByRole("group", { name: "The heatmap's values" });
const canvas = (page: Page): Locator => page.getByRole("application");

/** Starts twelve nodes in three racks. `shop/cache` is stacked on n01, so `agent` does not fit there. */
async function startTwelveNodes(lab: Lab): Promise<Nomad> {
  const nomad = await lab.startNomad();
  await nomad.configureScheduler({ MemoryOversubscriptionEnabled: true });
  const nodes = Array.from({ length: 12 }, (_, n) => ({
    name: `n${`${n + 1}`.padStart(2, "0")}`,
    meta: { rack: `r${n % 3}` },
    disk: 10_000,
    reserved: { memory: 96 },
    devices: n === 1 ? [{ id: "nvidia/gpu/T4", healthy: 4, unhealthy: 1 }] : [],
    status: n === 11 ? "disconnected" : "ready",
  }));
  await lab.addNodes(nomad, nodes[0]);
  await nomad.deploy(service("shop:cache", 3, 1300), 3);
  await lab.addNodes(nomad, ...nodes.slice(1));
  const Resources = { CPU: 3000, MemoryMB: 1000, MemoryMaxMB: 5800, Devices: [{ Name: "gpu", Count: 1 }] };
  await Promise.all([
    nomad.deploy(service("train", 1, 0, { task: { Resources } }), 1),
    nomad.deploy(service("web", 2, 800, onNode("n03")), 2),
    nomad.deploy(service("slow", 1, 400, { job: { ...onNode("n04").job, Meta: { "lab.tasks": "linger" } } }), 1),
    nomad.deploy(systemJob("agent", 200), 10),
  ]);
  await Promise.all([nomad.drain("n04"), nomad.setEligibility("n05", "ineligible")]);
  return nomad;
}

test("every heatmap view is correct for twelve nodes", async ({ lab, page }) => {
  const nomad = await startTwelveNodes(lab);
  const { url } = await lab.serve(nomad.env);

  await test.step("each metric shows the value that follows from Nomad's numbers", async () => {
    await page.goto(`${url}/placement?view=nodes`);
    await expect(page.getByRole("list", { name: "Legend" })).toHaveText(/missing.*ineligible.*draining.*down/);
    await auditPage(page, "placement-12-nodes");
    const expected = {
      CPU: /CPU 78%\s+3,100 of 4,000 MHz/,
      Disk: /Disk 6%\s+600 of 10,000 MB/,
      "Fullest of the three": /disk\s+78%/,
      Oversubscription: /memory_max\s+150%/,
      Devices: /Devices allocated\s+25%/,
      distance: /average\s+\+\d\d/,
    };
    for (const [metric, value] of Object.entries(expected)) {
      await page.getByLabel("Colour by").selectOption(metric);
      await canvas(page).press("ArrowRight");
      await canvas(page).press("ArrowRight");
      await expect(page.getByRole("tooltip")).toHaveText(/^n02/);
      await expect(page.getByRole("tooltip"), metric).toHaveText(value, { useInnerText: true });
      await canvas(page).blur();
    }
    await saveScreenshots(page, "placement-12-distance");
  });

  await test.step("grouping, order and filter are in the URL, and apply to the table view and its CSV", async () => {
    await page.getByLabel("Colour by").selectOption("Memory");
    await page.getByLabel("Group by").selectOption("meta.rack");
    await page.getByLabel("Sort by").selectOption("Lowest first");
    await page.getByLabel("Filter").pressSequentially("memory>20 -n02");
    const query = "view=nodes&group=meta.rack&sort=lowest&filter=memory%3E20%20-n02";
    await expect(page).toHaveURL(`${url}/placement?${query}`);
    await page.reload();
    await expect(canvas(page)).toHaveAccessibleName(/2 nodes/);
    expect((await readHeatmap(panel(page, "Placement"))).map((cell) => cell.name)).toEqual(["n01", "n03"]);

    await page.getByRole("link", { name: "Table" }).click();
    await expect
      .poll(() => tableRows(page.getByRole("group", { name: "Totals of each group" })))
      .toEqual([
        ["r0", "1", "98", "100", "8", "3,700", "9", "9,100"],
        ["r2", "1", "45", "2,200", "8", "3,700", "9", "9,100"],
      ]);
    await auditPage(page, "placement-table");
    const lines = (await download(page.getByText("Export CSV"))).split("\r\n");
    expect(lines.length).toBe(4);
    expect(lines[1]).toEqual(`"n01","ready","default","dc1","","r0",98,100,8,3700,9,9100,3,"agent"`);
    const svg = await (
      await page.request.get((await page.getByText("SVG").getAttribute("href"))?.replace(/^/, url) ?? "")
    ).text();
    expect(svg.match(/\b(n\d\d|r\d)\b/g)).toEqual(["r0", "r2", "n01", "n03"]);

    await page.goto(`${url}/placement?filter=rack%3Dr1`);
    await expect(panel(page, "Placement")).toContainText("For a meta key, write meta.rack=r1.");
    await saveScreenshots(page, "placement-no-match");
  });

  await test.step("a small cluster shows allocations, and a chosen job is highlighted in every view", async () => {
    await page.goto(`${url}/placement`);
    await expect(canvas(page)).toHaveAccessibleName(/with their allocations/);
    await auditPage(page, "placement-12-allocations");
    await canvas(page).press("ArrowRight");
    await canvas(page).press("ArrowRight");
    await expect(page.getByRole("tooltip")).toContainText(/shop\/cache\.main\[0\].*Memory 1,300 MB/);
    await canvas(page).press("Enter");
    await expect(page).toHaveURL(`${url}/placement?job=shop%2Fcache`);
    await expect(page.getByLabel("Highlight")).toHaveValue("shop/cache");
    await expect(page.getByRole("tooltip")).toContainText("Select to see why Nomad placed it here.");
    await saveScreenshots(page, "placement-12-highlighted");

    await page.getByRole("link", { name: "Nodes", exact: true }).click();
    const cells = await readHeatmap(panel(page, "Placement"));
    expect(cells.filter((cell) => cell.lightness < 150).map((cell) => cell.name)).toEqual(["n01"]);
    expect(cells[0].tooltip).toMatch(/shop\/cache\s+3 allocations/);
  });

  await test.step("the view of jobs on nodes lists stacked groups first", async () => {
    await page.goto(`${url}/placement?view=jobs`);
    await expect(canvas(page)).toHaveAccessibleName(/jobs on 12 nodes/);
    await auditPage(page, "placement-12-jobs");
    await canvas(page).press("ArrowRight");
    await canvas(page).press("ArrowDown");
    await expect(page.getByRole("tooltip")).toContainText(/shop\/cache.*On n01 3 allocations/);
    await page.getByRole("link", { name: "Table" }).click();
    await expect
      .poll(async () => (await tableRows(figures(page))).slice(0, 2))
      .toEqual([
        ["shop/cache", "main", "n01", "3"],
        ["web", "main", "n03", "2"],
      ]);
  });

  await test.step("a sorted heatmap keeps its order under the pointer, and sorts again when it leaves", async () => {
    await page.goto(`${url}/placement?view=nodes&sort=lowest&filter=status%3Dready`);
    await expect(canvas(page)).toHaveAccessibleName(/9 nodes/);
    await canvas(page).hover({ position: { x: 30, y: 60 } });
    await expect(page.getByRole("tooltip")).toContainText(/^n06.*Memory 5%/);
    await nomad.register(service("heavy", 1, 3000, onNode("n06")));
    await expect(page.getByRole("tooltip")).toContainText(/^n06.*Memory 80%/);
    await canvas(page).hover({ position: { x: 31, y: 61 } });
    await expect(page.getByRole("tooltip")).toContainText(/^n06/);
    await headline(page).hover();
    await canvas(page).hover({ position: { x: 30, y: 60 } });
    await expect(page.getByRole("tooltip")).toContainText(/^n07/);
  });

  await test.step("a change of filter applies under the pointer, even if it needs data from the server", async () => {
    await page.goto(`${url}/placement?view=nodes&filter=meta.rack!%3Dr1`);
    await page.getByLabel("Filter").fill("");
    await expect(canvas(page)).toHaveAccessibleName(/12 nodes/);
    await page.reload();
    await expect(canvas(page)).toHaveAccessibleName(/12 nodes/);
    await canvas(page).hover({ position: { x: 30, y: 60 } });
    await page.evaluate(() => history.back());
    await expect(canvas(page)).toHaveAccessibleName(/8 nodes/);
  });

  await test.step("the heatmaps of a plan also have table views", async () => {
    await page.goto(`${url}/rebalance?goal=coverage&table=1`);
    expect(await download(panel(page, "After").getByText("Export CSV"))).toMatch(
      /^"n01","ready","default","dc1","",70,1200,/m,
    );
  });
});
