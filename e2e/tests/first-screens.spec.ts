// Tests what each page of the demo shows without scrolling, on a laptop, a phone and a wall screen.

import type { Locator, Page } from "@playwright/test";
import { type Lab, expect, test } from "../support/fixtures.ts";
import {
  auditPage,
  cellPosition,
  finding,
  headline,
  openFinding,
  panel,
  plannedMoves,
  tableRows,
} from "../support/pages.ts";

const LAPTOP = { width: 1440, height: 900 };
const PHONE = { width: 390, height: 844 };
const WALL = { width: 1920, height: 1080 };

test.use({ viewport: LAPTOP });

async function openDemo(lab: Lab, page: Page, path: string): Promise<string> {
  const { url } = await lab.serve({ PLIMSOLL_OPERATOR_KEY: "" }, "--demo");
  await page.goto(url + path);
  await expect(headline(page)).toBeVisible();
  return url;
}

/** Expects all of each part to be on the screen, with the page scrolled to its top. */
async function expectOnFirstScreen(page: Page, ...parts: Locator[]): Promise<void> {
  for (const part of parts) await expect(part).toBeInViewport({ ratio: 0.99 });
  expect(await page.evaluate(() => window.scrollY)).toBe(0);
}

const map = (within: Page | Locator): Locator => within.getByRole("application");
const pixels = (canvas: Locator) => canvas.evaluate((element: HTMLCanvasElement) => element.toDataURL());
const jobRow = (page: Page, job: string): Locator =>
  panel(page, "System jobs").getByRole("listitem").filter({ hasText: job });

test("the overview has the totals, the map, each gap's reason and the findings", async ({ lab, page }) => {
  await openDemo(lab, page, "/");
  const findings = panel(page, "Findings").getByRole("listitem");
  await expectOnFirstScreen(page, headline(page), page.locator(".stats"), map(page), panel(page, "System jobs"));
  await expectOnFirstScreen(page, findings.last());
  await expect(jobRow(page, "autoscaler")).toContainText(/11\/12.*shop-12 is 154 MB short of memory/);
  for (const line of await findings.all()) expect((await line.boundingBox())?.height).toBeLessThan(48);

  await test.step("an open finding has its evidence and its remedy, marks its nodes, and is in the URL", async () => {
    const hot = await openFinding(page, "hot_node");
    await expect(hot).toContainText(/worker-09 uses \d+% of its CPU.*Top consumers: media\.media\[0\]/);
    await expect(hot.getByRole("link", { name: "Move media.media[0]…" })).toBeVisible();
    await expect(page.getByText("Consequence")).toHaveCount(0);
    await page.reload();
    await expect(finding(page, "hot_node")).toContainText("Remedy");
    await expect(page.getByRole("list", { name: "Legend" })).toContainText("in the open finding");
    await auditPage(page, "overview-finding");
  });
});

test("on a phone, the worst gap, its reason and its button come first", async ({ lab, page }) => {
  await page.setViewportSize(PHONE);
  const url = await openDemo(lab, page, "/");
  const worst = panel(page, "System jobs").getByRole("listitem").first();
  await expect(worst).toContainText(/log-shipper 29\/36.*worker-03 is 80 MB short of memory/);
  await expectOnFirstScreen(page, worst, worst.getByRole("link", { name: "Review the move" }));

  await page.goto(`${url}/coverage/default/autoscaler`);
  const missing = panel(page, "Missing");
  await expectOnFirstScreen(
    page,
    missing.getByText("is 154 MB short of memory"),
    missing.getByRole("link", { name: "Review the move" }),
  );

  await page.goto(`${url}/placement?table=1`);
  const figure = page.getByRole("group", { name: "The heatmap's values" }).getByRole("cell", { name: "82" }).first();
  await expect(figure).toBeVisible();
  const { x, width } = (await figure.boundingBox()) ?? { x: Infinity, width: 0 };
  expect(x + width, "the right edge of a node's figure").toBeLessThan(PHONE.width);
});

test("coverage gives the reason in each row, and folds the covered nodes", async ({ lab, page }) => {
  await openDemo(lab, page, "/coverage");
  await expectOnFirstScreen(page, panel(page, "System jobs"));
  await expect(jobRow(page, "autoscaler")).toContainText(/11\/12.*exhausted shop-12 is 154 MB short of memory/);
  await expect(jobRow(page, "ingress")).toContainText(/10\/11.*filtered edge-07: docker unhealthy/);

  await jobRow(page, "autoscaler").getByRole("link", { name: "autoscaler" }).click();
  const covered = panel(page, "Covered");
  await expect(covered).toContainText("11 nodes");
  await expect(covered.getByRole("link")).toHaveCount(0);
  await covered.getByRole("heading").click();
  await expect(covered.getByRole("link")).toHaveCount(11);
});

test("the placement page starts with the map, and a node opens beside it", async ({ lab, page }) => {
  const url = await openDemo(lab, page, "/placement");
  await expectOnFirstScreen(page, map(page));
  const position = await cellPosition(panel(page, "Placement"), "shop-12");
  const before = await map(page).boundingBox();
  expect(before?.y).toBeLessThanOrEqual(250);

  await map(page).click({ position });
  await expect(page).toHaveURL(`${url}/placement?node=shop-12`);
  const node = panel(page, "Selected node");
  await expectOnFirstScreen(
    page,
    node.getByText("is 154 MB short of memory"),
    node.getByRole("link", { name: "Review the move" }),
    node.getByRole("link", { name: "What if it is drained?" }),
    node.getByRole("link", { name: /^Move shop\/cache/ }).first(),
  );
  expect(await map(page).boundingBox()).toEqual(before);
  await page.keyboard.press("Escape");
  await expect(node).toHaveCount(0);
});

test("a plan has its maps, its figures and Apply in view, and draws the move under the pointer", async ({
  lab,
  page,
}) => {
  await openDemo(lab, page, "/rebalance");
  const apply = page.getByRole("button", { name: "Apply plan…" });
  await expectOnFirstScreen(page, map(panel(page, "Before")), map(panel(page, "After")), panel(page, "Gain"), apply);
  await expect(panel(page, "Gain")).toContainText(/Coverage\s*146\/155\s*→\s*154\/155/);
  expect((await page.locator("body").innerText()).split(/\s+/).length).toBeLessThanOrEqual(600);

  const before = panel(page, "Before");
  const outlines = before.locator(".arrows rect");
  await expect(outlines).toHaveCount(0);
  const [source, target] = await plannedMoves(page).first().getByRole("cell").getByRole("link").allInnerTexts();
  const cells = [await cellPosition(before, target), await cellPosition(before, source)];
  await plannedMoves(page).first().hover();
  const centres = (all: SVGRectElement[]) =>
    all.map((rect) => rect.getBBox()).map(({ x, y, width, height }) => ({ x: x + width / 2, y: y + height / 2 }));
  await expect.poll(() => outlines.evaluateAll(centres)).toEqual(cells.reverse());

  await plannedMoves(page).last().scrollIntoViewIfNeeded();
  await expect(apply).toBeInViewport({ ratio: 0.99 });
});

test("a run has its map, its progress and its controls, and the log is folded", async ({ lab, page }) => {
  await openDemo(lab, page, "/rebalance?goal=coverage");
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByRole("button", { name: /^Move \d+ allocations/ }).click();
  const now = map(panel(page, "Placement now"));
  const progress = page.getByRole("progressbar");
  await expectOnFirstScreen(page, now, progress, page.getByRole("button", { name: "Stop the run" }));

  const drawn = await pixels(now);
  const finished = await progress.getAttribute("value");
  await expect(progress).not.toHaveAttribute("value", finished ?? "");
  await expect.poll(() => pixels(now)).not.toBe(drawn);

  const lines = page.getByRole("group", { name: "The lines of the log" });
  await expect(lines).toBeHidden();
  await panel(page, "Log").getByRole("heading").click();
  await expect(lines).toContainText("Stopped");
});

test("the what-if drains the nodes that are clicked, or a whole group", async ({ lab, page }) => {
  const url = await openDemo(lab, page, "/what-if?group=datacenter");
  const card = panel(page, "Placement afterwards");
  await expectOnFirstScreen(page, map(page));
  const chosen = () => new URL(page.url()).searchParams.getAll("drain");

  const position = await cellPosition(card, "worker-01");
  await map(page).click({ position });
  await expect(headline(page)).toContainText("worker-01");
  await map(page).click({ position });
  await expect.poll(chosen).toEqual([]);

  await map(page).click({ position: { x: 30, y: 10 } });
  const csv = await (await fetch(`${url}/heatmap.csv?filter=datacenter=eu-north`)).text();
  const zone = csv.trim().split("\r\n").slice(1);
  await expect.poll(() => chosen().sort()).toEqual(zone.map((line) => line.split('"')[1]).sort());
  expect(zone).toHaveLength(20);
  await auditPage(page, "what-if-zone");
});

test("the jobs page has the totals and the jobs", async ({ lab, page }) => {
  await openDemo(lab, page, "/jobs");
  const jobs = panel(page, "Jobs");
  const autoscaler = jobs.getByRole("row", { name: /^autoscaler/ });
  await expectOnFirstScreen(page, panel(page, "Totals by namespace"), autoscaler, page.getByText("Export CSV"));
  await expect(autoscaler.getByRole("cell")).toHaveText([
    "system",
    "11 of 12",
    "11",
    "3",
    "2,816",
    /^[\d,]+$/,
    "1,100",
    /^[\d,]+$/,
    "no",
  ]);
});

test("a node has its status as its title, its bars, and its allocations by use", async ({ lab, page }) => {
  await openDemo(lab, page, "/nodes/worker-09");
  await expect(headline(page)).toHaveText(/^worker-09 · ready · \d of \d system jobs$/);
  const cpu = page.getByRole("table", { name: "CPU" });
  const first = panel(page, "Allocations").getByRole("rowheader").first();
  await expectOnFirstScreen(page, page.getByRole("table", { name: "Memory" }), cpu, first);
  expect((await tableRows(cpu)).map(([label, , , percent]) => `${label} ${percent}`)).toEqual([
    expect.stringMatching(/^Allocated \d+%$/),
    expect.stringMatching(/^Used by allocations \d+%$/),
    expect.stringMatching(/^Used by the host (9\d|100)%$/),
  ]);
  await expect(first).toHaveText("media.media[0]");
});

test("the wall fills its screen, and does not scroll", async ({ lab, page }) => {
  await page.setViewportSize(WALL);
  await openDemo(lab, page, "/?embed=1&wall=1");
  await expectOnFirstScreen(page, map(page), panel(page, "System jobs"), panel(page, "Findings"));
  const size = () => ({ width: document.documentElement.scrollWidth, height: document.documentElement.scrollHeight });
  expect(await page.evaluate(size)).toEqual(WALL);
  await expect.poll(async () => (await map(page).boundingBox())?.height).toBeGreaterThan(0.6 * WALL.height);
  await auditPage(page, "wall");
});

test("the demo has scores, and its measured use changes by itself", async ({ lab, page }) => {
  await openDemo(lab, page, "/nodes/shop-12");
  const used = () => tableRows(page.getByRole("table", { name: "CPU" }));
  const first = await used();
  await expect.poll(used).not.toEqual(first);
  await panel(page, "Allocations").getByRole("link", { name: "shop/cache.cache[0]", exact: true }).click();
  await expect(panel(page, "Why Nomad placed it here").getByRole("row", { name: /shop-12 chosen/ })).toContainText(
    /0\.\d{3}/,
  );
});
