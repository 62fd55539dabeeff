// Tests the history on a real Nomad: an incident and its story, the pages of the past, and crashes.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Page } from "@playwright/test";
import { Churn } from "../scenarios/churn.ts";
import type { HistoryEvent, Timeline } from "../support/api-types.ts";
import { PLIMSOLL, expect, expectExitCode, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { onNode, service, systemJob } from "../support/nomad.ts";
import {
  auditPage,
  headline,
  notices,
  panel,
  readHeatmap,
  saveScreenshots,
  signIn,
  tableRows,
} from "../support/pages.ts";
import { Child } from "../support/process.ts";
import { Rng } from "../support/rng.ts";
import { repeat } from "../support/stats.ts";

/** The pace of the churn, in milliseconds. Several changes share one save. */
const CHANGE_INTERVAL = 300;
const ACTIONS = /move|drain|apply|evaluate|rebalance|plan again|return/i;

/** The events of these kinds or topics, oldest first. */
async function getEvents(url: string, kinds: string): Promise<HistoryEvent[]> {
  return (await getJson<{ events: HistoryEvent[] }>(`${url}/api/v1/events?kind=${kinds}`)).events.toReversed();
}

const clipboard = (page: Page) => page.evaluate(() => navigator.clipboard.readText());

async function expectPast(page: Page): Promise<void> {
  await expect(page.getByRole("status")).toHaveText("past");
  await expect(notices(page)).toContainText("This is the past");
  const content = page.getByRole("main").locator(":is(a, button):not(.events *, .marks *, thead *)");
  await expect(content.filter({ hasText: ACTIONS })).toHaveText([]);
}

test("a gap that was closed at night tells its story after a crash and a garbage collection", async ({
  lab,
  page,
  context,
}) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  const nomad = await lab.startNomad();
  await nomad.configureScheduler({ PreemptionConfig: { SystemSchedulerEnabled: false } });
  await lab.addNodes(nomad, "node-1");
  await nomad.deploy(service("db", 1, 1900), 1);
  await lab.addNodes(nomad, "node-2", "node-3");
  await nomad.deploy(systemJob("autoscaler", 64), 3);
  const env = { ...nomad.env, PLIMSOLL_DATA_DIR: lab.dir };
  const night = await lab.serve(env);
  await page.goto(`${night.url}/history`);
  await expect(panel(page, "Timeline")).toContainText("History starts at");
  await auditPage(page, "history-new");

  // The sale takes the node's memory, so the next version of the system job does not fit there.
  await nomad.deploy(service("shop:flash-sale", 1, 2048, onNode("node-1")), 1);
  await nomad.update(service("shop:flash-sale", 1, 2048));
  await nomad.api("job/autoscaler", undefined, "DELETE");
  await expect.poll(() => nomad.healthyNodes("autoscaler")).toEqual([]);
  await nomad.deploy(systemJob("autoscaler", 256), 2);
  const shortage = "autoscaler went missing from node-1: 108 MB short of memory.";
  await expect(panel(page, "Events")).toContainText(shortage, { timeout: 90_000 });

  await page.goto(`${night.url}/coverage/default/autoscaler`);
  await page.getByRole("button", { name: "Pin moment" }).click();
  const pinned = (await clipboard(page)).replace(night.url, "");
  expect(pinned).toMatch(/^\/coverage\/default\/autoscaler\?at=\d{4}-/);
  await page.goto(`${night.url}/rebalance?job=autoscaler&allow=flash-sale`);
  await signIn(page);
  await page.getByRole("button", { name: "Apply plan…" }).click();
  await page.getByLabel(/To accept that, type flash-sale/).fill("flash-sale");
  await page.getByRole("button", { name: "Move 1 allocation" }).click();
  await expect(headline(page)).toContainText("Done", { timeout: 90_000 });
  await expect.poll(async () => (await getEvents(night.url, "gap,run")).length).toBe(4);
  const logged = night.child.stderr.match(/(?<=kind=")\w+/g);
  expect(logged).toEqual(["gap_opened", "run_started", "gap_closed", "run_ended"]);

  await page.goto("about:blank");
  await night.child.stop("SIGKILL");
  await nomad.collectGarbage();
  const { url } = await lab.serve(env);

  await test.step("the story", async () => {
    await page.goto(`${url}/nodes/node-1`);
    const strip = panel(page, "History").getByRole("group", { name: "Gaps" });
    await expect(strip).toContainText("1 gap");
    await auditPage(page, "history-node");
    await strip.getByRole("link").click();
    await expect(headline(page)).toContainText("autoscaler was missing from node-1 for");
    const story = panel(page, "What happened");
    await expect(story).toContainText(
      /shop\/flash-sale v0 was submitted.*shop\/flash-sale took 2,048 MB.*v1 was submitted/,
    );
    await expect(story).toContainText(shortage);
    await expect(story).toContainText(/A run by .+ moved shop\/flash-sale off the node/);
    await auditPage(page, "history-gap");
    await page.getByRole("button", { name: "Copy as Markdown" }).click();
    expect(await clipboard(page)).toMatch(/took 2,048 MB[^]*108 MB short[^]*A run by[^]*\/history\/gaps\/default\//);

    await page.getByRole("link", { name: "What changed until it closed" }).click();
    await expect(headline(page)).toContainText("nodes and 2 jobs changed");
    expect((await tableRows(panel(page, "Nodes"))).find(([name]) => name.startsWith("node-1"))?.join()).toMatch(
      /1 → 0 gaps.*−1,792/s,
    );
    await auditPage(page, "history-compare");
  });

  await test.step("the pinned link, and the pages that it leads to", async () => {
    await page.goto(url + pinned);
    await expect(headline(page)).toContainText("2/3");
    await signIn(page);
    await expectPast(page);
    await auditPage(page, "past-coverage");
    for (const tab of ["Overview", "Placement", "Jobs", "Coverage"]) {
      await page.getByRole("navigation").getByRole("link", { name: tab }).click();
      await expect(headline(page)).toBeVisible();
      await expectPast(page);
    }
    await page.goto(`${url}/nodes/node-1${pinned.slice(pinned.indexOf("?"))}`);
    await expect(page.getByRole("row", { name: /flash-sale/ })).toBeVisible();
    await expectPast(page);
    await page.getByRole("link", { name: "Back to the present" }).click();
    await expect(page.getByRole("status")).toHaveText("live");
    await expect(page.getByRole("row", { name: /flash-sale/ })).toHaveCount(0);
  });

  await test.step("the list of events, and the time that was not recorded", async () => {
    await page.goto(`${url}/history`);
    await expect(panel(page, "Events")).toContainText("because Plimsoll was not running");
    await auditPage(page, "history");
    await page.getByLabel("Job", { exact: true }).fill("shop/flash-sale");
    await page.getByLabel("Kind").selectOption("job");
    await expect(panel(page, "Events").getByRole("listitem")).toHaveText([/v1 was submitted/, /v0 was submitted/]);
    await page.getByLabel("Node", { exact: true }).fill("node-9");
    await page.getByRole("button", { name: "Filter" }).click();
    await expect(headline(page)).toHaveText("No event matches");
    await saveScreenshots(page, "history-no-match");

    const [unknown] = (await getJson<Timeline>(`${url}/api/v1/timeline`)).unknown;
    await page.goto(`${url}/placement?at=${unknown.from}`);
    await expect(headline(page)).toHaveText("Nothing is known of this time");
    await auditPage(page, "past-unknown");
  });
});

test("the fence of a command's run does not split the gap that it closes", async ({ lab }) => {
  const nomad = await lab.startClusterWithGap();
  const { url } = await lab.serve(nomad.env);
  await waitUntilReady(url);
  const plan = await lab.run(["plan", "--goal", "coverage", "--json"], nomad.env);
  expectExitCode(await lab.run(["apply", "-", "--yes"], nomad.env, plan.stdout), 0);
  await expect
    .poll(() => getEvents(url, "gap"))
    .toMatchObject([{ kind: "gap_opened" }, { message: expect.stringMatching(/A run by .+ moved shop\/cache off/) }]);
});

test("in the demo, the map follows the timeline as it is dragged, stepped or typed", async ({ lab, page }) => {
  const { url } = await lab.serve({}, "--demo");
  const gap = (await getEvents(url, "gap_opened")).find(({ node }) => node === "shop-05");
  expect(gap?.message).toContain("shop/flash-sale v7 took 2,048 MB");
  await page.goto(url);
  const chart = panel(page, "Timeline").getByRole("img");
  const shownTime = () => Date.parse(new URL(page.url()).searchParams.get("at") ?? "");
  const hoursAgo = () => Math.round((Date.now() - shownTime()) / 3_600_000);

  await chart.scrollIntoViewIfNeeded();
  const box = await chart.boundingBox();
  if (!box) throw new Error("the chart is not shown");
  const entries = await page.evaluate(() => history.length);
  await page.mouse.move(box.x + 0.8 * box.width, box.y + 60);
  await page.mouse.down();
  await page.mouse.move(box.x + 0.52 * box.width, box.y + 60, { steps: 20 });
  await expect.poll(hoursAgo).toBe(12);
  await page.mouse.up();
  await expectPast(page);
  expect(await page.evaluate(() => history.length), "a drag is one step of the Back button").toBe(entries + 1);
  await auditPage(page, "past-overview");

  await page.getByRole("navigation").getByRole("link", { name: "Placement" }).click();
  const tooltipOfNode = async () =>
    (await readHeatmap(page.getByRole("main"))).find(({ name }) => name === "shop-05")?.tooltip;
  const before = await tooltipOfNode();
  await chart.press("ArrowRight");
  await expect.poll(shownTime).toBe(gap?.at);
  await expect.poll(tooltipOfNode).not.toBe(before);
  expect(await tooltipOfNode()).toContain("autoscaler");
  await auditPage(page, "past-placement");

  await page.getByRole("link", { name: "1h" }).click();
  await expect(page).toHaveURL(/range=1h/);
  await page.getByLabel("Time", { exact: true }).fill("2020-01-01T00:00:01");
  await page.getByRole("button", { name: "Go", exact: true }).click();
  await expect(page.getByRole("main")).toContainText("The history starts at");
  await page.goBack();
  await expect.poll(shownTime).toBe(gap?.at);
  await chart.press("End");
  await expect(page.getByRole("status")).toHaveText("demo");

  await page.goto(`${url}/history`);
  await expect(panel(page, "Events")).toContainText("finished draining");
  await auditPage(page, "demo-history");
});

test("under seeded churn, with restarts and kill -9, each rebuilt moment equals the snapshot of its time", async ({
  lab,
}) => {
  const nomad = await lab.startNomad();
  lab.onCleanup(() => nomad.cluster("stop-server"));
  await lab.addNodes(nomad, ...Array.from({ length: 8 }, (_, index) => `node-${index}`));
  await nomad.deploy(systemJob("agent", 64), 8);
  const churn = new Churn(
    lab,
    nomad,
    (await nomad.nodes()).map(({ ID }) => ID),
  );
  const start = async () => {
    const server = await lab.serve({ ...nomad.env, PLIMSOLL_DATA_DIR: lab.dir }, "--resync", "5s");
    await waitUntilReady(server.url);
    return server;
  };
  const rng = new Rng("history");
  const taken: { snapshot: { taken_at: number }; mayBeLost: boolean }[] = [];
  for (const signal of ["SIGKILL", "SIGTERM", "SIGKILL", "SIGKILL"] as const) {
    const { url, child } = await start();
    const snapshots = await repeat(rng.between(25, 35), async () => {
      await Promise.all([churn.next(), delay(CHANGE_INTERVAL)]);
      return getJson<{ taken_at: number }>(`${url}/api/v1/snapshot`);
    });
    const stoppedAt = Date.now();
    await child.stop(signal);
    // A cluster that does not change is confirmed every five seconds.
    const safeUntil = signal === "SIGKILL" ? stoppedAt - 7_000 : stoppedAt;
    taken.push(...snapshots.map((snapshot) => ({ snapshot, mayBeLost: snapshot.taken_at > safeUntil })));
    await churn.next();
  }

  const { url } = await start();
  let rebuilt = 0;
  for (const { snapshot, mayBeLost } of taken) {
    const at = (time: number) => fetch(`${url}/api/v1/snapshot?at=${time}`);
    const response = await at(snapshot.taken_at);
    if (mayBeLost && response.status === 404) continue;
    // A time stands for the end of its millisecond, in which the cluster may have changed after the snapshot.
    let moment = (await response.json()) as object;
    if (!isDeepStrictEqual(moment, snapshot)) moment = (await (await at(snapshot.taken_at - 1)).json()) as object;
    expect({ ...moment, taken_at: snapshot.taken_at }).toEqual(snapshot);
    rebuilt++;
  }
  expect(rebuilt).toBeGreaterThan(taken.length / 2);
  expect(await getEvents(url, "history")).toHaveLength(4);
});

test("a full or unwritable disk shows a banner, and the live pages go on", async ({ lab, page }) => {
  const nomad = await lab.startClusterWithGap();
  writeFileSync(join(lab.dir, "a-file"), "");
  const unwritable = await lab.serve(nomad.env, "--data-dir", join(lab.dir, "a-file"));
  await page.goto(`${unwritable.url}/coverage/default/autoscaler`);
  await expect(notices(page)).toContainText("The history is not being saved.");
  await expect(headline(page)).toContainText("3/4");
  await auditPage(page, "history-not-saved");
  expect(unwritable.child.stderr).toMatch(/not being saved: Not a directory.*a-file/);

  // A limit on the size of files makes the kernel refuse a write, as a full disk does.
  const env = { ...nomad.env, PLIMSOLL_LISTEN: "127.0.0.1:0", PLIMSOLL_DATA_DIR: lab.dir };
  const full = lab.stopOnCleanup(new Child("bash", ["-c", `trap '' XFSZ; ulimit -f 160; exec "$0"`, PLIMSOLL], env));
  const url = await full.waitForOutput(/Plimsoll is at (\S+)\/\n/);
  await page.goto(`${url}/jobs`);
  await full.waitForOutput(/recording the history/);
  let jobs = 0;
  await expect(async () => {
    await nomad.register(service(`filler-${jobs++}`, 1, 16));
    expect(await notices(page).innerText()).toContain("The history is not being saved.");
  }).toPass({ intervals: [500], timeout: 60_000 });
  await nomad.register(service("latest", 1, 16));
  await expect(page.getByRole("link", { name: "latest", exact: true })).toBeVisible();

  await page.goto("about:blank");
  await full.stop();
  const restarted = await lab.serve(env);
  await waitUntilReady(restarted.url);
  expect((await getEvents(restarted.url, "gap"))[0].message).toContain("autoscaler was found missing from full");
});
