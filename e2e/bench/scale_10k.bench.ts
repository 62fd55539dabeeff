// Compares 10,000 nodes with 1,000. Both sizes use a replay of a real server's responses.

import type { Browser, Page } from "@playwright/test";
import { type Lab, expect, test } from "../support/fixtures.ts";
import { startThousandNodes } from "../support/large-cluster.ts";
import type { Nomad } from "../support/nomad.ts";
import { saveScreenshots } from "../support/pages.ts";
import { printComparison } from "../support/stats.ts";
import { HEATMAP_DRAWN, measureInteractions, medianColdLoad } from "./support/browser.ts";
import { PAGES, measureBytes, measureCpuPerChange, measureLag, measureRecomputation } from "./support/change-cost.ts";
import { countRequests } from "./support/nomad-load.ts";
import { measureCpuPercent, peakMemory } from "./support/process-stats.ts";
import { startReplay } from "./support/replay.ts";
import { measureStartup, serveUntilReady, startupRequests } from "./support/startup.ts";

async function measure(lab: Lab, browser: Browser, page: Page, nomad: Nomad, times: number) {
  const { address, paths } = await startReplay(lab, nomad.address, await startupRequests(lab, nomad.address), times);
  const { curl, plimsoll } = await measureStartup(lab, address, paths, 3);
  const [one, many] = await countRequests(lab, address);
  // A resync would undo the benchmark's changes, because the lists were recorded before them.
  const server = await serveUntilReady(lab, address, "--resync", "1h");
  const load = await medianColdLoad(browser, `${server.url}/placement`, HEATMAP_DRAWN, 5);
  const results: Record<string, number> = {
    "Cold load, CPU ms": load.cpu,
    "Browser memory, MiB": load.memory,
    "Sent, kB": load.kilobytes,
    "Start, ms": plimsoll,
    "curl, ms": curl,
    "Requests in a minute, one viewer": one,
    "Requests in a minute, 200 viewers": many,
  };
  const tab = await page.context().newPage();
  Object.assign(results, await measureInteractions(tab, server.url));
  await saveScreenshots(tab, `bench-placement-${1000 * times}`);
  await tab.close();
  for (const [name, link] of Object.entries(PAGES)) {
    results[`Lag of the ${name}, p95 ms`] = (await measureLag(page, nomad, server.url + link, 100)).p95;
    results[`CPU for one change of the ${name}, ms`] = await measureCpuPerChange(lab, nomad, server, link);
  }
  results["Bytes for one allocation"] = (await measureBytes(page, nomad, server.url)).change;

  // A purge triggers a resync, during which the old and the new cluster state are both in memory.
  await nomad.api("job/brief-0?purge=true", undefined, "DELETE");
  const busy = () => measureCpuPercent(server.child.pid, 300);
  await expect.poll(busy, { intervals: [0], timeout: 120_000 }).toBeGreaterThan(30);
  await expect.poll(busy, { timeout: 120_000 }).toBeLessThan(5);
  results["Peak memory, MiB"] = peakMemory(server.child.pid);
  const recomputed = await measureRecomputation(lab, server.url);
  for (const [name, link] of Object.entries(PAGES)) results[`Recomputing the ${name}, ms`] = recomputed[link][0];
  await server.child.stop();
  console.log(`At ${times},000 nodes:`, results);
  return results;
}

test("ten times the nodes and allocations", async ({ lab, browser, page }) => {
  const nomad = await startThousandNodes(lab);
  const small = await measure(lab, browser, page, nomad, 1);
  const large = await measure(lab, browser, page, nomad, 10);
  const rows = Object.keys(small).map((name): [string, number[]] => [name, [small[name], large[name]]]);
  printComparison(["1,000 nodes", "10,000 nodes"], Object.fromEntries(rows));
});
