// Measures a cluster of the shapes that real ones have: 4,000 services of one allocation, 3,000 dispatched jobs,
// 40 system jobs and 200 namespaces.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect, expectExitCode, getJson, test, waitUntilReady } from "../support/fixtures.ts";
import { startUntidyCluster } from "../support/large-cluster.ts";
import { saveScreenshots } from "../support/pages.ts";
import { median, printComparison, repeat } from "../support/stats.ts";
import { PAGES, measureCpuPerChange, measureRecomputation } from "./support/change-cost.ts";
import { peakMemory } from "./support/process-stats.ts";
import { medianRequestTime, openView } from "./support/requests.ts";
import { type Snapshot, repeated, withPreferences, withSingleAllocations } from "./support/snapshots.ts";
import { measureStartup, serveUntilReady, startupRequests } from "./support/startup.ts";

const LONG_PAGES = ["/rebalance", "/jobs/shop/web-201", "/what-if?where=datacenter%3Ddc3"];

/** Measures `plimsoll plan`, and the plan alone in a server that has the cluster analysed. */
async function measurePlan(lab: Lab, snapshot: Snapshot): Promise<Record<string, number>> {
  const file = join(lab.dir, "shape.json");
  writeFileSync(file, JSON.stringify(snapshot));
  const command = await repeat(3, async () => {
    const startedAt = performance.now();
    expectExitCode(await lab.run(["plan", "--json", "--snapshot", file]), 0);
    return performance.now() - startedAt;
  });
  const { url, child } = await lab.serve({}, "--snapshot", file);
  await waitUntilReady(url);
  const route = await medianRequestTime(`${url}/api/v1/plan`, 3);
  const memory = peakMemory(child.pid);
  await child.stop();
  return { "plimsoll plan, ms": median(command), "/api/v1/plan, ms": route, "the server's peak, MiB": memory };
}

test("1,000 untidy nodes", async ({ lab, page }) => {
  const nomad = await startUntidyCluster(lab);
  const { curl, plimsoll } = await measureStartup(lab, nomad.address, await startupRequests(lab, nomad.address), 3);
  const server = await serveUntilReady(lab, nomad.address, "--resync", "1h");
  const snapshot = await getJson<Snapshot>(`${server.url}/api/v1/snapshot`);
  const recomputed = await measureRecomputation(lab, server.url);
  const rows: Record<string, number[]> = { "Start, ms, against curl": [curl, plimsoll] };
  for (const [name, link] of Object.entries(PAGES)) {
    const cpu = await measureCpuPerChange(lab, nomad, server, link);
    rows[`One change of the ${name}, CPU ms, against recomputing`] = [recomputed[link][0], cpu];
  }
  rows["A scrape, ms, against recomputing the overview"] = [
    recomputed[PAGES.overview][0],
    await medianRequestTime(`${server.url}/metrics`),
  ];
  for (const link of LONG_PAGES) {
    const allRows = `${link}${link.includes("?") ? "&" : "?"}rows=all`;
    const kilobytes = async (link: string) => (await openView(lab, server, link)).view.length / 1000;
    rows[`${link}, kB, against all rows`] = [await kilobytes(allRows), await kilobytes(link)];
  }
  printComparison(["reference", "Plimsoll"], rows);
  for (const [index, link] of ["/", ...LONG_PAGES].entries()) {
    await page.goto(server.url + link);
    await expect(page.getByRole("application").first()).toBeVisible({ timeout: 60_000 });
    await saveScreenshots(page, `bench-shapes-${index}`);
  }
  await page.close();
  await server.child.stop();
  await nomad.cluster("stop-server");

  const growth: Record<string, number[]> = {};
  const shapes = {
    untidy: (times: number) => repeated(snapshot, times),
    "all single": (times: number) => repeated(withSingleAllocations(snapshot), times),
    preferences: (times: number) => withPreferences(repeated(snapshot, times)),
  };
  for (const [name, shape] of Object.entries(shapes)) {
    const [small, large] = [await measurePlan(lab, shape(1)), await measurePlan(lab, shape(10))];
    for (const figure of Object.keys(small)) growth[`${name}: ${figure}`] = [small[figure], large[figure]];
  }
  printComparison(["1,000 nodes", "10,000 nodes"], growth);
});
